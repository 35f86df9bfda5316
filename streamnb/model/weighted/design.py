"""The sample as a regression problem, and the interface of the kinds of evidence that are fitted on its errors."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Floats, Ints, Keys, Singles, Structs
from streamnb.features.layout import Layout

Arrays = dict[str, NDArray[Any]]


class Design(NamedTuple):
    """Each event is compared across its true class, which comes first, and a few rivals."""

    classes: Ints  # [event, k]: the rivals are roughly strongest first
    offsets: Floats  # [event, k]: the log of how many classes each stands for
    evidence: Singles  # [event, k, column], less that for the true class
    weights: Floats  # [event]
    members: Structs  # [event]: the sample's
    values: Floats  # [event, field]
    keys: Keys  # the sample's, which the members point into
    shares: Singles  # beside the keys: a common feature's share in its view, or else zero

    def scores(self, weights: Floats) -> Floats:
        # einsum stays on this thread, where a matrix product would wake one for each core.
        scores: Floats = np.einsum("ikd,d->ik", self.evidence, weights.astype(np.float32)) + self.offsets
        return scores


class Booster(Protocol):
    """A named tuple of arrays, listed in `fit.BOOSTERS`. Its module's `score` is called from `scoring.py`."""

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        """One that gives no evidence."""

    @classmethod
    def fit(cls, design: Design, scores: Floats, influence: Floats, classes: int) -> tuple[Self, Floats]:
        """Fit to the error of the scores so far. Also return what it says of each event without having seen it."""

    def share_influence(self, moved: float, influence: Floats) -> None:
        """Add to each field's influence its part of the log-odds that this moves in a typical event."""

    def reset_class(self, number: int) -> None: ...

    def save(self) -> Arrays:
        """By the snapshot's keys."""

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> Self:
        """Raises ValueError for anything that would make compiled code read out of bounds."""


def softmax(scores: Floats) -> Floats:
    probabilities: Floats = np.exp(scores - scores.max(1, keepdims=True))
    probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities
