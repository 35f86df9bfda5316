"""Makes a fit from the counts and the sample alone: trains each kind of evidence, and decides how far to trust it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from streamnb.arrays import Floats, Ints, Singles
from streamnb.features.layout import BUCKETS, VALUES, VECTOR, Layout
from streamnb.model.counts.tag_sets import TagSets
from streamnb.model.counts.totals import Totals
from streamnb.model.scratch import ScratchArrays
from streamnb.model.weighted.evidence import LINEAR, PRIOR, TAG_BIAS, TERMS, WHOLE_EVENT
from streamnb.model.weighted.familiarity import UNUSUAL
from streamnb.model.weighted.fit import Fit
from streamnb.model.weighted.linear import NO_LINEAR
from streamnb.model.weighted.sample import Sample
from streamnb.model.weighted.training import svm
from streamnb.model.weighted.training.boosting import Boosting, can_have_trees, held_out_folds
from streamnb.model.weighted.training.design import Design, DesignColumns
from streamnb.model.weighted.training.lda import SHRINKAGES, VectorAnalyses
from streamnb.model.weighted.training.leave_one_out import MAX_COMPARED, LeaveOneOut
from streamnb.model.weighted.training.newton import solve
from streamnb.model.weighted.training.training_set import InSlices, TrainingSet, prune, training_set
from streamnb.model.weighted.words import LENGTH

# The Gaussian prior's variances: of each weight alone, of like weights in different fields, and of all in proportion.
ALONE, ALIKE, TOGETHER = 0.35, 0.25, 2.0
LINEAR_VARIANCE = 4.0
# The same prior for the blend of the scores so far, the trees and the log prior.
BLEND_START, BLEND_VARIANCES = np.array([0.5, 0.5, 0.0]), np.array([0.2, 0.2, 0.1])
# Trees are kept if they save so much of the log loss, and so much more for each. Chance alone seldom gives LEAST_GAIN.
FOREST_PRICE, TREE_PRICE, LEAST_GAIN = 0.005, 0.0003, 4.0

# These bound the time and memory of a fit.
DESIGN_SIZE = 1 << 21  # numbers in a design
MAX_SCORES = 1 << 21  # training events times classes
LEAST_EVENTS = 512
STEADY = 1000.0  # with a half-life, fits are averaged until they rest on about this many events

_BLAS = ThreadpoolController().select(user_api="blas")


class Compared(NamedTuple):
    """Some of the training events, with their design."""

    rows: Ints  # of the training set
    design: Design


def refit(
    in_slices: InSlices, totals: Totals, sample: Sample, tag_sets: TagSets, old: Fit, scratch: ScratchArrays
) -> Fit:
    """It prunes the sample first, which changes that and the classes' floors."""
    prune(sample, in_slices, totals)
    if (totals.classes["events"] > 0).sum() < 2:
        return Fit.starting(scratch.layout)
    with _BLAS.limit(limits=1):  # more threads would only spin
        return _Fitting(in_slices, totals, sample, tag_sets, scratch).fit(old)


