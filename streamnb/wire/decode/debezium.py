"""Reads Debezium's changes: which row a change replaces, and what stands in for values that were not logged."""

from contextlib import suppress
from typing import Any

import numpy as np

from streamnb import exact_json
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.features.paths import column, value_at, values_at
from streamnb.records import Column, Records
from streamnb.settings.events import EventSettings, Place
from streamnb.wire.decode.headers import header
from streamnb.wire.decode.plain_values import in_base64
from streamnb.wire.decode.values import Event, as_object

# PostgreSQL does not log a large value that an update left unchanged. Debezium writes this in its place.
UNAVAILABLE = "__debezium_unavailable_value"
AS_HSTORE = {UNAVAILABLE: UNAVAILABLE}
STAND_INS: tuple[object, ...] = (
    UNAVAILABLE,
    in_base64(UNAVAILABLE.encode()),  # for bytea
    exact_json.dumps(AS_HSTORE).decode(),
    AS_HSTORE,
    [UNAVAILABLE],
    list(UNAVAILABLE.encode()),  # for an array of whole numbers
)
TEXT_STAND_INS = {each for each in STAND_INS if isinstance(each, str)}
BLANKS: tuple[object, ...] = (None, "", 0, [])  # for a column that was not logged; a NOT NULL one gets its type's zero

# A change of primary key is a delete and a create. Each has the other's key in a header.
OLD_KEY, NEW_KEY = "__debezium.oldkey", "__debezium.newkey"

Befores = dict[int, Event | None]  # by record, the earlier state of its row; None where that is not known


class RowChanges:
    """`paths` are all the places that are read from a row, the declared `fields` among them."""

    def __init__(self, settings: EventSettings, fields: list[str], paths: list[str]) -> None:
        self._settings, self._fields, self._id = settings, fields, Place.of(settings.id)
        in_the_row = [path for path in paths if path and not Place.of(path).source]
        self._columns = list(dict.fromkeys([*(path.partition(".")[0] for path in in_the_row), *in_the_row]))

    def restore_unavailable(self, records: Records, rows: list[Event], befores: Befores) -> dict[int, Problem]:
        """Take each value that was not logged from `before`. Return the problems of the rows that still lack one."""
        suspects = [*befores, *_mentioning_unavailable(records.values)]  # a flattened update has no `before`
        problems = {}
        for row, name in self._unavailable({row: rows[row] for row in suspects}):
            earlier = (befores.get(row) or {}).get(name)
            if earlier in BLANKS or earlier in STAND_INS:
                problems[row] = _not_logged(name)
            else:
                rows[row][name] = earlier
        return problems

    def whole_befores(self, records: Records, rows: list[Event], befores: Befores) -> Befores:
        """With None for each `before` that does not tell what the row taught."""
        known = {row: before for row, before in befores.items() if before}
        suspects = {row: known[row] for row in _mentioning_unavailable(records.values) if row in known}
        partial = {row for row, _ in self._unavailable(suspects)}
        labels = values_at(list(known.values()), self._settings.label)
        unlabelled = {row: known[row] for row, label in zip(known, labels, strict=True) if label in (None, "")}
        for row, names in self._gained_fields(unlabelled, rows).items():
            if self._holds_only_a_key(known[row], names, records.keys[row]):
                partial.add(row)
        return {row: None if row in partial else known.get(row) for row in befores}

    def old_keys(self, records: Records) -> dict[int, Event]:
        """By record, the key that a row had before this create moved it.

        The key is empty where it was not logged. Under REPLICA IDENTITY USING INDEX, Debezium then takes an update
        of the index's columns for a move from a key of zeros.
        """
        found = _keys_in(records.headers, OLD_KEY)
        return {row: {} if all(part in BLANKS for part in key.values()) else key for row, key in found.items()}

    def id_under(self, key: Event, row: Event, id: object) -> object:
        """The id that a row had under this key, given the one that it has now."""
        if self._id.source == "@key":
            return key.get(self._id.path.rpartition(".")[2], id) if self._id.path else key
        return id if self._id.source else value_at(row | key, self._id.path)

    def moved_away(self, records: Records, deleted: dict[int, Event]) -> dict[int, Event]:
        """Those of the deleted rows that were labelled, and live on under another id."""
        moved = _keys_in(records.headers, NEW_KEY) if deleted else {}
        return {
            row: deleted[row]
            for row, key in moved.items()
            if row in deleted and self._is_labelled(deleted[row]) and self._changes_id(key, deleted[row])
        }

    def _changes_id(self, key: Event, row: Event) -> bool:
        return self.id_under(key, row, None) != self.id_under({name: row.get(name) for name in key}, row, None)

    def _is_labelled(self, row: Event) -> bool:
        return value_at(row, self._settings.label) not in (None, "")

    def _unavailable(self, rows: dict[int, Event]) -> list[tuple[int, str]]:
        """The record and column of each stand-in."""
        found, objects = [], list(rows.values())
        for name in self._columns if rows else ():
            if (values := column(objects, name)) and _may_hold_a_stand_in(values):
                found += [(row, name) for row, value in zip(rows, values, strict=True) if value in STAND_INS]
        return found

    def _gained_fields(self, befores: dict[int, Event], rows: list[Event]) -> dict[int, list[str]]:
        """By record, the declared fields that were blank and now are not."""
        gained: dict[int, list[str]] = {}
        earlier, later = list(befores.values()), [rows[row] for row in befores]
        for name in self._fields if befores else ():
            olds, news = values_at(earlier, name), values_at(later, name)
            if olds != news:  # most columns are never updated
                for row, old, new in zip(befores, olds, news, strict=True):
                    if old in BLANKS and new not in BLANKS:
                        gained.setdefault(row, []).append(name)
        return gained

    def _holds_only_a_key(self, before: Event, gained: list[str], key: bytes | None) -> bool:
        """Without REPLICA IDENTITY FULL, the columns outside the key are absent or blank."""
        lacks_columns = not any(_has_column(before, path) for path in (self._settings.label, *gained))
        if lacks_columns and "_id" not in before:  # a MongoDB document may well gain fields
            return True
        in_key = _key(key)
        return all(name in in_key or value_at(before, name) in BLANKS for name in self._fields)


