"""A number's count, sum and sum of squares in one class.

Far from zero, a plain sum of squares loses the spread: with values near 1.8e9 it has no digit left for a variance of
one. So each sum is two floats, the second holding what the first rounded away, which gives about 32 digits. Unlike a
running mean, such sums still add, decay and subtract in any order.
"""

import numpy as np

from streamnb.jit.decorators import Floats, step

WIDTH = 6  # count, sum and sum of squares, each as a high and a low part
COUNT, MEAN, VARIANCE = range(3)  # the rows that `describe_classes` fills
SPLITTER = np.float64(2**27 + 1)


@step
def add_number(moments: Floats, number: float, weight: float) -> None:
    once, once_low = _product(number, weight)
    twice, twice_low = _product(once, number)
    moments[0], moments[1] = _sum(moments[0], moments[1], weight, 0.0)
    moments[2], moments[3] = _sum(moments[2], moments[3], once, once_low)
    moments[4], moments[5] = _sum(moments[4], moments[5], twice, twice_low + once_low * number)
    if abs(moments[0]) < 1e-9 * abs(weight) and weight < 0 and abs(moments[2]) <= 1e-9 * abs(once):
        moments[:] = 0.0  # all was taken back, and only rounding is left


@step
def describe(moments: Floats) -> tuple[float, float, float]:
    """The count, the mean and the variance."""
    count = moments[0]
    if count <= 0:
        return 0.0, 0.0, 0.0
    mean = moments[2] / count
    # With d = sum - mean * count, the squared deviations from this rounded mean come to squares - mean * (sum + d).
    whole, whole_low = _product(mean, count)
    rest = _sum(moments[2], moments[3], -whole, -whole_low - mean * moments[1])[0]
    cross, cross_low = _product(mean, moments[2])
    deviations = _sum(moments[4], moments[5], -cross, -cross_low - mean * (moments[3] + rest))[0]
    return count, mean + rest / count, max(deviations / count - (rest / count) ** 2, 0.0)


@step
def describe_classes(moments: Floats, scale: float, out: Floats) -> tuple[float, float]:
    """Put each class's decayed count, mean and variance in out[:, class]. Return the mean and variance of them all."""
    total, mean, deviations = 0.0, 0.0, 0.0
    for c in range(len(moments)):
        count, centre, variance = describe(moments[c])
        count *= scale
        out[COUNT, c], out[MEAN, c], out[VARIANCE, c] = count, centre, variance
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
