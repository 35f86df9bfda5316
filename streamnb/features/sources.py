"""Where the model's columns come from. The model knows only the interface, and never sees a dictionary."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Protocol

import numpy as np

from streamnb import limits
from streamnb.arrays import Flags
from streamnb.errors import Cause, Problem
from streamnb.features.columns import NO_FIELDS, SOUND, TOO_LARGE, TOO_LONG, Columns
from streamnb.features.dict_filler import DictFiller
from streamnb.features.paths import value_at
from streamnb.features.schema import Schema
from streamnb.features.vectors import EmbeddedField
from streamnb.values import quoted


class ColumnBuffer:
    """Columns that are filled again and again, with what each kind of source needs to fill them."""

    def __init__(self, schema: Schema) -> None:
        self.columns = Columns.empty(schema.texts, schema.numbers, len(schema.vector_fields))
        self.dict_filler = DictFiller(schema, self.columns)


class EventSource(Protocol):
    def __len__(self) -> int: ...

    def fill(self, buffer: ColumnBuffer, first: int) -> tuple[int, dict[int, Problem]]:
        """Take in as many events from `first` on as fit. Return where they end, and why any could not be converted."""

    def value(self, event: int, field: str) -> Any:
        """As the user gave it, for messages and explanations."""

    def field_names(self, event: int) -> Iterable[object]:
        """All that the event has, declared or not."""


class DictEvents(list[Any]):
    """Events as mappings, such as JSON gives."""

    __slots__ = ()

    def fill(self, buffer: ColumnBuffer, first: int) -> tuple[int, dict[int, Problem]]:
        return buffer.dict_filler.fill(self, first)

    def value(self, event: int, field: str) -> Any:
        return value_at(self[event], field)

    def field_names(self, event: int) -> Iterable[object]:
        return list(self[event])


def fill_vectors(schema: Schema, columns: Columns, source: EventSource, is_used: Flags) -> dict[int, Problem]:
    """Add the vectors of the events in the columns. Return why any could not be read.

    Embedding is slow and cannot find a problem, so it is done only for the events of the batch that are used.
    """
    first, end = columns.span.item()
    problems: dict[int, Problem] = {}
    columns.vector_lengths[: end - first] = 0
    for slot, field in enumerate(schema.vector_fields):
        is_sound = columns.faults["kind"][: end - first] == SOUND
        rows = np.flatnonzero(is_sound & is_used[first:end] if isinstance(field, EmbeddedField) else is_sound).tolist()
        problems |= field.fill(columns, slot, rows, [source.value(first + row, field.name) for row in rows])
    return {first + row: problem for row, problem in problems.items()}


def describe_fault(schema: Schema, columns: Columns, source: EventSource, event: int) -> Problem:
    """Put into words the fault that compiled code found in an event that is in the columns."""
    kind, field = columns.faults[event - columns.span["first"][0]].item()
    if kind == NO_FIELDS:
        keys = ", ".join(quoted(key) for key in islice(source.field_names(event), 8)) or "nothing"
        problem = f"The event has none of the declared fields ({', '.join(schema.names[:8])}); it holds {keys}."
        return Problem(Cause.NO_FIELDS, problem, "Check the names in [fields], or set [event] root for an envelope.")
    name = schema.names[field]
    if kind == TOO_LONG:
        most = f"{limits.MAX_FEATURES_PER_EVENT:,} features or {limits.MAX_CHARACTERS_PER_EVENT:,} characters"
        return Problem(Cause.PAST_LIMIT, f'Field "{name}" takes the event past {most}.', "Shorten it.")
    holds = f'Field "{name}" holds {quoted(source.value(event, name))}'
    if kind == TOO_LARGE:
        return Problem(Cause.PAST_LIMIT, f"{holds}, which is beyond ±{limits.MAX_MAGNITUDE}.", "Scale it down.")
    return Problem(Cause.UNDECLARED_VALUE, f"{holds}, which is not declared.", "Add it to the field's values.")
