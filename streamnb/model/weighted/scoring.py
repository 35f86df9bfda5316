"""Scores an event: a sum of rows of weighted evidence, each cached until the next event is learned."""

import math

import numpy as np

from streamnb.features.layout import BUCKETS, Layout
from streamnb.features.tokenize import LEVELS, bucket_key, bucket_of
from streamnb.jit.decorators import Floats, Ints, Singles, Structs, step, tight_step
from streamnb.jit.simd import add_rows, log
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary, find
from streamnb.model.scratch import OF_THE_PRIOR, Scratch, credit
from streamnb.model.weighted import evidence
from streamnb.model.weighted.design import INTERACTIONS, PRIOR, RESIDUALS
from streamnb.model.weighted.fitting import Fit
from streamnb.model.weighted.interactions import list_cells
from streamnb.model.weighted.residuals import place_of

NOBODY = -1  # the class to leave out
SPARSE = 100  # a feature that under one class in so many has seen is quicker to work out than to fetch as a whole row


@step
def prepare(layout: Layout, totals: Totals, fit: Fit, uniform: bool, space: Scratch) -> None:
    evidence.prepare(layout, totals, space)
    # The weights were fitted to the real mix of classes, so Bayes' rule takes out one whole prior to make it uniform.
    weight = fit.weights[-1, PRIOR] - uniform
    for c in range(len(space.prior)):
        space.sums[1, c] = weight * log(space.prior[c]) if totals.classes[c].events > 0 else -math.inf


@step
def score(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, fit: Fit, features: Structs, points: Floats,
    space: Scratch,
) -> None:  # fmt: skip
    sums = space.sums[0]
    for c in range(len(sums)):
        sums[c] = space.sums[1, c]
    credit(space, sums, OF_THE_PRIOR)
    _add_features(vocabulary, totals, fit, space, evidence.look_up(vocabulary, totals, features, 0.0, space))

    for index in range(len(points)):
        field = layout.fields[index]
        if field.kind == BUCKETS and not math.isnan(points[index]):
            seed, weights = layout.views[field.view_id].seed, fit.weights[field.view_id]
            _add_number(vocabulary, totals, space, index, seed, points[index], weights)
        for view in range(field.view_id, field.view_id + field.views):
            if layout.views[view].many and space.tally[view]:
                evidence.length_evidence(space, view, fit.weights[view], space.sums, 0)
        credit(space, sums, len(features) + index)

    if len(fit.grids):
        list_cells(fit.grids, fit.knots, points, space.bins, space.places)
    for index in range(len(fit.grids)):
        if space.places[index] >= 0:
            _add(sums, fit.tables[index, np.uint64(space.places[index])], fit.weights[-1, INTERACTIONS])
            credit(space, sums, len(features) + len(points) + index)
    for c in range(len(space.scores)):
        space.scores[c] = sums[c]


@step
def _add_features(vocabulary: Vocabulary, totals: Totals, fit: Fit, space: Scratch, count: int) -> None:
    """They go in as many at a time as the cache holds, or one by one when each must be credited."""
    sums, memo = space.sums[0], space.memo[0]
    stride = 1 if memo.leader >= 0 else len(space.cache)
    for start in range(0, count, stride):
        found = space.found[start : min(start + stride, count)]
        _make_room(space, len(found))
        listed = _list_cached(found, memo.first_ticket, space.share, space.places, space.shares)
        if listed < len(found):
            for k in range(len(found)):
                known = found[k]
                if known.ticket < memo.first_ticket:
                    sparse = vocabulary.rows[known.slot].size * SPARSE < len(sums)
                    out = space.sums[0:] if sparse else space.cache[_new_places(vocabulary, space, known.slot, 1) :]
                    _add_feature(
                        vocabulary, totals, fit, space, known.slot, space.share[known.view_id] if sparse else 1.0, out
                    )
                    known.ticket = vocabulary.rows[known.slot].ticket
            listed = _list_cached(found, memo.first_ticket, space.share, space.places, space.shares)
        add_rows(sums, space.cache, space.places[:listed], space.shares[:listed])
        credit(space, sums, found[0].feature)


@tight_step
def _list_cached(found: Structs, first_ticket: int, share: Floats, places: Ints, shares: Singles) -> int:
    listed = 0
    for k in range(len(found)):
        places[np.uint64(listed)], shares[np.uint64(listed)] = found[k].ticket - first_ticket, share[found[k].view_id]
        listed += found[k].ticket >= first_ticket
    return listed


@step
def _add(sums: Singles, row: Singles, share: float) -> None:
    """A fitted row is short by the classes that have appeared since."""
    if len(row) == 2:  # the commonest case, for which starting a vector loop would be most of the work
        sums[0], sums[1] = sums[0] + np.float32(share) * row[0], sums[1] + np.float32(share) * row[1]
        return
    for c in range(len(row)):
        sums[c] += np.float32(share) * row[c]


@step
def _add_feature(
    vocabulary: Vocabulary, totals: Totals, fit: Fit, space: Scratch, slot: int, share: float, out: Singles
) -> None:
    row = vocabulary.rows[slot]
    evidence.feature_evidence(vocabulary, totals, space, slot, NOBODY, 0.0, share, fit.weights[row.view_id], out, 0)
    nudged = place_of(fit.nudged, row.key)
    if nudged >= 0:
        _add(out[0], fit.nudges[nudged], share * fit.weights[-1, RESIDUALS])


@step
def _add_number(
    vocabulary: Vocabulary, totals: Totals, space: Scratch, field: int, seed: np.uint64, number: float,
    weights: Floats,
) -> None:  # fmt: skip
    """Two rows are cached with its finest bucket that has been seen: the buckets' evidence, and all the number's."""
    for level in range(LEVELS - 1, -1, -1):
        slot = find(vocabulary.rows, bucket_key(seed, bucket_of(number, level)))
        row = vocabulary.rows[slot]
        if row.total > 0:
            if row.ticket < space.memo[0].first_ticket:
                _make_room(space, 2)
                new = _new_places(vocabulary, space, slot, 2)
                evidence.bucket_evidence(
                    vocabulary, totals, space, seed, number, NOBODY, 0.0, weights, space.cache[new:], 0
                )
                space.numbers[new] = math.nan
            place = row.ticket - space.memo[0].first_ticket
            if space.numbers[np.uint64(place)] != number:
                space.numbers[np.uint64(place)] = number
                for c in range(space.cache.shape[1]):
                    space.cache[np.uint64(place + 1), c] = space.cache[np.uint64(place), c]
                evidence.moment_evidence(space, field, number, weights, space.cache[place + 1 :], 0)
            _add(space.sums[0], space.cache[np.uint64(place + 1), : len(space.prior)], 1.0)
            return
    evidence.moment_evidence(space, field, number, weights, space.sums, 0)


@step
def _make_room(space: Scratch, places: int) -> None:
    """When the cache is full, it starts again."""
    memo = space.memo[0]
    if memo.next_ticket - memo.first_ticket + places > len(space.cache):
        memo.first_ticket = memo.next_ticket


@step
def _new_places(vocabulary: Vocabulary, space: Scratch, slot: np.uint64, count: int) -> int:
    """Give a feature so many rows of the cache. Return the first, which is cleared."""
    memo = space.memo[0]
    place = memo.next_ticket - memo.first_ticket
    vocabulary.rows[slot].ticket, memo.next_ticket = memo.next_ticket, memo.next_ticket + count
    for c in range(space.cache.shape[1]):
        space.cache[place, c] = 0.0
    return int(place)
