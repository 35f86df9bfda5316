"""Primitives that use the CPU's vector units, where numba would not by itself."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from streamnb.arrays import Floats, Ints, Singles
from streamnb.jit.decorators import STEP_OPTIONS, step, tight_step

LN2 = 0.6931471805599453
PLACE_BITS = (1 << 13) - 1  # room for the most classes there can be
CACHE_LINE = 64  # bytes
NARROW, WIDE = 4, 16  # numbers added at once

# These may add and compare in any order, which is what lets them do several at a time.
_unordered: Callable[[Callable[..., float]], Callable[..., float]] = numba.njit(
    fastmath={"reassoc", "nnan", "nsz"}, **STEP_OPTIONS
)


def aligned(count: int, dtype: DTypeLike, make: Callable[..., NDArray[Any]] = np.zeros) -> NDArray[Any]:
    """An array that starts on a cache line, so that no item or row straddles two. Pages cost nothing until written."""
    size = count * np.dtype(dtype).itemsize
    room = make(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype)


def padded(width: int) -> int:
    """The least width from here up that `add_rows` can handle."""
    return NARROW if width <= NARROW else -(-width // WIDE) * WIDE


@tight_step
def add_rows(sums: Singles, table: Singles, rows: Ints, shares: Singles) -> None:
    """sums += shares @ table[rows], for a table of padded width."""
    if len(sums) == NARROW:
        _add_lanes(sums, table, rows, shares, 0, NARROW)
    else:
        for column in range(0, len(sums), WIDE):
            _add_lanes(sums, table, rows, shares, column, WIDE)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _add_lanes(_: Any, sums: Any, table: Any, rows: Any, shares: Any, column: Any, lanes: Any) -> Any:
    """`add_rows` for so many columns, with the running sums held in one vector register."""
    vector = ir.VectorType(ir.FloatType(), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[:4], arguments[:4], strict=True)
        sums, table, rows, shares = (context.make_array(kind)(context, builder, array) for kind, array in arrays)

        def lanes_at(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [builder.add(offset, arguments[4])]), vector.as_pointer())

        target = lanes_at(sums, sums.nitems.type(0))
        running = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        with cgutils.for_range(builder, rows.nitems) as loop:
            row, share = (builder.load(builder.gep(array.data, [loop.index])) for array in (rows, shares))
            spread = vector(None)
            for lane in range(vector.count):
                spread = builder.insert_element(spread, share, cgutils.int32_t(lane))
            values = builder.load(lanes_at(table, builder.mul(row, sums.nitems)), align=4)
            builder.store(builder.fadd(builder.load(running), builder.fmul(values, spread)), running)
        builder.store(builder.load(running), target, align=4)

    return types.void(sums, table, rows, shares, types.int64, lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading array[index], so that the waits for many scattered items overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        _prefetch_at(builder, builder.gep(data, [arguments[1]]))

    return types.void(array, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_tuple(_: Any, pointer: Any) -> Any:
    """The same for all of what a pointer points at. A null one does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(arguments[0], cgutils.voidptr_t)
        for offset in range(0, context.get_abi_sizeof(context.get_data_type(pointer.dtype)), CACHE_LINE):
            _prefetch_at(builder, builder.gep(start, [cgutils.intp_t(offset)]))

    return types.void(pointer), generate


def _prefetch_at(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into all caches, as data


@step
def rank(ordered: NDArray[Any], item: Any) -> int:
    """How many of the ordered items are less than this one. The search does not branch on what it finds."""
    at, span = 0, len(ordered)
    while span > 1:
        at += span // 2 if ordered[np.uint64(at + span // 2)] < item else 0
        span -= span // 2
    return at + 1 if span and ordered[at] < item else at


@_unordered
def highest(values: Floats) -> float:
    best = -1e300
    for k in range(len(values)):
        best = values[k] if values[k] > best else best
    return best


@step
def mark(value: float, place: int) -> float:
    """The value, with its place written over its last bits.

    That settles ties, and lets a plain maximum say where it was. Keeping a sorted list would branch unpredictably.
    """
    normal = max(value, 1e-307)  # some libraries make the CPU take anything smaller for zero, place and all
    return float(np.int64(np.float64(normal).view(np.int64) & ~PLACE_BITS | PLACE_BITS - place).view(np.float64))


@step
def highest_places(marked: Floats, places: Ints) -> None:
    """List the places of the highest marked values, highest first, and then -1. Negative values are left out."""
    bound = np.inf
    for k in range(len(places)):
        bound = _highest_below(marked, bound)
        places[k] = PLACE_BITS - (np.float64(bound).view(np.int64) & PLACE_BITS) if bound >= 0 else -1


@_unordered
def _highest_below(values: Floats, bound: float) -> float:
    best = -1.0
    for k in range(len(values)):
        value = values[k] if values[k] < bound else -1.0
        best = value if value > best else best
    return best


@_unordered
def total(values: Floats) -> float:
    whole = 0.0
    for k in range(len(values)):
        whole += values[k]
    return whole


@_unordered
def centred_dot(vector: Singles, centre: Singles, coefficients: Singles) -> float:
    whole = np.float32(0)
    for k in range(len(vector)):
        whole += (vector[k] - centre[k]) * coefficients[k]
    return float(whole)


# Unlike the C library's exp and log, a loop of these is vectorised. Both are good to nine digits.


@step
def exp(x: float) -> float:
    """For x <= 0."""
    halvings = np.int32((x if x > -700 else -700.0) * (1 / LN2) - 0.5)
    r = x - halvings * LN2
    rr = r * r  # the series is summed in pairs, which the CPU can work on side by side
    tail = 1 / 24 + r * (1 / 120) + rr * (1 / 720 + r * (1 / 5040) + rr * (1 / 40320))
    power = np.int64(np.int64(halvings) + 1023 << 52).view(np.float64)
    return float((1 + r + rr * (1 / 2 + r * (1 / 6)) + rr * rr * tail) * power) if x > -700 else 0.0


@step
def sigmoid(x: float) -> float:
    odds = exp(-abs(x))
    return (1.0 if x > 0 else odds) / (1 + odds)


@step
def log(x: float) -> float:
    """For a finite x > 0."""
    bits = np.float64(x).view(np.int64)
    doublings = np.int32(bits - 0x3FE6A09E667F3BCD >> 52)  # that is the root of a half, so the rest is near one
    rest = np.int64(bits - (np.int64(doublings) << 52)).view(np.float64)
    s = (rest - 1) / (rest + 1)
    z = s * s
    return float(doublings * LN2 + 2 * s * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9))))))
