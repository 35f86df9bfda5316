"""Reads the counts as they would be to each sampled event if it were new: with its own part in them left out."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Keys, Singles, Structs
from streamnb.features.hashing import START, blend
from streamnb.features.layout import VALUES
from streamnb.features.tokenize import key_as_number
from streamnb.jit.decorators import kernel, step
from streamnb.jit.simd import log
from streamnb.model.cache import Cache, Counts
from streamnb.model.counts.tag_sets import EVERY_EVENT, TagSets
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import find
from streamnb.model.scratch import ScoringScratch, ScratchArrays
from streamnb.model.weighted import numbers, words
from streamnb.model.weighted.evidence import PRIOR, TAG_BIAS, TERMS, WHOLE_EVENT, LeftOut, log_prior
from streamnb.model.weighted.familiarity import familiarity
from streamnb.model.weighted.sample import SampleContents
from streamnb.model.weighted.scoring import prepare_evidence
from streamnb.model.weighted.training.design import Design, DesignColumns
from streamnb.model.weighted.training.examples import Examples
from streamnb.model.weighted.training.training_set import InSlices, TrainingSet

MAX_COMPARED = 32  # classes that an event is compared across
TEMPERING = 0.5  # rivals are drawn before the weights are known, so the starting ones are only half believed
MANY_VALUES = 50  # a category with more is taken for an identifier
SURE = 1e6  # the score of an event's own tag, which is always among the rivals
HIDDEN = -1.0  # in place of a category's value: one that no event has


class SampledEvents(NamedTuple):
    members: Structs
    left_out: Floats  # each one's own weight in the counts
    values: Floats  # [event, field]
    keys: Keys  # the sample's, which the members point into
    targets: Flags  # [event, class]


class LeaveOneOut:
    """`in_slices` lends the vocabulary for one slice of some members at a time."""

    def __init__(
        self, in_slices: InSlices, totals: Totals, sample: SampleContents, tag_sets: TagSets, scratch: ScratchArrays
    ) -> None:
        self._in_slices, self._totals, self._sample, self._scratch = in_slices, totals, sample, scratch
        self._tag_sets, self._has_tags = tag_sets, bool(totals.clock["has_tags"][0])
        self._cache = Cache.empty(scratch.layout, len(totals.classes), rows=0)

    def design(self, events: TrainingSet, columns: DesignColumns) -> Design:
        """With the evidence that is read from the counts. The other columns are zero."""
        shape = len(events.members), min(int((self._totals.classes["events"] > 0).sum()), MAX_COMPARED)
        evidence = np.empty((*shape, len(columns.start)), np.float32)
        is_own = np.empty((shape[0], shape[1] * self._has_tags), np.bool_)
        design = Design(np.empty(shape, np.int64), np.zeros(shape), evidence, events.weights, is_own)
        for part, sampled, counts in self._slices(events):
            rows = Design._make(array[part] for array in design)
            _fill_design(rows, sampled, counts, columns, self._scratch.event.features, self._scratch.scoring)
        return design

    def examples(self, events: TrainingSet) -> Examples:
        members, keys = self._sample.members[events.members], self._sample.keys
        values, familiar = np.empty((len(members), self._sample.values.shape[1])), np.empty(len(members))
        shares = np.zeros(len(keys), np.float32)
        for part, sampled, counts in self._slices(events):
            _fill_shares(shares, familiar[part], sampled, counts, self._scratch.event.features, self._scratch.scoring)
            values[part] = sampled.values
        return Examples(members, self.targets(members), self._has_tags, events.weights, values, familiar, keys, shares)

    def targets(self, members: Structs) -> Flags:
        """[member, class]: whether it is of the class."""
        if self._has_tags:
            return self._tag_sets.membership(members["tag_set"], len(self._totals.classes))
        is_own: Flags = members["label"][:, None] == np.arange(len(self._totals.classes))
        return is_own

    def _slices(self, events: TrainingSet) -> Iterator[tuple[slice, SampledEvents, Counts]]:
        members, values, keys, _ = self._sample
        listed = members[events.members]
        for part, vocabulary in self._in_slices(listed):
            own_values, targets = values[events.members[part]], self.targets(listed[part])
            sampled = SampledEvents(listed[part], events.left_out[part], own_values, keys, targets)
            yield part, sampled, Counts(self._scratch.layout, vocabulary, self._totals, self._cache)


@kernel
def _fill_shares(
    shares: Singles, familiar: Floats, events: SampledEvents, counts: Counts, features: Structs, scratch: ScoringScratch
) -> None:
    for i in range(len(events.members)):
        member, values = events.members[i], events.values[i]
        own_features = features[: _load_features(events, i, counts, features)]
        for k in range(words.look_up(counts, own_features, events.left_out[i] * _count(events.targets[i]), scratch)):
            shares[member.start + scratch.known[k].feature] = scratch.view_shares[scratch.known[k].view_id]
        familiar[i] = familiarity(counts.layout, values, scratch)


@kernel
def _fill_design(
    design: Design,
    events: SampledEvents,
    counts: Counts,
    columns: DesignColumns,
    features: Structs,
    scratch: ScoringScratch,
) -> None:
    """`features` is room for an event's."""
    prior, scale = counts.cache.prior, counts.totals.clock[0].scale
    terms, ones = np.empty((len(counts.layout.views) + 1, TERMS, len(prior)), np.float32), np.empty(TERMS)
    scores, priorities = np.empty(len(prior)), np.empty(design.classes.shape[1])
    ones[:] = 1.0
    prepare_evidence(counts)
    # As a term of its own the prior keeps the event. Without it, it would always lean a hair away from the truth.
    by_class, whole_prior, log_priors = np.empty(len(prior)), np.empty(len(prior)), np.empty(len(prior))
    for c in range(len(prior)):
        whole_prior[c], log_priors[c] = prior[c], log_prior(counts, c)
    for i in range(len(events.members)):
        member = events.members[i]
        terms[:] = 0.0
        for c in range(len(prior)):
            by_class[c] = events.left_out[i] * events.targets[i, c]
            if by_class[c]:
                class_events = max(counts.totals.classes[c].weight, 0.0) * scale + 0.5
                prior[c] *= max(class_events - by_class[c] * scale, 0.5) / class_events
        own = LeftOut(by_class, events.left_out[i] * _count(events.targets[i]))
        words.describe(counts, features[: _load_features(events, i, counts, features)], own, scratch, ones, terms)
        numbers.describe(counts, events.values[i], own, scratch, ones, terms)
        for c in range(len(prior)):
            prior[c], terms[WHOLE_EVENT, PRIOR, c] = whole_prior[c], log_priors[c]
            terms[WHOLE_EVENT, TAG_BIAS, c] = c != EVERY_EVENT

        _guess_scores(columns, terms, scores)
        for c in range(len(prior) if counts.totals.clock[0].has_tags else 0):
            scores[c] = SURE if events.targets[i, c] else scores[c]
        _draw_rivals(member, design.classes[i], design.offsets[i], counts.totals.classes, scores, priorities)
        for k in range(design.is_own.shape[1]):
            design.is_own[i, k] = events.targets[i, design.classes[i, k]]
        for k in range(len(priorities)):
            for d in range(len(columns.views)):
                evidence = terms[columns.views[d], columns.terms[d]]
                design.evidence[i, k, d] = evidence[design.classes[i, k]] - evidence[member.label]


