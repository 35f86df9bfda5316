"""The evidence of a linear model: a coefficient for each feature that recurs, and a curve for each number.

Naive Bayes counts features that travel together once each. This model was trained on whole events, and does not.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Arrays, Floats, Ints, Keys, Singles
from streamnb.features.layout import Layout
from streamnb.jit.decorators import formula, step
from streamnb.jit.simd import rank
from streamnb.model.array_checks import require, typed
from streamnb.model.weighted.evidence import add_scaled

KNOTS = 17


class Linear(NamedTuple):
    keys: Keys  # in order
    directory: Ints  # where each of some equal ranges of keys starts, and then where the last one ends
    coefficients: Singles  # [key, class]
    knots: Floats  # [field, knot]: values of a number, in order
    curves: Singles  # [field, knot, class]: the evidence at each. It is linear between knots, and level beyond them
    intercepts: Singles  # [class]

    @classmethod
    def of(cls, keys: Keys, coefficients: Singles, knots: Floats, curves: Singles, intercepts: Singles) -> Self:
        ranges = max(len(keys), 1)
        directory = np.searchsorted(_range_of(keys, np.uint64(ranges)), np.arange(ranges + 1, dtype=np.uint64))
        return cls(keys, directory, coefficients, knots, curves, intercepts)

    def reset_class(self, number: int) -> None:
        for by_class in (self.coefficients, self.curves, self.intercepts):
            by_class[..., number : number + 1] = 0

    def save(self) -> Arrays:
        return {
            "linear.keys": self.keys,
            "linear.coefficients": self.coefficients,
            "linear.knots": self.knots,
            "linear.curves": self.curves,
            "linear.intercepts": self.intercepts,
        }

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> Self:
        keys, knots = typed(arrays["linear.keys"], np.uint64, 1), typed(arrays["linear.knots"], np.float64, 2)
        coefficients = typed(arrays["linear.coefficients"], np.float32, 2)
        curves = typed(arrays["linear.curves"], np.float32, 3)
        intercepts = typed(arrays["linear.intercepts"], np.float32, 1)
        require(
            len(intercepts) <= classes
            and coefficients.shape == (len(keys), len(intercepts))
            and len(knots) in (0, len(layout.fields))
            and knots.shape[1] == KNOTS
            and curves.shape == (*knots.shape, len(intercepts)),
            "linear model",
        )
        return cls.of(keys, coefficients, knots, curves, intercepts)


@formula
def _range_of(key: Any, ranges: np.uint64) -> Any:
    """Keys are hashes, so each range has about as many."""
    return (key >> np.uint64(32)) * ranges >> np.uint64(32)


NO_LINEAR = Linear.of(
    keys=np.empty(0, np.uint64),
    coefficients=np.empty((0, 0), np.float32),
    knots=np.empty((0, KNOTS)),
    curves=np.empty((0, KNOTS, 0), np.float32),
    intercepts=np.empty(0, np.float32),
)


@step
def position_of(linear: Linear, key: np.uint64) -> int:
    """A feature's row of coefficients, or -1."""
    entry = np.int64(_range_of(key, np.uint64(len(linear.directory) - 1)))
    for position in range(linear.directory[entry], linear.directory[entry + 1]):
        if linear.keys[position] == key:
            return position
    return -1


@step
def score_feature(linear: Linear, key: np.uint64, weight: float, sums: Singles) -> None:
    position = position_of(linear, key)
    if position >= 0:
        add_scaled(sums, linear.coefficients[position], weight)


@step
def score_number(linear: Linear, field: int, number: float, weight: float, sums: Singles) -> None:
    if len(linear.knots):
        lower, onward = between_knots(linear.knots[field], number)
        add_scaled(sums, linear.curves[field, lower], weight * (1 - onward))
        add_scaled(sums, linear.curves[field, lower + 1], weight * onward)


@step
def between_knots(knots: Floats, number: float) -> tuple[int, float]:
    """The knot before the number, and how far it is from there to the next, from 0 to 1."""
    lower = min(max(rank(knots, number) - 1, 0), KNOTS - 2)
    gap = knots[lower + 1] - knots[lower]
    return lower, min(max((number - knots[lower]) / gap, 0.0), 1.0) if gap > 0 else 0.0
