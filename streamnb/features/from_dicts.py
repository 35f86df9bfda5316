"""Reads the declared fields of events: converts the values that are not plain, and puts faults into words."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from streamnb import limits
from streamnb.errors import BadEvent, Cause, Problem, SettingsError
from streamnb.features.columns import CULPRIT, FAULT, NO_FIELDS, TOO_LARGE, TOO_LONG, Columns, filler
from streamnb.features.layout import in_order, lay_out
from streamnb.features.paths import Paths, value_at
from streamnb.features.tokenize import ITEM_END, EventFeatures, value_points
from streamnb.features.unicode import alphabets, code_points
from streamnb.jit.decorators import Floats
from streamnb.settings.model import Category, Custom, FieldSpec, Number
from streamnb.values import is_missing, quoted, spell

Converter = Callable[[Any], str | float]
Extractor = Callable[[Any], Iterable[str]]

NUMBERS = str, float, Real, Decimal
LISTS = list, tuple, set, frozenset, np.ndarray


class DictReader:
    def __init__(self, fields: Mapping[str, FieldSpec], *, textbook: bool) -> None:
        self.fields = in_order(fields)
        self.names = list(self.fields)
        numbers = sum(isinstance(field, Number) for field in fields.values())
        texts = len(fields) - numbers
        self.cells, self.event = Columns.empty(texts, numbers), EventFeatures.empty(len(fields))
        self._paths, self._conversions = Paths(self.names), list(map(_conversion, self.names, self.fields.values()))
        addresses = [(id(converter), id(remembering), always) for converter, remembering, always in self._conversions]
        self._fill = filler(self._paths.table, np.array(addresses, np.int64), self.cells)

        layout = lay_out(self.fields, textbook=textbook)
        self.alphabets = alphabets(frozenset(layout.fields["alphabet"][:texts].tolist()))
        seeds = layout.views["seed"][layout.fields["view_id"]]
        declared = list(map(self._declared_points, self.fields.values(), layout.fields["alphabet"], seeds))
        layout.fields["end"] = np.cumsum([len(points) for points in declared])
        layout.fields["start"][1:] = layout.fields["end"][:-1]
        self.layout = layout._replace(declared=np.concatenate(declared))

    def load_extractors(self) -> None:
        """Otherwise each is imported on first use, so that looking into a snapshot runs no code that it names."""
        for converter in (conversion[0] for conversion in self._conversions):
            if isinstance(converter, _Extraction):
                _ = converter.extractor

    def fill(self, events: list[Any], first: int, problems: dict[int, Problem]) -> int:
        """Fill the cells with as many events from `first` on as they take, and return where those end."""
        start = first
        if len(events) - first > 32:
            self._paths.adopt_keys(events[first])
        while True:
            try:
                return self._fill(id(events), first, start, len(events))
            except BadEvent as error:
                start = int(self.cells.span[1])
                problems.setdefault(start - 1, Problem.of(error))

    def problem(self, event: Mapping[str, Any], row: int) -> Problem:
        """Put into words the fault that compiled code found in this row of the batch."""
        fault, field = self.cells.rows[row - self.cells.span[0], [FAULT, CULPRIT]]
        if fault == NO_FIELDS:
            keys = ", ".join(quoted(key) for key in islice(event, 8)) or "nothing"
            problem = f"The event has none of the declared fields ({', '.join(self.names[:8])}); it holds {keys}."
            remedy = "Check the names in [fields], or set [event] root for an envelope."
            return Problem(Cause.NO_FIELDS, problem, remedy)
        name = self.names[field]
        if fault == TOO_LONG:
            most = f"{limits.MAX_FEATURES_PER_EVENT:,} features or {limits.MAX_CHARACTERS_PER_EVENT:,} characters"
            return Problem(Cause.PAST_LIMIT, f'Field "{name}" takes the event past {most}.', "Shorten it.")
        holds = f'Field "{name}" holds {quoted(value_at(event, name))}'
        if fault == TOO_LARGE:
            return Problem(Cause.PAST_LIMIT, f"{holds}, which is beyond ±{limits.MAX_MAGNITUDE}.", "Scale it down.")
        return Problem(Cause.UNDECLARED_VALUE, f"{holds}, which is not declared.", "Add it to the field's values.")

    def _declared_points(self, field: FieldSpec, alphabet: int, seed: np.uint64) -> Floats:
        if isinstance(field, Category) and field.values:
            cell = code_points(chr(ITEM_END).join(field.values))
            return np.unique(value_points(self.alphabets, alphabet, seed, cell, self.event))
        return np.array(field.edges if isinstance(field, Number) and field.edges else (), np.float64)


def _conversion(name: str, field: FieldSpec) -> tuple[Converter, Converter, bool]:
    """Categories often come as the same few numbers, so their spellings are remembered."""
    if isinstance(field, Custom):
        extraction = _Extraction(name, field)
        return extraction, extraction, True
    if isinstance(field, Number):
        as_number = partial(_as_number, name)
        return as_number, as_number, False
    as_text = partial(_as_text, name)
    return as_text, lru_cache(1024, typed=True)(as_text), False


def _as_text(name: str, value: object) -> str:
    try:
        if isinstance(value, LISTS):
            return chr(ITEM_END).join(spell(item) for item in value if not is_missing(item))
        return "" if is_missing(value) else spell(value)
    except (ValueError, TypeError, OverflowError):
        problem = f'Field "{name}" holds {quoted(value)}, which is neither a plain value nor a list of them.'
        raise BadEvent(Cause.WRONG_TYPE, problem, f'Reach into an object with dots, as in "{name}.key".') from None


def _as_number(name: str, value: object) -> float:
    if is_missing(value):
        return math.nan
    try:
        if isinstance(value, NUMBERS) and not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (ValueError, TypeError, OverflowError):
        pass
    problem = f'Field "{name}" holds {quoted(value)}, which is not a finite number.'
    raise BadEvent(Cause.WRONG_TYPE, problem, "Send a number such as 12.5, or declare the field a category.")


class _Extraction:
    """The converter of a custom field."""

    def __init__(self, name: str, field: Custom) -> None:
        self._name, self._field = name, field

    @cached_property
    def extractor(self) -> Extractor:
        try:
            function: Extractor = pkgutil.resolve_name(self._field.extractor)
            if not callable(function):
                raise TypeError("it is not a function")
        except Exception as error:
            problem = f'The extractor "{self._field.extractor}" of field "{self._name}" cannot be loaded: {error}.'
            remedy = 'Write it as "module:function", with the module installed or in this folder.'
            raise SettingsError(problem, remedy) from None
        return function

    def __call__(self, value: object) -> str:
        if is_missing(value):
            return ""
        extractor = self.extractor
        try:
            found = extractor(value) or ()
            # One feature past the limit is enough to refuse the event, even if the extractor never ends.
            items = islice([found] if isinstance(found, str) else found, limits.MAX_FEATURES_PER_EVENT + 1)
            return chr(ITEM_END).join(map(spell, items))
        except Exception as error:
            problem = f'The extractor of field "{self._name}" failed on {quoted(value)}: {error!r:.200}.'
            raise BadEvent(Cause.EXTRACTOR_FAILED, problem, "It should take any value and give strings.") from None
