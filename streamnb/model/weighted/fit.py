"""What a fit finds: a weight for each term of evidence, and the boosters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Floats
from streamnb.features.layout import BUCKETS, Layout
from streamnb.model.array_checks import require, typed
from streamnb.model.weighted.design import Arrays, Booster
from streamnb.model.weighted.evidence import INTERACTIONS, RESIDUALS
from streamnb.model.weighted.interactions import Interactions
from streamnb.model.weighted.residuals import Residuals

# The weights that a fit starts from, by term.
TEXT_START, VALUE_START, NUMBER_START = (0.3, 0.1, 0.3, 0.2), (0.3, 0.2, 0.0, 0.0), (0.25, 0.0, 0.25, 0.0)
WHOLE_EVENT_START = (1.0, 1.0, 1.0, 0.0)

# By their field of Fit, in the order in which they are fitted: each one's class, and which term's weight it has.
BOOSTERS: dict[str, tuple[type[Booster], int]] = {
    "interactions": (Interactions, INTERACTIONS),
    "residuals": (Residuals, RESIDUALS),
}


class Fit(NamedTuple):
    weights: Floats  # [view, term], and a last row for the whole event
    influence: Floats  # [field]: the log-odds that it moves in a typical event
    support: float  # how many events are behind the weights
    interactions: Interactions
    residuals: Residuals

    @classmethod
    def starting(cls, layout: Layout) -> "Fit":
        views = zip(layout.views["kind"].tolist(), layout.views["many"].tolist(), strict=True)
        starts = [NUMBER_START if kind == BUCKETS else TEXT_START if many else VALUE_START for kind, many in views]
        boosters: dict[str, Any] = {name: kind.empty(layout) for name, (kind, _) in BOOSTERS.items()}
        return cls(np.array([*starts, WHOLE_EVENT_START]), np.zeros(len(layout.fields)), 0.0, **boosters)

    def boosters(self) -> list[Booster]:
        return [getattr(self, name) for name in BOOSTERS]

    def save(self) -> Arrays:
        own = {"fit.weights": self.weights, "fit.influence": np.append(self.influence, self.support)}
        return own | {key: array for booster in self.boosters() for key, array in booster.save().items()}

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> "Fit":
        weights, (*influence, support) = typed(arrays["fit.weights"], np.float64, 2), arrays["fit.influence"].tolist()
        require(weights.shape == cls.starting(layout).weights.shape and len(influence) == len(layout.fields), "weights")
        boosters: dict[str, Any] = {name: kind.load(arrays, layout, classes) for name, (kind, _) in BOOSTERS.items()}
        return cls(weights, np.array(influence, np.float64), float(support), **boosters)
