"""How good a set of answers is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.streams import Event, labels
from streamnb import Prediction

FLOOR = 1e-6
BINS = 15

Probabilities = NDArray[np.float64]  # a row for each event, a column for each of the stream's classes


class Quality(NamedTuple):
    accuracy: float
    log_loss: float
    calibration_error: float


def score(probabilities: Probabilities, events: list[Event], classes: list[str]) -> Quality:
    """A row of zeros is an abstention, and counts as a miss."""
    actual = np.array(list(map(classes.index, labels(events))))
    confidence = probabilities.max(axis=1)
    right = (probabilities.argmax(axis=1) == actual) & (confidence > 0)
    loss = -np.log(np.maximum(probabilities[np.arange(len(actual)), actual], FLOOR))
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), confidence - right)
    return Quality(float(right.mean()), float(loss.mean()), float(np.abs(gaps).sum() / len(actual)))


def probabilities_of(predictions: Iterable[Prediction], classes: list[str]) -> Probabilities:
    return np.array([[each.probabilities.get(label, 0) for label in classes] for each in predictions], float)
