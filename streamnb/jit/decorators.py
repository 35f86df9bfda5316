"""How streamnb compiles its inner loops.

Compiled code checks no bounds, so a kernel that reads outside input checks every length itself. The tests run with
NUMBA_BOUNDSCHECK=1.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from streamnb.arrays import Bytes

Function = TypeVar("Function", bound=Callable[..., Any])

_move = numba.types.ExternalFunction("memmove", numba.uintp(numba.uintp, numba.uintp, numba.intp))

STEP_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk, runs without the GIL and may allocate arrays."""
    return _cached(function, function.__module__, nogil=True)


def bare_kernel(*, gil: bool, built_from: str | None = None) -> Callable[[Function], Function]:
    """A kernel that allocates nothing, and so is much cheaper to call. With the GIL it may use Python's objects.

    It is recompiled when the module that it is `built_from` changes, which is by default its own.
    """
    return lambda function: _cached(function, built_from or function.__module__, nogil=not gil, _nrt=False)


def step(function: Function) -> Function:
    """Compile a function that only compiled code calls. Calling it from Python crashes the process.

    It counts no references, which would cost more than most steps do. So it can neither allocate nor return an array.
    """
    return cast(Function, numba.njit(forceinline=True, **STEP_OPTIONS)(function))


def tight_step(function: Function) -> Function:
    """A step that is not inlined, so that its loop has the CPU's registers to itself. Each argument costs a little."""
    return cast(Function, numba.njit(**STEP_OPTIONS)(function))


def formula(function: Function) -> Function:
    """A few lines that compiled code takes in as a step, and that Python may call as they stand."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True)(function))


@step
def copy_bytes(target: Bytes, at: int, source: Bytes, start: int, end: int) -> int:
    """Copy source[start:end] to target[at:], and return where the copy ends."""
    if end > start:
        target[np.uint64(at + end - start - 1)] = source[np.uint64(end - 1)]  # under test, this checks the bounds
        _move(target.ctypes.data + np.uint64(at), source.ctypes.data + np.uint64(start), end - start)
    return at + end - start


def _cached(function: Function, module: str, **options: bool) -> Function:
    """numba goes by the time of a kernel's own file, and would keep stale code for a step that changed next door.

    The stamp also goes into the name, and so into the cache's file names: numba unpickles a file before it looks at
    its stamp, and fails if that names a class of an earlier release.
    """
    stamp = _stamp(module)
    function.__qualname__ += f"_{stamp}"
    compiled = numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    compiled._cache._cache_file._source_stamp = stamp
    return cast(Function, compiled)


@cache
def _stamp(module: str) -> str:
    """A digest of all that a module's kernels may be built from: it, and what it imports of streamnb at any remove."""
    found, waiting = set[str](), {module}
    while waiting:
        found |= waiting
        waiting = {imported for name in waiting for imported in _imports(name)} - found
    sources = "".join(map(_source, sorted(found))) + str(numba.config.BOUNDSCHECK)
    return hashlib.sha256(sources.encode()).hexdigest()[:16]


@cache
def _imports(module: str) -> list[str]:
    """Each `from a import b` may name the module a, or a.b."""
    statements = re.findall(r"^from (streamnb[\w.]*) import (.*)", _source(module), re.MULTILINE)
    return [
        name for base, names in statements for name in (base, *(f"{base}.{b}" for b in re.findall(r"[a-z_]+", names)))
    ]


@cache
def _source(module: str) -> str:
    path = Path(__file__).parents[2] / f"{module.replace('.', '/')}.py"
    return path.read_text(encoding="utf-8") if path.is_file() else ""
