"""Turns records' values into JSON objects, and their keys into text."""

import secrets
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamnb.arrays import Bytes, Ints
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.exact_json import LONG_INTEGER
from streamnb.jit.decorators import copy_bytes, kernel, step
from streamnb.records import Column, Records
from streamnb.wire.decode.headers import header
from streamnb.wire.decode.json_text import parse_json
from streamnb.wire.decode.registry import Registry, is_framed

MAX_EVENT_BYTES = 4 << 20
# Registries count ids up from 1, or from 100,001. Only one random key in 65,536 starts like a frame with a lower id.
LIKELY_SCHEMA_IDS = range(1, 1 << 24)

Event = dict[str, Any]
BRACE, CLOSING_BRACE, BRACKET, CLOSING_BRACKET = b"{}[]"
ZERO, NINE, MINUS, COLON, COMMA, SPACE = b"09-:, "
FRAME = 5
SCHEMA_HEADER = "__value_schema_id"

# orjson reads one list a fifth faster than its items one by one. In a plain list, two broken values could pass for one
# whole one, so a number that no producer can know stands between each two, and must come out where it went in.
SENTINEL = secrets.randbits(62) | 1 << 62
SEPARATOR = b",%d," % SENTINEL


class Decoded(NamedTuple):
    """One object for each record. It is empty for a record that is skipped or has a problem."""

    objects: list[Event]
    problems: dict[int, Problem]
    skipped: list[int]


def decode(records: Records, registry: Registry) -> Decoded:
    values = records.values
    joined, others = _joined(values.data, values.starts, values.ends, np.frombuffer(SEPARATOR, np.uint8))
    others = others.tolist()
    decoded = Decoded(_all_at_once(joined, len(records)) or _one_by_one(joined, len(records), others), {}, [])
    if not others:
        return decoded
    frames = header(records.headers, SCHEMA_HEADER)
    present = {row: value for row in others if (value := values[row]) is not None}
    decoded.skipped.extend(row for row in others if row not in present)
    for row, content in _read_all(present, frames, registry, f"{records.topic}-value").items():
        if isinstance(content, Problem):
            decoded.problems[row] = content
            continue
        try:
            decoded.objects[row] = as_object(content)
        except BadEvent as error:
            decoded.problems[row] = Problem.of(error)
    return decoded


