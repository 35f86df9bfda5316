"""Cuts the sample down to its quotas, and turns it into weighted events to fit on."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Keys, Structs
from streamnb.features.hashing import GOLDEN
from streamnb.jit.decorators import kernel
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary, find
from streamnb.model.weighted.sample import SIZE, Sample, gather_keys

OLDEST = 0.1  # the least decayed weight worth keeping: a little over three half-lives
FEW_COPIES = 4  # up to so many equal rich events are always taken for one that was sent again
LEAST_STREAM = 50  # distinct events; fewer, each sent many times, are templates


def prune(sample: Sample, vocabulary: Vocabulary, totals: Totals) -> None:
    """Drop what is retracted or old, and cut each class to the quota that fits half the room."""
    members, values, keys = sample.contents()
    chosen = np.flatnonzero((members["own"] != 0) & (members["weight"] * totals.clock["scale"][0] >= OLDEST))

    room, dropped = int(sample.usage["max_keys"][0]) // 2, np.zeros(len(keys), np.bool_)
    kept, floors = _highest_priorities(members[chosen], len(totals.classes), SIZE, math.inf)
    if (members["end"] - members["start"])[chosen[kept]].sum() > room:
        _flag_unique_features(members, keys, vocabulary, dropped)
    members, keys = gather_keys(members[chosen], keys, dropped)
    kept, floors = _highest_priorities(members, len(totals.classes), SIZE, room)
    totals.classes["floor"] = np.maximum(totals.classes["floor"], floors)
    members, keys = gather_keys(members[kept], keys, np.zeros(len(keys), np.bool_))
    sample.fill(members, values[chosen[kept]], keys)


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


def training_set(sample: Sample, totals: Totals, size: int) -> TrainingSet:
    """What to fit on, from a pruned sample."""
    members, class_weights = sample.contents()[0], totals.classes["weight"]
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

    times = np.maximum(observations * min(min(size, SIZE) / observations.sum(), 1), 1).astype(np.int64)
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
