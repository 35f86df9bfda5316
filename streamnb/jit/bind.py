"""Hands a kernel a large tuple of arrays as one pointer, since numba would check and unpack each at every call."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.registry import cpu_target
from numba.extending import NativeValue, intrinsic, register_model, unbox

from streamnb.arrays import Bytes
from streamnb.jit.decorators import bare_kernel


class Pointer:
    """The address of a named tuple's compiled form. A kernel takes `address`, and reads the tuple as `argument[0]`.

    It keeps the arrays alive, and sees what is written into them. If one of them is replaced, make a new pointer.
    """

    __slots__ = ("_arrays", "_memory", "address")

    def __init__(self, arrays: tuple[Any, ...]) -> None:
        kind, size, store = _FORMS.get(type(arrays)) or _describe(arrays)
        if numba.config.BOUNDSCHECK and numba.typeof(arrays) != kind:
            raise TypeError(f"Every {type(arrays).__name__} must hold arrays of the same types and layouts.")
        self._arrays, self._memory = arrays, np.empty(size, np.uint8)
        self.address: int = store(self._memory, arrays)


@cache
def entry_point(kernel: Any, *parameters: type) -> Callable[..., Any]:
    """A bare kernel, to be called with no check of types. Each parameter is `int`, or a class that has a Pointer."""
    signature = tuple(numba.int64 if each is int else Address(_FORMS[each][0]) for each in parameters)
    return kernel.compile(signature)  # type: ignore[no-any-return]


class Address(types.CPointer):  # type: ignore[misc]
    """A pointer, which Python passes as an int."""


register_model(Address)(models.PointerModel)

# By class of tuple: its numba type, the bytes that it takes, and the function that writes it there.
_FORMS: dict[type, tuple[Any, int, Callable[..., int]]] = {}


def _describe(arrays: tuple[Any, ...]) -> tuple[Any, int, Callable[..., int]]:
    kind, context = numba.typeof(arrays), cpu_target.target_context
    store = _store_kernel(type(arrays).__module__).compile((numba.uint8[::1], kind))
    form = _FORMS[type(arrays)] = kind, context.get_abi_sizeof(context.get_data_type(kind)), store
    return form


@cache
def _store_kernel(module: str) -> Any:
    """There is one for each module that defines such a tuple, so that it is recompiled when the tuple changes."""

    def store(memory: Bytes, arrays: Any) -> int:
        _address_in(memory, arrays)[0] = arrays
        return memory.ctypes.data

    return bare_kernel(gil=True, built_from=module)(store)


@unbox(Address)  # type: ignore[untyped-decorator]
def _from_int(kind: Address, number: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind)))


@intrinsic  # type: ignore[untyped-decorator]
def _address_in(_: Any, memory: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.create_struct_proxy(memory)(context, builder, arguments[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return Address(arrays)(memory, arrays), generate


@intrinsic  # type: ignore[untyped-decorator]
def moved_to(_: Any, pointer: Any, address: Any) -> Any:
    """In compiled code: a pointer of the same type, to the tuple at another address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], context.get_value_type(signature.return_type))

    return pointer(pointer, types.int64), generate
