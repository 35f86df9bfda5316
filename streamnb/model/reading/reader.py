"""Picks the declared fields out of a batch of events, checks their types, and lays them end to end."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Real
from operator import is_
from typing import Any

import numpy as np

from streamnb.errors import BadEvent, Cause, SettingsError
from streamnb.kernels import Floats
from streamnb.model import limits
from streamnb.model.reading.alphabet import Letters, alphabets, code_points
from streamnb.model.reading.features import ITEM_END, TOO_LARGE, TOO_LONG, Event, value_points
from streamnb.model.reading.layout import in_order, lay_out
from streamnb.model.spec import Category, Custom, FieldSpec, Number
from streamnb.model.values import is_missing, picker, quoted, spell

Problems = dict[int, BadEvent]
Events = Sequence[Mapping[str, Any]]

ABSENT, NOTHING = object(), ""
PLAIN_NUMBERS = frozenset({int, float, type(None)})
NO_NUMBERS = np.empty(0)


class Reader:
    def __init__(self, fields: Mapping[str, FieldSpec], *, textbook: bool) -> None:
        self.fields = in_order(fields)
        self.names = list(self.fields)
        self._declared = frozenset(self.names)
        self._numbers = [name for name, field in self.fields.items() if isinstance(field, Number)]
        self._texts = self.names[: len(self.names) - len(self._numbers)]
        self._pickers = {name: picker(name, ABSENT) for name in self.names} if "." in "".join(self.names) else None

        layout = lay_out(self.fields, textbook=textbook)
        self.alphabets = alphabets(frozenset(layout.fields["alphabet"][: len(self._texts)].tolist()))
        self.event = Event.empty(len(self.names))
        seeds = layout.views["seed"][layout.fields["view_id"]]
        declared = list(map(self._declared_points, self.fields.values(), layout.fields["alphabet"], seeds))
        layout.fields["end"] = np.cumsum([len(points) for points in declared])
        layout.fields["start"][1:] = layout.fields["end"][:-1]
        self.layout = layout._replace(declared=np.concatenate(declared))

    @cached_property
    def extractors(self) -> dict[str, Callable[[Any], Iterable[str]]]:
        """Imported on first use, so that looking into a snapshot runs no code that the snapshot names."""
        return {name: _extractor(name, field) for name, field in self.fields.items() if isinstance(field, Custom)}

    def cells(self, events: Events, problems: Problems) -> tuple[Letters, Floats]:
        """The events' cells. A bad event gets a problem, and blank cells where it is bad."""
        found = events
        if self._pickers:
            picks = self._pickers.items()
            found = [{name: value for name, pick in picks if (value := pick(event)) is not ABSENT} for event in events]
        names = _own_keys(found, self._texts)
        texts = [event.get(name, NOTHING) for event in found for name in names]
        # The first field is usually there, which is much the quicker thing to check.
        if (not texts or any(map(is_, texts[:: len(names)], repeat(NOTHING)))) and any(
            map(self._declared.isdisjoint, found)
        ):
            problems |= {
                row: self._no_fields(events[row]) for row, e in enumerate(found) if self._declared.isdisjoint(e)
            }
        return self._text_cells(texts, problems), self._number_cells(found, problems)

    def problem(self, event: Mapping[str, Any], fault: int, field: int) -> BadEvent:
        """Put into words a fault that compiled code found."""
        name = self.names[field]
        if fault == TOO_LONG:
            most = f"{limits.MAX_FEATURES_PER_EVENT:,} features or {limits.MAX_CHARACTERS_PER_EVENT:,} characters"
            return BadEvent(Cause.PAST_LIMIT, f'Field "{name}" takes the event past {most}.', "Shorten it.")
        holds = f'Field "{name}" holds {quoted(picker(name)(event))}'
        if fault == TOO_LARGE:
            return BadEvent(Cause.PAST_LIMIT, f"{holds}, which is beyond ±{limits.MAX_MAGNITUDE}.", "Scale it down.")
        return BadEvent(Cause.UNDECLARED_VALUE, f"{holds}, which is not declared.", "Add it to the field's values.")

    def _text_cells(self, cells: list[Any], problems: Problems) -> Letters:
        names = self._texts
        for name, extractor in self.extractors.items():
            for row, at in enumerate(range(names.index(name), len(cells), len(names))):
                cells[at] = _checked(problems, row, "", _extracted, name, cells[at], extractor)
        try:
            return terminated(cells)
        except TypeError:
            for at, cell in enumerate(cells):
                if type(cell) is not str:
                    cells[at] = _checked(problems, at // len(names), "", _as_text, names[at % len(names)], cell)
            return terminated(cells)

    def _number_cells(self, events: Events, problems: Problems) -> Floats:
        if not self._numbers:
            return NO_NUMBERS
        names = _own_keys(events, self._numbers)
        cells = [event.get(name) for event in events for name in names]
        try:
            if PLAIN_NUMBERS.issuperset(map(type, cells)):
                return np.fromiter(cells, np.float64, len(cells))
        except OverflowError:  # a whole number that no float can hold
            pass
        width = len(names)
        numbers = [
            _checked(problems, at // width, None, _as_number, names[at % width], c) for at, c in enumerate(cells)
        ]
        return np.array(numbers, np.float64)

    def _declared_points(self, field: FieldSpec, alphabet: int, seed: np.uint64) -> Floats:
        if isinstance(field, Category) and field.values:
            cell = terminated([chr(ITEM_END).join(field.values)])
            return np.unique(value_points(self.alphabets, alphabet, seed, cell, self.event))
        return np.array(field.edges if isinstance(field, Number) and field.edges else (), np.float64)

    def _no_fields(self, event: Mapping[str, Any]) -> BadEvent:
        holds = ", ".join(quoted(key) for key, _ in zip(event, range(8), strict=False)) or "nothing"
        problem = f"The event has none of the declared fields ({', '.join(self.names[:8])}); it holds {holds}."
        return BadEvent(Cause.NO_FIELDS, problem, "Check the names in [fields], or set [event] root for an envelope.")


def _own_keys(events: Events, names: list[str]) -> list[str]:
    """The names as the very objects that the events use. Parsers share those, and a dict finds them by address."""
    if len(events) < 32:
        return names
    keys = {key: key for key in events[0]}
    return [keys.get(name, name) for name in names]


def terminated(cells: Sequence[str]) -> Letters:
    """The strings end to end, each ended by a NUL. A NUL within one becomes a space."""
    codes = code_points("\0".join([*cells, ""]))
    if len(codes) - np.count_nonzero(codes) > len(cells):
        return terminated([cell.replace("\0", " ") for cell in cells])
    return codes


def _checked(problems: Problems, row: int, blank: Any, convert: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return convert(*arguments)
    except BadEvent as problem:
        problems.setdefault(row, problem.with_traceback(None))
        return blank


def _as_text(name: str, value: object) -> str:
    try:
        if isinstance(value, list | tuple | set | frozenset | np.ndarray):
            return chr(ITEM_END).join(spell(item) for item in value if not is_missing(item))
        return "" if is_missing(value) else spell(value)
    except (ValueError, TypeError):
        problem = f'Field "{name}" holds {quoted(value)}, which is neither a plain value nor a list of them.'
        raise BadEvent(Cause.WRONG_TYPE, problem, f'Reach into an object with dots, as in "{name}.key".') from None


def _as_number(name: str, value: object) -> float | None:
    if is_missing(value):
        return None
    try:
        if (
            isinstance(value, str | float | Real | Decimal)
            and not isinstance(value, bool)
            and math.isfinite(float(value))
        ):
            return float(value)
    except (ValueError, OverflowError):
        pass
    problem = f'Field "{name}" holds {quoted(value)}, which is not a finite number.'
    raise BadEvent(Cause.WRONG_TYPE, problem, "Send a number such as 12.5, or declare the field a category.")


def _extracted(name: str, value: object, extractor: Callable[[Any], Iterable[str]]) -> str:
    if is_missing(value):
        return ""
    try:
        found = extractor(value) or ()
        # One feature past the limit is enough to refuse the event, even if the extractor never ends.
        items = zip(
            [found] if isinstance(found, str) else found, range(limits.MAX_FEATURES_PER_EVENT + 1), strict=False
        )
        return chr(ITEM_END).join(spell(item) for item, _ in items)
    except Exception as error:
        problem = f'The extractor of field "{name}" failed on {quoted(value)}: {error!r:.200}.'
        raise BadEvent(Cause.EXTRACTOR_FAILED, problem, "It should take any value and give strings.") from None


def _extractor(name: str, field: Custom) -> Callable[[Any], Iterable[str]]:
    try:
        function: Callable[[Any], Iterable[str]] = pkgutil.resolve_name(field.extractor)
        if not callable(function):
            raise TypeError("it is not a function")
    except Exception as error:
        problem = f'The extractor "{field.extractor}" of field "{name}" cannot be loaded: {error}.'
        raise SettingsError(
            problem, 'Write it as "module:function", with the module installed or in this folder.'
        ) from None
    return function
