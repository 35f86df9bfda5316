"""Small tables over one or two fields, for what Naive Bayes cannot see: fields that matter only in combination.

Each field is cut at the sample's quantiles, so a grid is blind to scale, origin and outliers. Grids are chosen one
after another, each to mend the most of the error that is left on the sample, as in gradient boosting.
"""

import math
from itertools import combinations

import numpy as np

from streamnb.jit.decorators import Floats, Ints, Singles, kernel, step, tight_step
from streamnb.limits import MAX_INTERACTIONS
from streamnb.model.weighted.design import Design, softmax

EDGE_BITS = 5
EDGES = 2**EDGE_BITS - 1
CELLS = 256
UNBINNED = -2
MOST_FIELDS = 24  # the search grows with their square, and with the classes
MOST_CLASSES = 128
SHORTLIST = 24
LEAST_GAIN = 8.0  # in log-likelihood; chance alone seldom gives this much
SMOOTHING, RATE, LARGEST_STEP = 2.0, 0.5, 4.0


@step
def bin_of(knots: Floats, point: float) -> int:
    """A point's place among the knots. A value that many events share gets the middle of its range."""
    below = up_to = 0
    for power in range(EDGE_BITS - 1, -1, -1):  # two binary searches, which a fixed size lets the compiler unroll
        below += (knots[np.uint64(below + (1 << power) - 1)] < point) << power
        up_to += (knots[np.uint64(up_to + (1 << power) - 1)] <= point) << power
    return -1 if math.isnan(point) else (below + up_to) // 2


@step
def cell_of(grid: Ints, first: int, second: int) -> int:
    """A grid is two fields, which may be one and the same, and how many low bits of their bins it ignores."""
    if first < 0 or second < 0:
        return -1
    return int(first >> grid[2] if grid[0] == grid[1] else (first >> grid[2]) * 16 + (second >> grid[2]))


@tight_step
def list_cells(grids: Ints, knots: Floats, points: Floats, bins: Ints, cells: Ints) -> None:
    """An event's cell in each grid, or -1. `bins` is scratch space, so that no field is binned twice."""
    for k in range(len(bins)):
        bins[k] = UNBINNED
    for index in range(len(grids)):
        for side in range(2):
            field = np.uint64(grids[index, side])
            if bins[field] == UNBINNED:
                bins[field] = bin_of(knots[field], points[field])
        cells[index] = cell_of(grids[index], bins[np.uint64(grids[index, 0])], bins[np.uint64(grids[index, 1])])


def fit_interactions(
    design: Design, scores: Floats, points: Floats, fields: Ints, classes: int
) -> tuple[Floats, Ints, Singles, Floats]:
    """Knots, grids and their tables, and the evidence they give each sampled event when it is left out of its cells."""
    knots, evidence = _knots(points), np.zeros_like(scores)
    bins, fields = _bins(knots, points), fields[: MOST_FIELDS if classes <= MOST_CLASSES else 0]
    singles = [(field, field, shift) for field in fields for shift in (0, 2)]
    pairs = [(*pair, shift) for pair in combinations(sorted(fields), 2) for shift in (1, 2, 3)]
    candidates, tables = np.array(singles + pairs, np.int64).reshape(-1, 3), dict[tuple[int, ...], Floats]()
    for _ in range(MAX_INTERACTIONS if len(candidates) else 0):
        chances = softmax(scores + evidence)
        slopes = ((np.arange(scores.shape[1]) == 0) - chances) * design.weights[:, None]
        curvatures = chances * (1 - chances) * design.weights[:, None]
        gains, table = _best_step(candidates, bins, design.classes, slopes, curvatures, classes, evidence)
        if gains.max() < LEAST_GAIN:
            break
        grid = tuple(candidates[gains.argmax()])
        tables[grid] = tables.get(grid, 0) + table
        candidates = candidates[np.argsort(-gains, kind="stable")[:SHORTLIST]]
    grids = np.array(list(tables), np.int64).reshape(-1, 3)
    return knots, grids, np.array(list(tables.values()), np.float32).reshape(-1, CELLS, classes), evidence


def _knots(points: Floats) -> Floats:
    places = np.outer((~np.isnan(points)).sum(0), np.arange(1, EDGES + 1)) // (EDGES + 1)
    return np.ascontiguousarray(np.take_along_axis(np.sort(points.T), places, axis=1))


@kernel
def _bins(knots: Floats, points: Floats) -> Ints:
    bins = np.empty((len(knots), len(points)), np.int64)
    for field in range(len(knots)):
        for i in range(len(points)):
            bins[field, i] = bin_of(knots[field], points[i, field])
    return bins


@kernel
def _best_step(
    candidates: Ints, bins: Ints, labels: Ints, slopes: Floats, curvatures: Floats, classes: int, evidence: Floats
) -> tuple[Floats, Floats]:
    """Each candidate's gain, and the best one's table. If that gains enough, it is added to the evidence."""
    gains, sums = np.zeros(len(candidates)), np.empty((CELLS, classes, 3))
    table, best = np.zeros((CELLS, classes)), 0
    for index in range(len(candidates)):
        gains[index] = _tally(candidates[index], bins, labels, slopes, curvatures, sums)
        best = index if gains[index] > gains[best] else best
    grid = candidates[best]
    if _tally(grid, bins, labels, slopes, curvatures, sums) >= LEAST_GAIN:
        for cell in range(CELLS):
            for c in range(classes):
                table[cell, c] = _newton_step(sums[cell, c, 0], sums[cell, c, 1])
        for i in range(len(labels)):
            cell = cell_of(grid, bins[grid[0], i], bins[grid[1], i])
            if cell >= 0:
                for k in range(labels.shape[1]):
                    tally = sums[cell, labels[i, k]]
                    evidence[i, k] += _newton_step(tally[0] - slopes[i, k], tally[1] - curvatures[i, k])
    return gains, table


@step
def _tally(grid: Ints, bins: Ints, labels: Ints, slopes: Floats, curvatures: Floats, sums: Floats) -> float:
    """Sum the errors by cell and class. The gain leaves out what each event would only tell about itself."""
    sums[:] = 0.0
    for i in range(len(labels)):
        cell = cell_of(grid, bins[grid[0], i], bins[grid[1], i])
        if cell >= 0:
            for k in range(labels.shape[1]):
                tally = sums[np.uint64(cell), np.uint64(labels[i, k])]
                tally[0] += slopes[i, k]
                tally[1] += curvatures[i, k]
                tally[2] += slopes[i, k] ** 2
    gain = 0.0
    for cell in range(CELLS):
        for c in range(sums.shape[1]):
            gain += (sums[cell, c, 0] ** 2 - sums[cell, c, 2]) / (sums[cell, c, 1] + SMOOTHING)
    return gain


@step
def _newton_step(slope: float, curvature: float) -> float:
    return RATE * min(max(slope / (curvature + SMOOTHING), -LARGEST_STEP), LARGEST_STEP)
