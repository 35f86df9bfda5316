"""What a fit finds: a weight for each term of evidence, and the kinds of evidence that are not read from the counts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Arrays, Floats
from streamnb.features.layout import BUCKETS, VECTOR, Layout
from streamnb.jit.decorators import formula
from streamnb.model.array_checks import require, typed
from streamnb.model.counts.totals import Totals
from streamnb.model.weighted.forest import NO_FOREST, Forest
from streamnb.model.weighted.linear import NO_LINEAR, Linear
from streamnb.model.weighted.vectors import NO_DISCRIMINANTS, Discriminants

# The weights that a fit starts from, by term.
TEXT_START, VALUE_START = (0.3, 0.1, 0.3, 0.2), (0.3, 0.2, 0.0, 0.0)
STARTS = {BUCKETS: (0.25, 0.0, 0.25, 0.0), VECTOR: (0.2, 0.5, 0.5, 0.0)}
WHOLE_EVENT_START = (1.0, 1.0, 0.0, 0.0)


class Fit(NamedTuple):
    weights: Floats  # [view, term], and a last row for the whole event. Trees and discriminants have theirs built in
    influence: Floats  # [field]: the log-odds that it moves in a typical event
    support: float = 0.0  # how many events are behind the weights
    familiar: float = 0.0  # the familiarity below which an event is doubted
    linear: Linear = NO_LINEAR
    forest: Forest = NO_FOREST
    discriminants: Discriminants = NO_DISCRIMINANTS

    @classmethod
    def starting(cls, layout: Layout) -> "Fit":
        views = zip(layout.views["kind"].tolist(), layout.views["many"].tolist(), strict=True)
        starts = [STARTS.get(kind, TEXT_START if many else VALUE_START) for kind, many in views]
        return cls(np.array([*starts, WHOLE_EVENT_START]), np.zeros(len(layout.fields)))

    def reset_class(self, number: int) -> None:
        for part in (self.linear, self.forest, self.discriminants):
            part.reset_class(number)

    def nbytes(self) -> int:
        """Roughly."""
        of_linear = self.linear.coefficients.nbytes + self.linear.curves.nbytes + 2 * self.linear.keys.nbytes
        return of_linear + self.forest.nodes.nbytes + self.forest.scores.nbytes + self.discriminants.coefficients.nbytes

    def save(self) -> Arrays:
        own = {"fit.weights": self.weights, "fit.influence": np.append(self.influence, self.support)}
        parts = self.linear.save() | self.forest.save() | self.discriminants.save()
        return own | {"fit.familiar": np.array([self.familiar])} | parts

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> "Fit":
        """Raises ValueError for anything that would make compiled code read out of bounds."""
        weights, (*influence, support) = typed(arrays["fit.weights"], np.float64, 2), arrays["fit.influence"].tolist()
        require(weights.shape == cls.starting(layout).weights.shape and len(influence) == len(layout.fields), "weights")
        return cls(
            weights,
            np.array(influence, np.float64),
            float(support),
            float(arrays["fit.familiar"][0]),
            Linear.load(arrays, layout, classes),
            Forest.load(arrays, layout, classes),
            Discriminants.load(arrays, layout, classes),
        )


@formula
def is_stale(totals: Totals) -> bool:
    """Whether the classes have grown by enough to call for a refit.

    That is a tenth at first, and a doubling once the weights have settled or old events are fading.
    """
    clock = totals.clock[0]
    remembered = max(clock["weight"] * clock["scale"], 1.0)
    settled = min(remembered / 50_000 + max(clock["learned"] / remembered - 1, 0.0) / 10, 0.6)
    return bool(clock["staleness"] >= 0.1 + settled)
