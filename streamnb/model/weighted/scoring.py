"""Scores an event: a sum of rows of weighted evidence, each cached until the next event is learned."""

import math

import numpy as np

from streamnb.kernels import Floats, Singles, Structs, step
from streamnb.model.arithmetic import add_rows, log
from streamnb.model.counting.totals import Totals
from streamnb.model.counting.vocabulary import Vocabulary, find
from streamnb.model.reading.features import LEVELS, bucket_key, bucket_of
from streamnb.model.reading.layout import BUCKETS, Layout
from streamnb.model.weighted import evidence
from streamnb.model.weighted.design import GRIDS, NUDGES, PRIOR
from streamnb.model.weighted.fitting import Fit
from streamnb.model.weighted.grids import bin_of, cell_of
from streamnb.model.weighted.nudges import place_of
from streamnb.model.workspace import Workspace, credit

NOBODY = -1  # the class to leave out
SPARSE = 100  # a feature that under one class in so many has seen is quicker to work out than to fetch as a whole row


@step
def prepare(layout: Layout, totals: Totals, fit: Fit, uniform: bool, space: Workspace) -> None:
    evidence.prepare(layout, totals, space)
    # The weights were fitted to the real mix of classes, so Bayes' rule takes out one whole prior to make it uniform.
    weight = fit.weights[-1, PRIOR] - uniform
    for c in range(len(space.prior)):
        space.sums[1, c] = weight * log(space.prior[c]) if totals.classes[c].events > 0 else -math.inf


@step
def score(
    layout: Layout, vocabulary: Vocabulary, totals: Totals, fit: Fit, features: Structs, points: Floats,
    space: Workspace,
) -> None:  # fmt: skip
    sums, memo, rows = space.sums[0], space.memo[0], vocabulary.rows
    for c in range(len(sums)):
        sums[c] = space.sums[1, c]
    credit(space, sums, -1)

    # Features go in as many at a time as the cache holds, or one by one when each must be credited.
    count = evidence.look_up(vocabulary, totals, features, 0.0, space)
    stride = 1 if memo.leader >= 0 else len(space.cache)
    for start in range(0, count, stride):
        end, listed = min(start + stride, count), start
        _make_room(space, end - start)
        for k in range(start, end):
            slot = space.found[0, np.uint64(k)]
            row = rows[np.uint64(slot)]
            share = space.known[1, row.view_id]
            if row.ticket < memo.first_ticket:
                sparse = row.size * SPARSE < len(sums)
                out = space.sums[0:] if sparse else space.cache[_new_place(vocabulary, space, slot) :]
                _add_feature(vocabulary, totals, fit, space, slot, share if sparse else 1.0, out)
                if sparse:
                    continue
            space.found[0, np.uint64(listed)], space.shares[np.uint64(listed)] = row.ticket - memo.first_ticket, share
            listed += 1
        add_rows(sums, space.cache, space.found[0, start:listed], space.shares[start:listed])
        credit(space, sums, space.found[1, start])

    for index in range(len(points)):
        field = layout.fields[index]
        if field.kind == BUCKETS and not math.isnan(points[index]):
            weights = fit.weights[field.view_id]
            _add_buckets(vocabulary, totals, space, layout.views[field.view_id].seed, points[index], weights)
            evidence.moment_evidence(space, index, points[index], weights, space.sums, 0)
        for view in range(field.view_id, field.view_id + field.views):
            if layout.views[view].many and space.known[0, view]:
                evidence.length_evidence(space, view, fit.weights[view], space.sums, 0)
        credit(space, sums, len(features) + index)

    for index in range(len(fit.grids)):
        grid = fit.grids[index]
        cell = cell_of(grid, bin_of(fit.knots[grid[0]], points[grid[0]]), bin_of(fit.knots[grid[1]], points[grid[1]]))
        if cell >= 0:
            _add(sums, fit.tables[index, cell], fit.weights[-1, GRIDS])
            credit(space, sums, len(features) + len(points) + index)
    for c in range(len(space.scores)):
        space.scores[c] = sums[c]


@step
def _add(sums: Singles, row: Singles, share: float) -> None:
    """A fitted row is short by the classes that have appeared since."""
    for c in range(len(row)):
        sums[c] += np.float32(share) * row[c]


@step
def _add_feature(
    vocabulary: Vocabulary, totals: Totals, fit: Fit, space: Workspace, slot: int, share: float, out: Singles
) -> None:
    row = vocabulary.rows[slot]
    evidence.feature_evidence(vocabulary, totals, space, slot, NOBODY, 0.0, share, fit.weights[row.view_id], out, 0)
    nudged = place_of(fit.nudged, row.key)
    if nudged >= 0:
        _add(out[0], fit.nudges[nudged], share * fit.weights[-1, NUDGES])


@step
def _add_buckets(
    vocabulary: Vocabulary, totals: Totals, space: Workspace, seed: np.uint64, number: float, weights: Floats
) -> None:
    """The evidence of all a number's buckets is cached with the finest one that has been seen."""
    for level in range(LEVELS - 1, -1, -1):
        slot = int(np.int64(find(vocabulary.rows, bucket_key(seed, bucket_of(number, level)))))
        row = vocabulary.rows[slot]
        if row.total > 0:
            if row.ticket < space.memo[0].first_ticket:
                _make_room(space, 1)
                out = space.cache[_new_place(vocabulary, space, slot) :]
                evidence.bucket_evidence(vocabulary, totals, space, seed, number, NOBODY, 0.0, weights, out, 0)
            _add(space.sums[0], space.cache[row.ticket - space.memo[0].first_ticket], 1.0)
            return


@step
def _make_room(space: Workspace, places: int) -> None:
    """When the cache is full, it starts again."""
    memo = space.memo[0]
    if memo.next_ticket - memo.first_ticket + places > len(space.cache):
        memo.first_ticket = memo.next_ticket


@step
def _new_place(vocabulary: Vocabulary, space: Workspace, slot: int) -> int:
    memo = space.memo[0]
    place = memo.next_ticket - memo.first_ticket
    vocabulary.rows[slot].ticket, memo.next_ticket = memo.next_ticket, memo.next_ticket + 1
    for c in range(space.cache.shape[1]):
        space.cache[place, c] = 0.0
    return int(place)
