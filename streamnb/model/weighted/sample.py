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

from streamnb.arrays import Flags, Floats, Ints, Keys, Singles, Structs
from streamnb.features.hashing import blend
from streamnb.features.layout import BUCKETS, Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import formula, kernel, step
from streamnb.model.counts.index import NOT_FOUND, build_index, enter, locate
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Change, add_or_cancel

# A sample fills its room, and is then pruned to half of that, so that pruning is rare.
MAX_MEMBERS = 1 << 16
LEAST_MEMBERS = 1 << 14  # that there is room for, unless they have vectors
MAX_ADDED = 4  # the members that one correction can add
LARGEST_SHARE = 32  # an event whose features would fill more than one part in so many is left out
RICH, NUMBER_FEATURES = 8, 2  # the features that make an event rich, and how many of them a number is worth

MEMBER = np.dtype(
    [
        ("identity", np.uint64),  # the hash that its priority comes from
        ("content", np.uint64),  # a hash of its features and label
        ("label", np.int64),
        ("tag_set", np.int64),  # with `multilabel`, where the label is EVERY_EVENT
        ("priority", np.float64),
        ("weight", np.float64),  # of one copy
        ("own", np.float64),  # what all its copies added to the counts; negative for a retraction that came first
        ("start", np.int64),  # of its features, in Sample.keys
        ("end", np.int64),
    ]
)
SAMPLE_USAGE = np.dtype([("members", np.int64), ("keys", np.int64), ("max_members", np.int64), ("max_keys", np.int64)])


class Candidate(NamedTuple):
    """What the sample must know of an event, besides its features."""

    id: np.uint64
    key_sum: np.uint64  # of all its features, even those that the admission filter held back
    is_rich: bool
    features: int  # how many are counted


class LabelSeed(NamedTuple):
    seed: np.uint64  # a hash of the name of the event's class, or of its set of tags
    tag_set: int


class SampleContents(NamedTuple):
    members: Structs
    values: Floats  # [member, field]
    keys: Keys
    vectors: Singles  # [member, :]: those of its fields, end to end. One that is missing starts with NaN

    def take(self, rows: Ints | Flags, dropped: Flags | None = None) -> "SampleContents":
        """A copy of these members, without the keys that are dropped."""
        dropped = np.zeros(len(self.keys), np.bool_) if dropped is None else dropped
        members, keys = _gather_keys(self.members[rows], self.keys, dropped)
        return SampleContents(members, self.values[rows], keys, self.vectors[rows])


class Sample(NamedTuple):
    """The first four arrays have room to spare after the contents."""

    members: Structs
    values: Floats
    keys: Keys
    vectors: Singles
    vector_bounds: Ints  # where each vector starts, and then where the last ends. Each is empty until one is learned
    by_identity: Keys
    usage: Structs  # one item

    @classmethod
    def empty(
        cls, fields: int, vector_bounds: Ints, limits: tuple[int, int], room: tuple[int, int] = (0, 0)
    ) -> "Sample":
        """The limits and the room are each a number of members and a number of keys."""
        members, keys = room
        table, usage = np.empty(members, MEMBER), np.array([(0, 0, *limits)], SAMPLE_USAGE)
        values, vectors = np.empty((members, fields)), np.empty((members, vector_bounds[-1]), np.float32)
        index = build_index(table[:0], members)
        return cls(table, values, np.empty(keys, np.uint64), vectors, vector_bounds, index, usage)

    def contents(self) -> SampleContents:
        members, keys, _, _ = self.usage.item()
        return SampleContents(self.members[:members], self.values[:members], self.keys[:keys], self.vectors[:members])

    def fill(self, contents: SampleContents) -> None:
        members, values, keys, vectors = contents
        self.usage["members"], self.usage["keys"] = len(members), len(keys)
        self.members[: len(members)].view(np.uint8)[:] = members.view(np.uint8)  # numpy would copy field by field
        self.values[: len(members)], self.keys[: len(keys)], self.vectors[: len(members)] = values, keys, vectors
        self.by_identity[:] = build_index(self.members[: len(members)], len(self.members))

    def grown(self, more_members: int, more_keys: int, growth: float) -> "Sample":
        """A copy with room for at least so many more, within the limits."""
        members, keys, max_members, max_keys = self.usage.item()
        room = min(int(members * growth) + more_members, max_members), min(int(keys * growth) + more_keys, max_keys)
        copy = self.empty(self.values.shape[1], self.vector_bounds, (max_members, max_keys), room)
        copy.fill(self.contents())
        return copy

    def counted(self) -> SampleContents:
        """A copy of the contents, with nothing of the events that were retracted."""
        contents = self.contents()
        return contents.take(contents.members["own"] > 0)


