"""Decides how far to trust each kind of evidence, from the counts and the sample alone."""

from typing import NamedTuple

import numpy as np

from streamnb.features.layout import BUCKETS, Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import Floats, Ints, Keys, Singles, formula
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary
from streamnb.model.scratch import Scratch
from streamnb.model.weighted import sample as sampling
from streamnb.model.weighted.design import INTERACTIONS, PRIOR, RESIDUALS, WIDEST, Design, fill
from streamnb.model.weighted.evidence import KINDS, LENGTH
from streamnb.model.weighted.interactions import CELLS, EDGES, fit_interactions
from streamnb.model.weighted.newton import solve
from streamnb.model.weighted.residuals import fit_residuals
from streamnb.model.weighted.sample import Sample

# Starting weights, by kind of evidence.
TEXT_START, VALUE_START, NUMBER_START = (0.3, 0.1, 0.3, 0.2), (0.3, 0.2, 0.0, 0.0), (0.25, 0.0, 0.25, 0.0)
# How freely they may leave those values: each alone, with its like in other fields, and all in proportion.
ALONE, ALIKE, TOGETHER = 0.35, 0.25, 2.0

DESIGN_SIZE = 1 << 21  # numbers in a design, which bounds the time and memory of a fit
LEAST_EVENTS = 512
STEADY = 1000.0  # with a half-life, fits are averaged until they rest on about this many events

PRIOR_COLUMN, NUDGES_COLUMN, GRIDS_COLUMN = range(-3, 0)  # a design ends with these
SUPPORT = -1  # where Fit.influence keeps the events behind the weights


class Fit(NamedTuple):
    weights: Floats  # [view, kind], and a last row for the prior, the nudges and the grids
    nudged: Keys
    nudges: Singles  # [nudged feature, class]
    knots: Floats  # [field, :]
    grids: Ints
    tables: Singles  # [grid, cell, class]
    influence: Floats  # [field]: the log-odds it moves in a typical event; and last, the events behind the weights

    @classmethod
    def starting(cls, layout: Layout) -> "Fit":
        starts = [
            NUMBER_START if view["kind"] == BUCKETS else TEXT_START if view["many"] else VALUE_START
            for view in layout.views
        ]
        return cls(
            weights=np.array([*starts, (1.0, 1.0, 1.0, 0.0)]),
            nudged=np.empty(0, np.uint64),
            nudges=np.empty((0, 0), np.float32),
            knots=np.zeros((len(layout.fields), EDGES)),
            grids=np.empty((0, 3), np.int64),
            tables=np.empty((0, CELLS, 0), np.float32),
            influence=np.zeros(len(layout.fields) + 1),
        )


@formula
def is_stale(totals: Totals, share: float = 1.0) -> bool:
    """Whether the classes have grown by so much of what calls for a refit.

    That is a tenth at first, and a doubling once the weights have settled or old events are fading.
    """
    clock = totals.clock[0]
    remembered = max(clock["weight"] * clock["scale"], 1.0)
    settled = min(remembered / 50_000 + max(clock["learned"] / remembered - 1, 0.0) / 10, 0.6)
    return bool(clock["staleness"] >= share * (0.1 + settled))


def refit(
    layout: Layout,
    vocabulary: Vocabulary,
    totals: Totals,
    space: Scratch,
    event: EventFeatures,
    sample: Sample,
    old: Fit,
) -> Fit:
    fit, clock, classes = Fit.starting(layout), totals.clock[0], len(totals.classes)
    columns, width = _columns(layout, totals), min(int((totals.classes["events"] > 0).sum()), WIDEST)
    sampling.prune(sample, vocabulary, totals)
    training = sampling.training_set(sample, totals, max(DESIGN_SIZE // len(columns) // max(width, 1), LEAST_EVENTS))
    chosen, event_weights = training.members, training.weights
    if not len(chosen) or width < 2:
        return fit

    members, points, keys = sample.contents()
    start = fit.weights.flat[columns]
    covariance = _covariance(layout, columns, start)
    design = Design.empty(event_weights, width, len(columns), len(keys))
    fill(layout, vocabulary, totals, space, event, sample, training, columns, start, design)
    weights = solve(design, start, start, covariance)
    fit.influence[:] = *_influence(layout, design, columns, weights), event_weights.sum()

    support = fit.influence[SUPPORT]
    if support < STEADY and clock["learned"] > 2 * clock["weight"] * clock["scale"]:
        # A short half-life leaves too few events for a sound fit, but how far to trust a view drifts slower than they.
        earlier = min(old.influence[SUPPORT], STEADY - support)
        fit.weights.flat[columns] = (support * weights + earlier * old.weights.flat[columns]) / (support + earlier)
        fit.influence[SUPPORT] += earlier
        return fit

    scores = design.scores(weights)
    knots, grids, tables, from_grids = fit_interactions(
        design, scores, points[chosen], np.argsort(-fit.influence[:SUPPORT]), classes
    )
    nudged, nudges, from_nudges = fit_residuals(design, scores + from_grids, members[chosen], keys, classes)
    design.evidence[:, :, GRIDS_COLUMN] = from_grids - from_grids[:, :1]
    design.evidence[:, :, NUDGES_COLUMN] = from_nudges - from_nudges[:, :1]
    fit.weights.flat[columns] = solve(design, weights, start, covariance)
    if len(grids):
        moved = np.average(np.abs(design.evidence[:, 1, GRIDS_COLUMN]), weights=event_weights) * abs(
            fit.weights[-1, INTERACTIONS]
        )
        np.add.at(fit.influence, grids[:, :2], moved / grids[:, :2].size)
    return fit._replace(nudged=nudged, nudges=nudges, knots=knots, grids=grids, tables=tables)


def _columns(layout: Layout, totals: Totals) -> Ints:
    """The weights worth fitting, as places in the flattened table. The last three are the prior, nudges and grids."""
    used = np.zeros((len(layout.views) + 1, KINDS), np.bool_)
    used[:-1] = totals.seen[:, None] > 0
    used[:-1, LENGTH] &= layout.views["many"] | (layout.views["kind"] == BUCKETS)
    used[-1, [PRIOR, RESIDUALS, INTERACTIONS]] = True
    return np.flatnonzero(used)


def _covariance(layout: Layout, columns: Ints, start: Floats) -> Floats:
    families = np.append(layout.views["kind"], -1)[columns // KINDS] * KINDS + columns % KINDS
    alike = families[:, None] == families
    covariance: Floats = ALONE * np.eye(len(columns)) + ALIKE * alike + TOGETHER * np.outer(start, start)
    return covariance


def _influence(layout: Layout, design: Design, columns: Ints, weights: Floats) -> Floats:
    """How far each field moves the log-odds between the true class and its strongest rival, on average."""
    fields, firsts = np.unique(layout.views["field"][columns[:PRIOR_COLUMN] // KINDS], return_index=True)
    influence = np.zeros(len(layout.fields))
    if len(fields):
        moves = np.add.reduceat(design.evidence[:, 1, :PRIOR_COLUMN] * weights[:PRIOR_COLUMN], firsts, axis=1)
        influence[fields] = np.average(np.abs(moves), axis=0, weights=design.weights)
    return influence
