"""Reads Protobuf in Confluent's framing into the values that JSON would give.

Protobuf's own JSON mapping does not serve. It leaves out zeros, writes long numbers as text, and fails a whole
message for one odd timestamp or an Any of an unknown type.
"""

from collections.abc import Callable
from datetime import UTC
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamnb.wire.decode.plain_values import MAX_VALUES, decimal, finite_or_none, in_base64, too_many_values
from streamnb.wire.decode.protobuf_schemas import file_descriptor

WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# Messages that stand for the one field of theirs that is set.
HOLDERS = {f"google.protobuf.{name}Value" for name in (*WRAPPERS, "List", "")} | {"google.protobuf.Struct"}
MAX_INDEX_BYTES = 5


def reader(schema: str, references: dict[str, str]) -> Callable[[bytes], object]:
    """Reads payloads that start with message indexes.

    Raises ValueError for an invalid schema. The reader raises BadEvent at a limit, and else ValueError.
    """
    file = file_descriptor(schema, references)
    top_level = list(file.message_types_by_name.values())

    def read(data: bytes) -> object:
        try:
            descriptor, start = _message_type(top_level, data)
            message = GetMessageClass(descriptor).FromString(data[start:])
        except IndexError:
            raise ValueError("its message indexes name no message") from None
        except DecodeError as error:
            raise ValueError(str(error)) from None
        return _Conversion().message(message)

    return read


def _message_type(top_level: list[Any], data: bytes) -> tuple[Any, int]:
    """The descriptor that the indexes name, and where they end.

    They are a count, then the message's place in the file and in each message around it. None means the first message.
    """
    count, at = _index(data, 0)
    descriptor, choices = top_level[0], top_level
    for _ in range(count):
        index, at = _index(data, at)
        descriptor = choices[index]
        choices = descriptor.nested_types
    return descriptor, at


def _index(data: bytes, start: int) -> tuple[int, int]:
    """A zigzag varint that is not negative, and where it ends."""
    number = 0
    for place, byte in enumerate(data[start : start + MAX_INDEX_BYTES]):
        number |= (byte & 127) << 7 * place
        if byte < 128 and not number & 1:
            return number >> 1, start + place + 1
    raise IndexError


class _Conversion:
    """Counts the values that it makes, since two bytes can stand for a message of many fields."""

    def __init__(self) -> None:
        self._values = 0

    def message(self, message: Any) -> object:
        descriptor = message.DESCRIPTOR
        self._values += len(descriptor.fields)
        if self._values > MAX_VALUES:
            raise too_many_values()
        match descriptor.full_name:
            case "google.protobuf.Timestamp":
                return _timestamp(message)
            case "google.protobuf.Duration":
                return message.seconds + message.nanos / 1e9
            case "confluent.type.Decimal":
                return decimal(message.value, message.scale)
        fields = {field.name: self._field(message, field) for field in descriptor.fields}
        if descriptor.full_name in HOLDERS:
            return next((value for value in fields.values() if value is not None), None)
        return fields

    def _field(self, message: Any, field: Any) -> object:
        """A field that cannot tell unset from zero is read as its zero, since producers never write that."""
        if field.has_presence and not message.HasField(field.name):
            return None
        value = getattr(message, field.name)
        if not field.is_repeated:
            return self._item(value, field)
        if field.message_type and field.message_type.GetOptions().map_entry:
            value_field = field.message_type.fields_by_name["value"]
            return {str(key): self._item(value[key], value_field) for key in sorted(value)}
        return [self._item(item, field) for item in value]

    def _item(self, value: Any, field: Any) -> object:
        if field.message_type:
            return self.message(value)
        if field.enum_type:
            return _symbol(field.enum_type, value)
        if isinstance(value, float):
            return finite_or_none(value)
        return in_base64(value) if isinstance(value, bytes) else value


def _symbol(enum: Any, number: int) -> str | int | None:
    if enum.full_name == "google.protobuf.NullValue":
        return None
    return str(enum.values_by_number[number].name) if number in enum.values_by_number else number


def _timestamp(message: Any) -> object:
    """One that no calendar holds is read as its seconds."""
    try:
        return message.ToDatetime(UTC).isoformat()
    except (ValueError, OverflowError):
        return message.seconds
