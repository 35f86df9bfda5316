"""How streamnb compiles its inner loops, and the array types they work on.

Compiled code checks no bounds, so a kernel that reads outside input checks every length itself. The tests run with
NUMBA_BOUNDSCHECK=1.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Keys = NDArray[np.uint64]
Structs = NDArray[Any]  # an array with named fields

Function = TypeVar("Function", bound=Callable[..., Any])

_move = numba.types.ExternalFunction("memmove", numba.uintp(numba.uintp, numba.uintp, numba.intp))

STEP_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk, runs without the GIL and may allocate arrays."""
    return _cached(function, nogil=True)


def bare_kernel(*, gil: bool) -> Callable[[Function], Function]:
    """A kernel that allocates nothing, and so is much cheaper to call. With the GIL it may use Python's objects."""
    return lambda function: _cached(function, nogil=not gil, _nrt=False)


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


def _cached(function: Function, **options: bool) -> Function:
    compiled = numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # numba notices edits to a kernel's own file only, and would keep stale code for a step that changed next door.
    compiled._cache._cache_file._source_stamp = _stamp(function.__module__.split(".")[1])
    return cast(Function, compiled)


@cache
def _stamp(package: str) -> str:
    """A digest of all that a kernel may be built from: the compiled code of its own package, and this file."""
    sources = (
        path.read_bytes() for path in [Path(__file__), *sorted(Path(__file__).parent.glob(f"{package}/**/*.py"))]
    )
    compiled = b"".join(source for source in sources if b"streamnb.kernels" in source or b"numba" in source)
    return hashlib.sha256(compiled).hexdigest() + str(numba.config.BOUNDSCHECK)
