"""From scores to an answer: probabilities, the likeliest classes, thresholds and abstention."""

from typing import NamedTuple

import numpy as np

from streamnb.kernels import Floats, Ints, Structs, step
from streamnb.model.arithmetic import exp, highest, total
from streamnb.model.batch import ANSWERED, IMPOSSIBLE, LOW_CONFIDENCE, UNTRAINED

ROW, WINNER, REASON, LEARNED, ACTUAL = range(5)
CONFIDENCE, CHANCE_OF_ACTUAL = range(2)


class Results(NamedTuple):
    facts: Ints  # [:, prediction]
    figures: Floats  # [:, prediction]
    classes: Ints  # [prediction, rank]
    probabilities: Floats


def empty_results(count: int, top: int) -> tuple[Ints, Floats, Ints, Floats]:
    return (
        np.empty((5, count), np.int64),
        np.empty((2, count)),
        np.empty((count, top), np.int64),
        np.empty((count, top)),
    )


@step
def decide(
    scores: Floats, classes: Structs, rules: Structs, known: int, actual: int, results: Results, i: int
) -> tuple[int, int]:  # fmt: skip
    """Fill in prediction i, turning the scores into unnormalised chances. Return the leading class and the reason."""
    best = highest(scores)
    for c in range(len(scores)):
        scores[c] = exp(scores[c] - best)
    whole, ranked, chances = total(scores), results.classes[i], results.probabilities[i]
    for k in range(len(ranked)):
        ranked[k], chances[k] = -1, -1.0

    least = -1.0
    for c in range(len(scores) if whole > 0 else 0):
        if scores[c] > least and classes[c].events > 0:
            k = len(ranked) - 1
            while k and scores[c] > chances[k - 1]:
                ranked[k], chances[k], k = ranked[k - 1], chances[k - 1], k - 1
            ranked[k], chances[k] = c, scores[c]
            least = chances[-1]
    for k in range(len(ranked)):
        chances[k] = chances[k] / whole if ranked[k] >= 0 else 0.0

    leader, strongest = -1, 1.0
    for c in range(len(scores) if rules[0].thresholds and whole > 0 else 0):
        if scores[c] / whole >= strongest * classes[c].threshold:  # of several that reach theirs, the furthest wins
            leader, strongest = c, scores[c] / whole / classes[c].threshold

    reason = UNTRAINED if known < 2 else IMPOSSIBLE if whole == 0 else ANSWERED
    if leader < 0:
        leader = ranked[0]
        reason = LOW_CONFIDENCE if reason == ANSWERED and chances[0] < rules[0].min_confidence else reason
    results.facts[WINNER, i], results.facts[REASON, i], results.facts[ACTUAL, i] = (
        -1 if reason else leader,
        reason,
        actual,
    )
    results.figures[CONFIDENCE, i] = scores[leader] / whole if whole > 0 else 0.0
    results.figures[CHANCE_OF_ACTUAL, i] = scores[actual] / whole if whole > 0 and actual >= 0 else 0.0
    return leader, reason


@step
def rival_of(leader: int, chances: Floats, classes: Structs) -> int:
    rival = -1
    for c in range(len(chances)):
        if c != leader and classes[c].events > 0 and (rival < 0 or chances[c] > chances[rival]):
            rival = c
    return rival
