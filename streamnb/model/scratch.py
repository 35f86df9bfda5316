"""Scratch space for scoring, and what one prediction leaves for the next until something is learned."""

from typing import NamedTuple

import numpy as np

from streamnb.features.layout import Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import Floats, Ints, Singles, Structs, step
from streamnb.jit.simd import NARROW, aligned, padded
from streamnb.limits import MAX_INTERACTIONS

CACHE_BYTES = 32 << 20
LAST_SERIAL = 1 << 31  # visits and tickets are 32 bits wide, and start again well before they would wrap

MEMO = np.dtype(
    [
        ("lessons", np.int64),  # the clock's, when the rest was worked out
        ("first_ticket", np.int64),  # a row's ticket, less this, is its place in the cache; older ones are void
        ("next_ticket", np.int64),
        ("known", np.int64),  # classes with any events
        ("prior_squares", np.float64),
        ("leader", np.int64),  # when explaining, the two classes compared; otherwise -1
        ("rival", np.int64),
        ("lead", np.float64),
    ]
)
# The rows of `by_number` that follow the moments. The weighted method has a bell for each class; the textbook uses
# the first of the same rows for a feature's counts.
CENTRE, STEEPNESS, HEIGHT, NUMBER_ROWS = range(3, 7)
SEEN = CENTRE
POOLED = np.dtype([(name, np.float64) for name in ("mean", "variance", "lowest", "highest")])
OF_THE_PRIOR = -1  # in the trace
FOUND = np.dtype([(name, np.uint32) for name in ("slot", "feature", "ticket", "view_id")])


class Scratch(NamedTuple):
    memo: Structs  # one item
    prior: Floats
    scores: Floats  # by class: log-probabilities up to a constant, and then probabilities
    marked: Floats  # by class, for ranking them; padded, so that no scalar loop follows the vector one
    sums: Singles  # [2, class]: the weighted method's running scores, and where they start
    by_view: Floats  # [view, class]
    by_number: Floats  # [field, :, class]
    pooled: Structs  # [field]: a number's mean and variance over all classes, and the ends of its usual range
    share: Floats  # [view]: what one of the event's known features counts for
    tally: Ints  # [view]: how many of them it has
    cache: Singles  # [place, class]
    numbers: Floats  # [place]: the number that a row of the cache was worked out for
    found: Structs  # the event's known features
    places: Ints  # where those are in the cache
    shares: Singles  # and what each counts for
    bins: Ints  # [field]: where the event lies among the knots of the grids
    trace: Floats  # what each feature, then each field, then each grid, then the prior, added to the leader's lead

    @classmethod
    def empty(cls, layout: Layout, event: EventFeatures, classes: int) -> "Scratch":
        fields, views, features = len(layout.fields), len(layout.views), len(event.features)
        width = padded(classes)
        places = CACHE_BYTES // 4 // width
        return cls(
            memo=np.array([(-1, 1, 1, 0, 0, -1, -1, 0)], MEMO),
            prior=np.zeros(classes),
            scores=np.zeros(classes),
            marked=np.full(width if classes > NARROW else classes, -1.0),
            sums=np.zeros((2, width), np.float32),
            by_view=np.zeros((views, classes)),
            by_number=np.zeros((fields, NUMBER_ROWS, classes)),
            pooled=np.zeros(fields, POOLED),
            share=np.zeros(views),
            tally=np.empty(views, np.int64),
            cache=aligned(places * width, np.float32, np.empty).reshape(places, width),
            numbers=np.empty(places),
            found=np.empty(features, FOUND),
            places=np.empty(features, np.int64),
            shares=np.empty(features, np.float32),
            bins=np.empty(fields, np.int64),
            trace=np.empty(features + fields + MAX_INTERACTIONS + 1),
        )

    def for_classes(self, layout: Layout, event: EventFeatures, classes: int) -> "Scratch":
        """The same with room for more classes. Tickets run on, since rows still hold old ones."""
        self.forget()
        return self.empty(layout, event, classes)._replace(memo=self.memo)

    def forget(self) -> None:
        self.memo["lessons"] = -1


@step
def credit(space: Scratch, scores: Floats | Singles, source: int) -> None:
    """When explaining, put down the change in the lead since the last call to this source."""
    memo = space.memo[0]
    if memo.leader >= 0:
        lead = float(scores[memo.leader]) - float(scores[memo.rival])
        space.trace[source] += lead - memo.lead
        memo.lead = lead
