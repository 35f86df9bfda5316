"""Reads Avro's binary encoding into the values that JSON would give, at a cost bounded by the payload's size.

fastavro parses the schemas, but its reader is too trusting: five bytes can ask it for ten million nulls, and a long
decimal takes it quadratic time. So each schema becomes a tree of small functions that check as they read.
"""

import base64
import math
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import fastavro
import orjson
from fastavro.read import LOGICAL_READERS

from streamnb.errors import BadEvent, Cause

MAX_DEPTH = 256  # a level takes two of the 1,000 frames on Python's stack
MAX_DIGITS = 300  # of a decimal; JSON parsers refuse a number past a float's range
DECIMAL_BOUND = 10**MAX_DIGITS
# Nulls and records take no bytes, so the payload's end does not limit how many it can claim to hold.
MAX_VALUES, VALUES_PER_BYTE, SPARE_VALUES = 1 << 20, 8, 100
FLOAT, DOUBLE = struct.Struct("<f"), struct.Struct("<d")


class _Payload:
    """The bytes of one record, and how far they have been read."""

    __slots__ = ("at", "data", "depth", "values_left")

    def __init__(self, data: bytes) -> None:
        self.data, self.at, self.depth = data, 0, 0
        self.values_left = min(MAX_VALUES, SPARE_VALUES + VALUES_PER_BYTE * len(data))

    def take(self, size: int) -> bytes:
        start = self.at
        end = self.at = start + size
        if not start <= end <= len(self.data):
            raise ValueError("a length does not fit")
        return self.data[start:end]

    def long(self) -> int:
        """A zigzag varint."""
        data, at = self.data, self.at
        number = byte = data[at]
        shift = 0
        while byte > 127:
            at, shift = at + 1, shift + 7
            byte = data[at]
            if shift == 63 and byte > 1:
                raise ValueError("a number is longer than 64 bits")
            number += (byte - 1) << shift  # the 1 is the byte before's continuation bit
        self.at = at + 1
        return (number >> 1) ^ -(number & 1)

    def index(self) -> int:
        """Which branch of a union, or symbol of an enum."""
        if (index := self.long()) < 0:
            raise ValueError("an index is negative")
        return index

    def blob(self) -> bytes:
        return self.take(self.long())

    def string(self) -> str:
        return self.take(self.long()).decode()

    def block(self) -> int:
        """How many items of an array or map follow; 0 at its end."""
        if (count := self.long()) < 0:
            self.long()  # the block's size in bytes
        self.spend(abs(count))
        return abs(count)

    def spend(self, values: int) -> None:
        self.values_left -= values
        if self.values_left < 0:
            problem = f"The event claims over {MAX_VALUES:,} values, or far more than it has bytes."
            raise BadEvent(Cause.PAST_LIMIT, problem, "Send shorter arrays and maps.")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            problem = f"The event is nested more than {MAX_DEPTH} levels deep."
            raise BadEvent(Cause.PAST_LIMIT, problem, "Send a flatter event.")


_Decoder = Callable[[_Payload], Any]


def reader(sources: list[str]) -> Callable[[bytes], object]:
    """Reads payloads of the last schema, which may name those before it.

    Raises ValueError for an invalid schema. The reader raises BadEvent at a limit, and else ValueError.
    """
    named: dict[str, Any] = {}
    try:
        *_, schema = [fastavro.parse_schema(orjson.loads(source), named) for source in sources]
        decode = _Compiler(named).decoder(schema)
    except Exception as error:  # besides its own errors, fastavro raises whatever a strange schema runs into
        raise ValueError(str(error)) from None

    def read(data: bytes) -> object:
        try:
            value = decode(payload := _Payload(data))
        except IndexError:
            raise ValueError("it ends early, or an index is out of range") from None
        except OverflowError:
            raise ValueError("a date or time is out of range") from None
        if payload.at < len(data):
            raise ValueError("bytes are left over")
        return value

    return read


