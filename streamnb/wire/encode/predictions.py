"""Writes the model's answers as JSON. orjson escapes all text, and a kernel lays it out with the numbers."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
import orjson

from streamnb import exact_json
from streamnb.arrays import Bytes, Ints, Structs
from streamnb.jit.decorators import bare_kernel, copy_bytes, step
from streamnb.model.batch import NO_CLASS, REASONS, Outcome
from streamnb.model.tags import tags_in
from streamnb.records import Column

DECIMALS = 8
ONE = 10**DECIMALS
QUOTE, BACKSLASH, COMMA, COLON, POINT, ZERO = b'"\\,:.0'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, NEWLINE = b"[]{}\n"

# The kernel's phrases: these, then each reason, null, and each label. They are numbered with numpy's integers, because
# numba compiles a step anew for each Python constant that it is given.
JOINTS = [b'{"id":', b',"label":', b',"confidence":', b',"probabilities":{', b'},"learned":', b',"actual":']
JOINTS += [b',"because":', b',"reason":', b',"offset":']
JOINTS += [b',"tenant":', b',"labels":[']
ID, LABEL, CONFIDENCE, PROBABILITIES, LEARNED, ACTUAL, BECAUSE, REASON, OFFSET = cast(list[int], np.arange(9))
TENANT, LABELS = cast(list[int], np.arange(9, len(JOINTS)))
FIRST_REASON = len(JOINTS)
FIRST_LABEL = FIRST_REASON + len(REASONS) + 1  # so NO_CLASS is written as null
PROBABILITY_BYTES = DECIMALS + 4  # with a colon and a comma
FIXED_BYTES = sum(map(len, JOINTS)) + 80  # with the longest reason, three integers and the end of the line


class DraftArrays(NamedTuple):
    """The arrays of a draft, with an item for each prediction."""

    predictions: Structs
    ranked: Structs
    partitions: Ints
    offsets: Ints
    ids: Bytes  # a JSON list
    because: Bytes  # likewise, or an empty list
    tenants: Bytes  # likewise
    actual_tags: Bytes  # likewise, with null for an unlabelled event
    tags: Ints


class Draft(NamedTuple):
    """Predictions that need their events no longer."""

    labels: list[str]
    arrays: DraftArrays

    @classmethod
    def of(cls, outcome: Outcome, ids: list[Any], partitions: Ints, offsets: Ints) -> Self:
        because = [[cause._asdict() for cause in causes] for causes in outcome.because or ()]
        lists = _dump_ids(ids), orjson.dumps(because, default=float), orjson.dumps(outcome.tenants or [])
        texts = *map(_bytes, lists), _bytes(orjson.dumps(_actual_tags(outcome)))
        arrays = DraftArrays._make([outcome.predictions, outcome.ranked, partitions, offsets, *texts, outcome.tags])
        return cls(outcome.labels, arrays)


class Phrases(NamedTuple):
    """Ready-made pieces of JSON, by number."""

    data: Bytes
    starts: Ints
    ends: Ints
    longest_label: int


class PredictionWriter:
    def __init__(self) -> None:
        self._labels: list[str] = []
        self._phrases = _phrases(self._labels)

    def write(self, drafts: list[Draft], topic: str) -> Column:
        """All the drafts' predictions. In the column's data, a newline follows each."""
        source = _bytes(b',"source":{"topic":%b,"partition":' % orjson.dumps(topic))
        parts = [(self._phrases_for(labels), arrays) for labels, arrays in drafts]
        count = sum(len(arrays.offsets) for _, arrays in parts)
        size = count * len(source) + sum(_most_bytes(phrases, arrays) for phrases, arrays in parts)
        out, bounds = np.empty(size, np.uint8), np.zeros(count + 1, np.int64)
        row = 0
        for phrases, arrays in parts:
            _write(tuple(phrases), source, tuple(arrays), out, bounds[row:])
            row += len(arrays.offsets)
        return Column(out[: bounds[-1]], bounds[:-1], bounds[1:] - 1)

    def _phrases_for(self, labels: list[str]) -> Phrases:
        if labels is not self._labels:
            self._labels, self._phrases = labels, _phrases(labels)
        return self._phrases


def _actual_tags(outcome: Outcome) -> list[list[str] | None]:
    if not (outcome.tags.shape[1] and len(outcome.effects)):
        return []
    by_spelling = [None, *map(tags_in, outcome.spellings[1:])]
    return list(map(by_spelling.__getitem__, outcome.effects["label"][outcome.predicted_events].tolist()))


def _phrases(labels: list[str]) -> Phrases:
    names = list(map(orjson.dumps, [None, *labels]))
    column = Column.of([*JOINTS, *map(orjson.dumps, REASONS), *names])
    return Phrases(column.data, column.starts, column.ends, max(map(len, names)))


def _most_bytes(phrases: Phrases, arrays: DraftArrays) -> int:
    classes = 2 + int(arrays.ranked.shape[1])  # with the winner and the actual one
    each = FIXED_BYTES + classes * (phrases.longest_label + PROBABILITY_BYTES)
    of_tags = int(np.count_nonzero(arrays.tags != NO_CLASS)) * (phrases.longest_label + 1)
    of_lists = len(arrays.ids) + len(arrays.because) + len(arrays.tenants) + len(arrays.actual_tags)
    return len(arrays.offsets) * each + of_tags + of_lists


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
def _put_phrase(out: Bytes, at: int, phrases: Phrases, number: int) -> int:
    return copy_bytes(out, at, phrases.data, phrases.starts[number], phrases.ends[number])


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


@step
def _put_ranked(out: Bytes, at: int, phrases: Phrases, ranked: Structs) -> int:
    for rank in range(len(ranked)):
        if ranked[rank].label == NO_CLASS:
            break
        if rank:
            out[at] = COMMA
            at += 1
        at = _put_phrase(out, at, phrases, FIRST_LABEL + ranked[rank].label)
        out[at] = COLON
        at = _put_probability(out, at + 1, ranked[rank].probability)
    return at


@step
def _put_tags(out: Bytes, at: int, phrases: Phrases, tags: Ints) -> int:
    for place in range(len(tags)):
        if tags[place] == NO_CLASS:
            break
        if place:
            out[at] = COMMA
            at += 1
        at = _put_phrase(out, at, phrases, FIRST_LABEL + tags[place])
    out[at] = CLOSE_LIST
    return at + 1


@bare_kernel(gil=False)
def _write(plain_phrases: Any, source: Bytes, plain_arrays: Any, out: Bytes, bounds: Ints) -> None:
    """Write the lines from out[bounds[0]] on, and put where each ends in the bounds that follow.

    The tuples come plain, because numba takes longer to recognise a named one than to write a small batch.
    """
    predictions, ranked, partitions, offsets, ids, because, tenants, actual_tags, tags = plain_arrays
    phrases, has_tags = Phrases(*plain_phrases), tags.shape[1] > 0
    at = bounds[0]
    id_end = because_end = tenant_end = actual_end = zero = (
        at - at
    )  # for a constant, numba would compile each step anew
    for row in range(len(predictions)):
        prediction = predictions[row]
        id_start, id_end = id_end + 1, _item_end(ids, id_end + 1)
        at = copy_bytes(out, _put_phrase(out, at, phrases, ID), ids, id_start, id_end)
        if len(tenants) > 2:  # more than "[]"
            tenant_start, tenant_end = tenant_end + 1, _item_end(tenants, tenant_end + 1)
            at = copy_bytes(out, _put_phrase(out, at, phrases, TENANT), tenants, tenant_start, tenant_end)
        if has_tags:
            at = _put_tags(out, _put_phrase(out, at, phrases, LABELS), phrases, tags[row])
        else:
            at = _put_phrase(out, _put_phrase(out, at, phrases, LABEL), phrases, FIRST_LABEL + prediction.winner)
        if prediction.reason:
            at = _put_phrase(out, _put_phrase(out, at, phrases, REASON), phrases, FIRST_REASON + prediction.reason)
        if not has_tags:
            at = _put_probability(out, _put_phrase(out, at, phrases, CONFIDENCE), prediction.confidence)
        at = _put_ranked(out, _put_phrase(out, at, phrases, PROBABILITIES), phrases, ranked[row])
        at = _put_integer(out, _put_phrase(out, at, phrases, LEARNED), prediction.learned)
        if prediction.actual != NO_CLASS:
            at = _put_phrase(out, _put_phrase(out, at, phrases, ACTUAL), phrases, FIRST_LABEL + prediction.actual)
        if len(actual_tags) > 2:
            actual_start, actual_end = actual_end + 1, _item_end(actual_tags, actual_end + 1)
            if actual_tags[actual_start] == OPEN_LIST:
                at = copy_bytes(out, _put_phrase(out, at, phrases, ACTUAL), actual_tags, actual_start, actual_end)
        if len(because) > 2:
            because_start, because_end = because_end + 1, _item_end(because, because_end + 1)
            at = copy_bytes(out, _put_phrase(out, at, phrases, BECAUSE), because, because_start, because_end)
        at = _put_integer(out, copy_bytes(out, at, source, zero, len(source)), partitions[row])
        at = _put_integer(out, _put_phrase(out, at, phrases, OFFSET), offsets[row])
        out[at], out[at + 1], out[at + 2] = CLOSE_OBJECT, CLOSE_OBJECT, NEWLINE
        at = bounds[row + 1] = at + 3
