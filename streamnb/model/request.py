"""A batch as the kernel sees it: what to do, each event's target, and room for the predictions."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Ints, Structs
from streamnb.limits import MAX_TAGS
from streamnb.model.batch import PREDICTION, RANKED_CLASS


class Request(NamedTuple):
    targets: Structs  # [event]; empty in a batch with no labels
    spellings: Structs
    predictions: Structs
    ranked: Structs
    tags: Ints  # [prediction, :]; it has no columns without `multilabel`
    tenants: Ints  # [event]: the slot of its tenant; empty with no tenants
    addresses: Ints  # [slot]: of the tenant's ModelArrays, or zero if Python must provide them
    # A Pointer cannot hold a bool, which numba stores in another form than it computes with.
    learn: int
    ask: int
    explain: int


NO_TENANTS = np.empty(0, np.int64)


def room_for(predictions: int, listed: int, tags: int = 0) -> tuple[Structs, Structs, Ints]:
    """For so many predictions, each of which lists so many classes and may give so many tags."""
    ranked, given = (
        np.empty((predictions, listed), RANKED_CLASS),
        np.empty((predictions, min(tags, MAX_TAGS)), np.int64),
    )
    return np.empty(predictions, PREDICTION), ranked, given
