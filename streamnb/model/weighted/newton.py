"""Finds the weights with the least log loss on the sample, held toward their starting values."""

import math

import numpy as np
from threadpoolctl import ThreadpoolController

from streamnb.arrays import Floats
from streamnb.jit.decorators import kernel
from streamnb.model.weighted.design import Design, softmax

MOST_STEPS = 12
CLOSE_ENOUGH = 0.05  # in log-likelihood, summed over the sample

_BLAS = ThreadpoolController().select(user_api="blas")


def solve(design: Design, weights: Floats, start: Floats, covariance: Floats) -> Floats:
    """The likeliest weights under a Gaussian prior around `start`, searching from `weights`."""
    with _BLAS.limit(limits=1):  # more threads would only spin
        return _descend(design, weights, start, np.linalg.inv(covariance) / 2)


def _descend(design: Design, weights: Floats, start: Floats, half_precision: Floats) -> Floats:
    """Newton's method, halving a step that overshoots. `half_precision` is half the prior's precision matrix."""

    def assess(trial: Floats) -> tuple[float, Floats]:
        probabilities = softmax(design.scores(trial))
        loss = -(design.weights * np.log(probabilities[:, 0] + 1e-300)).sum()
        return loss + (trial - start) @ half_precision @ (trial - start), probabilities

    loss, probabilities = assess(weights)
    for _ in range(MOST_STEPS):
        gradient, hessian = _derivatives(design, probabilities)
        gradient += 2 * half_precision @ (weights - start)
        move = np.linalg.solve(hessian + 2 * half_precision, gradient)
        if move @ gradient < CLOSE_ENOUGH:
            break
        for _ in range(30):
            after, probabilities = assess(weights - move)
            if after <= loss:
                break
            move /= 2
        else:
            break
        weights, loss = weights - move, after
    return weights


@kernel
def _derivatives(design: Design, probabilities: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the evidence under the model's probabilities. The true class's evidence is zero."""
    events, width, columns = design.evidence.shape
    gradient, hessian, mean, gap = np.zeros(columns), np.zeros((columns, columns)), np.empty(columns), np.empty(columns)
    for i in range(events):
        mean[:] = 0.0
        for k in range(1, width):
            for d in range(columns):
                mean[d] += probabilities[i, k] * design.evidence[i, k, d]
        for d in range(columns):
            gradient[d] += design.weights[i] * mean[d]
        wrong = 1 - probabilities[i, 0]
        if wrong <= 1e-5:  # what is skipped, here and below, would not change the step
            continue
        for k in range(width):
            if k == 0 or probabilities[i, k] > wrong / 200:
                for d in range(columns):
                    gap[d] = (design.evidence[i, k, d] - mean[d]) * math.sqrt(design.weights[i] * probabilities[i, k])
                for d in range(columns):
                    row, factor = hessian[d], gap[d]
                    for e in range(d + 1):
                        row[e] += factor * gap[e]
    for d in range(columns):
        for e in range(d):
            hessian[e, d] = hessian[d, e]
    return gradient, hessian
