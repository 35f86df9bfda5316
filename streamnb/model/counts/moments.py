"""A number's count, sum and sum of squares in one class.

Far from zero, a plain sum of squares loses the spread: with values near 1.8e9 it has no digit left for a variance of
one. So each sum is two floats, the second holding what the first rounded away, which gives about 32 digits. Unlike a
running mean, such sums still add, decay and subtract in any order.
"""

from typing import Any

import numpy as np

from streamnb.arrays import Structs
from streamnb.jit.decorators import step

MOMENTS = np.dtype([(f"{power}{part}", np.float64) for power in ("count", "sum", "squares") for part in ("", "_low")])
SPREAD = np.dtype([("count", np.float64), ("mean", np.float64), ("variance", np.float64)])
SPLITTER = np.float64(2**27 + 1)


@step
def add_number(moments: Any, number: float, weight: float) -> None:
    once, once_low = _product(number, weight)
    twice, twice_low = _product(once, number)
    moments.count, moments.count_low = _sum(moments.count, moments.count_low, weight, 0.0)
    moments.sum, moments.sum_low = _sum(moments.sum, moments.sum_low, once, once_low)
    twice_low += once_low * number
    moments.squares, moments.squares_low = _sum(moments.squares, moments.squares_low, twice, twice_low)
    if abs(moments.count) < 1e-9 * abs(weight) and weight < 0 and abs(moments.sum) <= 1e-9 * abs(once):
        # All was taken back, and only rounding is left.
        moments.count = moments.sum = moments.squares = moments.count_low = moments.sum_low = moments.squares_low = 0.0


@step
def describe(moments: Any) -> tuple[float, float, float]:
    """The count, the mean and the variance."""
    count = moments.count
    if count <= 0:
        return 0.0, 0.0, 0.0
    mean = moments.sum / count
    # With d = sum - mean * count, the squared deviations from this rounded mean come to squares - mean * (sum + d).
    whole, whole_low = _product(mean, count)
    rest = _sum(moments.sum, moments.sum_low, -whole, -whole_low - mean * moments.count_low)[0]
    cross, cross_low = _product(mean, moments.sum)
    deviations = _sum(moments.squares, moments.squares_low, -cross, -cross_low - mean * (moments.sum_low + rest))[0]
    return count, mean + rest / count, max(deviations / count - (rest / count) ** 2, 0.0)


@step
def describe_classes(moments: Structs, scale: float, spreads: Structs) -> tuple[float, float]:
    """Fill in each class's SPREAD, with its count decayed. Return the mean and the variance of them all."""
    total, mean, deviations = 0.0, 0.0, 0.0
    for c in range(len(moments)):
        count, centre, variance = describe(moments[c])
        count *= scale
        spreads[c].count, spreads[c].mean, spreads[c].variance = count, centre, variance
        if count > 0:
            share = count / (total + count)
            deviations += count * variance + total * share * (centre - mean) ** 2
            total, mean = total + count, mean + share * (centre - mean)
    return mean, deviations / total if total > 0 else 0.0


@step
def _sum(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    high = a + b
    from_b = high - a
    low = (a - (high - from_b)) + (b - from_b) + a_low + b_low
    rounded = high + low
    return rounded, low - (rounded - high)


@step
def _product(a: float, b: float) -> tuple[float, float]:
    """The rounded product and its exact error (Dekker's method)."""
    a_high, b_high = SPLITTER * a - (SPLITTER * a - a), SPLITTER * b - (SPLITTER * b - b)
    a_low, b_low = a - a_high, b - b_high
    return a * b, ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low
