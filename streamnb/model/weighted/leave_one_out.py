"""Fills in the design: each term of evidence for each sampled event, with that event left out of the counts."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Singles, Structs
from streamnb.features.hashing import blend
from streamnb.jit.decorators import kernel, step
from streamnb.jit.simd import log
from streamnb.model.cache import Counts
from streamnb.model.scratch import ScoringScratch
from streamnb.model.weighted import numbers, words
from streamnb.model.weighted.design import Design
from streamnb.model.weighted.evidence import PRIOR, TERMS, WHOLE_EVENT, LeftOut
from streamnb.model.weighted.residuals import COMMON
from streamnb.model.weighted.scoring import prepare_evidence

MAX_COMPARED = 32  # classes that an event is compared across
TEMPERING = 0.5  # rivals are drawn before the weights are known, so the starting ones are only half believed


class DesignColumns(NamedTuple):
    """The weights that are being fitted."""

    views: Ints  # each one's row of Fit.weights
    terms: Ints
    start: Floats  # its starting value


@kernel
def fill_design(
    design: Design, counts: Counts, left_out: Floats, columns: DesignColumns, features: Structs, scratch: ScoringScratch
) -> None:
    """`left_out` is each event's own weight in the counts, and `features` is room for an event's."""
    prior = counts.cache.prior
    terms, ones = np.empty((len(counts.layout.views) + 1, TERMS, len(prior)), np.float32), np.empty(TERMS)
    scores, priorities = np.empty(len(prior)), np.empty(design.classes.shape[1])
    ones[:] = 1.0
    prepare_evidence(counts)
    for i in range(len(design.members)):
        member = design.members[i]
        own, own_features = LeftOut(member.label, left_out[i]), features[: member.end - member.start]
        for k in range(len(own_features)):
            own_features[k].key = design.keys[member.start + k]
        terms[:] = 0.0
        known = words.describe(counts, own_features, own, scratch, ones, terms)
        _note_common_features(counts, scratch, known, design.shares[member.start : member.end])
        numbers.describe(counts, design.values[i], own, scratch, ones, terms)
        # The prior keeps the event. Without it the prior would always lean a hair away from the truth.
        for c in range(len(prior)):
            terms[WHOLE_EVENT, PRIOR, c] = log(prior[c])

        _guess_scores(columns, terms, scores)
        _draw_rivals(design, i, counts.totals.classes, scores, priorities)
        for k in range(len(priorities)):
            for d in range(len(columns.views)):
                evidence = terms[columns.views[d], columns.terms[d]]
                design.evidence[i, k, d] = evidence[design.classes[i, k]] - evidence[member.label]


@step
def _note_common_features(counts: Counts, scratch: ScoringScratch, count: int, shares: Singles) -> None:
    for k in range(count):
        known = scratch.known[k]
        if counts.vocabulary.rows[known.slot].total * counts.totals.clock[0].scale > COMMON:
            shares[known.feature] = scratch.view_shares[known.view_id]


@step
def _guess_scores(columns: DesignColumns, terms: Singles, scores: Floats) -> None:
    scores[:] = 0.0
    for d in range(len(columns.views)):
        evidence = terms[columns.views[d], columns.terms[d]]
        for c in range(len(scores)):
            scores[c] += columns.start[d] * TEMPERING * evidence[c]


@step
def _draw_rivals(design: Design, i: int, classes: Structs, scores: Floats, priorities: Floats) -> None:
    """A sampled softmax, by priority sampling: the strong rivals surely, and a few weak ones to stand for the rest."""
    member, drawn = design.members[i], design.classes[i]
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
        design.offsets[i, k] = max(threshold - scores[drawn[k]], 0.0) if k else 0.0
