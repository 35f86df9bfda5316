"""Doubts a text that is unlike those that the model has learned.

A few known words can make one class far likelier than the rest, though the text is about something else altogether.
What gives it away is how little of it is known.
"""

import math

from streamnb.arrays import Floats, Singles
from streamnb.features.layout import WORDS, Layout
from streamnb.jit.decorators import step
from streamnb.jit.simd import exp, log, sigmoid
from streamnb.model.cache import Counts
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.scratch import ScoringScratch
from streamnb.model.weighted.evidence import log_prior

UNUSUAL = 0.04  # the share of learned events that are less familiar than the limit
MOST_DOUBT = 0.5  # so that doubt alone never overturns an answer that the evidence is sure of


@step
def familiarity(layout: Layout, values: Floats, scratch: ScoringScratch) -> float:
    """The share of its texts' features that are known, for the event just looked up. It is NaN if there are none."""
    features, known = 0.0, scratch.known_with_repeats[0]
    for index in range(len(layout.fields)):
        field = layout.fields[index]
        if field.kind != WORDS:
            known -= scratch.view_sizes[field.view_id]
        elif values[index] > 0:
            features += 3 * values[index] + 1  # a word, a pair and a stem for each word, and a pair for the end
    return min(known / features, 1.0) if features else math.nan


@step
def doubt(familiar: float, limit: float, counts: Counts, is_uniform: bool, sums: Singles) -> None:
    """Below the limit, mix the probabilities with the prior. A class with no events keeps its score of -inf."""
    if not familiar < limit:
        return
    share = MOST_DOUBT * (1 - familiar / limit)
    if counts.totals.clock[0].has_tags:
        _mix_tags(share, counts, is_uniform, sums)
    else:
        _mix_classes(share, counts.cache.prior, is_uniform, sums)


@step
def _mix_tags(share: float, counts: Counts, is_uniform: bool, sums: Singles) -> None:
    for c in range(EVERY_EVENT + 1, len(counts.cache.prior)):
        if sums[c] > -math.inf:
            odds, prior_odds = sums[c] - sums[EVERY_EVENT], 0.0 if is_uniform else log_prior(counts, c)
            having = (1 - share) * sigmoid(odds) + share * sigmoid(prior_odds)
            lacking = (1 - share) * sigmoid(-odds) + share * sigmoid(-prior_odds)
            sums[c] = sums[EVERY_EVENT] + log(having / lacking)


@step
def _mix_classes(share: float, prior: Floats, is_uniform: bool, sums: Singles) -> None:
    highest, whole, classes = -math.inf, 0.0, 0
    for c in range(len(prior)):
        highest, classes = max(highest, sums[c]), classes + (sums[c] > -math.inf)
    for c in range(len(prior)):
        whole += exp(sums[c] - highest)
    for c in range(len(prior)):
        if sums[c] > -math.inf:
            fallback = 1 / classes if is_uniform else prior[c]
            sums[c] = log((1 - share) * exp(sums[c] - highest) / whole + share * fallback)
