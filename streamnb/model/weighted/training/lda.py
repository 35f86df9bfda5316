"""Linear discriminant analysis of the vectors in the sample.

The covariance that the classes share is shrunk toward each coordinate's own variance, as if by so many events with no
correlations. How far is best depends on the vectors, so each degree of shrinkage is a term with a weight of its own.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Singles, Structs
from streamnb.features.layout import VECTOR, Layout
from streamnb.model.counts.totals import Totals
from streamnb.model.weighted.sample import Sample
from streamnb.model.weighted.training.design import Design, DesignColumns
from streamnb.model.weighted.vectors import NO_DISCRIMINANTS, Discriminants

SHRINKAGES = (1 / 32, 1 / 2, 8.0)  # in events, for each coordinate


class VectorAnalyses:
    """One for each field that has a vector."""

    def __init__(self, layout: Layout, sample: Sample, totals: Totals, targets_of: Callable[[Structs], Flags]) -> None:
        members, _, _, vectors = sample.contents()
        weights = members["weight"] * (members["own"] > 0) * totals.clock["scale"][0]
        self._bounds, self._classes = sample.vector_bounds, len(totals.classes)
        self._views = np.flatnonzero(layout.views["kind"] == VECTOR)
        self._by_slot: dict[int, Lda | TagRegression] = {}
        for slot, (start, end) in enumerate(pairwise(self._bounds) if len(members) else ()):
            if end > start and totals.clock["has_tags"][0]:
                self._by_slot[slot] = TagRegression(vectors[:, start:end], targets_of(members), weights)
            elif end > start:
                self._by_slot[slot] = Lda(vectors[:, start:end], members["label"], weights, self._classes)

    def fill(self, design: Design, columns: DesignColumns, members: Ints) -> None:
        """Fill in their columns of the design, whose events are these members."""
        for slot, analysis in self._by_slot.items():
            evidence = analysis.left_out(members, design.classes)
            design.evidence[:, :, columns.views == self._views[slot]] = evidence - evidence[:, :1]

    def discriminants(self, weights: Floats) -> Discriminants:
        if not self._by_slot:
            return NO_DISCRIMINANTS
        centre = np.zeros(self._bounds[-1], np.float32)
        coefficients = np.zeros((self._classes, len(centre)), np.float32)
        intercepts = np.zeros((self._classes, len(self._views)), np.float32)
        for slot, analysis in self._by_slot.items():
            own = slice(self._bounds[slot], self._bounds[slot + 1])
            centre[own] = analysis.centre
            coefficients[:, own], intercepts[:, slot] = analysis.discriminants(weights[self._views[slot]])
        return Discriminants(self._bounds, centre, coefficients, intercepts)


class Lda:
    """`vectors` has a row for each member of the sample, which starts with NaN if the member has none."""

    def __init__(self, vectors: Singles, labels: Ints, weights: Floats, classes: int) -> None:
        self._labels, length = labels, vectors.shape[1]
        self._weights, self.centre, self._scales, residuals = _standardise(vectors, weights)
        self._sizes, self._means = np.bincount(labels, self._weights, classes), np.zeros((classes, length))
        for c in np.flatnonzero(self._sizes):
            own = np.flatnonzero(labels == c)
            self._means[c] = self._weights[own] @ residuals[own] / self._sizes[c]
            residuals[own] -= self._means[c]
        self._variances, self._axes = _principal_axes(residuals * np.sqrt(self._weights, dtype=np.float32)[:, None])
        self._residuals = residuals @ self._axes  # they lie wholly along the axes
        self._ridges = [shrinkage * length for shrinkage in SHRINKAGES]

        # Without a member: how much further its class's mean is from it, and that mean's variance. Zero if it is alone.
        squares, rest = np.bincount(labels, self._weights**2, classes), self._sizes[labels] - self._weights
        rest[rest <= 1e-6 * self._weights] = math.inf
        self._stretches, self._rest_variances = (
            self._sizes[labels] / rest,
            (squares[labels] - self._weights**2) / rest**2,
        )
        self._mean_variances = squares / np.maximum(self._sizes**2, 1e-300)
        self._noise = {ridge: self._find_noise(ridge) for ridge in self._ridges}

    def discriminants(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each class's coefficients for a centred vector, and its intercept, with the terms weighted and added up."""
        coefficients, intercepts = np.zeros_like(self._means), np.zeros(len(self._means))
        for weight, ridge in zip(weights, self._ridges, strict=False):
            directions, scale = self._directions(ridge), weight * self._scale(ridge)
            coefficients += scale * directions * self._scales
            intercepts -= scale / 2 * ((directions * self._means).sum(1) - self._noise[ridge] * self._mean_variances)
        return coefficients, intercepts

    def left_out(self, members: Ints, classes: Ints) -> Floats:
        """The evidence for the classes [event, k], of which the first is the member's own, as [event, k, term].

        Leaving a member out moves its class's mean, and changes the scatter by a matrix of rank one, whose effect on
        the inverse is given by the Sherman-Morrison formula.
        """
        labels, weights, residuals = self._labels[members], self._weights[members], self._residuals[members]
        stretch, terms = self._stretches[members], []
        for ridge in self._ridges:
            # Each product here is under the inverse of the shrunk scatter.
            directions, (own_length, remaining) = self._directions(ridge), self._own_lengths(members, ridge)
            with_means = np.take_along_axis(residuals @ (directions @ self._axes).T, classes, axis=1)
            of_means = directions.astype(np.float32) @ self._means.T.astype(np.float32)
            across = own_length[:, None] + with_means[:, :1] - with_means  # the residual times the way to each mean
            between = (
                of_means[labels, labels, None] + of_means[classes, classes] - 2 * of_means[labels[:, None], classes]
            )
            distances = (
                2 * across - own_length[:, None] + between + (weights * stretch / remaining)[:, None] * across**2
            )
            distances -= self._noise[ridge] * self._mean_variances[classes]
            own = stretch**2 * own_length / remaining - self._noise[ridge] * self._rest_variances[members]
            distances[:, 0] = np.where(stretch > 0, own, of_means[labels, labels])
            terms.append(-self._scale(ridge) / 2 * distances * (weights > 0)[:, None])
        return np.stack(terms, axis=2)

    def _own_lengths(self, members: Ints, ridge: float) -> tuple[Floats, Floats]:
        """The squared lengths of the members' residuals, and the denominators of the Sherman-Morrison formula."""
        lengths = np.square(self._residuals[members]) @ (1 / (self._variances + ridge))
        return lengths, np.maximum(1 - self._weights[members] * self._stretches[members] * lengths, 1e-6)

    def _find_noise(self, ridge: float) -> float:
        """The squared distance of a new vector from its class's true mean.

        The mean of n vectors is off by an nth of that, which would count against a small class, and is taken back.
        """
        if not len(members := np.flatnonzero(self._stretches * self._weights)):
            return 0.0
        lengths, remaining = self._own_lengths(members, ridge)
        distances = self._stretches[members] ** 2 * lengths / remaining / (1 + self._rest_variances[members])
        return float(np.average(distances, weights=self._weights[members]))

    def _directions(self, ridge: float) -> Floats:
        """The classes' means, times the inverse of the shrunk scatter."""
        along_axes = self._means @ self._axes * (self._variances / (self._variances + ridge))
        directions: Floats = (self._means - along_axes @ self._axes.T) / ridge
        return directions

    def _scale(self, ridge: float) -> float:
        """From a scatter to a covariance. As with words, the evidence is divided by the root of how many there are."""
        events = max(self._sizes.sum() - np.count_nonzero(self._sizes), 0.0)
        return float((events + ridge) / math.sqrt(len(self.centre)))


