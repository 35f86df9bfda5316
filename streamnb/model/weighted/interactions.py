"""Small tables over one or two fields, for what Naive Bayes cannot see: fields that matter only in combination.

Each field is cut into bins at the sample's quantiles, so a table is blind to scale, origin and outliers. Tables are
chosen one after another, each to mend the most of the error that is left on the sample, as in gradient boosting.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Floats, Ints, Singles, Structs
from streamnb.features.layout import Layout
from streamnb.jit.decorators import kernel, step, tight_step
from streamnb.limits import MAX_INTERACTIONS
from streamnb.model.array_checks import require, typed
from streamnb.model.scratch import ScoringScratch
from streamnb.model.trace import Trace, credit
from streamnb.model.weighted.design import Arrays, Design, softmax
from streamnb.model.weighted.evidence import add_scaled

EDGE_BITS = 5
EDGES = 2**EDGE_BITS - 1
CELLS = 256
MISSING, UNBINNED = -1, -2  # in place of a bin
MOST_FIELDS = 24  # the search grows with their square, and with the classes
MOST_CLASSES = 128
SHORTLIST = 24
LEAST_GAIN = 8.0  # in log-likelihood; chance alone seldom gives this much
SMOOTHING, LEARNING_RATE, LARGEST_STEP = 2.0, 0.5, 4.0

# A table's two fields, which may be one and the same, and how many low bits of their bins it ignores.
AXES = np.dtype([("first", np.int64), ("second", np.int64), ("shift", np.int64)])
CELL_SUMS = np.dtype([("gradient", np.float64), ("hessian", np.float64), ("squared_gradients", np.float64)])


class Interactions(NamedTuple):
    edges: Floats  # [field, :]
    axes: Structs  # [table]
    tables: Singles  # [table, cell, class]

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        return cls(np.zeros((len(layout.fields), EDGES)), np.empty(0, AXES), np.empty((0, CELLS, 0), np.float32))

    @classmethod
    def fit(cls, design: Design, scores: Floats, influence: Floats, classes: int) -> tuple[Self, Floats]:
        edges, evidence = _quantiles(design.values), np.zeros_like(scores)
        fields = np.argsort(-influence)[: MOST_FIELDS if classes <= MOST_CLASSES else 0].tolist()
        singles = [(field, field, shift) for field in fields for shift in (0, 2)]
        pairs = [(*pair, shift) for pair in combinations(sorted(fields), 2) for shift in (1, 2, 3)]
        candidates, bins = np.array(singles + pairs, AXES), _bins(edges, design.values)
        tables: dict[tuple[int, ...], Floats] = {}
        for _ in range(MAX_INTERACTIONS if len(candidates) else 0):
            probabilities = softmax(scores + evidence)
            gradients = ((np.arange(scores.shape[1]) == 0) - probabilities) * design.weights[:, None]
            hessians = probabilities * (1 - probabilities) * design.weights[:, None]
            gains, table = _best_step(candidates, Errors(bins, design.classes, gradients, hessians), classes, evidence)
            if gains.max() < LEAST_GAIN:
                break
            best = candidates[gains.argmax()].item()
            tables[best] = tables.get(best, 0) + table
            candidates = candidates[np.argsort(-gains, kind="stable")[:SHORTLIST]]
        stacked = np.array(list(tables.values()), np.float32).reshape(-1, CELLS, classes)
        return cls(edges, np.array(list(tables), AXES), stacked), evidence

    def share_influence(self, moved: float, influence: Floats) -> None:
        for first, second, _ in self.axes.tolist():
            np.add.at(influence, [first, second], moved / (2 * len(self.axes)))

    def explain(self, trace: Trace) -> Iterator[tuple[list[int], float]]:
        """Each table's fields, and its share of the lead."""
        for (first, second, _), share in zip(self.axes.tolist(), trace.by_interaction.tolist(), strict=False):
            yield list(dict.fromkeys((first, second))), share

    def reset_class(self, number: int) -> None:
        self.tables[:, :, number : number + 1] = 0

    def save(self) -> Arrays:
        axes = self.axes.view(np.int64).reshape(-1, len(AXES.names or ()))
        return {"fit.knots": self.edges, "fit.grids": axes, "fit.tables": self.tables}

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], layout: Layout, classes: int) -> Self:
        edges, tables = typed(arrays["fit.knots"], np.float64, 2), typed(arrays["fit.tables"], np.float32, 3)
        axes = typed(arrays["fit.grids"], np.int64, 2).reshape(-1).view(AXES)
        fields = np.append(axes["first"], axes["second"])
        require(
            edges.shape == (len(layout.fields), EDGES)
            and tables.shape[:2] == (len(axes), CELLS)
            and tables.shape[2] <= classes
            and len(axes) <= MAX_INTERACTIONS
            and ((fields >= 0) & (fields < len(layout.fields))).all()
            and (axes["shift"] >= (axes["first"] != axes["second"])).all(),
            "interactions",
        )
        return cls(edges, axes, tables)


class Errors(NamedTuple):
    """How the log loss of each sampled event depends on its scores."""

    bins: Ints  # [field, event]
    classes: Ints  # [event, k], as in the design
    gradients: Floats  # [event, k], of the log-likelihood
    hessians: Floats


