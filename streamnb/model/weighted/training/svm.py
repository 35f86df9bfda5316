"""Trains the linear model: a support vector machine for each class against the rest, by dual coordinate descent.

One is trained for each fold, all in the same pass. Each judges the events that it did not see, and their mean is kept.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Flags, Floats, Ints, Singles, Structs
from streamnb.features.layout import BUCKETS, Layout
from streamnb.jit.decorators import kernel, step
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.weighted.linear import KNOTS, NO_LINEAR, Linear, between_knots, position_of
from streamnb.model.weighted.training.examples import Examples

LEAST_EVENTS = 32
FOLDS = 4
LEAST_EPOCHS, MOST_EPOCHS, WORK = 6, 24, 1 << 20  # a small problem gets as many as take so much work
COST = 1.5  # the machine's C, times an event's mean squared length
LEAST_SIGHTINGS = 3  # of a feature that gets coefficients
MAX_COEFFICIENTS = 1 << 20  # features times classes
HATS = 4  # a number's features are so many hat functions of its quantile, and its standard score
BASIS = HATS + 1
SCORE_SCALE, SCORE_REACH = 0.5, 4.0
# With few events, straight lines are tried as well as curves, since a curve's bends may be noise.
FEW_EVENTS, STRAIGHT = 4096, np.array([*[0] * HATS, 2], np.float32)


class SparseRows(NamedTuple):
    starts: Ints  # [event], and then where the last ends
    columns: NDArray[np.uint32]
    values: Singles


def train(examples: Examples, layout: Layout, classes: int, *, is_wanted: bool) -> tuple[Linear, Singles]:
    """Also return what the model says of each event without having seen it: [event, class]."""
    events, numbers = len(examples.targets), np.flatnonzero(layout.fields["kind"] == BUCKETS)
    if events < LEAST_EVENTS or not is_wanted:
        return NO_LINEAR, np.zeros((events, classes), np.float32)
    distinct, sightings = np.unique(examples.keys[examples.shares > 0], return_counts=True)
    commonest = np.argsort(-sightings, kind="stable")[: MAX_COEFFICIENTS // classes]
    keys = np.sort(distinct[commonest[sightings[commonest] >= LEAST_SIGHTINGS]])
    knots, basis = np.zeros((len(layout.fields), KNOTS)), np.zeros((len(numbers), KNOTS, BASIS), np.float32)
    for slot, field in enumerate(numbers):
        knots[field], basis[slot] = _basis(examples.values[:, field])

    features = Linear.of(keys, NO_LINEAR.coefficients, knots, NO_LINEAR.curves, NO_LINEAR.intercepts)
    shape = len(keys) + len(numbers) * BASIS + 1, FOLDS, classes
    bases = [basis, basis * STRAIGHT] if len(numbers) and events <= FEW_EVENTS else [basis]
    machines = [_train_machines(_rows(examples, features, numbers, each), examples, shape) for each in bases]
    best = int(np.argmin([_hinge_loss(scores, examples) for _, scores in machines])) if len(bases) > 1 else 0
    basis, (by_fold, scores) = bases[best], machines[best]
    if examples.has_tags:  # each tag's margin stands alone
        by_fold[:, :, EVERY_EVENT] = scores[:, EVERY_EVENT] = 0
    # With one added to every class, a class that comes after this fit has the score of one that does not match.
    by_fold[-1] += 1
    mean = by_fold.mean(1)
    curves = np.zeros((*knots.shape, classes), np.float32)
    curves[numbers] = basis @ mean[len(keys) : -1].reshape(len(numbers), BASIS, classes)
    fitted = features._replace(coefficients=mean[: len(keys)].copy(), curves=curves, intercepts=mean[-1].copy())
    return fitted, scores


def _basis(values: Floats) -> tuple[Floats, Floats]:
    """A number's knots, and at each its features less their mean, so that a missing number gives no evidence."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered) or ordered[0] == ordered[-1]:
        return np.zeros(KNOTS), np.zeros((KNOTS, BASIS))
    knots = ordered[np.linspace(0, len(ordered) - 1, KNOTS).round().astype(np.int64)]
    quantiles = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * len(ordered))
    hats = np.maximum(1 - np.abs(quantiles[:, None] * (HATS - 1) - np.arange(HATS)), 0)
    spread = (ordered - ordered[0]) / (ordered[-1] - ordered[0])  # whose variance cannot underflow
    scores = ((knots - ordered[0]) / (ordered[-1] - ordered[0]) - spread.mean()) / spread.std()
    return knots, np.column_stack([hats - hats.mean(0), SCORE_SCALE * scores.clip(-SCORE_REACH, SCORE_REACH)])


