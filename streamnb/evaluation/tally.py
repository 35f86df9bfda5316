"""Sums over any number of scored events, in memory that depends on the classes alone."""

from collections import Counter

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Structs
from streamnb.limits import MAX_CLASSES
from streamnb.model.batch import NO_CLASS
from streamnb.model.quality.figures import FLOOR

LISTED = 8  # a prediction's likeliest classes. For thresholds, any other counts as having had no probability
SCORE = np.dtype(
    [
        ("identity", np.uint64),
        ("tenant", np.int32),
        ("label", np.int32),  # the one that stands; NO_CLASS once it is retracted
        ("scored", np.int32),  # the one that it came with
        ("winner", np.int32),
        ("confidence", np.float64),
        ("probability", np.float64),  # of `scored`
        ("classes", np.int32, LISTED),
        ("probabilities", np.float64, LISTED),
    ]
)

# Probabilities are counted between these thresholds: every thousandth, and toward 0 and 1 two significant digits.
_SMALL = np.concatenate([np.arange(10, 100) / 10**power for power in range(7, 2, -1)])
THRESHOLDS = np.unique(np.concatenate([[0], _SMALL, np.arange(100, 901) / 1000, 1 - _SMALL]).round(7))


class Tally:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.pairs = Counter[tuple[int, int]]()  # by label and winner
        self.loss = 0.0
        self.tenants: dict[str, int] = {}  # their numbers
        self.by_tenant: Floats = np.zeros((3, 0))  # events, right answers and log loss
        # [class, threshold]: the events whose probability of the class reached this threshold but not the next, and
        # those of them that had the class as their label. Below the first threshold after zero, nothing is counted.
        self.flagged = self.found = np.zeros((0, len(THRESHOLDS)), np.int64)
        # [threshold]: likewise the answers by their confidence, and the right ones.
        self.answers, self.hits = np.zeros((2, len(THRESHOLDS)), np.int64)
        self.label_changes = 0  # from one event to the next
        self.left_out = 0  # repeats and corrections
        self._last_label = NO_CLASS

    def add(self, scores: Structs) -> None:
        if not len(scores):
            return
        labels, winners = scores["label"], scores["winner"]
        self.pairs.update(zip(labels.tolist(), winners.tolist(), strict=True))
        is_the_label = self._is_the_label(scores)
        corrected = self._probability_after_a_correction(scores, is_the_label)
        losses = -np.log(np.maximum(np.where(labels == scores["scored"], scores["probability"], corrected), FLOOR))
        self.loss += losses.sum()
        if self.tenants:
            sums: Floats = np.array(
                [np.bincount(scores["tenant"], each, len(self.tenants)) for each in (None, winners == labels, losses)]
            )
            sums[:, : self.by_tenant.shape[1]] += self.by_tenant
            self.by_tenant = sums

        is_counted = (scores["probabilities"] >= THRESHOLDS[1]) & (scores["classes"] < MAX_CLASSES)
        cells = scores["classes"][is_counted] * len(THRESHOLDS) + _bins(scores["probabilities"][is_counted])
        self.flagged = self._plus(self.flagged, cells)
        self.found = self._plus(self.found, cells[is_the_label[is_counted]])
        bins = _bins(scores["confidence"])
        self.answers += np.bincount(bins[winners != NO_CLASS], minlength=len(THRESHOLDS))
        self.hits += np.bincount(bins[winners == labels], minlength=len(THRESHOLDS))

        before = labels[0] if self._last_label == NO_CLASS else self._last_label
        self.label_changes += int(np.count_nonzero(np.diff(labels, prepend=before)))
        self._last_label = int(labels[-1])

    def _is_the_label(self, scores: Structs) -> Flags:
        """For each of the listed classes."""
        flags: Flags = scores["classes"] == scores["label"][:, None]
        return flags

    def _probability_after_a_correction(self, scores: Structs, is_the_label: Flags) -> Floats:
        listed: Floats = (scores["probabilities"] * is_the_label).sum(1)
        return listed

    def _plus(self, counts: Ints, cells: Ints) -> Ints:
        classes = min(len(self.names), MAX_CLASSES)  # tenants may have more between them
        summed = np.bincount(cells, minlength=classes * len(THRESHOLDS)).reshape(-1, len(THRESHOLDS))
        summed[: len(counts)] += counts
        return summed


def _bins(probabilities: Floats) -> Ints:
    return THRESHOLDS.searchsorted(probabilities, "right") - 1
