"""The evidence of a number: from the nested buckets that it falls in, and from each class's mean and variance."""

import math

import numpy as np

from streamnb.arrays import Floats, Singles
from streamnb.features.layout import BUCKETS
from streamnb.features.tokenize import LEVELS, bucket_key, bucket_of
from streamnb.jit.decorators import step
from streamnb.jit.simd import log
from streamnb.model.cache import Cache, Counts, clear_rows, free_rows, take_rows
from streamnb.model.counts.moments import describe_classes
from streamnb.model.counts.vocabulary import find
from streamnb.model.scratch import ScoringScratch
from streamnb.model.trace import credit
from streamnb.model.weighted import linear
from streamnb.model.weighted.evidence import LINEAR, NOTHING, TERMS, WHOLE_EVENT, LeftOut, Output, add_scaled, own_count
from streamnb.model.weighted.fit import Fit

NESTED, EXACT, BELL, SLOPE = range(TERMS)

BUCKET_SMOOTHING = 10.0
REACH = 4.0  # standard deviations from its mean that a class is taken to span
CACHE_ROWS = 2  # for one number


@step
def prepare(counts: Counts) -> None:
    """Fit a bell to each class's numbers."""
    layout, _, totals, cache = counts
    for field in range(len(layout.fields)):
        if layout.fields[field].kind == BUCKETS:
            spreads, pooled = cache.spreads[field], cache.pooled[field]
            mean, variance = describe_classes(totals.moments[field], totals.clock[0].scale, spreads)
            pooled.mean, pooled.variance = mean, variance if variance > (1e-15 * mean) ** 2 else 0.0
            pooled.lowest = pooled.highest = 0.0
            for c in range(len(spreads) if pooled.variance else 0):
                _set_bell(cache, field, c, spreads[c].count, spreads[c].mean - mean, spreads[c].variance)
                centre = cache.centres[field, c]
                reach = REACH * math.exp(-cache.heights[field, c]) if spreads[c].count else 0.0
                pooled.lowest, pooled.highest = min(pooled.lowest, centre - reach), max(pooled.highest, centre + reach)


@step
def score(counts: Counts, fit: Fit, values: Floats, scratch: ScoringScratch, sums: Singles) -> None:
    for field in range(len(values)):
        if counts.layout.fields[field].kind == BUCKETS and not math.isnan(values[field]):
            _add_number(counts, fit, field, values[field], scratch, sums)
            credit(scratch.trace, sums, scratch.trace.by_field, field)


@step
def describe(
    counts: Counts, values: Floats, left_out: LeftOut, scratch: ScoringScratch, ones: Floats, terms: Singles
) -> None:
    """Add a sampled event's evidence to terms[view, term, class]."""
    for field in range(len(values)):
        view, number = counts.layout.fields[field].view_id, values[field]
        if counts.layout.fields[field].kind == BUCKETS and not math.isnan(number):
            apart = Output(ones, (terms[view, 0], terms[view, 1], terms[view, 2], terms[view, 3]))
            _bucket_terms(counts, field, number, left_out, scratch.beliefs, apart)
            _leave_out_of_bells(counts.cache, field, number, left_out, counts.totals.clock[0].scale)
            _moment_terms(counts.cache, field, number, apart)
            _leave_out_of_bells(counts.cache, field, number, left_out, 0.0)


@step
def _leave_out_of_bells(cache: Cache, field: int, number: float, left_out: LeftOut, scale: float) -> None:
    for c in range(len(cache.prior)):
        if own_count(left_out, c):
            _leave_out(cache, field, number, c, own_count(left_out, c) * scale)


@step
def _bucket_terms(counts: Counts, field: int, number: float, left_out: LeftOut, beliefs: Floats, out: Output) -> None:
    """Each bucket's mix of classes is smoothed toward that of the wider bucket around it."""
    layout, vocabulary, totals, cache = counts
    scale, prior, seed = totals.clock[0].scale, cache.prior, layout.views[layout.fields[field].view_id].seed
    for c in range(len(prior)):
        beliefs[c] = prior[c]
    for level in range(LEVELS):
        row = vocabulary.rows[find(vocabulary.rows, bucket_key(seed, bucket_of(number, level)))]
        if row.key == 0:
            break
        whole = max(row.total - left_out.total, 0.0) * scale + BUCKET_SMOOTHING
        for c in range(len(prior)):
            beliefs[c] *= BUCKET_SMOOTHING / whole
        for at in range(row.start, row.start + row.size):
            c = vocabulary.entries[at].label
            count = max(vocabulary.entries[at].count - own_count(left_out, c), 0.0) * scale
            beliefs[c] += count / whole
            if level == LEVELS - 1:
                out.rows[EXACT][c] += out.weights[EXACT] * log(1 + count / prior[c] / 2)
    for c in range(len(prior)):
        out.rows[NESTED][c] += out.weights[NESTED] * log(beliefs[c] / prior[c] + 0.01)


