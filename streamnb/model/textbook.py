"""Naive Bayes as the books give it: the prior times each present field's likelihood. See docs/method.md."""

import math

import numpy as np

from streamnb.features.layout import BERNOULLI, CATEGORICAL, COMPLEMENT, GAUSSIAN, INTERVALS, MULTINOMIAL, Layout
from streamnb.jit.decorators import Floats, Structs, step
from streamnb.model.counts.moments import COUNT, MEAN, VARIANCE, describe_classes
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary, find, next_visit
from streamnb.model.scratch import OF_THE_PRIOR, SEEN, Scratch, credit

VARIANCE_SMOOTHING = 1e-9  # of the largest variance, as in scikit-learn
LEAST_SMOOTHING = 1e-10  # the Bernoulli and complement forms divide by what maximum likelihood would make zero


@step
def prepare(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, smoothing: float, uniform: bool, space: Scratch
) -> None:
    """Work out what all predictions share until the next event is learned."""
    scale, widest, all_complement = totals.clock[0].scale, 0.0, True
    for index in range(len(layout.fields)):  # here each field has one view
        likelihood = layout.views[index].likelihood
        all_complement &= likelihood == COMPLEMENT
        if likelihood == GAUSSIAN:
            space.pooled[index].mean, space.pooled[index].variance = describe_classes(
                totals.moments[index], scale, space.by_number[index]
            )
            widest = max(widest, space.pooled[index].variance)
        elif likelihood == BERNOULLI:
            _sum_absences(vocabulary, totals, index, max(smoothing, LEAST_SMOOTHING), space.by_view[index])

    for index in range(len(layout.fields)):
        numbers = space.by_number[index]
        if layout.views[index].likelihood == GAUSSIAN:
            for c in range(len(space.prior)):
                if numbers[COUNT, c] == 0:  # a class that has never had the field is like all the others together
                    numbers[MEAN, c], numbers[VARIANCE, c] = space.pooled[index].mean, space.pooled[index].variance
                numbers[VARIANCE, c] += VARIANCE_SMOOTHING * widest

    for c in range(len(space.prior)):  # Complement Naive Bayes has no prior
        prior = 1.0 if uniform or all_complement else max(totals.classes[c].weight * scale, 1e-300)
        space.prior[c] = prior if totals.classes[c].events > 0 else 0.0


@step
def score(
    layout: Layout,
    vocabulary: Vocabulary,
    totals: Totals,
    smoothing: float,
    features: Structs,
    points: Floats,
    space: Scratch,
) -> None:
    scores, visit = space.scores, next_visit(vocabulary)
    for c in range(len(scores)):
        scores[c] = math.log(space.prior[c])
    credit(space, scores, OF_THE_PRIOR)

    for k in range(len(features)):
        index, slot = features[k].view_id, int(np.int64(find(vocabulary.rows, features[k].key)))
        row, field = vocabulary.rows[slot], layout.fields[index]
        repeated = row.key != 0 and row.visit == visit and not layout.views[index].repeats
        if not repeated and (row.total > 0 or field.end > field.start):
            row.visit = visit
            _add_feature(layout, vocabulary, totals, smoothing, index, slot, space)
            credit(space, scores, k)

    for index in range(len(points)):
        likelihood, numbers = layout.views[index].likelihood, space.by_number[index]
        if not math.isnan(points[index]):
            for c in range(len(scores)):
                if likelihood == BERNOULLI:
                    scores[c] += space.by_view[index, c]
                elif likelihood == GAUSSIAN and space.pooled[index].variance > 0:
                    variance = numbers[VARIANCE, c]
                    scores[c] -= (math.log(variance) + (points[index] - numbers[MEAN, c]) ** 2 / variance) / 2
        credit(space, scores, len(features) + index)


@step
def _add_feature(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, smoothing: float, index: int, slot: int, space: Scratch
) -> None:
    row, field, likelihood = vocabulary.rows[slot], layout.fields[index], layout.views[index].likelihood
    scale, counts, all_mass = totals.clock[0].scale, space.by_number[index, SEEN], 0.0
    counts[:] = 0.0
    for at in range(row.start, row.start + row.size):
        counts[vocabulary.entries[at].label] = max(vocabulary.entries[at].count, 0.0) * scale
    for c in range(len(counts)):
        all_mass += max(totals.mass[index, c], 0.0) * scale
    values = field.end - field.start + (field.kind == INTERVALS) or totals.seen[index]
    a = max(smoothing, LEAST_SMOOTHING) if likelihood in (BERNOULLI, COMPLEMENT) else smoothing

    for c in range(len(counts)):
        n, present, mass = (
            counts[c],
            max(totals.present[index, c], 0.0) * scale,
            max(totals.mass[index, c], 0.0) * scale,
        )
        if likelihood == CATEGORICAL:
            chance = _share(n, present, a, values)
        elif likelihood == MULTINOMIAL:
            chance = _share(n, mass, a, values)
        elif likelihood == COMPLEMENT:
            chance = 1 / _share(max(row.total * scale - n, 0.0), max(all_mass - mass, 0.0), a, values)
        elif likelihood == BERNOULLI:  # the word's absence is already in the score, and is taken out
            chance = (n + a) / (max(present - n, 0.0) + a)
        else:
            chance = _share(n, present, a, 2)
        space.scores[c] += math.log(chance)


@step
def _share(count: float, whole: float, smoothing: float, values: int) -> float:
    return (count + smoothing) / (whole + smoothing * values) if whole + smoothing > 0 else 1 / values


@step
def _sum_absences(vocabulary: Vocabulary, totals: Totals, view: int, a: float, out: Floats) -> None:
    """The log-likelihood of a document with none of the words. This walks the whole vocabulary."""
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
