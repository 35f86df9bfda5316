"""Scratch space for scoring, and what one prediction leaves for the next until something is learned."""

from typing import NamedTuple

import numpy as np

from streamnb.kernels import Floats, Ints, Singles, Structs, step
from streamnb.model.arithmetic import aligned, padded
from streamnb.model.reading.features import Event
from streamnb.model.reading.layout import Layout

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
FOUND = np.dtype([(name, np.uint32) for name in ("slot", "feature", "ticket", "view_id")])


class Workspace(NamedTuple):
    memo: Structs  # one item
    prior: Floats
    scores: Floats  # by class: log-probabilities up to a constant, and then probabilities
    marked: Floats  # by class, for ranking them
    sums: Singles  # [2, class]: the weighted method's running scores, and where they start
    by_view: Floats  # [view, class]
    by_number: Floats  # [field, :, class]
    pooled: Floats  # [field, :]: a number's mean and variance over all classes, and the ends of its usual range
    share: Floats  # [view]: what one of the event's known features counts for
    cache: Singles  # [place, class]
    numbers: Floats  # [place]: the number that a row of the cache was worked out for
    found: Structs  # an event's known features
    tally: Ints  # [view]: how many of them each has
    places: Ints  # and where they are in the cache
    bins: Ints  # [field]
    shares: Singles
    trace: Floats  # what each feature, then each field, then each grid, added to the leader's lead

    @classmethod
    def empty(cls, layout: Layout, event: Event, classes: int) -> "Workspace":
        fields, views, features = len(layout.fields), len(layout.views), len(event.features)
        return cls(
            np.array([(-1, 1, 1, 0, 0, -1, -1, 0)], MEMO),
            np.zeros(classes),
            np.zeros(classes),
            np.zeros(classes),
            np.zeros((2, padded(classes)), np.float32),
            np.zeros((views, classes)),
            np.zeros((fields, 6, classes)),
            np.zeros((fields, 4)),
            np.zeros(views),
            aligned(CACHE_BYTES // 4 // padded(classes) * padded(classes), np.float32).reshape(-1, padded(classes)),
            np.empty(CACHE_BYTES // 4 // padded(classes)),
            np.empty(features, FOUND),
            np.empty(views, np.int64),
            np.empty(features, np.int64),
            np.empty(fields, np.int64),
            np.empty(features, np.float32),
            np.empty(features + fields + 64),
        )

    def for_classes(self, layout: Layout, event: Event, classes: int) -> "Workspace":
        """The same with room for more classes. Tickets run on, since rows still hold old ones."""
        self.forget()
        return self.empty(layout, event, classes)._replace(memo=self.memo)

    def forget(self) -> None:
        self.memo["lessons"] = -1


@step
def credit(space: Workspace, scores: Floats | Singles, source: int) -> None:
    """When explaining, put down the change in the lead since the last call to this source."""
    memo = space.memo[0]
    if memo.leader >= 0:
        lead = float(scores[memo.leader]) - float(scores[memo.rival])
        space.trace[source] += lead - memo.lead
        memo.lead = lead
