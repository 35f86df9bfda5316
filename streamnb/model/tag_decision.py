"""From scores to an answer with `multilabel`: each tag's own probability, and the tags that reach their thresholds."""

import math
from typing import Any

from streamnb.arrays import Ints, Structs
from streamnb.jit.decorators import step
from streamnb.jit.simd import sigmoid
from streamnb.model.batch import ANSWERED, NO_CLASS, UNTRAINED
from streamnb.model.counts.tag_sets import EVERY_EVENT, TagSets
from streamnb.model.decision import rank_classes
from streamnb.model.scratch import ScoringScratch

DEFAULT_THRESHOLD = 0.5


@step
def decide_tags(
    scratch: ScoringScratch, classes: Structs, known: int, prediction: Any, ranked: Structs, tags: Ints
) -> None:
    """Fill in one prediction, and list its tags, likeliest first. The winner is the first of them, if there is one."""
    probabilities, scores = scratch.probabilities[: len(classes)], scratch.scores
    for c in range(len(classes)):
        probabilities[c] = sigmoid(scores[c] - scores[EVERY_EVENT]) if known > 1 else 0.0
    rank_classes(scratch, classes, EVERY_EVENT + 1, known == len(classes), True, ranked)

    tags[:], count = NO_CLASS, 0
    for c in range(EVERY_EVENT + 1, len(classes)):
        if probabilities[c] >= (DEFAULT_THRESHOLD if math.isinf(classes[c].threshold) else classes[c].threshold):
            at, count = count, min(count + 1, len(tags))
            while at and probabilities[tags[at - 1]] < probabilities[c]:
                if at < len(tags):
                    tags[at] = tags[at - 1]
                at -= 1
            if at < len(tags):
                tags[at] = c
    prediction.winner, prediction.reason = tags[0], ANSWERED if known > 1 else UNTRAINED
    prediction.confidence = math.nan


@step
def probability_of_set(scratch: ScoringScratch, classes: int, tag_sets: TagSets, number: int) -> float:
    """That the event has just these tags, by the probabilities that were last worked out."""
    probability, at, end = 1.0, tag_sets.rows[number].start + 1, tag_sets.rows[number].end
    for c in range(EVERY_EVENT + 1, classes):
        is_own = at < end and tag_sets.classes[at] == c
        probability *= scratch.probabilities[c] if is_own else 1 - scratch.probabilities[c]
        at += is_own
    return probability
