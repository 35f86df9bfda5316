"""Residual regression: a coefficient for each common feature, for what one weight per view cannot mend.

Common words are the ones that travel together and get counted twice. One pass of logistic regression over the
sample, on top of the scores so far, learns how far off each is. The pass runs in hash order, so neither a sorted
backfill nor a burst of one label can steer it.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Floats, Ints, Keys, Singles
from streamnb.features.layout import Layout
from streamnb.jit.decorators import kernel, step
from streamnb.jit.simd import rank
from streamnb.model.array_checks import require, typed
from streamnb.model.weighted.design import Arrays, Design
from streamnb.model.weighted.evidence import add_scaled

MAX_COEFFICIENTS = 1 << 20  # features times classes
COMMON = 10.0  # the count from which a feature may get coefficients
LEAST_SIGHTINGS = 4  # in the sample
LEARNING_RATE = 0.3


class Residuals(NamedTuple):
    keys: Keys  # in order
    coefficients: Singles  # [key, class]

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        return cls(np.empty(0, np.uint64), np.empty((0, 0), np.float32))

    @classmethod
    def fit(cls, design: Design, scores: Floats, influence: Floats, classes: int) -> tuple[Self, Floats]:
        distinct, sightings = np.unique(design.keys[np.flatnonzero(design.shares)], return_counts=True)
        commonest = np.argsort(-sightings, kind="stable")[: MAX_COEFFICIENTS // classes]
        keys = np.sort(distinct[commonest[sightings[commonest] >= LEAST_SIGHTINGS]])
        fitted, evidence = cls(keys, np.zeros((len(keys), classes), np.float32)), np.zeros_like(scores)
        _descend(design, scores, fitted, evidence)
        return fitted, evidence

    def share_influence(self, moved: float, influence: Floats) -> None:
        """They only adjust the evidence of features whose fields have been credited already."""

    def reset_class(self, number: int) -> None:
        self.coefficients[:, number : number + 1] = 0

    def save(self) -> Arrays:
        return {"fit.nudged": self.keys, "fit.nudges": self.coefficients}

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> Self:
        loaded = cls(typed(arrays["fit.nudged"], np.uint64, 1), typed(arrays["fit.nudges"], np.float32, 2))
        require(len(loaded.coefficients) == len(loaded.keys) and loaded.coefficients.shape[1] <= classes, "residuals")
        return loaded


@step
def score(fitted: Residuals, key: np.uint64, weight: float, sums: Singles) -> None:
    """Add one feature's coefficients, if it has any."""
    position = _position_of(fitted.keys, key)
    if position >= 0:
        add_scaled(sums, fitted.coefficients[position], weight)


@step
def _position_of(keys: Keys, key: np.uint64) -> int:
    at = rank(keys, key)
    return at if at < len(keys) and keys[at] == key else -1


@kernel
def _descend(design: Design, scores: Floats, fitted: Residuals, evidence: Floats) -> None:
    """AdaGrad, which takes smaller steps for a feature the more it has been corrected."""
    coefficients, shares = fitted.coefficients, design.shares
    squared_gradients, odds = np.zeros(coefficients.shape, np.float32), np.empty(scores.shape[1])
    positions: Ints = np.empty(len(design.keys), np.int64)
    for i in range(len(design.members)):
        start, end, labels = design.members[i].start, design.members[i].end, design.classes[i]
        for at in range(start, end):
            positions[at] = _position_of(fitted.keys, design.keys[at]) if shares[at] else -1
            if positions[at] >= 0:
                for k in range(len(labels)):
                    evidence[i, k] += shares[at] * coefficients[positions[at], labels[k]]

        highest, whole = -math.inf, 0.0
        for k in range(len(labels)):
            highest = max(highest, scores[i, k] + evidence[i, k])
        for k in range(len(labels)):
            odds[k] = math.exp(scores[i, k] + evidence[i, k] - highest)
            whole += odds[k]
        for k in range(len(labels)):
            error = design.weights[i] * ((k == 0) - odds[k] / whole)
            if abs(error) > 1e-3:
                for at in range(start, end):
                    if positions[at] >= 0:
                        gradient, place = error * shares[at], (positions[at], labels[k])
                        squared_gradients[place] += gradient * gradient
                        coefficients[place] += LEARNING_RATE * gradient / math.sqrt(1 + squared_gradients[place])