class _Fitting:
    def __init__(
        self, in_slices: InSlices, totals: Totals, sample: Sample, tag_sets: TagSets, scratch: ScratchArrays
    ) -> None:
        """All reading of the counts is done here, so that it is over soon."""
        layout, clock, classes = scratch.layout, totals.clock[0], len(totals.classes)
        self._layout, self._totals, self._sample = layout, totals, sample
        self._columns = columns = _columns(layout, totals, sample)
        most = max(MAX_SCORES // classes, LEAST_EVENTS)
        most_compared = min(max(DESIGN_SIZE // len(columns.start) // min(classes, MAX_COMPARED), LEAST_EVENTS), most)
        self._events = events = training_set(sample, totals, most)
        self._is_brief = events.weights.sum() < STEADY and clock["learned"] > 2 * clock["weight"] * clock["scale"]

        self._counts = counts = LeaveOneOut(in_slices, totals, sample.contents(), tag_sets, scratch)
        self._examples = counts.examples(events)
        # Where not all events fit in a design, each class has an equal quota in it.
        some = events if len(events.members) <= most_compared else training_set(sample, totals, most_compared)
        self._compared = Compared(events.rows_of(some.members), counts.design(some, columns))
        self._held_out = None
        if can_have_trees(layout, len(events.members), classes) and not self._is_brief:
            rows = np.flatnonzero(held_out_folds(len(events.members)) >= 0)[:most_compared]
            self._held_out = Compared(rows, counts.design(TrainingSet._make(each[rows] for each in events), columns))

    def fit(self, old: Fit) -> Fit:
        layout, columns, design = self._layout, self._columns, self._compared.design
        fit, fitted, classes = Fit.starting(layout), (columns.views, columns.terms), len(self._totals.classes)
        vectors = VectorAnalyses(layout, self._sample, self._totals, self._counts.targets)
        if not len(self._events.members):
            return fit._replace(discriminants=vectors.discriminants(fit.weights))

        linear, linear_scores = svm.train(self._examples, layout, classes, is_wanted=not self._is_brief)
        for rows, each in filter(None, (self._compared, self._held_out)):
            each.evidence[:, :, self._column_of(LINEAR)] = each.column_of(linear_scores[rows])
            vectors.fill(each, columns, self._events.members[rows])
        weights, support = self._solve(), float(design.weights.sum())
        if not weights[self._column_of(LINEAR)]:
            linear = NO_LINEAR
        if self._is_brief:
            # A short half-life leaves too few events for a sound fit, but how far to trust a view drifts slower.
            earlier = min(old.support, max(STEADY - support, 0.0))
            weights = (support * weights + earlier * old.weights[fitted]) / (support + earlier)
            support += earlier
        fit.weights[fitted] = weights
        fit = Fit(fit.weights, self._influence(weights), support, self._familiar(), linear)
        if self._held_out:
            fit = self._with_trees(fit, self._held_out, weights)
        return fit._replace(discriminants=vectors.discriminants(fit.weights))

    def _solve(self) -> Floats:
        """With very few events in a class, the folds that lack one are biased against its class.

        A negative weight for the linear model would profit from that here and mislead in use, so it is not allowed.
        """
        design, columns, linear = self._compared.design.as_choices(), self._columns, self._column_of(LINEAR)
        weights = solve(design, columns.start, *_covariances(self._layout, columns))
        if weights[linear] < 0:
            design.evidence[:, :, linear] = 0
            weights = solve(design, columns.start, *_covariances(self._layout, columns))
            weights[linear] = 0
        return weights

    def _with_trees(self, fit: Fit, held_out: Compared, weights: Floats) -> Fit:
        """Blend the fit with a forest, if that pays on events which the trees had not seen."""
        rows, design = held_out
        boosting = Boosting(self._examples, self._layout, self._totals.classes["seed"])
        trees, tree_scores = boosting.cross_validate()
        so_far, prior = design.scores(weights) - design.offsets, design.evidence[:, :, self._column_of(PRIOR)]
        evidence = np.stack([so_far, design.column_of(tree_scores[rows]), prior], axis=2, dtype=np.float32)
        # The trees started from the prior, so their part of the blend has one too.
        evidence[:, :, 1] += prior
        blended = design._replace(evidence=evidence).as_choices()
        shares = solve(blended, BLEND_START, np.diag(BLEND_VARIANCES))
        after = blended.log_loss(shares)[0]
        treeless = blended._replace(evidence=blended.evidence[:, :, ::2].copy())
        before = treeless.log_loss(solve(treeless, np.array([1.0, 0.0]), np.diag(BLEND_VARIANCES[::2])))[0]
        if not trees or before - after < max(before * (FOREST_PRICE + TREE_PRICE * trees), LEAST_GAIN):
            return fit

        forest, blended_weights = boosting.train(trees, weight=shares[1]), fit.weights * shares[0]
        blended_weights[WHOLE_EVENT, PRIOR] += shares[1] + shares[2]
        moved = np.average(np.abs(evidence[:, 1, 1] - prior[:, 1]), weights=design.weights) * abs(shares[1])
        influence = fit.influence * abs(shares[0]) + moved * boosting.importance
        return fit._replace(weights=blended_weights, influence=influence, forest=forest)

    def _column_of(self, term: int) -> int:
        """Where a design has a term for the whole event."""
        return int(np.flatnonzero(self._columns.terms == term)[-1])

    def _familiar(self) -> float:
        has_text = ~np.isnan(self._examples.familiarity)
        if not has_text.any():
            return 0.0
        shares, weights = self._examples.familiarity[has_text], self._examples.weights[has_text]
        return float(np.quantile(shares, UNUSUAL, weights=weights, method="inverted_cdf"))

    def _influence(self, weights: Floats) -> Floats:
        """How far each field moves the log-odds between the true class and its strongest rival, on average.

        The linear model's part is shared out in proportion.
        """
        layout, views, design = self._layout, self._columns.views, self._compared.design
        of_views = slice(np.count_nonzero(views < len(layout.views)))
        fields, firsts = np.unique(layout.views["field"][views[of_views]], return_index=True)
        influence, moves = np.zeros(len(layout.fields)), design.evidence[:, 1] * weights
        if len(fields):
            by_field = np.add.reduceat(moves[:, of_views], firsts, axis=1)
            influence[fields] = np.average(np.abs(by_field), axis=0, weights=design.weights)
        of_linear: Singles = np.average(np.abs(moves[:, self._column_of(LINEAR)]), weights=design.weights)
        return influence * (1 + of_linear / influence.sum()) if influence.any() else influence


def _columns(layout: Layout, totals: Totals, sample: Sample) -> DesignColumns:
    """The weights worth fitting: those of the views that have seen anything, and then those for the whole event."""
    start = Fit.starting(layout).weights
    used = np.zeros(start.shape, np.bool_)
    used[:WHOLE_EVENT] = totals.seen[:, None] > 0
    used[:WHOLE_EVENT, LENGTH] &= layout.views["many"] | (layout.views["kind"] == BUCKETS)
    used[np.flatnonzero(layout.views["kind"] == VECTOR), : len(SHRINKAGES)] = np.diff(sample.vector_bounds)[:, None] > 0
    used[WHOLE_EVENT, [PRIOR, LINEAR, TAG_BIAS]] = True, True, totals.clock["has_tags"][0]
    views, terms = map(np.ascontiguousarray, used.nonzero())
    return DesignColumns(views, terms, start[used])


def _covariances(layout: Layout, columns: DesignColumns) -> Iterator[Floats]:
    """The more fields there are, the less each one's weights may stray from the others', or they would fit the noise.

    Among categories a few often decide everything, so for those there is also a prior that leaves each its freedom.
    """
    kinds = np.append(layout.views["kind"], -1)[columns.views]
    fields = len(np.unique(layout.views["field"][columns.views[kinds >= 0]]))
    families = kinds * TERMS + columns.terms
    shared = ALIKE * (families[:, None] == families) + TOGETHER * np.outer(columns.start, columns.start)
    of_whole_event = np.where(columns.terms == PRIOR, ALONE, LINEAR_VARIANCE)
    alone = np.where(kinds >= 0, ALONE / max(fields, 1) ** 1.5, of_whole_event)
    yield shared + np.diag(alone)
    if fields > 2 and VALUES in kinds:
        yield shared + np.diag(np.where(kinds == VALUES, ALONE, alone))