@formula
def must_prune(sample: Sample) -> bool:
    """Whether the next event might take it past its limits."""
    usage = sample.usage[0]
    most_keys = usage["max_keys"] * (1 - MAX_ADDED / LARGEST_SHARE)
    return bool(usage["members"] + MAX_ADDED > usage["max_members"] or usage["keys"] > most_keys)


@formula
def has_room(sample: Sample, members: int, keys: int) -> bool:
    usage = sample.usage[0]
    return bool(usage["members"] + members <= len(sample.members) and usage["keys"] + keys <= len(sample.keys))


@step
def is_small_enough(sample: Sample, features: int) -> bool:
    return bool(features * LARGEST_SHARE <= sample.usage[0].max_keys)


@step
def is_rich(layout: Layout, features: int, event: EventFeatures) -> bool:
    for length in event.vector_lengths:
        features += NUMBER_FEATURES * length
    for field in range(len(event.values)):
        if features >= RICH:
            break
        features += NUMBER_FEATURES * (layout.fields[field].kind == BUCKETS and not math.isnan(event.values[field]))
    return features >= RICH


@step
def offer(
    sample: Sample, totals: Totals, event: EventFeatures, candidate: Candidate, change: Change, named: LabelSeed
) -> None:
    """Let an event into the sample if its priority is high enough, or take it back."""
    label, weight, sign, _ = change
    content, identity = _hashes(totals, event, candidate, named.seed)
    if sign < 0 and not (candidate.is_rich or candidate.id):
        # With no id to go by, any one equal event stands for the retracted one.
        position = _position_of_an_equal(sample, content)
        if position != NOT_FOUND:
            sample.members[position].own = 0.0
        return
    priority = weight * 2.0**64 / identity
    is_wanted = priority > totals.classes[label].floor and is_small_enough(sample, candidate.features)
    if sign > 0 and not is_wanted:
        return
    position, slot = locate(sample.by_identity, sample.members, identity)
    if position != NOT_FOUND:
        member = sample.members[position]
        if sign > 0 and (weight > member.weight or member.own == 0):
            member.weight, member.priority = weight, priority
        member.own = add_or_cancel(member.own, sign * weight)
    elif is_wanted:
        usage = sample.usage[0]
        position, start = usage.members, usage.keys
        member = sample.members[position]
        member.identity, member.content, member.label, member.priority = identity, content, label, priority
        member.tag_set = named.tag_set
        member.weight, member.own, member.start, member.end = weight, sign * weight, start, start + candidate.features
        for k in range(candidate.features):
            sample.keys[start + k] = event.features[k].key
        for field in range(len(event.values)):
            sample.values[position, field] = event.values[field]
        _keep_vectors(sample, position, event)
        enter(sample.by_identity, slot, identity, position)
        usage.members, usage.keys = position + 1, member.end


@step
def _keep_vectors(sample: Sample, position: int, event: EventFeatures) -> None:
    for slot in range(len(event.vector_lengths)):
        start = sample.vector_bounds[slot]
        for k in range(sample.vector_bounds[slot + 1] - start):
            sample.vectors[position, start + k] = event.vectors[slot, k] if event.vector_lengths[slot] else math.nan


@step
def holds(
    sample: Sample, totals: Totals, event: EventFeatures, candidate: Candidate, seed: np.uint64, sign: int
) -> bool:
    """Whether it has the member that an offer under this seed would change."""
    content, identity = _hashes(totals, event, candidate, seed)
    if candidate.is_rich or candidate.id:
        position = locate(sample.by_identity, sample.members, identity)[0]
        return bool(position != NOT_FOUND and sample.members[position].own > 0)
    return sign < 0 and _position_of_an_equal(sample, content) != NOT_FOUND


@step
def _hashes(totals: Totals, event: EventFeatures, candidate: Candidate, seed: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A member's content and identity."""
    content = seed + candidate.key_sum
    for value in event.values:
        content = content if math.isnan(value) else blend(content, np.float64(value).view(np.uint64))
    serial = candidate.id if candidate.id else np.uint64(totals.clock[0].updates)
    return content, content if candidate.is_rich else blend(content, serial)


@step
def _position_of_an_equal(sample: Sample, content: np.uint64) -> int:
    for position in range(sample.usage[0].members):
        if sample.members[position].content == content and sample.members[position].own > 0:
            return position
    return NOT_FOUND


@kernel
def _gather_keys(members: Structs, keys: Keys, dropped: Flags) -> tuple[Structs, Keys]:
    """The members' keys that are not dropped, end to end. The members are changed to point at them."""
    kept, end = np.empty(len(keys), np.uint64), 0
    for index in range(len(members)):
        member, start = members[index], end
        for at in range(member.start, member.end):
            if not dropped[at]:
                kept[end], end = keys[at], end + 1
        member.start, member.end = start, end
    return members, kept[:end]
