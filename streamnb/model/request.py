"""A batch as the kernel sees it: what to do, each event's target, and room for the predictions."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Structs
from streamnb.model.batch import PREDICTION, RANKED_CLASS


class Request(NamedTuple):
    targets: Structs  # [event]; empty in a batch with no labels
    spellings: Structs
    predictions: Structs
    ranked: Structs
    # A Pointer cannot hold a bool, which numba stores in another form than it computes with.
    learn: int
    ask: int
    explain: int


def room_for(predictions: int, listed: int) -> tuple[Structs, Structs]:
    """For so many predictions, each of which lists so many classes."""
    return np.empty(predictions, PREDICTION), np.empty((predictions, listed), RANKED_CLASS)
