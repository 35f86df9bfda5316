"""Turns records' values into JSON objects, and their keys into text."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamnb import exact_json
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.exact_json import LONG_INTEGER
from streamnb.kernels import Bytes, Ints, copy_bytes, kernel, step
from streamnb.records import Column, Records
from streamnb.wire.headers import header
from streamnb.wire.registry import Registry, is_framed

MAX_EVENT_BYTES = 4 << 20
MAX_DEPTH = 1024  # orjson's own limit

Event = dict[str, Any]
BRACE, CLOSING_BRACE, BRACKET, CLOSING_BRACKET = b"{}[]"
ZERO, NINE, MINUS, COLON, COMMA, SPACE = b"09-:, "
FRAME = 5

# orjson reads one list a fifth faster than its items one by one. In a plain list, two broken values could pass for one
# whole one, so a number that no producer can know stands between each two, and must come out where it went in.
POST = secrets.randbits(62) | 1 << 62
FENCE = b",%d," % POST


class Decoded(NamedTuple):
    """One object for each record. It is empty for a record that is skipped or has a problem."""

    objects: list[Event]
    problems: dict[int, Problem]
    skipped: list[int]


def decode(records: Records, registry: Registry) -> Decoded:
    values = records.values
    joined, others = _joined(values.data, values.starts, values.ends, np.frombuffer(FENCE, np.uint8))
    others = others.tolist()
    decoded = Decoded(_all_at_once(joined, len(records)) or _one_by_one(joined, len(records), others), {}, [])
    frames = header(records.headers, "__value_schema_id") if others else values
    for row in others:
        value = values[row]
        if value is None:
            decoded.skipped.append(row)
            continue
        try:
            decoded.objects[row] = as_object(_read(value, frames[row], registry))
        except BadEvent as error:
            decoded.problems[row] = Problem.of(error)
    return decoded


def as_object(value: object) -> Event:
    """The value as an object. Many producers put their JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = _parse(value)
    if isinstance(value, dict):
        return value
    kinds: dict[type, str] = {list: "a list", str: "text", bool: "true or false", type(None): "null"}
    problem = f"The event is {kinds.get(type(value), 'a number')}, not a JSON object."
    raise BadEvent(Cause.MALFORMED, problem, 'Send one object for each event, such as {"text": "hello"}.')


def texts(column: Column, read_binary: Callable[[bytes], Any] = bytes.hex) -> list[Any]:
    """Keys or headers as text. What is not text is by default written in hexadecimal."""
    data, bounds = column.data.data, zip(column.starts.tolist(), column.ends.tolist(), strict=True)
    found = [str(data[start:end], "utf-8", "replace") if start < end else None for start, end in bounds]
    if _is_binary("".join(filter(None, found))):
        return [
            read_binary(column[row] or b"") if text and _is_binary(text) else text for row, text in enumerate(found)
        ]
    return found


def keys(records: Records, registry: Registry) -> list[Any]:
    """Each key as text, or what it holds if it is in Confluent's framing."""

    def read_binary(key: bytes) -> object:
        # Small integers start with zeros too, but no schema has the id 0.
        if not key[0] and any(key[1:FRAME]):
            with suppress(BadEvent):
                return _read(key, None, registry)
        return key.hex()

    return texts(records.keys, read_binary)


def _all_at_once(joined: Bytes, count: int) -> list[Event] | None:
    with suppress(orjson.JSONDecodeError):
        items: list[Any] = orjson.loads(joined.data)
        if len(items) == 2 * count - 1 and items[1::2].count(POST) == count - 1:
            return items[::2]
    return None


def _one_by_one(joined: Bytes, count: int, broken: list[int]) -> list[Event]:
    objects: list[Event] = []
    values = iter(joined[1:-1].tobytes().split(FENCE))
    while len(objects) < count:
        try:
            objects.extend(map(orjson.loads, values))  # keeps what it had read when one fails
        except orjson.JSONDecodeError:
            broken.append(len(objects))
            objects.append({})
    return objects


def _is_binary(text: str) -> bool:
    return "\0" in text or "\N{REPLACEMENT CHARACTER}" in text


def _read(value: bytes, frame: bytes | None, registry: Registry) -> object:
    if len(value) > MAX_EVENT_BYTES:
        problem = f"The event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB."
        raise BadEvent(Cause.PAST_LIMIT, problem, "Send only the fields that the model reads.")
    if frame and is_framed(frame):
        return registry.read(frame + value)
    if not is_framed(value):
        return _parse(value.removeprefix(b"\xef\xbb\xbf"))
    if value[FRAME : FRAME + 1] == b"{":
        with suppress(BadEvent):
            return _parse(value[FRAME:])
    return registry.read(value)


def _parse(text: bytes | str) -> object:
    try:
        return exact_json.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            problem = f"The event is nested more than {MAX_DEPTH} levels deep."
            raise BadEvent(Cause.PAST_LIMIT, problem, "Send a flatter event.") from None
        if "UTF-8" in error.msg:
            raise BadEvent(Cause.MALFORMED, "The event is not UTF-8 text.", "Write it as JSON in UTF-8.") from None
        problem = f"The event is not JSON: {error.msg}, at character {error.pos + 1}."
        raise BadEvent(Cause.MALFORMED, problem, "Send one whole JSON object for each event.") from None


@kernel
def _joined(data: Bytes, starts: Ints, ends: Ints, fence: Bytes) -> tuple[Bytes, Ints]:
    """A JSON list of the values, with the fence between them, and the rows that must be read one by one.

    Those are given as {}. Framed JSON needs no schema, so its frame is simply left off.
    """
    size = 2 + len(starts) * (2 + len(fence))
    for row in range(len(starts)):
        size += min(ends[row] - starts[row], MAX_EVENT_BYTES)
    out, others = np.empty(size, np.uint8), np.empty(len(starts), np.int64)
    at, listed = 1, 0
    for row in range(len(starts)):
        at = copy_bytes(out, at, fence, 0, len(fence) if row else 0)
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
