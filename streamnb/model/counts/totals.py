"""The sums kept for each class, and the clock that decays them.

With a half-life, old counts are never touched. Instead each new event weighs more: 2 ** (its time - origin), with
time in half-lives. Readers multiply by `scale`, which makes the newest event weigh one.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.features.layout import BUCKETS, Layout
from streamnb.jit.decorators import Floats, Ints, Structs, step
from streamnb.model.counts import moments
from streamnb.model.counts.vocabulary import Vocabulary, add_counts, settled

LONGEST_STRETCH = 60  # half-lives from the origin before all counts are rescaled

CLASS = np.dtype(
    [
        ("events", np.int64),
        ("weight", np.float64),
        ("floor", np.float64),  # the priority that an event must beat to enter the sample
        ("seed", np.uint64),
        ("threshold", np.float64),  # infinite where there is none
    ]
)
CLOCK = np.dtype(
    [
        ("learned", np.int64),  # the sum of the classes' events. A class that is owed some counts as none
        ("lessons", np.int64),  # events and corrections alike; it only rises
        ("events", np.int64),  # without the corrections; a half-life in events goes by this
        ("origin", np.float64),
        ("now", np.float64),  # the latest time seen
        ("scale", np.float64),
        ("weight", np.float64),  # of all classes
        ("staleness", np.float64),  # roughly, the log of how much the classes have grown since the last fit
    ]
)


class Totals(NamedTuple):
    classes: Structs
    present: Floats  # [field, class]: events that had the field
    mass: Floats  # [view, class]: features counted
    moments: Floats  # [field, class, :]
    seen: Ints  # [view]: features with a positive count
    clock: Structs  # one item

    @classmethod
    def empty(cls, layout: Layout, classes: int = 0) -> "Totals":
        fields, views, clock = len(layout.fields), len(layout.views), np.zeros(1, CLOCK)
        clock["scale"] = 1
        sums = np.zeros((fields, classes)), np.zeros((views, classes)), np.zeros((fields, classes, moments.WIDTH))
        return cls(np.zeros(classes, CLASS), *sums, np.zeros(views, np.int64), clock)

    @property
    def learned(self) -> int:
        return int(self.clock["learned"][0])

    @property
    def lessons(self) -> int:
        return int(self.clock["lessons"][0])

    @property
    def features(self) -> int:
        return int(self.seen.sum())

    def with_class(self, seed: int, threshold: float) -> "Totals":
        present, mass, sums = (np.insert(array, len(self.classes), 0, axis=1) for array in self[1:4])
        classes = np.append(self.classes, np.array([(0, 0, 0, seed, threshold)], CLASS))
        return self._replace(classes=classes, present=present, mass=mass, moments=sums)

    def reset_class(self, number: int, seed: int, threshold: float) -> None:
        self.clock["weight"] -= self.classes["weight"][number]
        self.classes[number] = 0, 0, 0, seed, threshold
        self.present[:, number] = self.mass[:, number] = self.moments[:, number] = 0

    def rescale(self, origin: float, factor: float) -> None:
        for array in (self.classes["weight"], self.classes["floor"], self.present, self.mass, self.moments):
            array *= factor
        self.clock["weight"] *= factor
        self.clock["origin"] = self.clock["now"] = origin
        self.clock["scale"] = 1


@step
def weight_at(totals: Totals, time: float) -> float:
    """What an event at this time weighs. The clock moves forward to it."""
    clock = totals.clock[0]
    if time > clock.now:
        clock.now, clock.scale = time, math.exp2(clock.origin - time)
    return 1.0 if time == clock.origin else math.exp2(time - clock.origin)


@step
def count_event(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, slots: Ints, points: Floats,
    label: int, sign: int, weight: float, stop_at_zero: bool,
) -> None:  # fmt: skip
    """Add an event to a class, or with a sign of -1 take it out."""
    change = sign * weight
    add_counts(vocabulary, slots, label, change, stop_at_zero, totals.seen, totals.mass[:, label])
    for field in range(len(points)):
        if not math.isnan(points[field]):
            totals.present[field, label] = settled(totals.present[field, label], change)
            if layout.fields[field].kind == BUCKETS:
                moments.add_number(totals.moments[field, label], points[field], change)

    tally, clock = totals.classes[label], totals.clock[0]
    clock.learned += max(tally.events + sign, 0) - max(tally.events, 0)
    tally.events, tally.weight = tally.events + sign, settled(tally.weight, change)
    clock.weight = settled(clock.weight, change)
    if weight > 0:  # a small class that doubles matters as much as a large one
        clock.staleness += weight / max(min(len(totals.classes) * tally.weight, clock.weight), weight)