class TagRegression:
    """Tags overlap, so each is told from the rest by ridge regression, which for two classes is the same analysis."""

    def __init__(self, vectors: Singles, targets: Flags, weights: Floats) -> None:
        self._weights, self.centre, self._scales, rows = _standardise(vectors, weights)
        self._variances, self._axes = _principal_axes(rows * np.sqrt(self._weights, dtype=np.float32)[:, None])
        shares = (self._weights @ targets / max(self._weights.sum(), 1e-300)).astype(np.float32)
        self._targets = (targets - shares) * 2 / np.sqrt(np.maximum(shares * (1 - shares), 1e-3))
        self._rows, self._ridges = rows @ self._axes, [shrinkage * vectors.shape[1] for shrinkage in SHRINKAGES]
        self._products = (self._rows.T * self._weights.astype(np.float32)) @ self._targets  # [axis, class]

    def discriminants(self, weights: Floats) -> tuple[Floats, Floats]:
        shrunk = sum(weight / (self._variances + ridge) for weight, ridge in zip(weights, self._ridges, strict=False))
        return (self._products.T * shrunk) @ self._axes.T * self._scales, np.zeros(self._targets.shape[1])

    def left_out(self, members: Ints, classes: Ints) -> Floats:
        """As for Lda. A member's own part in its prediction is its leverage."""
        rows, targets, terms = self._rows[members], np.take_along_axis(self._targets[members], classes, axis=1), []
        for ridge in self._ridges:
            scaled = rows / (self._variances + ridge)
            leverage = np.minimum(self._weights[members] * (scaled * rows).sum(1), 1 - 1e-6)[:, None]
            predicted = np.take_along_axis(scaled @ self._products, classes, axis=1)
            terms.append((predicted - leverage * targets) / (1 - leverage) * (self._weights[members] > 0)[:, None])
        return np.stack(terms, axis=2)


def _standardise(vectors: Singles, weights: Floats) -> tuple[Floats, Singles, Floats, Singles]:
    """The weights, which are zero where there is no vector, each coordinate's centre and scale, and the new rows."""
    is_present = ~np.isnan(vectors[:, 0]) & (weights > 0)
    weights = weights * is_present
    shares = (weights / max(weights.sum(), 1e-300)).astype(np.float32)
    rows = np.where(is_present[:, None], vectors, np.float32(0))
    centre = shares @ rows
    rows -= centre
    deviations = np.sqrt(np.einsum("i,id,id->d", shares, rows, rows, dtype=np.float64))
    varies = deviations > np.maximum(1e-5 * np.abs(centre), 1e-30)  # by more than rounding
    scales = np.divide(1, deviations, out=np.zeros(len(centre)), where=varies)
    rows *= scales.astype(np.float32)
    return weights, centre, scales, rows


def _principal_axes(rows: Singles) -> tuple[Floats, Singles]:
    """The eigenvalues and eigenvectors of the rows' scatter, by way of the smaller of their two Gram matrices."""
    is_tall = len(rows) >= rows.shape[1]
    values, vectors = np.linalg.eigh(rows.T @ rows if is_tall else rows @ rows.T)
    kept = values > max(1e-6 * values[-1], 1e-6)
    values, vectors = values[kept], vectors[:, kept]
    return values.astype(np.float64), vectors if is_tall else rows.T @ vectors / np.sqrt(values)
