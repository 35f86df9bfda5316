"""Finds the value at a dotted path in an event. A key that itself holds the dots wins."""

import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from streamnb.jit import cpython as py
from streamnb.jit.cpython import Object
from streamnb.jit.decorators import Ints, bare_kernel, step

ABSENT, FAILED = 0, -1  # in place of an object
MAPPING, WHOLE, FIRST_STEP = range(3)  # the columns of a path; a zero follows its last step


class Paths:
    """Paths as rows of objects, for compiled code."""

    def __init__(self, paths: Iterable[str]) -> None:
        # The table only points at these, so they are kept here.
        self._rows: list[list[Any]] = [
            [Mapping, *map(sys.intern, [path, *(path.split(".") if "." in path else ())])] for path in paths
        ]
        self.table = np.zeros((len(self._rows), max(map(len, self._rows)) + 1), np.int64)
        for row, objects in zip(self.table, self._rows, strict=True):
            row[: len(objects)] = list(map(id, objects))

    def adopt_keys(self, event: Mapping[str, Any]) -> None:
        """Use the event's own key objects. Parsers share those between events, and a dict finds them by address."""
        keys = {key: key for key in islice(event, 256) if type(key) is str}
        for objects in self._rows:
            objects[WHOLE] = keys.get(objects[WHOLE], objects[WHOLE])
        self.table[:, WHOLE] = [id(objects[WHOLE]) for objects in self._rows]


def column(events: list[Any], path: str) -> list[Any] | None:
    """Each event's value at the path, with None for one that has none. If none has any, there is no list at all."""
    values, found = _look_up(events, path)
    return values if found else None


def values_at(events: list[Any], path: str) -> list[Any]:
    return _look_up(events, path)[0]


def value_at(event: Mapping[str, Any], path: str) -> Any:
    return values_at([event], path)[0]


def _look_up(events: list[Any], path: str) -> tuple[list[Any], int]:
    """The values, and how many of them are not None."""
    values, paths = [None] * len(events), _parsed(path)
    return values, _fill(id(events), len(values), paths.table, id(values))


@lru_cache(1024)
def _parsed(path: str) -> Paths:
    return Paths([path])


@step
def reach(event: Object, path: Ints) -> Object:
    """A new reference to the value, or ABSENT, or FAILED."""
    value = _item(event, path[WHOLE], path[MAPPING])
    if value == ABSENT and path[FIRST_STEP]:
        value, at = event, FIRST_STEP
        py.Py_IncRef(value)
        while value > 0 and path[at]:
            holder, value, at = value, _item(value, path[at], path[MAPPING]), at + 1
            py.Py_DecRef(holder)
    return value


@step
def _item(holder: Object, key: Object, mapping: Object) -> Object:
    value: Object = ABSENT
    if py.type_of(holder) == py.dict_type():
        value = py.PyDict_GetItemWithError(holder, key)
        py.Py_IncRef(value)
    elif py.PyObject_IsInstance(holder, mapping) > 0 and py.PySequence_Contains(holder, key) > 0:
        value = py.PyObject_GetItem(holder, key)
    return FAILED if value == ABSENT and py.PyErr_Occurred() else value


@bare_kernel(gil=True)
def _fill(events: Object, count: int, paths: Ints, values: Object) -> int:
    found = 0
    for row in range(count):
        event = py.PyList_GetItem(events, row)
        value = reach(event, paths[0]) if event else FAILED
        if value == FAILED:
            py.raise_error()
        if value != ABSENT:
            found += value != py.none()
            py.PyList_SetItem(values, row, value)
    return found
