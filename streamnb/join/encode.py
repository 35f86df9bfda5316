"""Writes an event so that a worker with the same [event] settings finds each of its parts where it looks for them.

The value is always JSON, inside no more of its envelope than `root` and the places need. So a Debezium update is not
replayed as one, and no schema has to make room for a label.
"""

from contextlib import suppress
from typing import Any

import orjson
import structlog
from kafka.record.util import decode_varint, encode_varint

from streamnb import exact_json
from streamnb.join.messages import RecordParts
from streamnb.join.rules import LabelledEvent
from streamnb.model.labels import Labels
from streamnb.model.tags import MARK, TagLabels, tags_in
from streamnb.settings.events import EventSettings, Place
from streamnb.wire.decode.values import Event

SET_ASIDE = "original_"  # goes before the name of an event's own field, where the prediction belongs
OWN_PREDICTION = (
    f'Events have a field of their own where the prediction goes, so it is written with "{SET_ASIDE}" before its name. '
    "To leave it alone, set [event] prediction to another place"
)

log = structlog.get_logger()


class JoinEncoder:
    def __init__(self, settings: EventSettings, labels: Labels | None = None) -> None:
        self._tags = labels if isinstance(labels, TagLabels) else None
        self._label, self._previous = Place.of(settings.label), Place.of(settings.previous_label)
        self._id, self._prediction = Place.of(settings.id), Place.of(settings.prediction)
        self._has_warned = False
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
        if self._id.source == "@key":
            return parts
        record = _OpenRecord(parts, self._root)
        record.put(self._id, id)
        return record.parts()

    def label(self, labelled_event: LabelledEvent) -> RecordParts:
        """The labelled event. A label that the event came with is overwritten, and a prediction is set aside."""
        event, label, previous, prediction = labelled_event
        record = _OpenRecord(event.parts, self._root)
        record.put(self._label, self._written(label, self._label))
        record.put(self._previous, self._written(previous, self._previous), create=previous is not None)
        if record.set_aside(self._prediction) and not self._has_warned:
            self._has_warned = True
            log.warning(OWN_PREDICTION, field=self._prediction.path)
        if prediction is None:
            record.put(self._prediction, None, create=False)
        elif self._prediction.source in ("@header", "@key"):
            record.put(self._prediction, prediction.text.decode())
        else:
            record.put(self._prediction, orjson.Fragment(prediction.text))
        return record.parts()

    def _written(self, label: str | None, place: Place) -> object:
        """A set of tags is kept as one text, or for the default label as the settings spell it."""
        if not (self._tags and label):
            return label
        tags = tags_in(label if label.startswith(MARK) else self._tags.checked(label) or "")
        return orjson.dumps(tags).decode() if place.source == "@header" or not place.path else tags


class _OpenRecord:
    """A record whose value has been parsed, so that things can be put in their places."""

    def __init__(self, parts: RecordParts, root: list[str]) -> None:
        self._key, self._headers = parts.key, parts.headers
        self._event = self._value = exact_json.loads(parts.value)
        for name in root:
            self._event = self._event[name]

    def put(self, place: Place, item: Any, *, create: bool = True) -> None:
        """Unless `create`, only replace what is there. A header or a whole key takes only text."""
        source, path = place
        if not source:
            _put(self._event, path, item, create=create)
        elif source == "@value":
            _put(self._value, path, item, create=create)
        elif source == "@header":
            self._headers = with_header(self._headers, path, item.encode()) if item else self._headers
        elif path:
            self._key = exact_json.dumps(_put(self._key_object(), path, item, create=create))
        else:
            self._key = item.encode() if item else None

    def set_aside(self, place: Place) -> bool:
        """Rename the field at this place, and say whether there was one."""
        source, path = place
        if source == "@header" or not path:
            return False
        if source != "@key":
            return _set_aside(self._value if source else self._event, path)
        if found := _set_aside(key := self._key_object(), path):
            self._key = exact_json.dumps(key)
        return found

    def parts(self) -> RecordParts:
        return RecordParts(self._key, exact_json.dumps(self._value), self._headers)

    def _key_object(self) -> Event:
        """An event that was stored under other [event] settings may have any key."""
        with suppress(orjson.JSONDecodeError):
            if isinstance(key := exact_json.loads(self._key or b"{}"), dict):
                return key
        return {}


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


def _set_aside(event: Event, path: str) -> bool:
    holder: Any = event
    name = path
    if "." in path and path not in event:
        *parents, name = path.split(".")
        for parent in parents:
            if not isinstance(holder := holder.get(parent), dict):
                return False
    if holder.get(name) is None:
        return False
    free = SET_ASIDE + name
    while free in holder:
        free = SET_ASIDE + free
    holder[free] = holder.pop(name)
    return True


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
