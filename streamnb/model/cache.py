"""What one prediction works out for the next. It all follows from the counts, and is void once they change.

A model has none until its first prediction, and none of it is saved.

Each feature's weighted evidence is kept as a row of `evidence`. The vocabulary notes the row's cache id beside the
feature. Cache ids only grow, so that voiding every row takes no more than raising `first_id`.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Arrays, Floats, Singles, Structs
from streamnb.features.layout import BUCKETS, Layout
from streamnb.jit.decorators import step
from streamnb.jit.simd import aligned, padded
from streamnb.model.counts.moments import SPREAD
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary

MAX_BYTES = 32 << 20  # of `evidence`

CACHE_STATUS = np.dtype(
    [
        ("updates", np.int64),  # the model's, when this was worked out; -1 if it never was
        ("first_id", np.int64),  # the cache id of evidence[0]
        ("max_rows", np.int64),
        ("known_classes", np.int64),  # those with any events
        ("prior_squares", np.float64),  # the sum of them
    ]
)
# A number over all classes: its mean and variance, and the ends of its usual range in standard deviations.
POOLED = np.dtype([(name, np.float64) for name in ("mean", "variance", "lowest", "highest")])


def _for_numbers(fields: int, classes: int) -> Arrays:
    bells = {name: np.zeros((fields, classes)) for name in ("centres", "steepnesses", "heights")}
    return {"spreads": np.zeros((fields, classes), SPREAD), "pooled": np.zeros(fields, POOLED), **bells}


NO_NUMBERS = _for_numbers(0, 0)


class Cache(NamedTuple):
    status: Structs  # one item
    prior: Floats  # [class]
    prior_scores: Singles  # [class], padded: what the weighted method's scores start from
    by_view: Floats  # [view, class]: the evidence of a text's length, or in the textbook method of the words it lacks
    spreads: Structs  # [field, class]
    pooled: Structs  # [field]
    # [field, class]: the bell that the weighted method fits to each class's numbers, in pooled standard deviations.
    centres: Floats
    steepnesses: Floats
    heights: Floats
    evidence: Singles  # [row, class], padded
    numbers: Floats  # [row]: the number that a row of evidence was worked out for

    @classmethod
    def empty(cls, layout: Layout, classes: int, rows: int) -> "Cache":
        width = padded(classes)
        max_rows = MAX_BYTES // 4 // width
        rows = min(rows, max_rows)
        return cls(
            status=np.array([(-1, 1, max_rows, 0, 0)], CACHE_STATUS),
            prior=np.zeros(classes),
            prior_scores=np.zeros(width, np.float32),
            by_view=np.zeros((len(layout.views), classes)),
            **(_for_numbers(len(layout.fields), classes) if BUCKETS in layout.fields["kind"] else NO_NUMBERS),
            evidence=aligned(rows * width, np.float32, np.empty).reshape(rows, width),
            numbers=np.empty(rows),
        )

    def invalidate(self) -> None:
        self.status["updates"] = -1


class Counts(NamedTuple):
    """What a method reads its evidence from."""

    layout: Layout
    vocabulary: Vocabulary
    totals: Totals
    cache: Cache


@step
def clear_rows(cache: Cache, vocabulary: Vocabulary) -> None:
    cache.status[0].first_id = vocabulary.usage[0].last_cache_id + 1


@step
def free_rows(cache: Cache, vocabulary: Vocabulary) -> int:
    return int(len(cache.evidence) - (vocabulary.usage[0].last_cache_id + 1 - cache.status[0].first_id))


@step
def take_rows(cache: Cache, vocabulary: Vocabulary, slot: np.uint64, count: int) -> int:
    """Give a feature so many of the free rows. Return the first, which is set to zero."""
    usage = vocabulary.usage[0]
    vocabulary.rows[slot].cache_id, usage.last_cache_id = usage.last_cache_id + 1, usage.last_cache_id + count
    row = vocabulary.rows[slot].cache_id - cache.status[0].first_id
    for c in range(cache.evidence.shape[1]):
        cache.evidence[row, c] = 0.0
    return int(row)