@kernel
def _rows(examples: Examples, features: Linear, numbers: Ints, basis: Singles) -> SparseRows:
    """The columns are the keys, each number's basis, and a constant."""
    members: Structs = examples.members
    constant, room = len(features.keys) + len(numbers) * BASIS, len(members) * (len(numbers) * BASIS + 1)
    for i in range(len(members)):
        room += members[i].end - members[i].start
    rows = SparseRows(np.zeros(len(members) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.float32))
    end = 0
    for i in range(len(members)):
        for at in range(members[i].start, members[i].end):
            position = position_of(features, examples.keys[at]) if examples.shares[at] else -1
            if position >= 0:
                rows.columns[end], rows.values[end], end = position, examples.shares[at], end + 1
        for slot in range(len(numbers)):
            if not np.isnan(examples.values[i, numbers[slot]]):
                lower, onward = between_knots(features.knots[numbers[slot]], examples.values[i, numbers[slot]])
                for k in range(BASIS):
                    rows.columns[end] = len(features.keys) + slot * BASIS + k
                    rows.values[end] = (1 - onward) * basis[slot, lower, k] + onward * basis[slot, lower + 1, k]
                    end += 1
        rows.columns[end], rows.values[end], end = constant, 1.0, end + 1
        rows.starts[i + 1] = end
    return SparseRows(rows.starts, rows.columns[:end], rows.values[:end])


def _train_machines(rows: SparseRows, examples: Examples, shape: tuple[int, int, int]) -> tuple[Singles, Singles]:
    """The coefficients, by column, fold and class, and the held-out scores.

    The coefficients of the later half of the epochs are averaged, which steadies them.
    """
    events, random = len(examples.targets), np.random.default_rng(0)
    costs = examples.weights * (COST * events / np.square(rows.values).sum(dtype=np.float64))
    coefficients, mean = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    duals = np.zeros((events, *shape[1:]), np.float32)
    half = min(max(WORK // (len(rows.values) * shape[2]), LEAST_EPOCHS), MOST_EPOCHS) // 2
    for epoch in range(2 * half):
        _epoch(rows, examples.targets, costs, random.permutation(events), coefficients, duals)
        if epoch >= half:
            mean += coefficients
    mean /= half
    return mean, _held_out_scores(rows, mean)


def _hinge_loss(scores: Singles, examples: Examples) -> float:
    signs = np.where(examples.targets, 1, -1)
    return float(examples.weights @ np.square(np.maximum(1 - signs * scores, 0)).sum(1))


@kernel
def _epoch(rows: SparseRows, targets: Flags, costs: Floats, order: Ints, coefficients: Singles, duals: Singles) -> None:
    """For the squared hinge loss (Hsieh et al., 2008). An event's fold is its place, modulo FOLDS."""
    flat, classes = coefficients.reshape(len(coefficients), -1), coefficients.shape[2]
    margins, moves = np.empty((FOLDS, classes), np.float32), np.empty((FOLDS, classes), np.float32)
    flat_margins, flat_moves = margins.reshape(-1), moves.reshape(-1)
    for i in order:
        softness = np.float32(0.5 / costs[i])
        step_size = np.float32(1 / (_add_up(rows, i, flat, flat_margins) + softness))
        for fold in range(FOLDS):
            dual, margin, move = duals[i, fold], margins[fold], moves[fold]
            for c in range(classes):
                sign = np.float32(1 if targets[i, c] else -1)
                gradient = sign * margin[c] - np.float32(1) + softness * dual[c]
                change = max(-gradient * step_size, -dual[c]) if fold != i % FOLDS else np.float32(0)
                dual[c], move[c] = dual[c] + change, sign * change
        for at in range(rows.starts[i], rows.starts[i + 1]):
            row, value = flat[rows.columns[at]], rows.values[at]
            for k in range(len(row)):
                row[k] += value * flat_moves[k]


@kernel
def _held_out_scores(rows: SparseRows, coefficients: Singles) -> Singles:
    flat, margins = coefficients.reshape(len(coefficients), -1), np.empty(coefficients.shape[1:], np.float32)
    scores, flat_margins = np.empty((len(rows.starts) - 1, coefficients.shape[2]), np.float32), margins.reshape(-1)
    for i in range(len(scores)):
        _add_up(rows, i, flat, flat_margins)
        for c in range(scores.shape[1]):
            scores[i, c] = margins[i % FOLDS, c]
    return scores


@step
def _add_up(rows: SparseRows, i: int, coefficients: Singles, sums: Singles) -> float:
    """sums = row i times the coefficients. Return the row's squared length."""
    sums[:], squares = 0.0, 0.0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        row, value = coefficients[rows.columns[at]], rows.values[at]
        squares += value * value
        for k in range(len(sums)):
            sums[k] += value * row[k]
    return squares
