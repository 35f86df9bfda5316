"""Primitives that compiled code needs and numba lacks."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamnb.kernels import step

LN2 = 0.6931471805599453


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading array[index], so that the waits for many scattered items overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into all caches, as data

    return types.void(array, index), generate


@step
def exp(x: float) -> float:
    """e ** x for x <= 0, good to nine digits. Unlike the C library's, a loop of these is vectorised."""
    halvings = np.int32(max(x, -700.0) / LN2 - 0.5)
    r = x - halvings * LN2
    series = 1 + r * (
        1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r / 40320))))))
    )
    return float(series * np.int64(np.int64(halvings) + 1023 << 52).view(np.float64)) if x > -700 else 0.0
