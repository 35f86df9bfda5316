"""The sample as a regression problem, in which the unknowns are the weights of the terms of evidence."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Singles


class DesignColumns(NamedTuple):
    """The weights that are being fitted."""

    views: Ints  # each one's row of Fit.weights
    terms: Ints
    start: Floats  # its starting value


class Design(NamedTuple):
    """Each event is compared across its true class, which comes first, and a few rivals.

    With tags, EVERY_EVENT comes first. The rivals are the event's own tags and a few others, each a choice of its own.
    """

    classes: Ints  # [event, k]: the rivals are roughly strongest first
    offsets: Floats  # [event, k]: the log of how many classes each stands for
    evidence: Singles  # [event, k, column], less that for the true class
    weights: Floats  # [event]
    is_own: Flags  # [event, k]: whether the event has the tag. It has no columns without tags

    def as_choices(self) -> "Design":
        """With tags, a design in which each event is one choice between having a tag and lacking it."""
        if not self.is_own.shape[1]:
            return self
        weights = (self.weights[:, None] * np.exp(self.offsets[:, 1:])).ravel()
        evidence = np.zeros((len(weights), 2, self.evidence.shape[2]), np.float32)
        signs = np.where(self.is_own[:, 1:, None], np.float32(-1), np.float32(1))
        evidence[:, 1] = (signs * self.evidence[:, 1:]).reshape(len(weights), -1)
        return Design(self.classes[:0], np.zeros((len(weights), 2)), evidence, weights, np.empty((0, 0), np.bool_))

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
