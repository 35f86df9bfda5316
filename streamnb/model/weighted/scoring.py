"""Scores an event, by adding up each kind of evidence."""

import math

from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import step
from streamnb.model.cache import Counts, clear_rows, free_rows
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.scratch import ScoringScratch
from streamnb.model.trace import credit
from streamnb.model.weighted import forest, numbers, vectors, words
from streamnb.model.weighted.evidence import LINEAR, PRIOR, TAG_BIAS, WHOLE_EVENT, add_scaled, log_prior, prepare_prior
from streamnb.model.weighted.familiarity import doubt, familiarity
from streamnb.model.weighted.fit import Fit


@step
def prepare_evidence(counts: Counts) -> None:
    """Work out what the evidence of all events shares until the next one is learned."""
    words.prepare(counts, prepare_prior(counts))
    numbers.prepare(counts)


@step
def prepare(counts: Counts, fit: Fit, uniform: bool) -> None:
    _, vocabulary, totals, cache = counts
    clear_rows(cache, vocabulary)
    prepare_evidence(counts)
    # The weights were fitted to the real mix of classes, so Bayes' rule takes out one whole prior to make it uniform.
    weight = fit.weights[WHOLE_EVENT, PRIOR] - uniform
    for c in range(len(cache.prior)):
        bias = fit.weights[WHOLE_EVENT, TAG_BIAS] if totals.clock[0].has_tags and c != EVERY_EVENT else 0.0
        cache.prior_scores[c] = weight * log_prior(counts, c) + bias if totals.classes[c].events > 0 else -math.inf
    add_scaled(cache.prior_scores, fit.linear.intercepts, fit.weights[WHOLE_EVENT, LINEAR])


@step
def cache_rows_for(counts: Counts, features: int) -> int:
    """The most that scoring an event with so many features can take."""
    return features + numbers.CACHE_ROWS * len(counts.layout.fields)


@step
def should_grow_cache(counts: Counts, features: int) -> bool:
    """Once it is at its limit, a full cache is cleared instead."""
    can_grow = len(counts.cache.evidence) < counts.cache.status[0].max_rows
    return bool(can_grow and free_rows(counts.cache, counts.vocabulary) < cache_rows_for(counts, features))


@step
def score(counts: Counts, fit: Fit, event: EventFeatures, count: int, uniform: bool, scratch: ScoringScratch) -> None:
    """For an event with so many features."""
    sums = scratch.sums[: len(counts.cache.prior_scores)]
    for c in range(len(sums)):
        sums[c] = counts.cache.prior_scores[c]
    credit(scratch.trace, sums, scratch.trace.prior, 0)
    words.score(counts, fit, event.features[:count], scratch, sums)  # these two add the linear model's terms as well
    numbers.score(counts, fit, event.values, scratch, sums)
    forest.score(fit.forest, counts.layout.fields, event.values, scratch, sums)
    vectors.score(fit.discriminants, counts.layout, event, scratch.trace, sums)
    if fit.familiar:
        doubt(familiarity(counts.layout, event.values, scratch), fit.familiar, counts, uniform, sums)
        credit(scratch.trace, sums, scratch.trace.doubt, 0)
    for c in range(len(counts.cache.prior)):
        scratch.scores[c] = sums[c]
