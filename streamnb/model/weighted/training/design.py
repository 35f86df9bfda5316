"""The sample as a regression problem, in which the unknowns are the weights of the terms of evidence."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Singles


class DesignColumns(NamedTuple):
    """The weights that are being fitted."""

    views: Ints  # each one's row of Fit.weights
    terms: Ints
    start: Floats  # its starting value


class Design(NamedTuple):
    """Each event is compared across its true class, which comes first, and a few rivals."""

    classes: Ints  # [event, k]: the rivals are roughly strongest first
    offsets: Floats  # [event, k]: the log of how many classes each stands for
    evidence: Singles  # [event, k, column], less that for the true class
    weights: Floats  # [event]

    def scores(self, weights: Floats) -> Floats:
        # einsum stays on this thread, where a matrix product would wake one for each core.
        scores: Floats = np.einsum("ikd,d->ik", self.evidence, weights.astype(np.float32)) + self.offsets
        return scores

    def log_loss(self, weights: Floats) -> tuple[float, Floats]:
        """Summed over the events. Also return the probabilities."""
        scores = self.scores(weights)
        probabilities: Floats = np.exp(scores - scores.max(1, keepdims=True))
        probabilities /= probabilities.sum(1, keepdims=True)
        return float(-(self.weights * np.log(probabilities[:, 0] + 1e-300)).sum()), probabilities

    def column_of(self, scores: Singles) -> Singles:
        """Scores [event, class] in the form of a column of evidence."""
        compared = np.take_along_axis(scores, self.classes, axis=1)
        column: Singles = compared - compared[:, :1]
        return column
