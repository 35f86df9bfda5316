"""Writes an event so that a worker with the same [event] settings finds each of its parts where it looks for them.

The value is always JSON, inside no more of its envelope than `root` and the places need. So a Debezium update is not
replayed as one, and no schema has to make room for a label.
"""

from typing import Any

from kafka.record.util import decode_varint, encode_varint

from streamnb import exact_json
from streamnb.join.messages import RecordParts
from streamnb.join.rules import LabelledEvent
from streamnb.settings.events import EventSettings, Place
from streamnb.wire.decode.values import Event


class JoinEncoder:
    def __init__(self, settings: EventSettings) -> None:
        self._label, self._previous = Place.of(settings.label), Place.of(settings.previous_label)
        self._id = Place.of(settings.id)
        self._root = settings.root.split(".") if settings.root else []

    def wrap(self, event: Event, carried: dict[str, Any]) -> bytes:
        """The value for an event. `carried` is what its envelope held, by path."""
        for name in reversed(self._root):
            event = {name: event}
        for path, value in carried.items():
            if value is not None:
                _put(event, path, value)
        return exact_json.dumps(event)

    def with_id(self, parts: RecordParts, id: str) -> RecordParts:
        """The record's key stood in for the id. The worker knows an event again only by an id of its own."""
        return parts if self._id.source == "@key" else self._with_texts(parts, (self._id, id, True))

    def label(self, labelled_event: LabelledEvent) -> RecordParts:
        """The labelled event. A label that the event came with is overwritten."""
        previous = self._previous, labelled_event.previous, labelled_event.previous is not None
        return self._with_texts(labelled_event.event.parts, (self._label, labelled_event.label, True), previous)

    def _with_texts(self, parts: RecordParts, *texts: tuple[Place, str | None, bool]) -> RecordParts:
        """The record with each text in its place. One whose flag is false only replaces what is there."""
        key, headers = parts.key, parts.headers
        event = value = exact_json.loads(parts.value)
        for name in self._root:
            event = event[name]
        for (source, path), text, create in texts:
            if not source:
                _put(event, path, text, create=create)
            elif source == "@value":
                _put(value, path, text, create=create)
            elif source == "@header":
                headers = with_header(headers, path, text.encode()) if text else headers
            elif path:
                key = exact_json.dumps(_put(exact_json.loads(key or b"{}"), path, text, create=create))
            else:
                key = text.encode() if text else None
        return RecordParts(key, exact_json.dumps(value), headers)


def with_header(headers: bytes | None, name: str, value: bytes) -> bytes:
    """One header more, after those that are there, as Kafka writes them."""
    count, start = decode_varint(headers or b"\0")
    out = bytearray()
    encode_varint(count + 1, out.append)
    out += (headers or b"")[start:]
    for part in (name.encode(), value):
        encode_varint(len(part), out.append)
        out += part
    return bytes(out)


def _put(event: Event, path: str, value: object, *, create: bool = True) -> Event:
    """Make the dotted path lead to the value. Unless `create`, only replace what is there."""
    holder, name = event, path
    if "." in path and path not in event:
        *parents, name = path.split(".")
        for parent in parents:
            if create and holder.get(parent) is None:
                holder[parent] = {}
            if not isinstance(holder.get(parent), dict):
                holder, name = event, path  # a key that holds the dots is read first, and spares what is in the way
                break
            holder = holder[parent]
    if create or name in holder:
        holder[name] = value
    return event
