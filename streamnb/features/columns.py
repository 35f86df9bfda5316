"""Copies the declared fields of some events into flat arrays, so that all later work needs no Python objects."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from streamnb.features.paths import ABSENT, FAILED, reach
from streamnb.features.unicode import Letters
from streamnb.jit import cpython as py
from streamnb.jit.bind import bind
from streamnb.jit.cpython import Object
from streamnb.jit.decorators import Floats, Ints, bare_kernel, step
from streamnb.limits import MAX_CHARACTERS_PER_EVENT

# The cells take this many events, or about this much text, at a time. More would not stay in the CPU's cache.
ROWS, ENOUGH_TEXT = 1024, 1 << 16

SOUND, NO_FIELDS, UNCONVERTED, TOO_LONG, TOO_LARGE, UNDECLARED = range(6)  # an event's faults
FAULT, CULPRIT, BOUNDS = range(3)  # the columns of Cells.rows; the culprit is the field at fault
# The columns of a field's conversion: its converter, the same with a memory, and whether even text goes through it.
CONVERTER, REMEMBERING, ALWAYS = range(3)


class Columns(NamedTuple):
    text: Letters  # the fields that are not numbers, end to end
    rows: Ints  # [event, :]: its fault, then where its first text starts and each of its texts ends
    numbers: Floats  # [event, number field]: NaN where missing
    span: Ints  # the batch's rows that are here: the first, and the one after the last

    @classmethod
    def empty(cls, texts: int, numbers: int) -> "Columns":
        text = np.empty(ENOUGH_TEXT + MAX_CHARACTERS_PER_EVENT, np.uint32)
        rows = np.empty((ROWS, BOUNDS + 1 + texts), np.int64)
        return cls(text, rows, np.empty((ROWS, numbers)), np.zeros(2, np.int64))


def filler(paths: Ints, conversions: Ints, cells: Columns) -> Callable[[Object, int, int, int], int]:
    """`_fill`, bound to these arrays."""
    return bind(_fill, (paths, conversions, cells), (numba.int64,) * 4)


@bare_kernel(gil=True)
def _fill(bound: Any, events: Object, first: int, start: int, count: int) -> int:
    """Take in a list's events from `start` on, after those from `first` that are here. Return where that ends.

    A value that is not plain goes through its field's converter. If that raises, its event is the last one here.
    """
    paths, conversions, (text, rows, numbers, span) = bound[0]
    span[0] = first
    end, used = start, rows[start - first - 1, -1] if start > first else 0
    while end < min(count, first + ROWS) and used < ENOUGH_TEXT:
        event, row = py.PyList_GetItem(events, end), rows[end - first]
        if not event:
            py.raise_error()
        row[FAULT] = _fill_row(event, paths, conversions, text, used, row, numbers[end - first])
        used = row[-1] = used if row[FAULT] else row[-1]
        end = span[1] = end + 1
        if row[FAULT] == UNCONVERTED:
            py.raise_error()
    return end


@step
def _fill_row(event: Object, paths: Ints, conversions: Ints, text: Letters, at: int, row: Ints, numbers: Floats) -> int:
    """Return the event's fault."""
    texts, limit, fault = len(paths) - len(numbers), at + MAX_CHARACTERS_PER_EVENT, NO_FIELDS
    row[BOUNDS] = at
    for field in range(len(paths)):
        value = reach(event, paths[field])
        if value == FAILED:
            return UNCONVERTED
        fault = fault if value == ABSENT else SOUND
        if field < texts:
            converted, length = _copy_text(value, conversions[field], text, at, limit)
            at = row[BOUNDS + 1 + field] = at + length
        else:
            converted, numbers[field - texts] = _number(value, conversions[field])
        py.Py_DecRef(value)
        if not converted or at >= limit:
            row[CULPRIT] = field
            return TOO_LONG if converted else UNCONVERTED
    return fault


@step
def _copy_text(value: Object, conversion: Ints, text: Letters, at: int, limit: int) -> tuple[bool, int]:
    """Return whether the value could be made text, and its length. One that would reach the limit is not copied."""
    if value == ABSENT or value == py.none():
        return True, 0
    kind = py.type_of(value)
    plain = kind == py.str_type() and not conversion[ALWAYS]
    recurs = kind in (py.int_type(), py.bool_type(), py.float_type())
    string = value if plain else py.PyObject_CallOneArg(conversion[REMEMBERING if recurs else CONVERTER], value)
    if not string:
        return False, 0
    length = py.PyUnicode_GetLength(string)
    if at + length < limit:
        py.PyUnicode_AsUCS4(string, np.intp(text[at:].ctypes.data), length, 0)
    if not plain:
        py.Py_DecRef(string)
    return True, length


@step
def _number(value: Object, conversion: Ints) -> tuple[bool, float]:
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
    converted = py.PyObject_CallOneArg(conversion[CONVERTER], value)
    number = py.PyFloat_AsDouble(converted) if converted else math.nan
    py.Py_DecRef(converted)
    return converted != 0, number
