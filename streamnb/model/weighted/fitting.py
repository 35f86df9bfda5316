"""Decides how far to trust each kind of evidence, from the counts and the sample alone."""

from typing import Any

import numpy as np

from streamnb.arrays import Floats
from streamnb.features.layout import BUCKETS, Layout
from streamnb.jit.decorators import formula
from streamnb.model.cache import Cache, Counts
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary
from streamnb.model.scratch import ScratchArrays
from streamnb.model.weighted.design import Design
from streamnb.model.weighted.evidence import PRIOR, TERMS, WHOLE_EVENT
from streamnb.model.weighted.fit import BOOSTERS, Fit
from streamnb.model.weighted.leave_one_out import MAX_COMPARED, DesignColumns, fill_design
from streamnb.model.weighted.newton import solve
from streamnb.model.weighted.sample import Sample
from streamnb.model.weighted.training_set import TrainingSet, prune, training_set
from streamnb.model.weighted.words import LENGTH

# The Gaussian prior's variances: of each weight alone, of like weights in different fields, and of all in proportion.
ALONE, ALIKE, TOGETHER = 0.35, 0.25, 2.0

DESIGN_SIZE = 1 << 21  # numbers in a design, which bounds the time and memory of a fit
LEAST_EVENTS = 512
STEADY = 1000.0  # with a half-life, fits are averaged until they rest on about this many events


@formula
def is_stale(totals: Totals, share: float = 1.0) -> bool:
    """Whether the classes have grown by so much of what calls for a refit.

    That is a tenth at first, and a doubling once the weights have settled or old events are fading.
    """
    clock = totals.clock[0]
    remembered = max(clock["weight"] * clock["scale"], 1.0)
    settled = min(remembered / 50_000 + max(clock["learned"] / remembered - 1, 0.0) / 10, 0.6)
    return bool(clock["staleness"] >= share * (0.1 + settled))


def refit(vocabulary: Vocabulary, totals: Totals, sample: Sample, old: Fit, scratch: ScratchArrays) -> Fit:
    """It prunes the sample first, which changes that and the classes' floors."""
    layout, clock, classes = scratch.layout, totals.clock[0], len(totals.classes)
    fit = Fit.starting(layout)
    columns, compared = _columns(layout, totals, fit), min(int((totals.classes["events"] > 0).sum()), MAX_COMPARED)
    prune(sample, vocabulary, totals)
    events = training_set(sample, totals, max(DESIGN_SIZE // len(columns.start) // max(compared, 1), LEAST_EVENTS))
    if not len(events.members) or compared < 2:
        return fit

    design, covariance = _empty_design(sample, events, compared, len(columns.start)), _covariance(layout, columns)
    counts = Counts(layout, vocabulary, totals, Cache.empty(layout, classes, rows=0))
    fill_design(design, counts, events.left_out, columns, scratch.event.features, scratch.scoring)
    weights, fitted = solve(design, columns.start, columns.start, covariance), (columns.views, columns.terms)
    fit = fit._replace(influence=_influence(layout, design, columns, weights), support=float(events.weights.sum()))

    if fit.support < STEADY and clock["learned"] > 2 * clock["weight"] * clock["scale"]:
        # A short half-life leaves too few events for a sound fit, but how far to trust a view drifts slower than they.
        earlier = min(old.support, STEADY - fit.support)
        fit.weights[fitted] = (fit.support * weights + earlier * old.weights[fitted]) / (fit.support + earlier)
        return fit._replace(support=fit.support + earlier)

    scores, boosters = design.scores(weights), dict[str, Any]()
    for name, (kind, term) in BOOSTERS.items():
        boosters[name], evidence = kind.fit(design, scores, fit.influence, classes)
        design.evidence[:, :, _column_of(columns, term)] = evidence - evidence[:, :1]
        scores = scores + evidence
    fit.weights[fitted] = solve(design, weights, columns.start, covariance)
    for name, (_, term) in BOOSTERS.items():
        against_rival = np.abs(design.evidence[:, 1, _column_of(columns, term)])
        moved = np.average(against_rival, weights=design.weights) * abs(fit.weights[WHOLE_EVENT, term])
        boosters[name].share_influence(moved, fit.influence)
    return fit._replace(**boosters)


def _columns(layout: Layout, totals: Totals, start: Fit) -> DesignColumns:
    """The weights worth fitting: those of the views that have any counts, and then those for the whole event."""
    used = np.zeros(start.weights.shape, np.bool_)
    used[:WHOLE_EVENT] = totals.seen[:, None] > 0
    used[:WHOLE_EVENT, LENGTH] &= layout.views["many"] | (layout.views["kind"] == BUCKETS)
    used[WHOLE_EVENT, [PRIOR, *(term for _, term in BOOSTERS.values())]] = True
    views, terms = map(np.ascontiguousarray, used.nonzero())
    return DesignColumns(views, terms, start.weights[used])


def _column_of(columns: DesignColumns, term: int) -> int:
    """Where the design has a term for the whole event."""
    return int(np.flatnonzero(columns.terms == term)[-1])


def _empty_design(sample: Sample, events: TrainingSet, compared: int, columns: int) -> Design:
    (members, values, keys), shape = sample.contents(), (len(events.members), compared)
    return Design(
        classes=np.empty(shape, np.int64),
        offsets=np.zeros(shape),
        evidence=np.empty((*shape, columns), np.float32),
        weights=events.weights,
        members=members[events.members],
        values=values[events.members],
        keys=keys,
        shares=np.zeros(len(keys), np.float32),
    )


def _covariance(layout: Layout, columns: DesignColumns) -> Floats:
    families = np.append(layout.views["kind"], -1)[columns.views] * TERMS + columns.terms
    alike, together = families[:, None] == families, np.outer(columns.start, columns.start)
    covariance: Floats = ALONE * np.eye(len(families)) + ALIKE * alike + TOGETHER * together
    return covariance


def _influence(layout: Layout, design: Design, columns: DesignColumns, weights: Floats) -> Floats:
    """How far each field moves the log-odds between the true class and its strongest rival, on average."""
    of_views = slice(np.count_nonzero(columns.views < len(layout.views)))
    fields, firsts = np.unique(layout.views["field"][columns.views[of_views]], return_index=True)
    influence = np.zeros(len(layout.fields))
    if len(fields):
        moves = np.add.reduceat(design.evidence[:, 1, of_views] * weights[of_views], firsts, axis=1)
        influence[fields] = np.average(np.abs(moves), axis=0, weights=design.weights)
    return influence
