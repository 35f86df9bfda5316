"""The evidence of a vector: a Gaussian for each class, all with one covariance, which makes it linear in the vector."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Arrays, Ints, Singles
from streamnb.features.layout import Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import step
from streamnb.jit.simd import centred_dot
from streamnb.model.array_checks import require, typed
from streamnb.model.trace import Trace, credit


class Discriminants(NamedTuple):
    """The vectors of all the fields that have one lie end to end."""

    bounds: Ints  # where each starts, and then where the last ends
    centre: Singles
    coefficients: Singles  # [class, :]
    intercepts: Singles  # [class, vector]

    def reset_class(self, number: int) -> None:
        self.coefficients[number : number + 1] = self.intercepts[number : number + 1] = 0

    def save(self) -> Arrays:
        return {
            "discriminants.bounds": self.bounds,
            "discriminants.centre": self.centre,
            "discriminants.coefficients": self.coefficients,
            "discriminants.intercepts": self.intercepts,
        }

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> Self:
        bounds = typed(arrays["discriminants.bounds"], np.int64, 1)
        centre = typed(arrays["discriminants.centre"], np.float32, 1)
        coefficients = typed(arrays["discriminants.coefficients"], np.float32, 2)
        intercepts = typed(arrays["discriminants.intercepts"], np.float32, 2)
        require(
            len(bounds) in (1, len(layout.vector_fields) + 1)
            and (np.diff(bounds, prepend=0) >= 0).all()
            and bounds[-1] == len(centre) == coefficients.shape[1]
            and intercepts.shape == (len(coefficients), len(bounds) - 1)
            and len(coefficients) <= classes,
            "discriminants",
        )
        return cls(bounds, centre, coefficients, intercepts)


NO_DISCRIMINANTS = Discriminants(
    np.zeros(1, np.int64), np.empty(0, np.float32), np.empty((0, 0), np.float32), np.empty((0, 0), np.float32)
)


@step
def score(fitted: Discriminants, layout: Layout, event: EventFeatures, trace: Trace, sums: Singles) -> None:
    for slot in range(len(fitted.bounds) - 1):
        start, end = fitted.bounds[slot], fitted.bounds[slot + 1]
        if event.vector_lengths[slot] == end - start > 0:
            vector, centre = event.vectors[slot, : end - start], fitted.centre[start:end]
            for c in range(len(fitted.coefficients)):
                sums[c] += fitted.intercepts[c, slot] + centred_dot(vector, centre, fitted.coefficients[c, start:end])
            credit(trace, sums, trace.by_vector, slot)
