"""Reads Avro's binary encoding into the values that JSON would give, at a cost bounded by the payload's size.

fastavro's reader is too trusting: five bytes can ask it for ten million nulls, and a long decimal takes it quadratic
time. Its parser is too strict: it refuses schemas that a registry takes, for faults that do not matter to a reader,
such as a default of the wrong type. So each schema becomes a tree of small functions that check as they read.
"""

import struct
from collections.abc import Callable
from typing import Any

import orjson
from fastavro.read import LOGICAL_READERS

from streamnb.errors import BadEvent, Cause
from streamnb.wire.decode.plain_values import MAX_VALUES, decimal, finite_or_none, in_base64, too_many_values

MAX_DEPTH = 256  # a level takes two of the 1,000 frames on Python's stack
# Nulls and records take no bytes, so the payload's end does not limit how many it can claim to hold.
VALUES_PER_BYTE, SPARE_VALUES = 8, 100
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
            raise too_many_values()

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
    compiler = _Compiler()
    try:
        *_, decode = [compiler.decoder(orjson.loads(source), "") for source in sources]
    except KeyError as missing:
        raise ValueError(f"a type lacks {missing}") from None
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"a type is not well formed ({error})") from None

    def read(data: bytes) -> object:
        try:
            value = decode(payload := _Payload(data))
        except IndexError:
            raise ValueError("it ends early, or an index is out of range") from None
        if payload.at < len(data):
            raise ValueError("bytes are left over")
        return value

    return read


class _Compiler:
    """`namespace` is that of the nearest named type around a schema."""

    def __init__(self) -> None:
        self._named: dict[str, _Decoder] = {}  # by full name

    def decoder(self, schema: Any, namespace: str) -> _Decoder:
        if isinstance(schema, list):
            branches = [self.decoder(branch, namespace) for branch in schema]
            return lambda payload: branches[payload.index()](payload)
        if isinstance(schema, str):
            schema = {"type": schema}
        match schema["type"]:
            case "record" | "error":
                return self._record(schema, _declared_name(schema, namespace))
            case "array":
                return _array(self.decoder(schema["items"], namespace))
            case "map":
                return _map(self.decoder(schema["values"], namespace))
            case "enum" | "fixed" as kind:
                decode = _enum(schema) if kind == "enum" else _fixed(schema)
                self._named[_declared_name(schema, namespace)] = decode
                return decode
            case str(primitive) if primitive in _PRIMITIVES:
                return _converted(_PRIMITIVES[primitive], schema)
            case str(name):
                if found := self._named.get(_full_name(name, namespace)) or self._named.get(name):
                    return found
                raise ValueError(f'it names a type "{name}" that it does not define')
            case inner:
                return self.decoder(inner, namespace)

    def _record(self, schema: dict[str, Any], full_name: str) -> _Decoder:
        fields: list[tuple[str, _Decoder]] = []

        def decode(payload: _Payload) -> object:
            payload.spend(len(fields))
            payload.descend()
            record = {}
            for name, field in fields:
                record[name] = field(payload)
            payload.depth -= 1
            return record

        self._named[full_name] = decode  # before its fields, which may name it
        namespace = full_name.rpartition(".")[0]
        fields.extend((str(field["name"]), self.decoder(field["type"], namespace)) for field in schema["fields"])
        return decode


def _declared_name(schema: dict[str, Any], namespace: str) -> str:
    own = schema.get("namespace")
    return _full_name(schema["name"], namespace if own is None else own)


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _enum(schema: dict[str, Any]) -> _Decoder:
    symbols = list(schema["symbols"])
    return lambda payload: symbols[payload.index()]


def _fixed(schema: dict[str, Any]) -> _Decoder:
    size = int(schema["size"])
    return _converted(lambda payload: payload.take(size), schema)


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
    """Gives a JSON form to bytes and to logical types. An unknown or invalid one is ignored, as Avro specifies."""
    kind, logical, scale = schema["type"], str(schema.get("logicalType")), schema.get("scale", 0)
    is_binary = kind in ("bytes", "fixed")
    if is_binary and logical == "decimal" and type(scale) is int:
        return lambda payload: decimal(raw(payload), scale)
    convert: Any = LOGICAL_READERS.get(f"{kind}-{logical}")
    if not convert or not logical.startswith(("uuid", "date", "time", "local-timestamp")):
        return (lambda payload: in_base64(raw(payload))) if is_binary else raw

    def decode(payload: _Payload) -> object:
        value = raw(payload)
        try:
            converted = convert(value, schema, None)
        except (ValueError, OverflowError):  # such as the largest long, for "never". It is read as its plain type
            return in_base64(value) if is_binary else value
        return str(converted) if logical == "uuid" else converted.isoformat()

    return decode


def _real(layout: struct.Struct) -> _Decoder:
    return lambda payload: finite_or_none(layout.unpack(payload.take(layout.size))[0])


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
