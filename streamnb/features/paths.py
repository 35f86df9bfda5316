"""Finds the value at a dotted path in an event. A key that itself holds the dots wins."""

import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from streamnb.arrays import Structs
from streamnb.jit import cpython as py
from streamnb.jit.cpython import Object
from streamnb.jit.decorators import bare_kernel, step

ABSENT, FAILED = 0, -1  # in place of an object
# Addresses of Python objects: the class Mapping, the whole path as one key, and the tuple of its steps.
PATH = np.dtype([("mapping", np.int64), ("whole", np.int64), ("steps", np.int64)])


class Paths:
    """Paths in the form that compiled code reads."""

    def __init__(self, paths: Iterable[str]) -> None:
        # The table only points at these, so they are kept here.
        self._wholes = list(map(sys.intern, paths))
        self._steps = [tuple(map(sys.intern, path.split("."))) if "." in path else () for path in self._wholes]
        pairs = zip(self._wholes, self._steps, strict=True)
        self.table = np.array([(id(Mapping), id(whole), id(steps)) for whole, steps in pairs], PATH)

    def adopt_keys(self, event: Mapping[str, Any]) -> None:
        """Use the event's own key objects. Parsers share those between events, and a dict finds them by address."""
        keys = {key: key for key in islice(event, 256) if type(key) is str}
        self._wholes = [keys.get(whole, whole) for whole in self._wholes]
        self.table["whole"] = list(map(id, self._wholes))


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
def reach(event: Object, path: Any) -> Object:
    """A new reference to the value at a PATH, or ABSENT, or FAILED."""
    value = _item(event, path.whole, path.mapping)
    steps = py.PyTuple_Size(path.steps) if value == ABSENT else 0
    if steps:
        value, at = event, 0
        py.Py_IncRef(value)
        while value > 0 and at < steps:
            holder, value, at = value, _item(value, py.PyTuple_GetItem(path.steps, at), path.mapping), at + 1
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
def _fill(events: Object, count: int, paths: Structs, values: Object) -> int:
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
