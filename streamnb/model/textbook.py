"""Naive Bayes as the books give it: the prior times each present field's likelihood. See docs/method.md.

Under this method each field has one view, with the same number.
"""

import math

import numpy as np

from streamnb.arrays import Floats, Structs
from streamnb.features.layout import BERNOULLI, CATEGORICAL, COMPLEMENT, GAUSSIAN, INTERVALS, MULTINOMIAL
from streamnb.jit.decorators import step
from streamnb.model.cache import Counts
from streamnb.model.counts.moments import describe_classes
from streamnb.model.counts.vocabulary import find, next_visit
from streamnb.model.scratch import ScoringScratch
from streamnb.model.trace import credit

VARIANCE_SMOOTHING = 1e-9  # of the largest variance, as in scikit-learn
LEAST_SMOOTHING = 1e-10  # the Bernoulli and complement forms divide by what maximum likelihood would make zero


@step
def prepare(counts: Counts, smoothing: float, uniform: bool) -> None:
    """Work out what all predictions share until the next event is learned."""
    layout, _, totals, cache = counts
    scale, widest, all_complement = totals.clock[0].scale, 0.0, True
    for field in range(len(layout.fields)):
        likelihood = layout.views[field].likelihood
        all_complement &= likelihood == COMPLEMENT
        if likelihood == GAUSSIAN:
            pooled = cache.pooled[field]
            pooled.mean, pooled.variance = describe_classes(totals.moments[field], scale, cache.spreads[field])
            widest = max(widest, pooled.variance)
        elif likelihood == BERNOULLI:
            _sum_absences(counts, field, max(smoothing, LEAST_SMOOTHING), cache.by_view[field])

    for field in range(len(layout.fields)):
        if layout.views[field].likelihood == GAUSSIAN:
            for c in range(len(cache.prior)):
                spread = cache.spreads[field, c]
                if spread.count == 0:  # a class that has never had the field is like all the others together
                    spread.mean, spread.variance = cache.pooled[field].mean, cache.pooled[field].variance
                spread.variance += VARIANCE_SMOOTHING * widest

    for c in range(len(cache.prior)):  # Complement Naive Bayes has no prior
        prior = 1.0 if uniform or all_complement else max(totals.classes[c].weight * scale, 1e-300)
        cache.prior[c] = prior if totals.classes[c].events > 0 else 0.0


@step
def score(counts: Counts, smoothing: float, features: Structs, values: Floats, scratch: ScoringScratch) -> None:
    layout, vocabulary, _, cache = counts
    scores, trace, visit = scratch.scores[: len(cache.prior)], scratch.trace, next_visit(vocabulary)
    for c in range(len(scores)):
        scores[c] = math.log(cache.prior[c])
    credit(trace, scores, trace.prior, 0)

    for k in range(len(features)):
        field, slot = features[k].view_id, int(np.int64(find(vocabulary.rows, features[k].key)))
        row, is_declared = vocabulary.rows[slot], layout.fields[field].end > layout.fields[field].start
        repeated = row.key != 0 and row.visit == visit and not layout.views[field].repeats
        if not repeated and (row.total > 0 or is_declared):
            row.visit = visit
            _add_feature(counts, smoothing, field, slot, scratch)
            credit(trace, scores, trace.by_feature, k)

    for field in range(len(values)):
        likelihood = layout.views[field].likelihood
        if not math.isnan(values[field]):
            for c in range(len(scores)):
                if likelihood == BERNOULLI:
                    scores[c] += cache.by_view[field, c]
                elif likelihood == GAUSSIAN and cache.pooled[field].variance > 0:
                    spread = cache.spreads[field, c]
                    scores[c] -= (math.log(spread.variance) + (values[field] - spread.mean) ** 2 / spread.variance) / 2
        credit(trace, scores, trace.by_field, field)


@step
def _add_feature(counts: Counts, smoothing: float, field: int, slot: int, scratch: ScoringScratch) -> None:
    layout, vocabulary, totals, _ = counts
    row, declared, likelihood = vocabulary.rows[slot], layout.fields[field], layout.views[field].likelihood
    scale, by_class, all_mass = totals.clock[0].scale, scratch.counts[: len(totals.classes)], 0.0
    by_class[:] = 0.0
    for at in range(row.start, row.start + row.size):
        by_class[vocabulary.entries[at].label] = max(vocabulary.entries[at].count, 0.0) * scale
    for c in range(len(by_class)):
        all_mass += max(totals.mass[field, c], 0.0) * scale
    values = declared.end - declared.start + (declared.kind == INTERVALS) or totals.seen[field]
    a = max(smoothing, LEAST_SMOOTHING) if likelihood in (BERNOULLI, COMPLEMENT) else smoothing

    for c in range(len(by_class)):
        n = by_class[c]
        present, mass = max(totals.present[field, c], 0.0) * scale, max(totals.mass[field, c], 0.0) * scale
        if likelihood == CATEGORICAL:
            probability = _smoothed(n, present, a, values)
        elif likelihood == MULTINOMIAL:
            probability = _smoothed(n, mass, a, values)
        elif likelihood == COMPLEMENT:
            probability = 1 / _smoothed(max(row.total * scale - n, 0.0), max(all_mass - mass, 0.0), a, values)
        elif likelihood == BERNOULLI:  # the word's absence is already in the score, and is taken out
            probability = (n + a) / (max(present - n, 0.0) + a)
        else:
            probability = _smoothed(n, present, a, 2)
        scratch.scores[c] += math.log(probability)


@step
def _smoothed(count: float, whole: float, smoothing: float, values: int) -> float:
    return (count + smoothing) / (whole + smoothing * values) if whole + smoothing > 0 else 1 / values


@step
def _sum_absences(counts: Counts, view: int, a: float, out: Floats) -> None:
    """The log-likelihood of a document with none of the words. This walks the whole vocabulary."""
    _, vocabulary, totals, _ = counts
    scale = totals.clock[0].scale
    for c in range(len(out)):
        present = max(totals.present[view, c], 0.0) * scale
        out[c] = totals.seen[view] * math.log((present + a) / (present + 2 * a))
    for slot in range(len(vocabulary.rows)):
        row = vocabulary.rows[slot]
        if row.view_id == view:
            for at in range(row.start, row.start + row.size):
                c, n = vocabulary.entries[at].label, max(vocabulary.entries[at].count, 0.0) * scale
                present = max(totals.present[view, c], 0.0) * scale
                out[c] += math.log((max(present - n, 0.0) + a) / (present + a))
