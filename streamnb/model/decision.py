"""From scores to an answer: probabilities, the likeliest classes, thresholds and abstention."""

import math

from streamnb.jit.decorators import Floats, Ints, Structs, step
from streamnb.jit.simd import exp, highest, highest_places, mark, total
from streamnb.model.batch import (
    ACTUAL,
    ANSWERED,
    CHANCE_OF_ACTUAL,
    CONFIDENCE,
    IMPOSSIBLE,
    LOW_CONFIDENCE,
    RANKS,
    REASON,
    UNTRAINED,
    WINNER,
)


@step
def decide(
    scores: Floats, marked: Floats, classes: Structs, rules: Structs, known: int, facts: Ints, figures: Floats
) -> int:
    """Fill in one prediction, turning the scores into probabilities. Return the leading class."""
    best = highest(scores)
    for c in range(len(scores)):
        scores[c] = exp(scores[c] - best)
    whole, ranked, chances = total(scores), facts[RANKS:], figures[RANKS:]
    share = 1 / whole if whole > 0 else 0.0
    for c in range(len(scores)):
        scores[c] *= share
        marked[c] = mark(scores[c], c)
    if known < len(scores) or whole == 0:
        for c in range(len(scores)):
            marked[c] = marked[c] if classes[c].events > 0 and whole > 0 else -1.0
    highest_places(marked, ranked)
    for k in range(len(ranked)):
        chances[k] = scores[ranked[k]] if ranked[k] >= 0 else 0.0

    leader, reached = ranked[0], False
    if rules[0].thresholds:
        leader, reached = _leader_by_thresholds(scores, classes)
    reason = UNTRAINED if known < 2 else IMPOSSIBLE if whole == 0 else ANSWERED
    if reason == ANSWERED and not reached and (leader < 0 or scores[leader] < rules[0].min_confidence):
        reason = LOW_CONFIDENCE
    leader = ranked[0] if reason else leader
    facts[WINNER], facts[REASON] = -1 if reason else leader, reason
    figures[CONFIDENCE] = scores[leader] if whole > 0 else 0.0
    figures[CHANCE_OF_ACTUAL] = scores[facts[ACTUAL]] if facts[ACTUAL] >= 0 else 0.0
    return int(leader)


@step
def _leader_by_thresholds(chances: Floats, classes: Structs) -> tuple[int, bool]:
    """The class furthest past its threshold, and True. Failing that, the likeliest that has no threshold, or -1."""
    furthest, ratio, likeliest, chance = -1, 1.0, -1, 0.0
    for c in range(len(chances)):
        if math.isinf(classes[c].threshold):
            if chances[c] > chance:
                likeliest, chance = c, chances[c]
        elif chances[c] >= ratio * classes[c].threshold:
            furthest, ratio = c, chances[c] / classes[c].threshold
    return (furthest, True) if furthest >= 0 else (likeliest, False)


@step
def rival_of(leader: int, chances: Floats, classes: Structs) -> int:
    rival = -1
    for c in range(len(chances)):
        if c != leader and classes[c].events > 0 and (rival < 0 or chances[c] > chances[rival]):
            rival = c
    return rival
