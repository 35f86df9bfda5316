"""What the kinds of evidence that are read from the counts have in common.

Each view of a field gives four terms, and the fit finds a weight for each. Scoring and fitting read them through the
same functions: scoring wants their weighted sum, and fitting wants each term alone, with one event left out.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Singles
from streamnb.jit.decorators import step
from streamnb.jit.simd import log
from streamnb.model.cache import Counts
from streamnb.model.counts.tag_sets import EVERY_EVENT

TERMS = 4
# The weights have a row for each view, and this last one for the evidence about the whole event.
WHOLE_EVENT = -1
PRIOR, LINEAR, TAG_BIAS = range(3)


class Output(NamedTuple):
    """Each term is added to its row, times its weight. For their sum, all four rows are the same array."""

    weights: Floats  # [term]
    rows: tuple[Singles, Singles, Singles, Singles]  # [term][class]


class LeftOut(NamedTuple):
    """What an event itself added to the counts. Without it, the event is judged as if it were new."""

    by_class: Floats
    total: float


NOTHING = LeftOut(np.zeros(1), 0.0)


@step
def own_count(left_out: LeftOut, label: int) -> float:
    return float(left_out.by_class[label]) if left_out.total else 0.0


@step
def log_prior(counts: Counts, label: int) -> float:
    """For a tag, its log-odds. Tags are scored against EVERY_EVENT, which has zero."""
    classes, clock = counts.totals.classes, counts.totals.clock[0]
    if not clock.has_tags:
        return log(counts.cache.prior[label])
    having = max(classes[label].weight, 0.0)
    lacking = max(classes[EVERY_EVENT].weight - having, 0.0)
    return 0.0 if label == EVERY_EVENT else log((having * clock.scale + 0.5) / (lacking * clock.scale + 0.5))


@step
def prepare_prior(counts: Counts) -> float:
    """Each class's share of the events, with half an event added to each. Return the events' decayed number."""
    classes, prior, scale = counts.totals.classes, counts.cache.prior, counts.totals.clock[0].scale
    events = whole = squares = 0.0
    for c in range(len(prior)):
        prior[c] = max(classes[c].weight, 0.0) * scale + 0.5
        events += prior[c] - 0.5
        whole += prior[c] if classes[c].events > 0 else 0.0
    for c in range(len(prior)):
        prior[c] /= max(whole, 0.5)
        squares += prior[c] ** 2 if classes[c].events > 0 else 0.0
    counts.cache.status[0].prior_squares = squares
    return events


@step
def add_scaled(sums: Singles, row: Singles, share: float) -> None:
    """sums += share * row. A fitted row is short by the classes that have appeared since."""
    if len(row) == 2:  # the commonest case, for which starting a vector loop would be most of the work
        sums[0], sums[1] = sums[0] + np.float32(share) * row[0], sums[1] + np.float32(share) * row[1]
        return
    for c in range(len(row)):
        sums[c] += np.float32(share) * row[c]
