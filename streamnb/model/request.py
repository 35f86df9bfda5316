"""A batch as the kernel sees it: what to do, each event's target, and room for the predictions."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Structs
from streamnb.jit.bind import Pointer
from streamnb.model.batch import PREDICTION, RANKED_CLASS, Ask
from streamnb.model.targets import NO_TARGETS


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


def single_prediction(listed: int, explain: int) -> tuple[Request, Pointer]:
    request = Request(
        NO_TARGETS.table, NO_TARGETS.spellings, *room_for(1, listed), 0, int(Ask.UNLABELLED), int(explain)
    )
    return request, Pointer(request)
