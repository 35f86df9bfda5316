"""Reads the join's inputs as the worker would, and turns each record into a message under its id."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from streamnb import exact_json
from streamnb.arrays import Ints
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.features.paths import value_at
from streamnb.join.encode import JoinEncoder, with_header
from streamnb.join.messages import FINAL, Feedback, PendingEvent, PendingPrediction, RecordParts, encode
from streamnb.kafka.batches.encode import with_copied_headers
from streamnb.limits import MAX_LABEL_LENGTH
from streamnb.model.tags import labels_for
from streamnb.records import Column, Records
from streamnb.settings.events import EventSettings, Place
from streamnb.settings.load import Settings
from streamnb.values import spell_id
from streamnb.wire.decode.envelopes import describe_keys
from streamnb.wire.decode.events import EventReader
from streamnb.wire.decode.headers import header
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.times import SKEW
from streamnb.wire.decode.values import as_object, decode, keys

LABEL_BYTES = 2 * 6 * MAX_LABEL_LENGTH + 1024  # two labels with every character escaped, their names, and a rank
NOT_FOUND = (Cause.NO_FIELDS, Cause.NO_LABEL, Cause.UNMATCHED_LABEL, Cause.NO_TENANT)  # with no root, or no id


@dataclass(slots=True)
class DecodedMessages:
    ids: list[bytes] = field(default_factory=list)
    messages: list[bytes] = field(default_factory=list)
    problems: dict[int, Problem] = field(default_factory=dict)  # by row
    skipped: int = 0

    def add(self, row: int, id: str, message: PendingEvent | Feedback | PendingPrediction, max_bytes: int) -> None:
        key, encoded = id.encode(), encode(message)
        if not key:
            remedy = "Check [event] id and root, or put the id in the record's key."
            self.problems[row] = Problem(Cause.UNMATCHED_LABEL, "The record has no id to be matched by.", remedy)
        elif len(key) + len(encoded) + LABEL_BYTES > max_bytes:
            problem = (
                f"With room for its labels, the record is over the {max_bytes:,} bytes that the join's topics take."
            )
            self.problems[row] = Problem(Cause.PAST_LIMIT, problem, "Raise their max.message.bytes.")
        else:
            self.ids.append(key)
            self.messages.append(encoded)


def join_key(id: object, tenant: str | None) -> str:
    """Tenants may use the same ids. It is empty if there is no id."""
    text = spell_id(id)
    return f"{len(tenant)}:{tenant}:{text}" if tenant and text else text


class JoinDecoder:
    """Both methods may raise RegistryUnavailable. `now` is in milliseconds, and `max_bytes` limits a record."""

    def __init__(self, settings: Settings) -> None:
        places = self._places = settings.event
        self._registry = Registry(settings.registry, matching_keys=True)
        self._encoder, self._labels = JoinEncoder(places, labels_for(settings.model)), labels_for(settings.model)
        reader = partial(EventReader, retracts=False)  # the join's rules retract
        self._events = reader(places, self._registry, list(settings.fields), timed=False)
        self._feedback = reader(places, self._registry, [], timed=bool(places.time))
        self._checked_text = lru_cache(256)(self._labels.checked)
        bare = _bare(places)
        self._bare_feedback = None if bare == places else reader(bare, self._registry, [], timed=bool(bare.time))

    def events(self, records: Records, now: int, max_bytes: int, *, mixed: bool) -> DecodedMessages:
        """On a mixed topic the worker learns a labelled event by itself, so here it withdraws any other label."""
        reading = self._events.read(records, labels=mixed)
        events, decoded = reading.events, DecodedMessages(problems=reading.problems, skipped=reading.skipped)
        sources = records.take(events.rows)
        times = _times(sources, now)
        columns = (
            *(events.rows.tolist(), events.ids, events.own_ids, events.objects, events.labelled_flags().tolist()),
            sources.offsets.tolist(),
            *(times.tolist(), self._keys(sources), self._headers(sources), self._envelopes(sources)),
        )
        join_keys = map(join_key, events.ids, events.tenants or repeat(None))
        for name, row, id, own_id, event, labelled, offset, time, key, headers, carried in zip(
            join_keys, *columns, strict=False
        ):
            if labelled:
                decoded.add(row, name, Feedback(now, FINAL, None, None), max_bytes)
                continue
            try:
                parts = RecordParts(key, self._encoder.wrap(event, carried), headers)
                if id is not own_id:
                    parts = self._encoder.with_id(parts, spell_id(id))
            except orjson.JSONEncodeError:
                problem = "The event is nested too deeply to be written again."
                decoded.problems[row] = Problem(Cause.PAST_LIMIT, problem, "Send a flatter event.")
            else:
                rank = time, time, records.topic, records.partition, offset
                decoded.add(row, name, PendingEvent(now, rank, time, parts), max_bytes)
        return decoded

    def feedback(self, records: Records, now: int, max_bytes: int) -> DecodedMessages:
        decoded = self._read_feedback(self._feedback, records, now, max_bytes)
        rows = sorted(row for row, problem in decoded.problems.items() if problem.cause in NOT_FOUND)
        if rows and self._bare_feedback:
            bare = self._read_feedback(self._bare_feedback, records.take(np.array(rows)), now, max_bytes)
            decoded.ids += bare.ids
            decoded.messages += bare.messages
            for at, row in enumerate(rows):
                if at not in bare.problems:
                    del decoded.problems[row]
                elif bare.problems[at].cause not in NOT_FOUND:
                    decoded.problems[row] = bare.problems[at]
        return decoded

    def _read_feedback(self, reader: EventReader, records: Records, now: int, max_bytes: int) -> DecodedMessages:
        reading = reader.read(records, labels=True)
        events, decoded = reading.events, DecodedMessages(problems=reading.problems, skipped=reading.skipped)
        sources = records.take(events.rows)
        written = _times(sources, now)
        stated = np.fmin(events.times * 1000, written).clip(0).round()
        place = repeat(records.topic), repeat(records.partition), sources.offsets.tolist()
        ranks = zip(stated.astype(np.int64).tolist(), written.tolist(), *place, strict=False)
        originals = map(RecordParts, *map(items, (sources.keys, sources.values, with_copied_headers(sources).headers)))
        columns = (
            events.rows.tolist(),
            map(join_key, events.ids, events.tenants or repeat(None)),
            events.objects,
            events.labelled_flags().tolist(),
            events.labels or repeat(None),
        )
        for row, id, feedback, labelled, label, rank, original in zip(*columns, ranks, originals, strict=False):
            try:
                if not labelled:
                    raise BadEvent(*self._no_label(feedback))
                # A label that the worker would refuse must stop here, or it would refuse its correction too.
                spelling = self._checked_text(label) if type(label) is str else self._labels.checked(label)
                decoded.add(row, id, Feedback(now, rank, spelling, original), max_bytes)
            except BadEvent as error:
                decoded.problems[row] = Problem.of(error)
        return decoded

    def _no_label(self, feedback: dict[str, Any]) -> Problem:
        problem = f'The feedback has no label in "{self._places.label}". {describe_keys(feedback)}'
        return Problem(Cause.NO_LABEL, problem, 'Send an id and a label, such as {"id": "m-17", "label": "spam"}.')

    def _keys(self, records: Records) -> list[bytes | None]:
        """As they are, unless a label or a prediction has to go inside them: then as JSON."""
        if not _paths("@key", self._places.label, self._places.previous_label, self._places.prediction):
            return items(records.keys)
        found: list[bytes | None] = [None] * len(records)
        for row, key in enumerate(keys(records, self._registry, structured=True)):
            with suppress(BadEvent, orjson.JSONEncodeError):
                found[row] = exact_json.dumps(as_object(key))
        return found

    def _headers(self, records: Records) -> list[bytes | None]:
        """The trace, and the id, time and tenant if they are headers."""
        kept = items(with_copied_headers(records).headers)
        for name in _paths("@header", self._places.id, self._places.time, self._places.tenant):
            pairs = zip(kept, items(header(records.headers, name)), strict=True)
            kept = [headers if value is None else with_header(headers, name, value) for headers, value in pairs]
        return kept

    def _envelopes(self, records: Records) -> Any:
        """For each record, its id, time and tenant by path, if they are outside `root`."""
        paths = _paths("@value", self._places.id, self._places.time, self._places.tenant) if self._places.root else []
        if not paths:
            return repeat({})
        values = decode(records, self._registry).objects
        return ({path: value_at(value, path) for path in paths} for value in values)


def items(column: Column) -> list[Any]:
    """Each record's bytes, or None."""
    data, bounds = column.data.data, zip(column.starts.tolist(), column.ends.tolist(), strict=True)
    return [None if start < 0 else data[start:end].tobytes() for start, end in bounds]


def _times(records: Records, now: int) -> Ints:
    """A timestamp from the future would outrank all that follows it."""
    return np.where((records.timestamps >= 0) & (records.timestamps <= now + SKEW * 1000), records.timestamps, now)


def _bare(places: EventSettings) -> EventSettings:
    """Feedback often comes from another system than the events do, as plain objects with no envelope."""
    plain, names = EventSettings(), ("id", "label", "previous_label", "time")
    outside = [name for name in names if Place.of(getattr(places, name) or "").source]
    tenant = {"tenant": "tenant"} if Place.of(places.tenant or "").source else {}
    return places.model_copy(update={name: getattr(plain, name) for name in ["root", *outside]} | tenant)


def _paths(source: str, *places: str | None) -> list[str]:
    return [place.path for place in map(Place.of, filter(None, places)) if place.source == source and place.path]
