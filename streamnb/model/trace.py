"""Records which evidence moved the log-odds between two classes, while an event is scored for an explanation."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Singles, Structs
from streamnb.jit.decorators import step

NOT_TRACING = -1
COMPARISON = np.dtype(
    [
        ("leader", np.int64),  # or NOT_TRACING
        ("rival", np.int64),
        ("lead", np.float64),  # the log-odds between the two, so far
        ("tag", np.int64),  # which of an answer's tags is to be explained
        ("features", np.int64),  # how many the event has
    ]
)


class Trace(NamedTuple):
    comparison: Structs  # one item
    # What each piece of evidence added to the lead.
    prior: Floats  # one item
    by_feature: Floats
    by_field: Floats
    by_vector: Floats
    doubt: Floats  # one item

    @classmethod
    def empty(cls, features: int, fields: int, vectors: int) -> "Trace":
        return cls(np.zeros(1, COMPARISON), *(np.empty(size) for size in (1, features, fields, vectors, 1)))


@step
def start_tracing(trace: Trace, leader: int, rival: int, features: int) -> None:
    comparison = trace.comparison[0]
    comparison.leader, comparison.rival, comparison.lead, comparison.features = leader, rival, 0.0, features
    trace.prior[:] = trace.by_feature[:features] = trace.by_field[:] = trace.by_vector[:] = trace.doubt[:] = 0.0


@step
def is_tracing(trace: Trace) -> bool:
    return bool(trace.comparison[0].leader != NOT_TRACING)


@step
def credit(trace: Trace, scores: Floats | Singles, shares: Floats, index: int) -> None:
    """When tracing, add to shares[index] how far the lead has moved since the last call."""
    comparison = trace.comparison[0]
    if comparison.leader != NOT_TRACING:
        lead = float(scores[comparison.leader]) - float(scores[comparison.rival])
        shares[index] += lead - comparison.lead
        comparison.lead = lead
