"""Reads what the model needs out of records: each event, with its id, label and time, wherever [event] says."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from operator import is_not
from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.arrays import Flags, Floats, Ints
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.extended_json import unwrapped
from streamnb.features.paths import column, value_at, values_at
from streamnb.model.batch import NEW_HALF, NO_HALF, OLD_HALF
from streamnb.records import Records
from streamnb.settings.events import EventSettings, Place
from streamnb.values import fold, spell, spell_id
from streamnb.wire.decode.debezium import Befores, RowChanges, flattened_deletes
from streamnb.wire.decode.envelopes import is_delete, is_update, open_envelope, open_strings
from streamnb.wire.decode.headers import header
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.tenants import tenant_names
from streamnb.wire.decode.times import all_seconds, not_a_time
from streamnb.wire.decode.values import Decoded, Event, as_object, decode, keys, texts

NO_BEFORE = Problem(
    Cause.REFUSED_CORRECTION,
    'The update has no whole row in "before", so what the row taught earlier cannot be taken back.',
    'Have the database log whole rows (REPLICA IDENTITY FULL), or set [event] updates = "add".',
)
UNDATED_BEFORE = Problem(
    Cause.REFUSED_CORRECTION,
    "With a half-life, nothing tells how much is left of what the row's earlier state taught.",
    "Set [event] id to a column of the row. With a half-life by time, [event] time will do as well.",
)


@dataclass(slots=True)
class Events:
    """Parallel lists. A record gives one event, none, or for an update two: the retraction and then the new row."""

    rows: Ints  # the record that each came from
    objects: list[Event]
    ids: list[Any]
    own_ids: list[Any]  # without the records' keys that stand in for an id, since many events may share a key
    labels: list[Any] | None  # None when no event has one
    previous: list[Any] | None
    times: Floats  # as stated, or NaN
    halves: Ints | None = None  # which half of an update each is, if any
    predictions: list[Any] | None = None  # the answer that each was given; None when no event holds one
    tenants: list[str] | None = None

    def __len__(self) -> int:
        return len(self.objects)

    def labelled_flags(self) -> Flags:
        """Which events are labelled, or correct a label."""
        if self.labels and all(self.labels):  # as on a labelled topic, and much the quickest to tell
            return np.ones(len(self), np.bool_)
        flags = np.zeros(len(self), np.bool_)
        for labels in filter(None, (self.labels, self.previous)):
            flags |= np.frombuffer(bytes(map(is_not, labels, repeat(None))), np.bool_)
        return flags

    def ids_of(self, rows: Ints) -> list[Any]:
        """The ids of these records, each of which has an event."""
        if len(rows) == len(self):
            return self.ids
        return list(map(self.ids.__getitem__, self.rows.searchsorted(rows).tolist()))

    def take(self, places: Ints) -> Self:
        chosen = places.tolist()

        def some(items: Any) -> Any:
            return items and list(map(items.__getitem__, chosen))

        ids, own_ids, labels, previous = map(some, (self.ids, self.own_ids, self.labels, self.previous))
        halves = None if self.halves is None else self.halves[places]
        parts = some(self.objects), ids, own_ids, labels, previous, self.times[places], halves, some(self.predictions)
        return type(self)(self.rows[places], *parts, tenants=some(self.tenants))

    def without(self, rows: list[int]) -> Self:
        """The events of all other records."""
        return self.take(np.flatnonzero(~np.isin(self.rows, rows))) if rows else self


class ReadResult(NamedTuple):
    events: Events
    problems: dict[int, Problem]  # by the record's row
    skipped: int  # tombstones and deletes


class EventReader:
    """With `timed`, a label whose time cannot be read is refused. Otherwise it has none.

    `decays` says that the model has a half-life of either kind. Without `retracts`, no change of a database row takes
    back what the row taught earlier.
    """

    def __init__(
        self,
        settings: EventSettings,
        registry: Registry,
        fields: list[str],
        *,
        timed: bool,
        decays: bool = False,
        retracts: bool = True,
    ) -> None:
        self._settings, self._registry, self._timed, self._decays = settings, registry, timed, decays
        self._root = settings.root.split(".") if settings.root else []
        places = settings.id, settings.label, settings.previous_label, settings.prediction, settings.time or ""
        paths = [*fields, *places, settings.tenant or ""]
        self._parents = [parent.split(".") for parent in {path.rpartition(".")[0] for path in paths} if parent]
        self._changes = RowChanges(settings, fields, paths)
        # A label outside the row belongs to the record, and says nothing of the row's earlier state.
        self._retracts = retracts and self._root[-1:] == ["after"] and not Place.of(settings.label).source
        self._placeholders = {fold(label) for label in settings.no_label}
        self._is_placeholder = lru_cache(4096, typed=True)(lambda label: fold(spell(label)) in self._placeholders)

    def read(self, records: Records, *, labels: bool, objects: list[Event] | None = None) -> ReadResult:
        """With labels=False, labels are ignored. `objects` are the events, if they are not in the values as JSON."""
        values = decode(records, self._registry) if objects is None else Decoded(objects, {}, [])
        is_wrapped = self._root and objects is None
        (opened, problems, skipped), befores, deleted = self._open(values) if is_wrapped else (values, {}, {})
        problems = problems | self._changes.restore_unavailable(records, opened, befores)
        for parent in self._parents:
            open_strings([*opened, *filter(None, befores.values()), *deleted.values()], parent)
        moved = self._changes.moved_away(records, deleted) if labels and self._retracts else {}
        skipped = [row for row in skipped if row not in moved] + flattened_deletes(opened)
        for row, before in moved.items():
            opened[row] = before

        def at(place: str | None) -> list[Any] | None:
            return self._at(Place.of(place), records, values.objects, opened) if place else None

        own_ids = at(self._settings.id) or [None] * len(records)
        no_times = np.full(len(records), math.nan)
        events = Events(np.arange(len(records)), opened, self._ids(own_ids, records), own_ids, None, None, no_times)
        if labels:
            events.labels = self._labels(at(self._settings.label))
            events.previous = self._labels(at(self._settings.previous_label))
            if self._retracts:
                events, refused = self._with_row_changes(events, records, befores, moved)
                problems = refused | problems
            if (events.labels or events.previous) and (given := at(self._settings.prediction)):
                events.predictions = _opened(self._of_each(events, given, self._settings.prediction))
            if stated := at(self._settings.time):
                events.times, refused = self._times(events, self._of_each(events, stated, self._settings.time or ""))
                problems = refused | problems
            if moved:  # such a delete is only a retraction
                events = events.take(np.flatnonzero(~np.isin(events.rows, list(moved)) | (events.halves == OLD_HALF)))
        if place := self._settings.tenant:
            of_events = self._of_each(events, at(place) or [None] * len(records), place)
            events.tenants, refused = tenant_names(of_events, place)
            # An earlier state of a row that had no tenant was never learned, so there is nothing to take back.
            unlearned = [event for event in refused if events.halves is not None and events.halves[event] == OLD_HALF]
            for event in unlearned:
                del refused[event]
            problems = {int(events.rows[event]): problem for event, problem in refused.items()} | problems
            if unlearned:
                events = events.take(np.delete(np.arange(len(events)), unlearned))
        for row in skipped:
            problems.pop(row, None)
        return ReadResult(events.without([*problems, *skipped]), problems, len(skipped))

    def _open(self, values: Decoded) -> tuple[Decoded, Befores, dict[int, Event]]:
        """The events inside the records' envelopes, and by record the earlier state of each updated or deleted row."""
        opened = Decoded([], dict(values.problems), list(values.skipped))
        befores: Befores = {}
        deleted: dict[int, Event] = {}
        unread = {*values.problems, *values.skipped}
        for row, value in enumerate(values.objects):
            event = None
            if row not in unread:
                try:
                    event, envelope = open_envelope(value, self._root)
                    if event is None:
                        opened.skipped.append(row)
                        if is_delete(envelope) and isinstance(envelope.get("before"), dict):
                            deleted[row] = envelope["before"]
                    elif self._root[-1] == "after" and is_update(envelope):
                        befores[row] = as_object(envelope["before"]) if envelope.get("before") else None
                except BadEvent as error:
                    opened.problems[row] = Problem.of(error)
            opened.objects.append(event or {})
        return opened, befores, deleted

    def _at(self, place: Place, records: Records, values: list[Event], events: list[Event]) -> list[Any] | None:
        """Each record's value there, or None if no record has one."""
        source, path = place
        if source == "@header":
            return _unless_all_none(texts(header(records.headers, path)))
        if source == "@value":
            if "." in path:
                open_strings(values, path.split(".")[:-1])
            return column(values, path)
        if source == "@key":
            found = keys(records, self._registry, structured=bool(path))
            return column(list(map(_object_or_empty, found)), path) if path else _unless_all_none(found)
        return column(events, path)

    def _ids(self, ids: list[Any], records: Records) -> list[Any]:
        if all(ids):
            return ids
        pairs = zip(ids, keys(records, self._registry) if records.keys.ends.max() > 0 else repeat(None), strict=False)
        return [key if found is None or found == "" else found for found, key in pairs]

    def _labels(self, labels: list[Any] | None) -> list[Any] | None:
        """None for each label that is blank or a placeholder. The model judges the rest."""
        if labels is None:
            return None
        if _has_blanks(labels):
            labels = [None if type(label) is str and not label.strip() else label for label in _unwrapped(labels)]
        if self._placeholders:
            kinds, is_placeholder = (str, int, float, bool), self._is_placeholder
            labels = [None if type(label) in kinds and is_placeholder(label) else label for label in labels]
        return labels

    def _with_row_changes(
        self, events: Events, records: Records, befores: Befores, moved: dict[int, Event]
    ) -> tuple[Events, dict[int, Problem]]:
        """Retract the earlier state of each updated row, and each row under the primary key that it has left.

        The delete of a change of key holds that row only if whole rows are logged. So the create retracts it too, by
        the values that it has now. The model knows the row by its id, and takes it back once.
        """
        changes, rows, old_keys = self._changes, events.objects, self._changes.old_keys(records)
        befores = befores | dict.fromkeys(old_keys)  # where the old key was not logged, nor was the old row
        replaces = befores and self._settings.updates == "replace"
        befores = changes.whole_befores(records, rows, befores) if replaces else {}
        old_keys = {row: key for row, key in old_keys.items() if key}
        befores |= moved | {row: rows[row] | key for row, key in old_keys.items()}
        if not befores:
            return events, {}
        old_ids = {row: changes.id_under(key, rows[row], events.own_ids[row]) for row, key in old_keys.items()}
        events, refused = self._with_retractions(events, dict(sorted(befores.items())))
        for row, id in old_ids.items():
            if events.halves is not None and events.halves[place := events.rows.searchsorted(row)] == OLD_HALF:
                events.own_ids[place] = id
        return events, refused

    def _with_retractions(self, events: Events, befores: Befores) -> tuple[Events, dict[int, Problem]]:
        """Put before each updated row an event that takes back the label of its earlier state."""
        settings = self._settings
        old_labels = self._labels(column([before or {} for before in befores.values()], settings.label))
        retracted, refused = dict[int, object](), dict[int, Problem]()
        for (row, before), label in zip(befores.items(), old_labels or repeat(None), strict=False):
            if before is not None and events.previous:
                events.previous[row] = None  # `before` says what to take back, and a column would say it again
            if before is None and events.labels and events.labels[row] is not None:
                refused[row] = NO_BEFORE
            elif label is not None and self._decays and not self._can_be_dated(before or {}, events.own_ids[row]):
                refused[row] = UNDATED_BEFORE
            elif label is not None:
                retracted[row] = label
        if not retracted:
            return events, refused
        own_ids = events.own_ids
        events = events.take(np.sort(np.concatenate([events.rows, list(retracted)])))
        events.labels, events.previous = events.labels or [None] * len(events), events.previous or [None] * len(events)
        events.halves = np.full(len(events), NO_HALF)
        for count, (row, label) in enumerate(retracted.items()):
            place = row + count
            events.objects[place], events.labels[place], events.previous[place] = befores[row] or {}, None, label
            events.halves[place : place + 2] = OLD_HALF, NEW_HALF
        events.own_ids = self._of_each(events, own_ids, settings.id)
        return events, refused

    def _can_be_dated(self, before: Event, id: object) -> bool:
        return bool(spell_id(id)) or (self._timed and value_at(before, self._settings.time or "") is not None)

    def _of_each(self, events: Events, by_record: list[Any], place: str) -> list[Any]:
        """Each event's value at a place, given each record's. The earlier state of a row has its own."""
        if events.halves is None:
            return by_record
        if Place.of(place).source:
            return list(map(by_record.__getitem__, events.rows.tolist()))
        return values_at(events.objects, place)

    def _times(self, events: Events, stated: list[Any]) -> tuple[Floats, dict[int, Problem]]:
        """Only a labelled event needs a time."""
        labelled, times = np.flatnonzero(events.labelled_flags()), np.full(len(events), math.nan)
        values = stated if len(labelled) == len(stated) else list(map(stated.__getitem__, labelled.tolist()))
        times[labelled] = all_seconds(_unwrapped(values), order := self._settings.date_order)
        unread = labelled[np.isnan(times[labelled])].tolist() if self._timed else []
        bad = [at for at in reversed(unread) if stated[at] not in (None, "")]  # so an update's first half is named
        return times, {int(events.rows[at]): not_a_time(self._settings.time, stated[at], order) for at in bad}


def _opened(predictions: list[Any]) -> list[Any]:
    """In a header or a table's cell, a prediction is the text of its JSON."""
    if str not in set(map(type, predictions)):
        return predictions
    return [_object_or_empty(each) if type(each) is str and each.lstrip()[:1] == "{" else each for each in predictions]


def _unwrapped(values: list[Any]) -> list[Any]:
    return list(map(unwrapped, values)) if dict in set(map(type, values)) else values


def _has_blanks(labels: list[Any]) -> bool:
    """It may say so when there are none. Labels are few, so looking at each distinct one is much the quicker."""
    try:
        return any(type(label) is str and not label.strip() for label in set(labels))
    except TypeError:
        return True


def _unless_all_none(items: list[Any]) -> list[Any] | None:
    return None if not items or (items[0] is None and items.count(None) == len(items)) else items


def _object_or_empty(value: object) -> Event:
    try:
        return as_object(value)
    except BadEvent:
        return {}