@step
def _load_features(events: SampledEvents, i: int, counts: Counts, features: Structs) -> int:
    """Copy an event's keys, and return how many it has.

    An identifier is hidden with a chance of one in the root of its count (dropout). Events that share one come in
    bursts, and their labels late. So a new event has far fewer labelled siblings than one that is merely left out, and
    a fit must not count on them.
    """
    member, rows = events.members[i], counts.vocabulary.rows
    draw = blend(START, member.identity) / 2.0**64
    for k in range(member.end - member.start):
        features[k].key = events.keys[member.start + k]
    for field in range(len(counts.layout.fields)):
        kind, view = counts.layout.fields[field].kind, counts.layout.fields[field].view_id
        if kind == VALUES and counts.totals.seen[view] > MANY_VALUES:
            for k in range(member.end - member.start):
                if key_as_number(features[k].key) == events.values[i, field]:
                    count = rows[find(rows, features[k].key)].total * counts.totals.clock[0].scale
                    if draw * draw * count < 1:
                        features[k].key, events.values[i, field] = 0, HIDDEN
                    break
    return int(member.end - member.start)


@step
def _count(flags: Flags) -> int:
    count = 0
    for flag in flags:
        count += flag
    return count


@step
def _guess_scores(columns: DesignColumns, terms: Singles, scores: Floats) -> None:
    scores[:] = 0.0
    for d in range(len(columns.views)):
        evidence = terms[columns.views[d], columns.terms[d]]
        for c in range(len(scores)):
            scores[c] += columns.start[d] * TEMPERING * evidence[c]


@step
def _draw_rivals(
    member: Any, drawn: Ints, offsets: Floats, classes: Structs, scores: Floats, priorities: Floats
) -> None:
    """A sampled softmax, by priority sampling: the strong rivals surely, and a few weak ones to stand for the rest."""
    drawn[0], threshold = member.label, -math.inf  # the highest priority that did not get in
    priorities[:], priorities[0] = -math.inf, math.inf
    for c in range(len(scores)):
        if classes[c].events > 0 and c != member.label:
            priority, k = scores[c] - log(blend(classes[c].seed, member.identity) / 2.0**64), len(drawn) - 1
            threshold = max(threshold, min(priority, priorities[k]))
            if priority > priorities[k]:
                while priority > priorities[k - 1]:
                    drawn[k], priorities[k], k = drawn[k - 1], priorities[k - 1], k - 1
                drawn[k], priorities[k] = c, priority
    for k in range(len(drawn)):
        offsets[k] = max(threshold - scores[drawn[k]], 0.0) if k and scores[drawn[k]] != SURE else 0.0
