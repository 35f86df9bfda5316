"""The sums kept for each class, and the clock that decays them.

With a half-life, old counts are never touched. Instead each new event weighs more: 2 ** (its time - origin), with
time in half-lives. Readers multiply by `scale`, which makes the newest event weigh one.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Structs
from streamnb.features.layout import BUCKETS, Layout
from streamnb.jit.decorators import step
from streamnb.model.counts.moments import MOMENTS, add_number
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.counts.vocabulary import Change, Vocabulary, add_counts, add_or_cancel

LONGEST_STRETCH = 60  # half-lives from the origin before all counts are rescaled
FEW_EVENTS, LATE_CLASS_STALENESS = 20, 0.7

CLASS = np.dtype(
    [
        ("events", np.int64),
        ("weight", np.float64),
        ("floor", np.float64),  # the priority that an event must beat to enter the sample
        ("seed", np.uint64),  # a hash of its name
        ("threshold", np.float64),  # infinite where there is none
        ("name", np.int64),  # with tenants: the number of its name among those of all their classes
    ]
)
CLOCK = np.dtype(
    [
        ("learned", np.int64),  # the sum of the classes' events. A class that is owed some counts as none
        ("updates", np.int64),  # events and corrections alike; it only rises
        ("events", np.int64),  # without the corrections; a half-life in events goes by this
        ("origin", np.float64),
        ("now", np.float64),  # the latest time seen
        ("scale", np.float64),
        ("weight", np.float64),  # of all classes
        ("staleness", np.float64),  # roughly, the log of how much the classes have grown since the last fit
        ("fitted_at", np.int64),  # the updates at the last fit that a prediction waited for; it is not saved
        ("has_tags", np.int64),  # then `learned` and `weight` are those of the class EVERY_EVENT
    ]
)


class Totals(NamedTuple):
    classes: Structs
    present: Floats  # [field, class]: events that had the field
    mass: Floats  # [view, class]: features counted
    moments: Structs  # [field, class]: of the numbers
    seen: Ints  # [view]: features with a positive count
    clock: Structs  # one item

    @classmethod
    def empty(cls, layout: Layout, has_tags: bool) -> "Totals":
        fields, views, clock = len(layout.fields), len(layout.views), np.zeros(1, CLOCK)
        clock["scale"], clock["has_tags"], classes = 1, has_tags, 0
        sums = np.zeros((fields, classes)), np.zeros((views, classes)), np.zeros((fields, classes), MOMENTS)
        return cls(np.zeros(classes, CLASS), *sums, np.zeros(views, np.int64), clock)

    @property
    def learned(self) -> int:
        return int(self.clock["learned"][0])

    @property
    def features(self) -> int:
        return int(self.seen.sum())

    def with_class(self, seed: int, threshold: float) -> "Totals":
        present, mass, moments = (_with_column(sums) for sums in (self.present, self.mass, self.moments))
        classes = np.zeros(len(self.classes) + 1, CLASS)
        classes[:-1], classes[-1] = self.classes, (0, 0, 0, seed, threshold, 0)
        return self._replace(classes=classes, present=present, mass=mass, moments=moments)

    def copy(self) -> "Totals":
        return Totals._make(array.copy() for array in self)

    def reset_class(self, number: int, seed: int, threshold: float) -> None:
        self.clock["weight"] -= self.classes["weight"][number]
        self.classes[number] = 0, 0, 0, seed, threshold, 0
        self.present[:, number] = self.mass[:, number] = self.moments[:, number] = 0

    def rescale(self, origin: float, factor: float) -> None:
        moments = self.moments.view(np.float64)
        for array in (self.classes["weight"], self.classes["floor"], self.present, self.mass, moments):
            array *= factor
        self.clock["weight"] *= factor
        self.clock["origin"] = self.clock["now"] = origin
        self.clock["scale"] = 1


def _with_column(table: Structs) -> Structs:
    wider = np.zeros((len(table), table.shape[1] + 1), table.dtype)
    wider[:, :-1] = table
    return wider


@step
def weight_at(totals: Totals, time: float) -> float:
    """What an event at this time weighs. The clock moves forward to it."""
    clock = totals.clock[0]
    if time > clock.now:
        clock.now, clock.scale = time, math.exp2(clock.origin - time)
    return 1.0 if time == clock.origin else math.exp2(time - clock.origin)


@step
def count_event(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, slots: Ints, values: Floats, change: Change
) -> None:
    """Add an event to a class or take it out, given its features' slots in the vocabulary and its fields' values."""
    label, weight, sign, _ = change
    add_counts(vocabulary, slots, change, totals.seen, totals.mass[:, label])
    for field in range(len(values)):
        if not math.isnan(values[field]):
            totals.present[field, label] = add_or_cancel(totals.present[field, label], sign * weight)
            if layout.fields[field].kind == BUCKETS:
                add_number(totals.moments[field, label], values[field], sign * weight)

    sums, clock = totals.classes[label], totals.clock[0]
    if not clock.has_tags or label == EVERY_EVENT:
        clock.learned += max(sums.events + sign, 0) - max(sums.events, 0)
        clock.weight = add_or_cancel(clock.weight, sign * weight)
    sums.events, sums.weight = sums.events + sign, add_or_cancel(sums.weight, sign * weight)
    if weight > 0 and clock.has_tags:
        clock.staleness += weight / max(len(totals.classes) * sums.weight, weight)
    elif weight > 0:  # a small class that doubles matters as much as a large one
        clock.staleness += weight / max(min(len(totals.classes) * sums.weight, clock.weight), weight)
        is_late = sums.events <= FEW_EVENTS and 4 * len(totals.classes) * sums.weight < clock.weight
        if is_late and len(layout.vector_fields):  # a vector counts only from the next refit on
            clock.staleness += LATE_CLASS_STALENESS / max(sums.events, 1)