@step
def score(fitted: Interactions, values: Floats, weight: float, scratch: ScoringScratch, sums: Singles) -> None:
    if len(fitted.axes):
        _list_cells(fitted.axes, fitted.edges, values, scratch.bins, scratch.cells)
    for table in range(len(fitted.axes)):
        if scratch.cells[table] != MISSING:
            add_scaled(sums, fitted.tables[table, np.uint64(scratch.cells[table])], weight)
            credit(scratch.trace, sums, scratch.trace.by_interaction, table)


@tight_step
def _list_cells(axes: Structs, edges: Floats, values: Floats, bins: Ints, cells: Ints) -> None:
    """An event's cell in each table. `bins` is filled as needed, so that no field is binned twice."""
    for k in range(len(bins)):
        bins[k] = UNBINNED
    for table in range(len(axes)):
        first, second = np.uint64(axes[table].first), np.uint64(axes[table].second)
        for field in (first, second):
            if bins[field] == UNBINNED:
                bins[field] = _bin_of(edges[field], values[field])
        cells[table] = _cell_of(axes[table], bins[first], bins[second])


@step
def _bin_of(edges: Floats, value: float) -> int:
    """A value that many events share lies on several edges, and gets the middle one of their bins."""
    below = up_to = 0
    for power in range(EDGE_BITS - 1, -1, -1):  # two binary searches, which a fixed size lets the compiler unroll
        below += (edges[np.uint64(below + (1 << power) - 1)] < value) << power
        up_to += (edges[np.uint64(up_to + (1 << power) - 1)] <= value) << power
    return MISSING if math.isnan(value) else (below + up_to) // 2


@step
def _cell_of(axes: Any, first_bin: int, second_bin: int) -> int:
    if first_bin < 0 or second_bin < 0:
        return MISSING
    if axes.first == axes.second:
        return int(first_bin >> axes.shift)
    return int((first_bin >> axes.shift) * 16 + (second_bin >> axes.shift))


def _quantiles(values: Floats) -> Floats:
    places = np.outer((~np.isnan(values)).sum(0), np.arange(1, EDGES + 1)) // (EDGES + 1)
    return np.ascontiguousarray(np.take_along_axis(np.sort(values.T), places, axis=1))


@kernel
def _bins(edges: Floats, values: Floats) -> Ints:
    bins = np.empty((len(edges), len(values)), np.int64)
    for field in range(len(edges)):
        for i in range(len(values)):
            bins[field, i] = _bin_of(edges[field], values[i, field])
    return bins


@kernel
def _best_step(candidates: Structs, errors: Errors, classes: int, evidence: Floats) -> tuple[Floats, Floats]:
    """Each candidate's gain, and the best one's table.

    If that gains enough, what it says of each event when the event is left out of its cell is added to `evidence`.
    """
    gains, sums = np.zeros(len(candidates)), np.empty((CELLS, classes), CELL_SUMS)
    table, best = np.zeros((CELLS, classes)), 0
    for index in range(len(candidates)):
        gains[index] = _sum_errors(candidates[index], errors, sums)
        best = index if gains[index] > gains[best] else best
    axes = candidates[best]
    if _sum_errors(axes, errors, sums) >= LEAST_GAIN:
        for cell in range(CELLS):
            for c in range(classes):
                table[cell, c] = _newton_step(sums[cell, c].gradient, sums[cell, c].hessian)
        for i in range(len(errors.classes)):
            cell = _cell_of(axes, errors.bins[axes.first, i], errors.bins[axes.second, i])
            if cell != MISSING:
                for k in range(errors.classes.shape[1]):
                    shared = sums[cell, errors.classes[i, k]]
                    gradient, hessian = shared.gradient - errors.gradients[i, k], shared.hessian - errors.hessians[i, k]
                    evidence[i, k] += _newton_step(gradient, hessian)
    return gains, table


@step
def _sum_errors(axes: Any, errors: Errors, sums: Structs) -> float:
    """Sum the errors by cell and class. Return the gain, less what each event would only tell about itself."""
    for cell in range(CELLS):
        for c in range(sums.shape[1]):
            sums[cell, c].gradient = sums[cell, c].hessian = sums[cell, c].squared_gradients = 0.0
    first_bins, second_bins = errors.bins[axes.first], errors.bins[axes.second]
    for i in range(len(errors.classes)):
        cell = _cell_of(axes, first_bins[i], second_bins[i])
        if cell != MISSING:
            for k in range(errors.classes.shape[1]):
                shared = sums[np.uint64(cell), np.uint64(errors.classes[i, k])]
                shared.gradient += errors.gradients[i, k]
                shared.hessian += errors.hessians[i, k]
                shared.squared_gradients += errors.gradients[i, k] ** 2
    gain = 0.0
    for cell in range(CELLS):
        for c in range(sums.shape[1]):
            shared = sums[cell, c]
            gain += (shared.gradient**2 - shared.squared_gradients) / (shared.hessian + SMOOTHING)
    return gain


@step
def _newton_step(gradient: float, hessian: float) -> float:
    return LEARNING_RATE * min(max(gradient / (hessian + SMOOTHING), -LARGEST_STEP), LARGEST_STEP)
