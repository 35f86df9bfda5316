"""Writes the model's answers as JSON. orjson escapes all text, and a kernel lays it out with the numbers."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
import orjson

from streamnb import exact_json
from streamnb.jit.decorators import Bytes, Floats, Ints, bare_kernel, copy_bytes, step
from streamnb.model import batch
from streamnb.model.batch import REASONS, Outcome
from streamnb.records import Column

DECIMALS = 8
ONE = 10**DECIMALS
QUOTE, BACKSLASH, COMMA, COLON, POINT, ZERO = b'"\\,:.0'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, NEWLINE = b"[]{}\n"

# The kernel's phrases: these, then each reason, null, and each label. They are numbered with numpy's integers, because
# numba compiles a step anew for each Python constant that it is given.
JOINTS = [b'{"id":', b',"label":', b',"confidence":', b',"probabilities":{', b'},"learned":', b',"actual":']
JOINTS += [b',"because":', b',"reason":']
ID, LABEL, CONFIDENCE, PROBABILITIES, LEARNED, ACTUAL, BECAUSE, REASON = cast(list[int], np.arange(len(JOINTS)))
FIRST_REASON = len(JOINTS)
FIRST_LABEL = FIRST_REASON + len(REASONS) + 1  # so class -1 is written as null
PROBABILITY_BYTES = DECIMALS + 4  # with a colon and a comma
FIXED_BYTES = sum(map(len, JOINTS)) + 64  # with the longest reason, two integers and the end of the line


class Draft(NamedTuple):
    """Predictions that need their events no longer."""

    facts: Ints
    figures: Floats
    offsets: Ints
    ids: Bytes  # a JSON list with an item for each
    because: Bytes  # likewise, or an empty list

    @classmethod
    def of(cls, outcome: Outcome, ids: list[Any], offsets: Ints) -> Self:
        because = [[cause._asdict() for cause in causes] for causes in outcome.because or ()]
        texts = _bytes(_dump_ids(ids)), _bytes(orjson.dumps(because, default=float))
        return cls(outcome.facts, outcome.figures, offsets, *texts)


class PredictionWriter:
    def __init__(self) -> None:
        self._labels: list[str] | None = None
        self._phrases, self._longest = Column.nulls(0), 0

    def write(self, drafts: list[Draft], labels: list[str], topic: str, partition: int) -> Column:
        """All the drafts' predictions. In the column's data, a newline follows each."""
        if labels is not self._labels:
            names = list(map(orjson.dumps, [None, *labels]))
            self._labels, self._longest = labels, max(map(len, names))
            self._phrases = Column.of([*JOINTS, *map(orjson.dumps, REASONS), *names])
        source = _bytes(b',"source":{"topic":%b,"partition":%d,"offset":' % (orjson.dumps(topic), partition))
        phrases = self._phrases.data, self._phrases.starts, self._phrases.ends
        count = sum(len(draft.facts) for draft in drafts)
        size = count * len(source) + sum(map(self._most_bytes, drafts))
        out, starts, ends = np.empty(size, np.uint8), np.empty(count, np.int64), np.empty(count, np.int64)
        at = row = 0
        for draft in drafts:
            at = _write(phrases, source, *draft, out, at, starts[row:], ends[row:])
            row += len(draft.facts)
        return Column(out[:at], starts, ends)

    def _most_bytes(self, draft: Draft) -> int:
        classes = 2 + int(draft.facts.shape[1]) - batch.RANKS  # with the winner and the actual one
        each = FIXED_BYTES + classes * (self._longest + PROBABILITY_BYTES)
        return len(draft.facts) * each + len(draft.ids) + len(draft.because)


def _bytes(text: bytes) -> Bytes:
    return np.frombuffer(text, np.uint8)


def _dump_ids(ids: list[Any]) -> bytes:
    try:
        return exact_json.dumps(ids)
    except orjson.JSONEncodeError:  # orjson reads deeper than it writes; the source still identifies such an event
        return exact_json.dumps([found if _is_writable(found) else None for found in ids])


def _is_writable(found: object) -> bool:
    try:
        return bool(exact_json.dumps([found]))
    except orjson.JSONEncodeError:
        return False


@step
def _item_end(items: Bytes, at: int) -> int:
    """Where the item that starts at `at` ends, in a list that orjson wrote."""
    depth = 0
    while True:
        byte = items[at]
        if byte == QUOTE:
            at += 1
            while items[at] != QUOTE:
                at += 2 if items[at] == BACKSLASH else 1
        elif byte == OPEN_LIST or byte == OPEN_OBJECT:  # noqa: SIM109
            depth += 1
        elif depth == 0 and (byte == COMMA or byte == CLOSE_LIST):  # noqa: SIM109
            return at
        elif byte == CLOSE_LIST or byte == CLOSE_OBJECT:  # noqa: SIM109
            depth -= 1
        at += 1


@step
def _put_phrase(out: Bytes, at: int, phrases: tuple[Bytes, Ints, Ints], number: int) -> int:
    return copy_bytes(out, at, phrases[0], phrases[1][number], phrases[2][number])


@step
def _put_digits(out: Bytes, at: int, number: int, count: int) -> int:
    rest, ten = np.uint64(number), np.uint64(10)  # unsigned division by a constant is a multiplication
    for k in range(count):
        out[np.uint64(at + count - 1 - k)] = np.uint64(ZERO) + rest % ten
        rest //= ten
    return at + count


@step
def _put_integer(out: Bytes, at: int, number: int) -> int:
    count, bound = 1, 10
    while count < 19 and number >= bound:
        count, bound = count + 1, bound * 10
    return _put_digits(out, at, number, count)


@step
def _put_probability(out: Bytes, at: int, probability: float) -> int:
    scaled = int(min(probability, 1.0) * ONE + 0.5) if probability > 0 else 0
    out[at], out[at + 1] = ZERO + (scaled == ONE), POINT
    end = _put_digits(out, at + 2, scaled, DECIMALS)
    while end > at + 3 and out[end - 1] == ZERO:
        end -= 1
    return end


@bare_kernel(gil=False)
def _write(
    phrases: tuple[Bytes, Ints, Ints], source: Bytes, facts: Ints, figures: Floats, offsets: Ints, ids: Bytes,
    because: Bytes, out: Bytes, at: int, starts: Ints, ends: Ints,
) -> int:  # fmt: skip
    """Write a draft's predictions from out[at] on, and return where they end."""
    winners, reasons, learned = facts[:, batch.WINNER], facts[:, batch.REASON], facts[:, batch.LEARNED]
    actual, classes = facts[:, batch.ACTUAL], facts[:, batch.RANKS :]
    confidences, probabilities = figures[:, batch.CONFIDENCE], figures[:, batch.RANKS :]
    id_end = because_end = zero = at - at  # for a constant, numba would compile each step anew
    for row in range(len(facts)):
        starts[row] = at
        id_start, id_end = id_end + 1, _item_end(ids, id_end + 1)
        at = copy_bytes(out, _put_phrase(out, at, phrases, ID), ids, id_start, id_end)
        at = _put_phrase(out, _put_phrase(out, at, phrases, LABEL), phrases, FIRST_LABEL + winners[row])
        if reasons[row]:
            at = _put_phrase(out, _put_phrase(out, at, phrases, REASON), phrases, FIRST_REASON + reasons[row])
        at = _put_probability(out, _put_phrase(out, at, phrases, CONFIDENCE), confidences[row])
        at = _put_phrase(out, at, phrases, PROBABILITIES)
        for rank in range(classes.shape[1]):
            if classes[row, rank] < 0:
                break
            if rank:
                out[at] = COMMA
                at += 1
            at = _put_phrase(out, at, phrases, FIRST_LABEL + classes[row, rank])
            out[at] = COLON
            at = _put_probability(out, at + 1, probabilities[row, rank])
        at = _put_integer(out, _put_phrase(out, at, phrases, LEARNED), learned[row])
        if actual[row] >= 0:
            at = _put_phrase(out, _put_phrase(out, at, phrases, ACTUAL), phrases, FIRST_LABEL + actual[row])
        if len(because) > 2:
            because_start, because_end = because_end + 1, _item_end(because, because_end + 1)
            at = copy_bytes(out, _put_phrase(out, at, phrases, BECAUSE), because, because_start, because_end)
        at = _put_integer(out, copy_bytes(out, at, source, zero, len(source)), offsets[row])
        out[at], out[at + 1], out[at + 2] = CLOSE_OBJECT, CLOSE_OBJECT, NEWLINE
        ends[row], at = at + 2, at + 3
    return at
