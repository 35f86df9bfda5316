"""The evidence of words, pairs, stems and category values: all the features that an event has or lacks."""

import math

import numpy as np

from streamnb.arrays import Floats, Ints, Singles, Structs
from streamnb.jit.decorators import step, tight_step
from streamnb.jit.simd import add_rows, log
from streamnb.model.cache import Counts, clear_rows, free_rows, take_rows
from streamnb.model.counts.vocabulary import find, next_visit, prefetch_rows
from streamnb.model.scratch import ScoringScratch
from streamnb.model.trace import credit, is_tracing
from streamnb.model.weighted import linear
from streamnb.model.weighted.evidence import LINEAR, NOTHING, TERMS, WHOLE_EVENT, LeftOut, Output, own_count
from streamnb.model.weighted.fit import Fit

SOFT, SHARP, PURE, LENGTH = range(TERMS)

FAINT = 1e-3  # a feature whose count has decayed below this is unknown again
SPARSE = 100  # a feature that under one class in so many has seen is quicker to work out than to fetch as a whole row


@step
def prepare(counts: Counts, events: float) -> None:
    """A class of long texts has seen more words, whatever they are about. The length term takes that back."""
    layout, _, totals, cache = counts
    scale = totals.clock[0].scale
    for view in range(len(layout.views)):
        if layout.views[view].many:
            mass = 1.0
            for c in range(len(cache.prior)):
                mass += max(totals.mass[view, c], 0.0) * scale
            usual = mass / (events + 1)
            for c in range(len(cache.prior)):
                class_mass, class_events = max(totals.mass[view, c], 0.0), max(totals.classes[c].weight, 0.0)
                length = (class_mass * scale + 2 * usual) / (class_events * scale + 2)
                cache.by_view[view, c] = log(usual / length)


@step
def score(counts: Counts, fit: Fit, features: Structs, scratch: ScoringScratch, sums: Singles) -> None:
    _add_features(counts, fit, look_up(counts, features, 0.0, scratch), scratch, sums)
    for view in range(len(counts.layout.views)):
        if counts.layout.views[view].many and scratch.view_sizes[view]:
            _length_term(counts, scratch, view, Output(fit.weights[view], (sums, sums, sums, sums)))
            credit(scratch.trace, sums, scratch.trace.by_field, counts.layout.views[view].field)


@step
def describe(
    counts: Counts, features: Structs, left_out: LeftOut, scratch: ScoringScratch, ones: Floats, terms: Singles
) -> None:
    """Add a sampled event's evidence to terms[view, term, class]."""
    for k in range(look_up(counts, features, left_out.total, scratch)):
        slot, view = scratch.known[k].slot, scratch.known[k].view_id
        apart = Output(ones, (terms[view, 0], terms[view, 1], terms[view, 2], terms[view, 3]))
        _feature_terms(counts, slot, left_out, scratch.view_shares[view], apart)
    for view in range(len(counts.layout.views)):
        if counts.layout.views[view].many:
            apart = Output(ones, (terms[view, 0], terms[view, 1], terms[view, 2], terms[view, 3]))
            _length_term(counts, scratch, view, apart)


@step
def _feature_terms(counts: Counts, slot: int, left_out: LeftOut, share: float, out: Output) -> None:
    row, scale, prior = counts.vocabulary.rows[slot], counts.totals.clock[0].scale, counts.cache.prior
    entries = counts.vocabulary.entries[row.start : row.start + row.size]
    total = max(row.total - left_out.total, 0.0) * scale

    # Purity is how far the feature's mix of classes is from the prior's. The sum starts as if no class had seen it.
    distance = total * total * counts.cache.status[0].prior_squares
    for k in range(len(entries)):
        c = np.uint64(entries[k].label)
        count = max(entries[k].count - own_count(left_out, entries[k].label), 0.0) * scale
        distance += count * (count - 2 * total * prior[c])
    purity = math.sqrt(max(distance, 0.0)) / (total + 1)

    for k in range(len(entries)):
        c = np.uint64(entries[k].label)
        ratio = max(entries[k].count - own_count(left_out, entries[k].label), 0.0) * scale / prior[c]
        soft = share * log(1 + ratio / 2)
        out.rows[SOFT][c] += out.weights[SOFT] * soft
        out.rows[SHARP][c] += out.weights[SHARP] * share * log(1 + 4 * ratio)
        out.rows[PURE][c] += out.weights[PURE] * soft * purity


