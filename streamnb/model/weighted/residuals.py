"""A correction for each common feature, for what one weight per view cannot mend.

Common words are the ones that travel together and get counted twice. One pass of logistic regression over the
sample, on top of the scores so far, learns how far off each is. The pass runs in hash order, so neither a sorted
backfill nor a burst of one label can steer it.
"""

import math

import numpy as np

from streamnb.jit.decorators import Floats, Ints, Keys, Singles, Structs, kernel, step
from streamnb.jit.simd import rank
from streamnb.model.weighted.design import Design

MOST_NUDGES = 1 << 20  # features times classes
LEAST_SIGHTINGS = 4
RATE = 0.3


def fit_residuals(
    design: Design, scores: Floats, members: Structs, keys: Keys, classes: int
) -> tuple[Keys, Singles, Floats]:
    """The nudged keys in order, their nudges by class, and what these said of each event before they saw it."""
    common = np.flatnonzero(design.shares)
    distinct, sightings = np.unique(keys[common], return_counts=True)
    most = np.argsort(-sightings, kind="stable")[: MOST_NUDGES // classes]
    nudged = np.sort(distinct[most[sightings[most] >= LEAST_SIGHTINGS]])
    nudges, evidence = np.zeros((len(nudged), classes), np.float32), np.zeros_like(scores)
    _descend(design, scores, members, keys, nudged, nudges, evidence)
    return nudged, nudges, evidence


@step
def place_of(nudged: Keys, key: np.uint64) -> int:
    """Where a key is among the nudged ones, or -1."""
    at = rank(nudged, key)
    return at if at < len(nudged) and nudged[at] == key else -1


@kernel
def _descend(
    design: Design, scores: Floats, members: Structs, keys: Keys, nudged: Keys, nudges: Singles, evidence: Floats
) -> None:
    """AdaGrad, which takes smaller steps for a feature the more it has been corrected."""
    travelled, errors = np.zeros(nudges.shape, np.float32), np.empty(scores.shape[1])
    places: Ints = np.empty(len(keys), np.int64)
    for i in range(len(members)):
        start, end, labels = members[i].start, members[i].end, design.classes[i]
        for at in range(start, end):
            places[at] = place_of(nudged, keys[at]) if design.shares[at] else -1
            if places[at] >= 0:
                for k in range(len(labels)):
                    evidence[i, k] += design.shares[at] * nudges[places[at], labels[k]]

        highest, whole = -math.inf, 0.0
        for k in range(len(labels)):
            highest = max(highest, scores[i, k] + evidence[i, k])
        for k in range(len(labels)):
            errors[k] = math.exp(scores[i, k] + evidence[i, k] - highest)
            whole += errors[k]
        for k in range(len(labels)):
            error = design.weights[i] * ((k == 0) - errors[k] / whole)
            if abs(error) > 1e-3:
                for at in range(start, end):
                    if places[at] >= 0:
                        slope = error * design.shares[at]
                        travelled[places[at], labels[k]] += slope * slope
                        nudges[places[at], labels[k]] += RATE * slope / math.sqrt(1 + travelled[places[at], labels[k]])
