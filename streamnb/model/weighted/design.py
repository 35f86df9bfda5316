"""The sample as a regression problem: each kind of evidence, for each event, with that event left out of the counts."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.features.hashing import blend
from streamnb.features.layout import BUCKETS, Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import Floats, Ints, Singles, kernel, step
from streamnb.jit.simd import log
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary
from streamnb.model.scratch import Scratch
from streamnb.model.weighted.evidence import (
    KINDS,
    bucket_evidence,
    feature_evidence,
    leave_number_out,
    length_evidence,
    look_up,
    moment_evidence,
    prepare,
)
from streamnb.model.weighted.sample import Sample, TrainingSet

PRIOR, RESIDUALS, INTERACTIONS = range(3)  # the kinds in the last row of the weights, which belongs to no view

WIDEST = 32  # classes that an event is compared across
TEMPER = 0.5  # rivals are drawn before the weights are known, so the starting ones are only half believed
COMMON = 10.0  # the count from which a feature may be nudged


class Design(NamedTuple):
    classes: Ints  # [event, k]: the true class first, then its rivals, roughly strongest first
    offsets: Floats  # [event, k]: the log of how many classes each stands for
    evidence: Singles  # [event, k, column]
    weights: Floats  # [event]
    shares: Singles  # beside the sample's keys: a common feature's share in its view, or else zero

    @classmethod
    def empty(cls, weights: Floats, width: int, columns: int, keys: int) -> "Design":
        shape = len(weights), width
        evidence, shares = np.empty((*shape, columns), np.float32), np.zeros(keys, np.float32)
        return cls(np.empty(shape, np.int64), np.zeros(shape), evidence, weights, shares)

    def scores(self, weights: Floats) -> Floats:
        # einsum stays on this thread, where a matrix product would wake one for each core.
        scores: Floats = np.einsum("ikd,d->ik", self.evidence, weights.astype(np.float32)) + self.offsets
        return scores


def softmax(scores: Floats) -> Floats:
    chances: Floats = np.exp(scores - scores.max(1, keepdims=True))
    chances /= chances.sum(1, keepdims=True)
    return chances


@kernel
def fill(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, space: Scratch, event: EventFeatures, sample: Sample,
    chosen: TrainingSet, columns: Ints, guess: Floats, design: Design,
) -> None:  # fmt: skip
    """Fill in the design. A column is view * KINDS + kind, and `guess` has the weights by which rivals are picked."""
    table, ones = np.empty((len(layout.views) + 1, KINDS, len(space.prior)), np.float32), np.empty(KINDS)
    ones[:] = 1.0
    prepare(layout, totals, space)
    for i in range(len(chosen.members)):
        index, own = chosen.members[i], chosen.left_out[i]
        _describe(layout, vocabulary, totals, space, event, sample, index, own, ones, table, design.shares)
        _pick(totals, sample, index, table, columns, guess, space.scores, design, i)


@step
def _describe(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, space: Scratch, event: EventFeatures, sample: Sample,
    index: int, own: float, ones: Floats, table: Singles, shares: Singles,
) -> None:  # fmt: skip
    member, scale = sample.members[index], totals.clock[0].scale
    label, features = member.label, event.features[: member.end - member.start]
    for k in range(len(features)):
        features[k].key = sample.keys[member.start + k]
    table[:] = 0.0
    for k in range(look_up(vocabulary, totals, features, own, space)):
        known = space.found[k]
        share = space.share[known.view_id]
        feature_evidence(vocabulary, totals, space, known.slot, label, own, share, ones, table[known.view_id], 1)
        if vocabulary.rows[known.slot].total * scale > COMMON:
            shares[member.start + known.feature] = share
    for view in range(len(layout.views)):
        field = layout.views[view].field
        number = sample.points[index, field]
        if layout.views[view].kind == BUCKETS and not math.isnan(number):
            bucket_evidence(
                vocabulary, totals, space, layout.views[view].seed, number, label, own, ones, table[view], 1
            )
            leave_number_out(space, field, number, label, own * scale)
            moment_evidence(space, field, number, ones, table[view], 1)
            leave_number_out(space, field, number, label, 0.0)
        elif layout.views[view].many:
            length_evidence(space, view, ones, table[view], 1)
    # The prior keeps the event. Left out, it would always lean a hair away from the truth, and the fit would use that.
    for c in range(len(space.prior)):
        table[-1, PRIOR, c] = log(space.prior[c])


@step
def _pick(
    totals: Totals, sample: Sample, index: int, table: Singles, columns: Ints, guess: Floats, scores: Floats,
    design: Design, i: int,
) -> None:  # fmt: skip
    """Draw rivals by priority sampling: the strong ones surely, and a few weak ones to stand for the rest."""
    member, picked, priorities = sample.members[index], design.classes[i], design.offsets[i]
    scores[:] = 0.0
    for d in range(len(columns)):
        evidence = table[columns[d] // KINDS, columns[d] % KINDS]
        for c in range(len(scores)):
            scores[c] += guess[d] * TEMPER * evidence[c]

    picked[0], bar = member.label, -math.inf  # the highest priority that did not get in
    priorities[:], priorities[0] = -math.inf, math.inf
    for c in range(len(scores)):
        if totals.classes[c].events > 0 and c != member.label:
            priority, k = scores[c] - log(blend(totals.classes[c].seed, member.identity) / 2.0**64), len(picked) - 1
            bar = max(bar, min(priority, priorities[k]))
            if priority > priorities[k]:
                while priority > priorities[k - 1]:
                    picked[k], priorities[k], k = picked[k - 1], priorities[k - 1], k - 1
                picked[k], priorities[k] = c, priority
    for k in range(len(picked)):
        design.offsets[i, k] = max(bar - scores[picked[k]], 0.0) if k else 0.0

    for k in range(len(picked)):
        for d in range(len(columns)):
            evidence = table[columns[d] // KINDS, columns[d] % KINDS]
            design.evidence[i, k, d] = evidence[picked[k]] - evidence[member.label]
