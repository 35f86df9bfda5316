"""Binds a kernel to a large tuple of arrays once, since numba would check and unpack all sixty at every call."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import NativeValue, intrinsic, register_model, unbox

from streamnb.jit.decorators import Bytes, bare_kernel

ROOM = 1 << 13  # bytes for the arrays' descriptions


def bind(kernel: Any, parts: tuple[Any, ...], others: tuple[Any, ...]) -> Callable[..., Any]:
    """A bare kernel, given a pointer to `parts` as its first argument. The others are trusted to have these types."""
    room, store = np.empty(ROOM, np.uint8), _storer(kernel.__module__)
    store(room, parts)
    # The call has worked out their type already, which takes `typeof` a millisecond.
    kind = store.signatures[0][1] if len(store.signatures) == 1 else numba.typeof(parts)
    bound = partial(_entry(kernel, kind, others), room.ctypes.data)
    vars(bound)["kept_alive"] = room, parts
    return bound


class Address(types.CPointer):  # type: ignore[misc]
    """A pointer, which Python passes as an int."""


register_model(Address)(models.PointerModel)


@unbox(Address)  # type: ignore[untyped-decorator]
def _from_int(kind: Address, number: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind)))


@intrinsic  # type: ignore[untyped-decorator]
def _address_in(_: Any, room: Any, parts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        assert context.get_abi_sizeof(context.get_data_type(parts)) <= ROOM
        data = cgutils.create_struct_proxy(room)(context, builder, arguments[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return Address(parts)(room, parts), generate


@cache
def _entry(kernel: Any, kind: Any, others: tuple[Any, ...]) -> Any:
    return kernel.compile((Address(kind), *others))


@cache
def _storer(module: str) -> Any:
    """There is one for each bound kernel's module, since that is what knows the types of the parts."""

    def store(room: Bytes, parts: Any) -> None:
        _address_in(room, parts)[0] = parts

    return bare_kernel(gil=True, built_from=module)(store)
