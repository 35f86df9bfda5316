"""Trains the forest by gradient boosting. Trials on most of the events find how many trees pay on the rest."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Bytes, Flags, Floats, Ints, Singles, Structs
from streamnb.features.layout import VECTOR, WORDS, Layout
from streamnb.jit.decorators import kernel, step
from streamnb.jit.simd import exp, sigmoid
from streamnb.limits import MAX_TREES
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.weighted.forest import BINS, DEPTH, NODE, Forest, bin_of, is_unordered, next_node
from streamnb.model.weighted.training.examples import Examples
from streamnb.model.weighted.training.tree import HESSIAN, MAX_NODES, SKETCH, SMOOTHING, WIDTH, BinnedEvents, grow

LEAST_EVENTS, MOST_CLASSES = 100, 256
LEAST_SIGHTINGS = 10  # of a category's value that gets a bin
FOLDS, ENOUGH_HELD_OUT = 5, 3000  # trials are made on as many folds as it takes to hold out so many events
MAX_SCORES = 1 << 21  # nodes times classes
LEARNING_RATE, LARGEST_STEP = 0.2, 4.0
SAMPLED_SHARE = 0.8  # of the events, at most, that one tree's splits are chosen on
PRICE = 0.0005  # the share of the log loss that a tree must save
NEGLIGIBLE_LOSS = 0.01
CERTAIN = 30.0  # log-odds
PATIENCE = 10  # trees


def can_have_trees(layout: Layout, events: int, classes: int) -> bool:
    """Of a text they see only the length, which is not worth them by itself."""
    has_a_table = not np.isin(layout.fields["kind"], (WORDS, VECTOR)).all()
    return has_a_table and events >= LEAST_EVENTS and classes <= MOST_CLASSES


def held_out_folds(events: int) -> Ints:
    """For each event, the trial that holds it out, or -1."""
    folds = np.arange(events) % FOLDS
    return np.where(folds < math.ceil(ENOUGH_HELD_OUT * FOLDS / events), folds, -1)


class Boosting:
    """Classes are put in the order of their seeds, so that the order in which they first came changes no tree."""

    def __init__(self, examples: Examples, layout: Layout, seeds: Structs) -> None:
        kinds, self._class_places = layout.fields["kind"], np.argsort(np.argsort(seeds))
        is_category = is_unordered(kinds)
        self._edges = np.array([_edges(*column) for column in zip(examples.values.T, is_category, strict=True)])
        bins = _bins(self._edges, examples.values, is_category)
        self._events = BinnedEvents(bins, np.flatnonzero(kinds != VECTOR), is_category)
        self._targets = np.ascontiguousarray(examples.targets[:, np.argsort(seeds)])
        self._weights, self._has_tags = examples.weights, examples.has_tags
        sizes = self._weights @ self._targets
        lacking = np.maximum(self._weights.sum() - sizes, 0) + 0.5 if self._has_tags else 1
        self._log_prior = np.log((sizes + 0.5) / lacking).astype(np.float32)
        if self._has_tags:
            self._log_prior[self._class_places[EVERY_EVENT]] = CERTAIN
        self._moves = np.zeros(len(kinds))

    @property
    def importance(self) -> Floats:
        """Each field's share of how far the splits of the trained forest move the events' scores."""
        shares: Floats = self._moves / max(self._moves.sum(), 1e-300)
        return shares

    def cross_validate(self) -> tuple[int, Singles]:
        """How many trees pay, and what so many say of each held-out event: [event, class]."""
        folds = held_out_folds(len(self._targets))
        trials = [self._start(is_training=folds != fold) for fold in range(folds.max() + 1)]
        held_out, evidence = np.flatnonzero(folds >= 0), np.zeros_like(trials[0].scores)
        held_weight, best_cost, best_trees, nodes = self._weights[held_out].sum(), math.inf, 0, 0
        for trees in range(MAX_TREES + 1):
            loss = sum(_update_probabilities(trial) for trial in trials) / held_weight
            if (cost := (loss + NEGLIGIBLE_LOSS) * (1 + PRICE) ** trees) < best_cost:
                best_cost, best_trees = cost, trees
                for trial in trials:
                    np.subtract(trial.scores, self._log_prior, out=evidence, where=~trial.is_training[:, None])
            if trees >= best_trees + PATIENCE or nodes * len(self._log_prior) > MAX_SCORES:
                break
            nodes += max(len(self._add_tree(trial, trees)[0]) for trial in trials)
        return best_trees, evidence[:, self._class_places]

    def train(self, trees: int, weight: float) -> Forest:
        """On all the events, with every score multiplied by the weight."""
        state, nodes, scores = self._start(is_training=np.ones(len(self._targets), np.bool_)), [], []
        for tree in range(trees):
            _update_probabilities(state)
            new_nodes, new_scores = self._add_tree(state, tree)
            nodes.append(new_nodes)
            scores.append(new_scores)
        self._moves = state.moves
        sizes = [len(each) for each in nodes]
        roots, joined = np.cumsum([0, *sizes[:-1]]), np.concatenate(nodes)
        joined["child"] += np.repeat(roots, sizes).astype(np.uint32)
        by_class = np.ascontiguousarray(np.concatenate(scores)[:, self._class_places]) * np.float32(weight)
        return Forest(self._edges, roots, joined, by_class)

    def _start(self, is_training: Flags) -> "BoostingState":
        scores, moves = np.tile(self._log_prior, (len(self._targets), 1)), np.zeros(len(self._edges))
        return BoostingState(
            self._targets, self._has_tags, self._weights, is_training, scores, np.empty_like(scores), moves
        )

    def _add_tree(self, state: "BoostingState", seed: int) -> tuple[Structs, Singles]:
        random, classes = np.random.default_rng(seed), len(self._log_prior)
        projection = np.eye(classes, SKETCH) if classes <= SKETCH else random.normal(0, SKETCH**-0.5, (classes, SKETCH))
        draws = random.random(len(self._targets))
        rows, sketches = _sketch(state, np.ascontiguousarray(projection.T, np.float32), draws)
        nodes = np.empty(MAX_NODES, NODE)
        nodes = nodes[: grow(self._events, rows, sketches, nodes, seed)].copy()
        return nodes, _score_nodes(state, nodes, self._events.bins)


class BoostingState(NamedTuple):
    targets: Flags  # [event, class]
    has_tags: bool
    weights: Floats
    is_training: Flags
    scores: Singles  # [event, class], by the trees so far
    probabilities: Singles
    moves: Floats  # [field]: how far its splits have moved the scores, weighted by the Hessian


def _edges(values: Floats, is_category: bool) -> Floats:
    distinct, sightings = np.unique(values[~np.isnan(values)], return_counts=True)
    most = BINS - 2
    if is_category:
        commonest = np.argsort(-sightings, kind="stable")[:most]
        edges = np.sort(distinct[commonest[sightings[commonest] >= LEAST_SIGHTINGS]])
    else:
        below = np.arange(len(distinct) - 1)
        if len(below) > most:  # quantiles, in which a value that many events share takes up only one bin
            ranks = np.cumsum(np.minimum(sightings, sightings.sum() / most))[:-1]
            below = np.unique(np.searchsorted(ranks, ranks[-1] * np.arange(1, most + 1) / (most + 1)))
        edges = (distinct[below] + distinct[below + 1]) / 2
    return np.append(edges, np.full(BINS - 1 - len(edges), math.inf))


@kernel
def _bins(edges: Floats, values: Floats, is_category: Flags) -> Bytes:
    bins = np.empty(values.shape, np.uint8)
    for i in range(len(values)):
        for field in range(len(edges)):
            bins[i, field] = bin_of(edges[field], values[i, field], is_category[field])
    return bins


@kernel
def _update_probabilities(state: BoostingState) -> float:
    """Return the summed log loss of the events that are held out."""
    loss = 0.0
    for i in range(len(state.targets)):
        scores, probabilities = state.scores[i], state.probabilities[i]
        if state.has_tags:
            for c in range(len(scores)):
                probabilities[c] = sigmoid(max(scores[c], -CERTAIN))
        else:
            _softmax(scores, probabilities)
        for c in range(0 if state.is_training[i] else len(scores)):
            if state.targets[i, c]:
                loss -= state.weights[i] * math.log(probabilities[c])
            elif state.has_tags:
                loss -= state.weights[i] * math.log(max(1 - probabilities[c], 1e-9))
    return loss


@step
def _softmax(scores: Singles, probabilities: Singles) -> None:
    highest, whole = -math.inf, 0.0
    for c in range(len(scores)):
        highest = max(highest, scores[c])
    for c in range(len(scores)):
        probabilities[c] = exp(max(scores[c] - highest, -CERTAIN))
    for c in range(len(scores)):
        whole += probabilities[c]
    for c in range(len(scores)):
        probabilities[c] *= np.float32(1 / whole)


@kernel
def _sketch(state: BoostingState, projection: Singles, draws: Floats) -> tuple[Ints, Singles]:
    """Draw the rows to split on, by the size of their gradients (minimal variance sampling), and sketch those."""
    events, classes = state.scores.shape
    traces, sizes, whole, training = np.zeros(events), np.zeros(events), 0.0, 0
    for i in range(events):
        if state.is_training[i]:
            trace = squared_gradient = np.float32(0)
            for c in range(classes):
                probability = state.probabilities[i, c]
                trace += probability * (np.float32(1) - probability)
                squared_gradient += (np.float32(state.targets[i, c]) - probability) ** 2
            traces[i], sizes[i] = trace, state.weights[i] * math.sqrt(squared_gradient + 0.1 * trace**2)
            whole, training = whole + sizes[i], training + 1
    rows, sketches, count = np.empty(events, np.int64), np.empty((events, WIDTH), np.float32), 0
    for i in range(events):
        chance = min(sizes[i] * training / whole, SAMPLED_SHARE)
        if draws[i] < chance:
            weight = state.weights[i] * SAMPLED_SHARE / chance
            for d in range(SKETCH):
                projected = np.float32(0)
                for c in range(classes if d < classes else 0):
                    projected += projection[d, c] * (np.float32(state.targets[i, c]) - state.probabilities[i, c])
                sketches[i, d] = weight * projected
            rows[count], sketches[i, HESSIAN], count = i, weight * traces[i], count + 1
    return rows[:count], sketches


@kernel
def _score_nodes(state: BoostingState, nodes: Structs, bins: Bytes) -> Singles:
    """Give each node a Newton step for each class, and add its leaf's to each event's scores."""
    events, classes = state.scores.shape
    gradients, hessians = np.zeros((len(nodes), classes), np.float32), np.zeros((len(nodes), classes), np.float32)
    leaves = np.zeros(events, np.uint32)
    for _ in range(DEPTH):
        for i in range(events):
            leaves[i] = next_node(nodes[leaves[i]], bins[i])
    for i in range(events):
        if state.is_training[i]:
            gradient, hessian, weight = gradients[leaves[i]], hessians[leaves[i]], np.float32(state.weights[i])
            for c in range(classes):
                probability = state.probabilities[i, c]
                gradient[c] += weight * (np.float32(state.targets[i, c]) - probability)
                hessian[c] += weight * probability * (np.float32(1) - probability)

    rate = LEARNING_RATE / 2 if classes == 2 and not state.has_tags else LEARNING_RATE  # two share the step
    steps = np.empty((len(nodes), classes), np.float32)
    for at in range(len(nodes) - 1, -1, -1):
        child = np.int64(nodes[at].child)
        for c in range(classes):
            if child != at:
                gradients[at, c] = gradients[child, c] + gradients[child + 1, c]
                hessians[at, c] = hessians[child, c] + hessians[child + 1, c]
            newton_step = gradients[at, c] / (hessians[at, c] + SMOOTHING)
            steps[at, c] = rate * min(max(newton_step, -LARGEST_STEP), LARGEST_STEP)
            for side in range(child, child + 2 * (child != at)):
                state.moves[nodes[at].field] += hessians[side, c] * abs(steps[side, c] - steps[at, c])
    for i in range(events):
        scores, leaf = state.scores[i], steps[leaves[i]]
        for c in range(classes):
            scores[c] += leaf[c]
    return steps