class _Compiler:
    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._records: dict[str, _Decoder] = {}

    def decoder(self, schema: Any) -> _Decoder:
        if isinstance(schema, list):
            branches = list(map(self.decoder, schema))
            return lambda payload: branches[payload.index()](payload)
        if isinstance(schema, str):
            schema = {"type": schema} if schema in _PRIMITIVES else self._named[schema]
        match schema["type"]:
            case "record" | "error":
                return self._records.get(schema["name"]) or self._record(schema)
            case "array":
                return _array(self.decoder(schema["items"]))
            case "map":
                return _map(self.decoder(schema["values"]))
            case "enum":
                return lambda payload: schema["symbols"][payload.index()]
            case "fixed":
                return _converted(lambda payload: payload.take(schema["size"]), schema)
            case primitive:
                return _converted(_PRIMITIVES[primitive], schema)

    def _record(self, schema: dict[str, Any]) -> _Decoder:
        fields: list[tuple[str, _Decoder]] = []

        def decode(payload: _Payload) -> object:
            payload.spend(len(fields))
            payload.descend()
            record = {}
            for name, field in fields:
                record[name] = field(payload)
            payload.depth -= 1
            return record

        self._records[schema["name"]] = decode  # before its fields, which may name it
        fields.extend((field["name"], self.decoder(field["type"])) for field in schema["fields"])
        return decode


def _array(item: _Decoder) -> _Decoder:
    def decode(payload: _Payload) -> object:
        payload.descend()
        items = []
        while count := payload.block():
            for _ in range(count):
                items.append(item(payload))
        payload.depth -= 1
        return items

    return decode


def _map(value: _Decoder) -> _Decoder:
    def decode(payload: _Payload) -> object:
        payload.descend()
        entries = {}
        while count := payload.block():
            for _ in range(count):
                key = payload.string()
                entries[key] = value(payload)
        payload.depth -= 1
        return entries

    return decode


def _converted(raw: _Decoder, schema: dict[str, Any]) -> _Decoder:
    """Gives a JSON form to bytes and to logical types. An unknown logical type is ignored, as Avro specifies."""
    kind, logical = schema["type"], str(schema.get("logicalType"))
    is_binary = kind in ("bytes", "fixed")
    if is_binary and logical == "decimal":
        return lambda payload: _decimal(int.from_bytes(raw(payload), signed=True), schema.get("scale", 0))
    convert: Any = LOGICAL_READERS.get(f"{kind}-{logical}")
    if convert and logical == "uuid":
        return lambda payload: str(convert(raw(payload), schema, None))
    if convert and logical.startswith(("date", "time", "local-timestamp")):
        return lambda payload: convert(raw(payload), schema, None).isoformat()
    return (lambda payload: base64.b64encode(raw(payload)).decode()) if is_binary else raw


def _decimal(unscaled: int, scale: int) -> int | float | str:
    """An int if it is whole, a float if that prints as the same digits, and else the digits as text."""
    if abs(unscaled) >= DECIMAL_BOUND or scale > MAX_DIGITS:
        raise BadEvent(Cause.PAST_LIMIT, f"A decimal has more than {MAX_DIGITS} digits.", "Send it as a string.")
    whole, fraction = divmod(unscaled, 10**scale)
    if not fraction:
        return int(whole)
    exact = Decimal(f"{unscaled}e-{scale}")
    return number if Decimal(repr(number := float(exact))) == exact else f"{exact:f}".rstrip("0")


def _real(layout: struct.Struct) -> _Decoder:
    """JSON has no NaN or infinity, so they are missing values."""
    return lambda payload: number if math.isfinite(number := layout.unpack(payload.take(layout.size))[0]) else None


_PRIMITIVES: dict[str, _Decoder] = {
    "null": lambda _: None,
    "boolean": lambda payload: payload.take(1) != b"\0",
    "int": _Payload.long,
    "long": _Payload.long,
    "float": _real(FLOAT),
    "double": _real(DOUBLE),
    "bytes": _Payload.blob,
    "string": _Payload.string,
}
