"""A bounded sample of past events, kept as features, on which the weights are fitted.

It is a priority sample: an event's priority is its weight divided by a uniform number that comes from a hash of its
id, features and label. Each class keeps its highest priorities, up to an equal quota. So the sample does not depend on
order, rare classes stay in it whole, and with a half-life it follows the recent past.

A rich event is hashed without its id, so that all equal ones are a single member. They are most likely one event that
was sent again, and each copy would vouch for the others in a fit. Equal rows of a small table are a coincidence, and
stay apart: if they have no id, they are numbered as they come.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.features.hashing import GOLDEN, blend
from streamnb.features.layout import BUCKETS, Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import Flags, Floats, Ints, Keys, Structs, formula, kernel, step
from streamnb.model.counts.index import NOT_FOUND, build_index, enter, locate
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary, find, settled

SIZE = 8192
OLDEST = 0.1  # the least decayed weight worth keeping: a little over three half-lives
LARGEST_SHARE = 32  # an event whose features would fill more than one part in so many is left out
RICH, NUMBER_FEATURES = 8, 2  # the features that make an event rich, and how many of them a number is worth
FEW_COPIES = 4  # up to so many equal rich events are always taken for one that was sent again
LEAST_STREAM = 50  # distinct events; fewer, each sent many times, are templates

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
    by_identity: Keys

    @classmethod
    def empty(cls, fields: int, budget: int) -> "Sample":
        """Twice the room that a pruned sample takes, so that pruning is rare."""
        members, keys = np.empty(2 * SIZE, MEMBER), np.empty(budget // 8, np.uint64)
        index = build_index(members[:0], len(members))
        return cls(members, np.empty((2 * SIZE, fields)), keys, np.zeros(2, np.int64), index)

    def fill(self, members: Structs, points: Floats, keys: Keys) -> None:
        self.used[:] = len(members), len(keys)
        self.members[: len(members)], self.points[: len(members)], self.keys[: len(keys)] = members, points, keys
        self.by_identity[:] = build_index(self.members[: len(members)], len(self.members))

    def copy(self) -> "Sample":
        twin = Sample._make(map(np.empty_like, self))
        twin.fill(*self.contents())
        return twin

    def counted(self) -> tuple[Structs, Floats, Keys]:
        """A copy of the contents, with nothing of the events that were retracted."""
        members, points, keys = self.contents()
        counted = members["own"] > 0
        members, keys = _gather(members[counted], keys, np.zeros(len(keys), np.bool_))
        return members, points[counted], keys

    def contents(self) -> tuple[Structs, Floats, Keys]:
        return self.members[: self.used[0]], self.points[: self.used[0]], self.keys[: self.used[1]]


@formula
def is_full(sample: Sample) -> bool:
    """One correction can add up to four members."""
    return bool(sample.used[0] + 4 > len(sample.members) or sample.used[1] > len(sample.keys) * (1 - 4 / LARGEST_SHARE))


@step
def is_rich(layout: Layout, features: int, points: Floats) -> bool:
    for index in range(len(points)):
        if features >= RICH:
            break
        features += NUMBER_FEATURES * (layout.fields[index].kind == BUCKETS and not math.isnan(points[index]))
    return features >= RICH


@step
def offer(
    sample: Sample, totals: Totals, event: EventFeatures, count: int, description: tuple[np.uint64, np.uint64, bool],
    label: int, change: float,
) -> None:  # fmt: skip
    """Let an event into the sample if its priority is high enough, or with a negative `change` take it back.

    Its `description` is its id, the sum of all its features' keys, and whether it is rich.
    """
    id, key_sum, rich = description
    content, weight = totals.classes[label].seed + key_sum, abs(change)
    for point in event.points:
        content = content if math.isnan(point) else blend(content, np.float64(point).view(np.uint64))
    if change < 0 and not (rich or id):
        _withdraw(sample, content)
        return
    identity = content if rich else blend(content, id if id else np.uint64(totals.clock[0].lessons))
    priority = weight * 2.0**64 / identity
    is_wanted = priority > totals.classes[label].floor and count * LARGEST_SHARE <= len(sample.keys)
    if change > 0 and not is_wanted:
        return
    position, slot = locate(sample.by_identity, sample.members, identity)
    if position != NOT_FOUND:
        member = sample.members[position]
        if change > 0 and (weight > member.weight or member.own == 0):
            member.weight, member.priority = weight, priority
        member.own = settled(member.own, change)
        return
    if not is_wanted:
        return

    position, start = sample.used[0], sample.used[1]
    member = sample.members[position]
    member.identity, member.content, member.label, member.priority = identity, content, label, priority
    member.weight, member.own, member.start, member.end = weight, change, start, start + count
    for k in range(count):
        sample.keys[start + k] = event.features[k].key
    for field in range(len(event.points)):
        sample.points[position, field] = event.points[field]
    enter(sample.by_identity, slot, identity, position)
    sample.used[0], sample.used[1] = position + 1, member.end


@step
def _withdraw(sample: Sample, content: np.uint64) -> None:
    """With no id to go by, any one equal event stands for the retracted one."""
    for index in range(sample.used[0]):
        member = sample.members[index]
        if member.content == content and member.own > 0:
            member.own = 0.0
            return


def prune(sample: Sample, vocabulary: Vocabulary, totals: Totals) -> None:
    """Drop what is retracted or old, and cut each class to the quota that fits half the room."""
    members, points, keys = sample.contents()
    chosen = np.flatnonzero((members["own"] != 0) & (members["weight"] * totals.clock["scale"][0] >= OLDEST))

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
    kept, floors = highest(members[usable], len(class_weights), size, math.inf)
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
def _mark_lonely(members: Structs, keys: Keys, vocabulary: Vocabulary, spent: Flags) -> None:
    """Flag the features that no other event has. They give no evidence, so they go before any whole event does."""
    for index in range(len(members)):
        member = members[index]
        own = min(member.own, FEW_COPIES * member.weight)
        for at in range(member.start, member.end):
            spent[at] = vocabulary.rows[find(vocabulary.rows, keys[at])].total <= own * 1.001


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
