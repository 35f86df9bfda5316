"""Finds the weights with the least log loss on the sample, held toward their starting values."""

import math

import numpy as np
from threadpoolctl import ThreadpoolController

from streamnb.jit.decorators import Floats, kernel
from streamnb.model.weighted.design import Design, softmax

MOST_STEPS = 12
CLOSE_ENOUGH = 0.05  # in log-likelihood, summed over the sample

_BLAS = ThreadpoolController().select(user_api="blas")


def solve(design: Design, weights: Floats, start: Floats, covariance: Floats) -> Floats:
    """The likeliest weights under a Gaussian prior around `start`, searching from `weights`."""
    with _BLAS.limit(limits=1):  # more threads would only spin
        return _descend(design, weights, start, np.linalg.inv(covariance) / 2)


def _descend(design: Design, weights: Floats, start: Floats, stiffness: Floats) -> Floats:
    """Newton's method, halving a step that overshoots."""

    def assess(trial: Floats) -> tuple[float, Floats]:
        chances = softmax(design.scores(trial))
        loss = -(design.weights * np.log(chances[:, 0] + 1e-300)).sum()
        return loss + (trial - start) @ stiffness @ (trial - start), chances

    loss, chances = assess(weights)
    for _ in range(MOST_STEPS):
        slope, curvature = _derivatives(design, chances)
        slope += 2 * stiffness @ (weights - start)
        move = np.linalg.solve(curvature + 2 * stiffness, slope)
        if move @ slope < CLOSE_ENOUGH:
            break
        for _ in range(30):
            after, chances = assess(weights - move)
            if after <= loss:
                break
            move /= 2
        else:
            break
        weights, loss = weights - move, after
    return weights


@kernel
def _derivatives(design: Design, chances: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the evidence under the model's chances. The true class's evidence is zero."""
    events, width, columns = design.evidence.shape
    slope, curvature, mean, gap = np.zeros(columns), np.zeros((columns, columns)), np.empty(columns), np.empty(columns)
    for i in range(events):
        mean[:] = 0.0
        for k in range(1, width):
            for d in range(columns):
                mean[d] += chances[i, k] * design.evidence[i, k, d]
        for d in range(columns):
            slope[d] += design.weights[i] * mean[d]
        doubt = 1 - chances[i, 0]
        if doubt <= 1e-5:  # what is skipped, here and below, would not change the step
            continue
        for k in range(width):
            if k == 0 or chances[i, k] > doubt / 200:
                for d in range(columns):
                    gap[d] = (design.evidence[i, k, d] - mean[d]) * math.sqrt(design.weights[i] * chances[i, k])
                for d in range(columns):
                    row, factor = curvature[d], gap[d]
                    for e in range(d + 1):
                        row[e] += factor * gap[e]
    for d in range(columns):
        for e in range(d):
            curvature[e, d] = curvature[d, e]
    return slope, curvature