@step
def _length_term(counts: Counts, scratch: ScoringScratch, view: int, out: Output) -> None:
    """It is the same for each of a view's known features, so it is added once for them all."""
    lengths, row = counts.cache.by_view[view], out.rows[LENGTH]
    weight = out.weights[LENGTH] * scratch.view_sizes[view] * scratch.view_shares[view]
    for c in range(len(lengths)):
        row[c] += weight * lengths[c]


@step
def look_up(counts: Counts, features: Structs, left_out: float, scratch: ScoringScratch) -> int:
    """List an event's distinct, known features in the scratch, with each view's size and share. Return how many."""
    least, visit = left_out + FAINT / counts.totals.clock[0].scale, np.uint32(next_visit(counts.vocabulary))
    rows = counts.vocabulary.rows
    count, scratch.known_with_repeats[0] = _list_known(rows, features, visit, least, scratch.known, scratch.view_sizes)
    for view in range(len(scratch.view_sizes)):
        scratch.view_shares[view] = 1 / math.sqrt(scratch.view_sizes[view]) if scratch.view_sizes[view] > 1 else 1.0
    return count


@tight_step
def _list_known(
    rows: Structs, features: Structs, visit: np.uint32, least: float, known: Structs, sizes: Ints
) -> tuple[int, int]:
    prefetch_rows(rows, features)
    count = with_repeats = 0
    for k in range(len(features)):
        slot = find(rows, features[k].key)
        row, listed = rows[slot], known[np.uint64(count)]
        listed.slot, listed.feature, listed.cache_id, listed.view_id = slot, k, row.cache_id, row.view_id
        count += (row.total > least) & (row.visit != visit)
        with_repeats += row.total > least
        row.visit = visit
    for view in range(len(sizes)):
        sizes[view] = 0
    for k in range(count):
        sizes[known[k].view_id] += 1
    return count, with_repeats


@step
def _add_features(counts: Counts, fit: Fit, count: int, scratch: ScoringScratch, sums: Singles) -> None:
    """Add each known feature's cached row: as many at a time as the cache holds, or one by one when tracing."""
    _, vocabulary, _, cache = counts
    status, rows, shares = cache.status[0], scratch.cache_rows, scratch.shares
    stride = 1 if is_tracing(scratch.trace) else len(cache.evidence)
    for start in range(0, count, stride):
        known = scratch.known[start : min(start + stride, count)]
        if free_rows(cache, vocabulary) < len(known):
            clear_rows(cache, vocabulary)
        cached = _list_cached(known, status.first_id, scratch.view_shares, rows, shares)
        if cached < len(known):
            for k in range(len(known)):
                slot = known[k].slot
                if known[k].cache_id < status.first_id:
                    is_sparse = vocabulary.rows[slot].size * SPARSE < len(sums)
                    row = sums if is_sparse else cache.evidence[take_rows(cache, vocabulary, slot, 1)]
                    _add_feature(counts, fit, slot, scratch.view_shares[known[k].view_id] if is_sparse else 1.0, row)
                    known[k].cache_id = vocabulary.rows[slot].cache_id
            cached = _list_cached(known, status.first_id, scratch.view_shares, rows, shares)
        add_rows(sums, cache.evidence, rows[:cached], shares[:cached])
        credit(scratch.trace, sums, scratch.trace.by_feature, known[0].feature)


@tight_step
def _list_cached(known: Structs, first_id: int, view_shares: Floats, rows: Ints, shares: Singles) -> int:
    listed = 0
    for k in range(len(known)):
        rows[np.uint64(listed)] = known[k].cache_id - first_id
        shares[np.uint64(listed)] = view_shares[known[k].view_id]
        listed += known[k].cache_id >= first_id
    return listed


@step
def _add_feature(counts: Counts, fit: Fit, slot: int, share: float, sums: Singles) -> None:
    """A feature's coefficients go into the same row, so that they cost a prediction nothing once it is cached."""
    row = counts.vocabulary.rows[slot]
    _feature_terms(counts, slot, NOTHING, share, Output(fit.weights[row.view_id], (sums, sums, sums, sums)))
    linear.score_feature(fit.linear, row.key, share * fit.weights[WHOLE_EVENT, LINEAR], sums)
