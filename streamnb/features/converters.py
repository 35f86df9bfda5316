"""Turns a value that is not plain text or a plain number into one, by the kind of its field."""

import math
import pkgutil
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamnb import limits
from streamnb.errors import BadEvent, Cause, SettingsError
from streamnb.extended_json import unwrapped
from streamnb.features.tokenize import ITEM_END
from streamnb.settings.model import Custom, FieldSpec, Number, Vector
from streamnb.values import is_missing, quoted, spell

Extractor = Callable[[Any], Iterable[str]]

NUMBERS = str, float, Real, Decimal
LISTS = list, tuple, set, frozenset, np.ndarray


class Converter(NamedTuple):
    convert: Callable[[Any], str | float]  # raises BadEvent
    convert_cached: Callable[[Any], str | float]  # for numbers in a category, which are often the same few
    converts_text: bool  # whether even plain text must go through it


def converter_for(name: str, field: FieldSpec) -> Converter:
    if isinstance(field, Custom):
        extraction = Extraction(name, field)
        return Converter(extraction, extraction, converts_text=True)
    if isinstance(field, Number):
        as_number = partial(_as_number, name)
        return Converter(as_number, as_number, converts_text=False)
    if isinstance(field, Vector):
        return Converter(_left_for_later, _left_for_later, converts_text=False)
    convert = partial(as_text, name)
    return Converter(convert, lru_cache(1024, typed=True)(convert), converts_text=False)


def _left_for_later(value: object) -> float:
    """Vectors are read in a step of their own: see vectors.py."""
    return math.nan


def as_text(name: str, value: object) -> str:
    value = unwrapped(value)
    try:
        if isinstance(value, LISTS):
            return chr(ITEM_END).join(spell(item) for item in map(unwrapped, value) if not is_missing(item))
        return "" if is_missing(value) else spell(value)
    except (ValueError, TypeError, OverflowError):
        problem = f'Field "{name}" holds {quoted(value)}, which is neither a plain value nor a list of them.'
        raise BadEvent(Cause.WRONG_TYPE, problem, f'Reach into an object with dots, as in "{name}.key".') from None


def _as_number(name: str, value: object) -> float:
    value = unwrapped(value)
    if is_missing(value):
        return math.nan
    try:
        if isinstance(value, NUMBERS) and not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (ValueError, TypeError, OverflowError):
        pass
    problem = f'Field "{name}" holds {quoted(value)}, which is not a finite number.'
    raise BadEvent(Cause.WRONG_TYPE, problem, "Send a number such as 12.5, or declare the field a category.")


class Extraction:
    """The converter of a custom field."""

    def __init__(self, name: str, field: Custom) -> None:
        self._name, self._field = name, field
        self._extractor: Extractor | None = None

    def load(self) -> Extractor:
        """Import the user's function, if that has not been done."""
        if self._extractor is None:
            self._extractor = self._resolve()
        return self._extractor

    def is_current(self) -> bool:
        """Whether its name still means the function that was loaded. A notebook may have defined it anew."""
        return self.load() == self._resolve()

    def _resolve(self) -> Extractor:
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
        extractor = self.load()
        try:
            found = extractor(value) or ()
            # One feature past the limit is enough to refuse the event, even if the extractor never ends.
            items = islice([found] if isinstance(found, str) else found, limits.MAX_FEATURES_PER_EVENT + 1)
            return chr(ITEM_END).join(map(spell, items))
        except Exception as error:
            problem = f'The extractor of field "{self._name}" failed on {quoted(value)}: {error!r:.200}.'
            raise BadEvent(Cause.EXTRACTOR_FAILED, problem, "It should take any value and give strings.") from None