def _may_hold_a_stand_in(values: list[Any]) -> bool:
    try:
        return not TEXT_STAND_INS.isdisjoint(values)
    except TypeError:  # a list or an object is among them
        return True


def _has_column(row: Event, path: str) -> bool:
    return path in row or path.partition(".")[0] in row


def flattened_deletes(rows: list[Event]) -> list[int]:
    """Debezium marks a delete that it flattened with the text "true", or on MongoDB with true beside an _id."""
    return [
        row
        for row, flag in enumerate(column(rows, "__deleted") or ())
        if flag == "true" or (flag is True and ("_id" in rows[row] or rows[row].get("__op") == "d"))
    ]


def _mentioning_unavailable(values: Column) -> list[int]:
    """One search of all the records' bytes is much quicker than looking into each row, and usually finds nothing."""
    word, end = UNAVAILABLE.encode(), values.ends.max(initial=0)
    start = values.starts.min(initial=end, where=values.starts >= 0)
    if word not in values.data[start:end].tobytes():
        return []
    return [row for row in range(len(values)) if word in (values[row] or b"")]


def _keys_in(headers: Column, name: str) -> dict[int, Event]:
    found = header(headers, name)
    return {row: key for row in np.flatnonzero(found.starts >= 0).tolist() if (key := _key(found[row]))}


def _key(written: bytes | None) -> dict[str, Any]:
    """A key's columns, or none if it is not JSON."""
    with suppress(UnicodeDecodeError, BadEvent):
        key = as_object((written or b"").decode())
        return as_object(key["payload"]) if key.keys() == {"schema", "payload"} else key
    return {}


def _not_logged(name: str) -> Problem:
    return Problem(
        Cause.MALFORMED,
        f'"{name}" holds {UNAVAILABLE}, which Debezium writes for a large value that an update did not change.',
        "Have the database log whole rows (REPLICA IDENTITY FULL).",
    )
