"""Copies the declared fields out of Python's dictionaries into columns, through the interpreter's C API."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Structs
from streamnb.errors import BadEvent, Problem
from streamnb.features.columns import ENOUGH_TEXT, MAX_ROWS, NO_FIELDS, SOUND, TOO_LONG, UNCONVERTED, Columns
from streamnb.features.layout import WORDS
from streamnb.features.paths import ABSENT, FAILED, Paths, reach
from streamnb.features.schema import Schema
from streamnb.features.tokenize import text_limit
from streamnb.features.unicode import Letters
from streamnb.jit import cpython as py
from streamnb.jit.bind import Pointer, entry_point
from streamnb.jit.cpython import Object
from streamnb.jit.decorators import bare_kernel, step
from streamnb.limits import MAX_CHARACTERS_PER_EVENT

# A Converter, with its functions as addresses, and whether its field is a text, which may be cut short.
CONVERTER = np.dtype([(name, np.int64) for name in ("convert", "convert_cached", "converts_text", "may_be_cut")])
WORTH_ADOPTING_KEYS = 32  # events


class FillerArrays(NamedTuple):
    paths: Structs  # [field]
    converters: Structs  # [field]
    columns: Columns


class DictFiller:
    def __init__(self, schema: Schema, columns: Columns) -> None:
        self._paths, self._converters, self._columns = Paths(schema.names), schema.converters, columns
        addresses = [
            (id(each.convert), id(each.convert_cached), each.converts_text, kind == WORDS)
            for each, kind in zip(self._converters, schema.layout.fields["kind"], strict=True)
        ]
        self._arrays = Pointer(FillerArrays(self._paths.table, np.array(addresses, CONVERTER), columns))
        self._fill = entry_point(_fill, FillerArrays, int, int, int, int)

    def fill(self, events: list[Any], first: int) -> tuple[int, dict[int, Problem]]:
        """Take in as many events from `first` on as fit. Return where they end, and why any could not be converted."""
        start, count = first, len(events)
        problems: dict[int, Problem] = {}
        if count - first > WORTH_ADOPTING_KEYS:
            self._paths.adopt_keys(events[first])
        while True:
            try:
                return self._fill(self._arrays.address, id(events), first, start, count), problems
            except BadEvent as error:
                start = int(self._columns.span["end"][0])
                problems[start - 1] = Problem.of(error)


@bare_kernel(gil=True)
def _fill(pointer: Any, events: Object, first: int, start: int, count: int) -> int:
    """Take in a list's events from `start` on, after those from `first` that are here. Return where that ends.

    A value that is not plain goes through its field's converter. If that raises, its event is the last one here.
    """
    arrays: FillerArrays = pointer[0]
    bounds, span = arrays.columns.bounds, arrays.columns.span[0]
    span.first = first
    end, used = start, bounds[start - first - 1, -1] if start > first else 0
    while end < min(count, first + MAX_ROWS) and used < ENOUGH_TEXT:
        event, row = py.PyList_GetItem(events, end), end - first
        if not event:
            py.raise_error()
        fault = arrays.columns.faults[row].kind = _fill_row(arrays, event, row, used)
        used = bounds[row, -1] = used if fault else bounds[row, -1]
        end = span.end = end + 1
        if fault == UNCONVERTED:
            py.raise_error()
    return end


@step
def _fill_row(arrays: FillerArrays, event: Object, row: int, at: int) -> int:
    """Write the event's text from `at` on, and return the kind of its fault."""
    paths, converters, columns = arrays
    bounds, numbers = columns.bounds[row], columns.numbers[row]
    texts, limit, fault = len(paths) - len(numbers), at + MAX_CHARACTERS_PER_EVENT, NO_FIELDS
    bounds[0] = at
    for field in range(len(paths)):
        value = reach(event, paths[field])
        if value == FAILED:
            return UNCONVERTED
        fault = fault if value == ABSENT else SOUND
        if field < texts:
            end = limit
            if converters[field].may_be_cut:
                end = max(at, bounds[0] + text_limit(MAX_CHARACTERS_PER_EVENT, field, len(paths)))
            converted, length = _copy_text(value, converters[field], columns.text, at, end)
            at = bounds[field + 1] = at + length
        else:
            converted, numbers[field - texts] = _number(value, converters[field])
        py.Py_DecRef(value)
        if not converted or at >= limit:
            columns.faults[row].field = field
            return TOO_LONG if converted else UNCONVERTED
    return fault


@step
def _copy_text(value: Object, converter: Any, text: Letters, at: int, limit: int) -> tuple[bool, int]:
    """Return whether the value could be made text, and its length.

    One that would reach the limit is cut there if it may be, and otherwise is not copied.
    """
    if value == ABSENT or value == py.none():
        return True, 0
    kind = py.type_of(value)
    plain = kind == py.str_type() and not converter.converts_text
    recurs = kind in (py.int_type(), py.bool_type(), py.float_type())
    string = (
        value if plain else py.PyObject_CallOneArg(converter.convert_cached if recurs else converter.convert, value)
    )
    if not string:
        return False, 0
    length = py.PyUnicode_GetLength(string)
    if at + length < limit:
        py.PyUnicode_AsUCS4(string, np.intp(text[at:].ctypes.data), length, 0)
    elif converter.may_be_cut:
        length = limit - at
        for k in range(length):
            text[at + k] = py.PyUnicode_ReadChar(string, k)
    if not plain:
        py.Py_DecRef(string)
    return True, length


@step
def _number(value: Object, converter: Any) -> tuple[bool, float]:
    """Return whether the value could be made a number, and the number."""
    if value == ABSENT or value == py.none():
        return True, math.nan
    if py.type_of(value) == py.float_type():
        return True, py.PyFloat_AsDouble(value)
    if py.type_of(value) == py.int_type():
        number = py.PyLong_AsDouble(value)
        if number != -1 or not py.PyErr_Occurred():
            return True, number
        py.PyErr_Clear()  # no float can hold it, which the converter will say
    converted = py.PyObject_CallOneArg(converter.convert, value)
    number = py.PyFloat_AsDouble(converted) if converted else math.nan
    py.Py_DecRef(converted)
    return converted != 0, number