def as_object(value: object) -> Event:
    """The value as an object. Many producers put their JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_json(value)
    if isinstance(value, dict):
        return value
    kinds: dict[type, str] = {list: "a list", str: "text", bool: "true or false", type(None): "null"}
    problem = f"The event is {kinds.get(type(value), 'a number')}, not a JSON object."
    raise BadEvent(Cause.MALFORMED, problem, 'Send one object for each event, such as {"text": "hello"}.')


def texts(column: Column) -> list[Any]:
    """Keys or headers as text. What is not text is written in hexadecimal."""
    data, bounds = column.data.data, zip(column.starts.tolist(), column.ends.tolist(), strict=True)
    found = [str(data[start:end], "utf-8", "replace") if start < end else None for start, end in bounds]
    if _is_binary("".join(filter(None, found))):
        return [(column[row] or b"").hex() if text and _is_binary(text) else text for row, text in enumerate(found)]
    return found


def keys(records: Records, registry: Registry, *, structured: bool = False) -> list[Any]:
    """Each key as text, or what it holds if it is in Confluent's framing.

    Any binary key may start like a frame by chance, so one is taken for framed only where that is likely, unless the
    settings say that keys are `structured`.
    """
    found, column = texts(records.keys), records.keys
    rows = np.flatnonzero(column.ends - column.starts >= FRAME)
    rows = rows[column.data[column.starts[rows]] == 0]
    if not len(rows):
        return found
    frames, framed = header(records.headers, SCHEMA_HEADER), {}
    for row in rows.tolist():
        key = column[row] or b""
        schema_id = int.from_bytes(key[:FRAME])
        if structured:
            likely = schema_id > 0
        elif schema_id not in LIKELY_SCHEMA_IDS:
            likely = False
        elif registry.matching_keys or not _is_long_or_uuid(key):
            likely = True
        else:  # a producer that frames its keys frames its values too
            likely = is_framed(frames[row] or records.values[row] or b"")
        if likely:
            framed[row] = key
    for row, value in _read_all(framed, Column.nulls(len(records)), registry, f"{records.topic}-key").items():
        if not isinstance(value, Problem):
            found[row] = value
    return found


def _is_long_or_uuid(key: bytes) -> bool:
    """Whether it has the form of one. A UUID has a version in byte 6, and the bits 10 at the top of byte 8."""
    return len(key) == 8 or (len(key) == 16 and 1 <= key[6] >> 4 <= 8 and key[8] >> 6 == 0b10)


def _all_at_once(joined: Bytes, count: int) -> list[Event] | None:
    with suppress(orjson.JSONDecodeError):
        items: list[Any] = orjson.loads(joined.data)
        if len(items) == 2 * count - 1 and items[1::2].count(SENTINEL) == count - 1:
            return items[::2]
    return None


def _one_by_one(joined: Bytes, count: int, broken: list[int]) -> list[Event]:
    objects: list[Event] = []
    values = iter(joined[1:-1].tobytes().split(SEPARATOR))
    while len(objects) < count:
        try:
            objects.extend(map(orjson.loads, values))  # keeps what it had read when one fails
        except orjson.JSONDecodeError:
            broken.append(len(objects))
            objects.append({})
    return objects


def _is_binary(text: str) -> bool:
    return "\0" in text or "\N{REPLACEMENT CHARACTER}" in text


def _read_all(values: dict[int, bytes], frames: Column, registry: Registry, subject: str) -> dict[int, object]:
    """By row, what each value holds, or its Problem. The registry is asked about all that need it at once."""
    found: dict[int, object] = dict.fromkeys(values)
    framed: dict[int, bytes] = {}
    for row, value in values.items():
        if len(value) > MAX_EVENT_BYTES:
            problem = f"The event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB."
            found[row] = Problem(Cause.PAST_LIMIT, problem, "Send only the fields that the model reads.")
        elif (frame := frames[row]) and is_framed(frame):
            framed[row] = frame + value
        elif not is_framed(value):
            found[row] = _json_or_problem(value.removeprefix(b"\xef\xbb\xbf"))
        elif value[FRAME : FRAME + 1] == b"{" and isinstance(event := _json_or_problem(value[FRAME:]), dict):
            found[row] = event
        else:
            framed[row] = value
    found.update(zip(framed, registry.read_all(list(framed.values()), subject), strict=True))
    return found


def _json_or_problem(text: bytes) -> object:
    try:
        return parse_json(text)
    except BadEvent as error:
        return Problem.of(error)


@kernel
def _joined(data: Bytes, starts: Ints, ends: Ints, separator: Bytes) -> tuple[Bytes, Ints]:
    """A JSON list of the values, with the separator between them, and the rows that must be read one by one.

    Those are given as {}. Framed JSON needs no schema, so its frame is simply left off.
    """
    size = 2 + len(starts) * (2 + len(separator))
    for row in range(len(starts)):
        size += min(ends[row] - starts[row], MAX_EVENT_BYTES)
    out, others = np.empty(size, np.uint8), np.empty(len(starts), np.int64)
    at, listed = 1, 0
    for row in range(len(starts)):
        at = copy_bytes(out, at, separator, 0, len(separator) if row else 0)
        start, end = starts[row], ends[row]
        if FRAME < end - start <= MAX_EVENT_BYTES and data[start] == 0:
            start += FRAME
        if 0 < end - start <= MAX_EVENT_BYTES and data[start] == BRACE and not _has_long_integer(data, start, end):
            at = copy_bytes(out, at, data, start, end)
        else:
            out[at], out[at + 1], others[listed] = BRACE, CLOSING_BRACE, row
            at, listed = at + 2, listed + 1
    out[0], out[at] = BRACKET, CLOSING_BRACKET
    return out[: at + 1], others[:listed]


@step
def _has_long_integer(data: Bytes, start: int, end: int) -> bool:
    """Whether orjson might round a number here. Any long run of digits covers one of the few bytes that are probed."""
    probe = start + LONG_INTEGER - 1
    while probe < end:
        if ZERO <= data[probe] <= NINE:
            before = probe
            while ZERO <= data[before] <= NINE:  # the value starts with a brace, which ends this
                before -= 1
            before -= data[before] == MINUS
            while probe < end and ZERO <= data[probe] <= NINE:
                probe += 1
            starts_a_value = data[before] <= SPACE or data[before] in (COLON, COMMA, BRACKET)
            if starts_a_value and probe - before > LONG_INTEGER:
                return True
        probe += LONG_INTEGER - 1
    return False
