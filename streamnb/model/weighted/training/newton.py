"""Finds the weights with the least log loss on the sample, held toward their starting values."""

import math

import numpy as np

from streamnb.arrays import Floats
from streamnb.jit.decorators import kernel
from streamnb.model.weighted.training.design import Design

MOST_STEPS = 12
CLOSE_ENOUGH = 0.05  # in log-likelihood, summed over the sample


def solve(design: Design, start: Floats, *covariances: Floats) -> Floats:
    """The likeliest weights under a Gaussian prior around `start`.

    Of several priors, it takes the one with the highest marginal likelihood, by Laplace's approximation.
    """
    weights, solutions = start, []
    for covariance in covariances:
        weights, loss, hessian = _descend(design, weights, start, np.linalg.inv(covariance) / 2)
        occam_factor = np.linalg.slogdet(np.eye(len(start)) + covariance @ hessian)[1] / 2
        solutions.append((loss + occam_factor, weights))
    return min(solutions, key=lambda solution: solution[0])[1]


def _descend(design: Design, weights: Floats, start: Floats, half_precision: Floats) -> tuple[Floats, float, Floats]:
    """Newton's method, halving a step that overshoots. Also return the loss, and the Hessian of its data term."""

    def assess(trial: Floats) -> tuple[float, Floats]:
        loss, probabilities = design.log_loss(trial)
        return loss + float((trial - start) @ half_precision @ (trial - start)), probabilities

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
    return weights, loss, hessian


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
