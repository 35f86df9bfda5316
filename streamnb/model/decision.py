"""From scores to an answer: probabilities, the likeliest classes, thresholds and abstention."""

import math
from typing import Any

from streamnb.arrays import Floats, Structs
from streamnb.jit.decorators import step
from streamnb.jit.simd import NARROW, WIDE, exp, highest, highest_places, mark, total
from streamnb.model.batch import ANSWERED, IMPOSSIBLE, LOW_CONFIDENCE, NO_CLASS, UNTRAINED
from streamnb.model.scratch import ScoringScratch


@step
def decide(scratch: ScoringScratch, classes: Structs, rules: Any, known: int, prediction: Any, ranked: Structs) -> int:
    """Fill in one prediction from the scores, given how many classes are `known` to have events.

    Return the class that the answer is about: the winner, or in an abstention the likeliest.
    """
    probabilities = scratch.probabilities[: len(classes)]
    is_possible = _softmax(scratch.scores[: len(classes)], probabilities)
    rank_classes(scratch, classes, 0, is_possible and known == len(classes), is_possible, ranked)

    leader, reached = ranked[0].label, False
    if rules.has_thresholds:
        leader, reached = _leader_by_thresholds(probabilities, classes)
    reason = UNTRAINED if known < 2 else ANSWERED if is_possible else IMPOSSIBLE
    if reason == ANSWERED and not reached and (leader == NO_CLASS or probabilities[leader] < rules.min_confidence):
        reason = LOW_CONFIDENCE
    leader = ranked[0].label if reason else leader
    prediction.winner, prediction.reason = NO_CLASS if reason else leader, reason
    prediction.confidence = probabilities[leader] if is_possible else 0.0
    prediction.actual_probability = probabilities[prediction.actual] if prediction.actual != NO_CLASS else 0.0
    return int(leader)


@step
def rival_of(leader: int, probabilities: Floats, classes: Structs) -> int:
    rival = NO_CLASS
    for c in range(len(classes)):
        if c != leader and classes[c].events > 0 and (rival == NO_CLASS or probabilities[c] > probabilities[rival]):
            rival = c
    return rival


@step
def _softmax(scores: Floats, probabilities: Floats) -> bool:
    """Return whether any class is possible. If none is, every probability is zero."""
    best = highest(scores)
    for c in range(len(scores)):
        probabilities[c] = exp(scores[c] - best)
    whole = total(probabilities)
    share = 1 / whole if whole > 0 else 0.0
    for c in range(len(scores)):
        probabilities[c] *= share
    return whole > 0


@step
def rank_classes(
    scratch: ScoringScratch, classes: Structs, first: int, lists_all: bool, lists_any: bool, ranked: Structs
) -> None:
    """List the likeliest of the classes that have events, from the number `first` on."""
    # Padding to whole vectors spares the search a scalar loop after the vector one.
    probabilities, count = scratch.probabilities, len(classes)
    marked = scratch.marked[: count if count <= NARROW else -(-count // WIDE) * WIDE]
    for c in range(len(marked)):
        marked[c] = mark(probabilities[c], c) if c < count else -1.0
    if not lists_all:
        for c in range(count):
            marked[c] = marked[c] if classes[c].events > 0 and lists_any else -1.0
    for c in range(min(first, count)):
        marked[c] = -1.0
    highest_places(marked, ranked["label"])
    for k in range(len(ranked)):
        ranked[k].probability = probabilities[ranked[k].label] if ranked[k].label != NO_CLASS else 0.0


@step
def _leader_by_thresholds(probabilities: Floats, classes: Structs) -> tuple[int, bool]:
    """The class furthest past its threshold, and True. Failing that, the likeliest that has no threshold, if any."""
    furthest, ratio, likeliest, highest_probability = NO_CLASS, 1.0, NO_CLASS, 0.0
    for c in range(len(classes)):
        if math.isinf(classes[c].threshold):
            if probabilities[c] > highest_probability:
                likeliest, highest_probability = c, probabilities[c]
        elif probabilities[c] >= ratio * classes[c].threshold:
            furthest, ratio = c, probabilities[c] / classes[c].threshold
    return (likeliest, False) if furthest == NO_CLASS else (furthest, True)
