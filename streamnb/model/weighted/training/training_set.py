"""Cuts the sample down to its quotas, and turns it into weighted events to fit on."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Keys, Structs
from streamnb.features.hashing import GOLDEN
from streamnb.jit.decorators import kernel
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary, find
from streamnb.model.weighted.sample import Sample

OLDEST = 0.1  # the least decayed weight worth keeping: a little over three half-lives
FEW_COPIES = 4  # up to so many equal rich events are always taken for one that was sent again
MOST_OBSERVATIONS = 8192  # that are listed, where members stand for several
LEAST_STREAM = 50  # distinct events; fewer, each sent many times, are templates

# Cuts some members into slices, and lends the vocabulary for each in turn.
InSlices = Callable[[Structs], Iterable[tuple[slice, Vocabulary]]]


def prune(sample: Sample, in_slices: InSlices, totals: Totals) -> None:
    """Drop what is retracted or old, and cut each class to the quota that fits half the room."""
    contents, classes = sample.contents(), len(totals.classes)
    members, dropped = contents.members, np.zeros(len(contents.keys), np.bool_)
    chosen = np.flatnonzero((members["own"] != 0) & (members["weight"] * totals.clock["scale"][0] >= OLDEST))
    size, room = (int(sample.usage[limit][0]) // 2 for limit in ("max_members", "max_keys"))

    kept, floors = _highest_priorities(members[chosen], classes, size, math.inf)
    if (members["end"] - members["start"])[chosen[kept]].sum() > room:
        for part, vocabulary in in_slices(members):
            _flag_unique_features(members[part], contents.keys, vocabulary, dropped)
        contents = contents.take(chosen, dropped)
        chosen = np.arange(len(chosen))
        kept, floors = _highest_priorities(contents.members, classes, size, room)
    totals.classes["floor"] = np.maximum(totals.classes["floor"], floors)
    if dropped.any() or len(kept) < len(members):
        sample.fill(contents.take(chosen[kept]))


def _highest_priorities(members: Structs, classes: int, size: int, keys: float) -> tuple[Ints, Floats]:
    """Each class's best members, under the largest quota that fits. Also, by class, the best priority left out."""
    floors, lengths = np.zeros(classes), members["end"] - members["start"]
    if len(members) <= size and lengths.sum() <= keys:
        return np.arange(len(members)), floors
    order = np.lexsort((-members["priority"], members["label"]))
    labels = members["label"][order]
    places = np.arange(len(order)) - np.searchsorted(labels, labels)
    fits = (np.cumsum(np.bincount(places)) <= size) & (np.cumsum(np.bincount(places, lengths[order])) <= keys)
    quota = fits.sum()
    floors[labels[places == quota]] = members["priority"][order[places == quota]]
    return np.sort(order[places < quota]), floors


class TrainingSet(NamedTuple):
    members: Ints  # in an order of no meaning. One that is several observations is listed several times
    weights: Floats  # how many events each stands for
    left_out: Floats  # how much of the counts is its own, and must not vouch for it

    def rows_of(self, members: Ints) -> Ints:
        """A row at which each of these members is listed."""
        rows = np.empty(self.members.max(initial=-1) + 1, np.int64)
        rows[self.members] = np.arange(len(self.members))
        return rows[members]


def training_set(sample: Sample, totals: Totals, size: int) -> TrainingSet:
    """What to fit on, from a pruned sample."""
    members, class_weights = sample.contents().members, totals.classes["weight"]
    left_out = _left_out(members)
    # An event that is all its class has cannot be predicted once it is left out.
    usable = np.flatnonzero((left_out > 0) & (class_weights[members["label"]] > left_out * 1.001))
    kept, floors = _highest_priorities(members[usable], len(class_weights), size, math.inf)
    chosen = usable[kept]
    if not len(chosen):
        return TrainingSet(chosen, np.empty(0), np.empty(0))
    labels, observations = members["label"][chosen], members["own"][chosen] / left_out[chosen]
    seen = members["weight"][chosen] * observations
    weights = np.maximum(seen, np.maximum(floors, totals.classes["floor"])[labels])
    weights *= class_weights[labels] / np.bincount(labels, weights)[labels]
    # In all, the sample should weigh about what it has seen, not what it stands for.
    weights *= np.mean(seen / weights) * totals.clock["scale"][0]

    times = np.maximum(observations * min(min(size, MOST_OBSERVATIONS) / observations.sum(), 1), 1).astype(np.int64)
    listed, weights = np.repeat(chosen, times), np.repeat(weights / times, times)
    repeat = np.arange(len(listed)) - np.repeat(np.cumsum(times) - times, times)
    order = np.argsort((members["identity"][listed] + repeat.astype(np.uint64)) * GOLDEN)
    return TrainingSet(listed[order], weights[order], left_out[listed[order]])


def _left_out(members: Structs) -> Floats:
    """The weight of the copies that are one observation.

    A few copies are, and so are any number if most members have that many: the whole stream was then sent so often.
    Beyond that an event recurs by itself, as a template does, and will come again.
    """
    copies = np.rint(members["own"] / members["weight"])
    median = np.median(copies) if len(copies) >= LEAST_STREAM else 1
    usual = max(median, 1) if 2 * np.count_nonzero(copies == median) > len(copies) else 1
    return np.where(copies <= max(FEW_COPIES, usual), members["own"], usual * members["weight"])


@kernel
def _flag_unique_features(members: Structs, keys: Keys, vocabulary: Vocabulary, dropped: Flags) -> None:
    """Flag the features that no other event has. They give no evidence, so they go before any whole event does."""
    for index in range(len(members)):
        member = members[index]
        own = min(member.own, FEW_COPIES * member.weight)
        for at in range(member.start, member.end):
            dropped[at] = vocabulary.rows[find(vocabulary.rows, keys[at])].total <= own * 1.001
