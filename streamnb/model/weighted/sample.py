"""A bounded sample of past events, kept as features, on which the weights are fitted.

It is a priority sample: an event's priority is its weight divided by a uniform number that comes from a hash of its
id, features and label. Each class keeps its highest priorities, up to an equal quota. So the sample does not depend on
order, rare classes stay in it whole, and with a half-life it follows the recent past. An event sent again under the
same id gets the same hash and merges with its first copy. Events with no id are numbered as they come.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.kernels import Flags, Floats, Ints, Keys, Structs, formula, kernel, step
from streamnb.model.counting.totals import Totals
from streamnb.model.counting.vocabulary import ROUNDING, Vocabulary, find
from streamnb.model.reading.hashing import GOLDEN, blend

SIZE = 8192
OLDEST = 0.1  # the least decayed weight worth keeping: a little over three half-lives
LARGEST_SHARE = 32  # an event whose features would fill more than one part in so many is left out

MEMBER = np.dtype(
    [
        ("identity", np.uint64),
        ("content", np.uint64),
        ("label", np.int64),
        ("priority", np.float64),
        ("weight", np.float64),  # of one copy
        ("own", np.float64),  # what all its copies added to the counts; negative for a retraction that came first
        ("start", np.int64),
        ("end", np.int64),
    ]
)


class Sample(NamedTuple):
    members: Structs
    points: Floats  # [member, field]
    keys: Keys
    used: Ints  # members, keys

    @classmethod
    def empty(cls, fields: int, budget: int) -> "Sample":
        """Twice the room that a pruned sample takes, so that pruning is rare."""
        members, keys = np.empty(2 * SIZE, MEMBER), np.empty(budget // 8, np.uint64)
        return cls(members, np.empty((2 * SIZE, fields)), keys, np.zeros(2, np.int64))

    def fill(self, members: Structs, points: Floats, keys: Keys) -> None:
        self.used[:] = len(members), len(keys)
        self.members[: len(members)], self.points[: len(members)], self.keys[: len(keys)] = members, points, keys

    def copy(self) -> "Sample":
        twin = Sample._make(map(np.empty_like, self))
        twin.fill(*self.contents())
        return twin

    def contents(self) -> tuple[Structs, Floats, Keys]:
        return self.members[: self.used[0]], self.points[: self.used[0]], self.keys[: self.used[1]]


@formula
def is_full(sample: Sample) -> bool:
    return bool(sample.used[0] + 2 > len(sample.members) or sample.used[1] > len(sample.keys) * (1 - 2 / LARGEST_SHARE))


@step
def offer(
    sample: Sample,
    totals: Totals,
    features: Structs,
    points: Floats,
    id: np.uint64,
    label: int,
    weight: float,
    sign: int,
) -> None:
    """Let an event, or with a sign of -1 its retraction, into the sample if its priority is high enough."""
    content = totals.classes[label].seed
    for k in range(len(features)):
        content += features[k].key
    for point in points:
        content = content if math.isnan(point) else blend(content, np.float64(point).view(np.uint64))
    if not id and sign < 0:
        _withdraw(sample, content)
        return
    identity = blend(content, id if id else np.uint64(totals.clock[0].lessons))
    priority = weight * 2.0**64 / identity
    if priority <= totals.classes[label].floor or len(features) * LARGEST_SHARE > len(sample.keys):
        return

    index, start = sample.used[0], sample.used[1]
    member = sample.members[index]
    member.identity, member.content, member.label, member.priority = identity, content, label, priority
    member.weight, member.own, member.start, member.end = weight, sign * weight, start, start + len(features)
    for k in range(len(features)):
        sample.keys[start + k] = features[k].key
    for field in range(len(points)):
        sample.points[index, field] = points[field]
    sample.used[0], sample.used[1] = index + 1, member.end


@step
def _withdraw(sample: Sample, content: np.uint64) -> None:
    """With no id to go by, any one equal event stands for the retracted one."""
    for index in range(sample.used[0]):
        member = sample.members[index]
        if member.content == content and member.own > 0:
            member.own = 0.0
            return


def prune(sample: Sample, vocabulary: Vocabulary, totals: Totals) -> None:
    """Merge copies, drop what is retracted or old, and cut each class to the quota that fits half the room."""
    members, points, keys = sample.contents()
    order = np.lexsort((-members["priority"], members["identity"]))
    first = np.ones(len(order), np.bool_)
    first[1:] = np.diff(members["identity"][order]) != 0
    chosen = order[first]
    members["own"][chosen] = np.bincount(np.cumsum(first) - 1, members["own"][order])
    weights, scale = members["weight"][chosen], totals.clock["scale"][0]
    chosen = chosen[(np.abs(members["own"][chosen]) > ROUNDING * weights) & (weights * scale >= OLDEST)]

    room, spent = len(sample.keys) // 2, np.zeros(len(keys), np.bool_)
    kept, floors = highest(members[chosen], len(totals.classes), SIZE, math.inf)
    if (members["end"] - members["start"])[chosen[kept]].sum() > room:
        _mark_lonely(members, keys, vocabulary, spent)
    members, keys = _gather(members[chosen], keys, spent)
    kept, floors = highest(members, len(totals.classes), SIZE, room)
    totals.classes["floor"] = np.maximum(totals.classes["floor"], floors)
    members, keys = _gather(members[kept], keys, np.zeros(len(keys), np.bool_))
    sample.fill(members, points[chosen[kept]], keys)


def highest(members: Structs, classes: int, size: int, keys: float) -> tuple[Ints, Floats]:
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


def training_set(sample: Sample, totals: Totals, size: int) -> tuple[Ints, Floats]:
    """The members of a pruned sample to fit on, in an order of no meaning, and how many events each stands for."""
    members, class_weights = sample.contents()[0], totals.classes["weight"]
    # An event that is all its class has cannot be predicted once it is left out.
    usable = np.flatnonzero((members["own"] > 0) & (class_weights[members["label"]] > members["own"] * 1.001))
    kept, floors = highest(members[usable], len(class_weights), size, math.inf)
    chosen = usable[kept][np.argsort(members["identity"][usable[kept]] * GOLDEN)]
    labels, own_weights = members["label"][chosen], members["weight"][chosen]
    if not len(chosen):
        return chosen, own_weights
    weights = np.maximum(own_weights, np.maximum(floors, totals.classes["floor"])[labels])
    weights *= class_weights[labels] / np.bincount(labels, weights)[labels]
    # In all, the sample should weigh about what it has seen, not what it stands for.
    return chosen, weights * np.mean(own_weights / weights) * totals.clock["scale"][0]


@kernel
def _mark_lonely(members: Structs, keys: Keys, vocabulary: Vocabulary, spent: Flags) -> None:
    """Flag the features that no other event has. They give no evidence, so they go before any whole event does."""
    for index in range(len(members)):
        for at in range(members[index].start, members[index].end):
            spent[at] = vocabulary.rows[find(vocabulary.rows, keys[at])].total <= members[index].own * 1.001


@kernel
def _gather(members: Structs, keys: Keys, spent: Flags) -> tuple[Structs, Keys]:
    """The members' keys that are not spent, end to end. The members are changed to point at them."""
    kept, end = np.empty(len(keys), np.uint64), 0
    for index in range(len(members)):
        member, start = members[index], end
        for at in range(member.start, member.end):
            if not spent[at]:
                kept[end], end = keys[at], end + 1
        member.start, member.end = start, end
    return members, kept[:end]