@step
def _moment_terms(cache: Cache, field: int, number: float, out: Output) -> None:
    """A heavy-tailed bell for each class, and a slope that keeps rising toward the class that lies that way."""
    pooled = cache.pooled[field]
    if pooled.variance:
        # Far enough out, the widest bell would win on either side, so a number beyond all classes counts as the edge.
        z = min(max((number - pooled.mean) / math.sqrt(pooled.variance), pooled.lowest), pooled.highest)
        near_z = min(max(z, -4.0), 4.0)
        for c in range(len(cache.prior)):
            centre = cache.centres[field, c]
            height = cache.heights[field, c] - 4.5 * log(1 + (z - centre) ** 2 * cache.steepnesses[field, c])
            near_centre = min(max(centre, -4.0), 4.0)
            out.rows[BELL][c] += out.weights[BELL] * height
            out.rows[SLOPE][c] += out.weights[SLOPE] * near_centre * (near_z - near_centre / 2)


@step
def _set_bell(cache: Cache, field: int, label: int, count: float, offset: float, variance: float) -> None:
    """`offset` is the class's mean less the pool's. It and the variance are both pulled a little toward the pool's."""
    pooled_variance = cache.pooled[field].variance
    spread = (count * variance / pooled_variance + 0.5) / (count + 0.5)
    cache.centres[field, label] = offset / math.sqrt(pooled_variance) * count / (count + 0.1)
    cache.steepnesses[field, label], cache.heights[field, label] = 1 / (8 * spread), -0.5 * log(spread)


@step
def _leave_out(cache: Cache, field: int, number: float, label: int, weight: float) -> None:
    """Reshape one class's bell as if it had not seen this number. A weight of zero puts it back."""
    spread, pooled = cache.spreads[field, label], cache.pooled[field]
    rest, offset, variance = spread.count - weight, 0.0, 0.0
    if rest > 1e-9 * spread.count:
        gap = number - spread.mean
        offset = spread.mean - pooled.mean - weight * gap / rest
        variance = max(spread.variance - weight * gap * gap / rest, 0.0) * spread.count / rest
    if pooled.variance:
        _set_bell(cache, field, label, max(rest, 0.0), offset, variance)


@step
def _add_number(counts: Counts, fit: Fit, field: int, number: float, scratch: ScoringScratch, sums: Singles) -> None:
    """Two rows are cached with the finest bucket that has been seen: the buckets' terms, and all of a number's."""
    layout, vocabulary, _, cache = counts
    seed, weights = layout.views[layout.fields[field].view_id].seed, fit.weights[layout.fields[field].view_id]
    for level in range(LEVELS - 1, -1, -1):
        slot = find(vocabulary.rows, bucket_key(seed, bucket_of(number, level)))
        bucket = vocabulary.rows[slot]
        if bucket.total > 0:
            if bucket.cache_id < cache.status[0].first_id:
                if free_rows(cache, vocabulary) < CACHE_ROWS:
                    clear_rows(cache, vocabulary)
                new = take_rows(cache, vocabulary, slot, CACHE_ROWS)
                row, cache.numbers[new] = cache.evidence[new], math.nan
                _bucket_terms(counts, field, number, NOTHING, scratch.beliefs, Output(weights, (row, row, row, row)))
            first = np.uint64(bucket.cache_id - cache.status[0].first_id)
            of_buckets, of_number = cache.evidence[first], cache.evidence[first + np.uint64(1)]
            if cache.numbers[first] != number:
                cache.numbers[first] = number
                for c in range(len(of_number)):
                    of_number[c] = of_buckets[c]
                _add_smooth_terms(counts, fit, field, number, of_number)
            add_scaled(sums, of_number[: len(cache.prior)], 1.0)
            return
    _add_smooth_terms(counts, fit, field, number, sums)


@step
def _add_smooth_terms(counts: Counts, fit: Fit, field: int, number: float, sums: Singles) -> None:
    """Those that differ between the numbers of one bucket."""
    weights = fit.weights[counts.layout.fields[field].view_id]
    _moment_terms(counts.cache, field, number, Output(weights, (sums, sums, sums, sums)))
    linear.score_number(fit.linear, field, number, fit.weights[WHOLE_EVENT, LINEAR], sums)
