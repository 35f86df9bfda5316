"""Estimates quality from labelled events that hold no answer, by scoring a sample just before it is learned."""

import numpy as np

from streamnb.arrays import Keys, Structs
from streamnb.features.hashing import GOLDEN
from streamnb.model.batch import FIRST_COPY, HELD, SAMPLED, UNTRAINED, Outcome
from streamnb.model.quality.answers import ANSWER, RecentAnswers
from streamnb.model.quality.served import GivenAnswers

MOST_SAMPLES = 20_000
PER_BATCH = 32  # so a backlog, which comes in large batches, pays for few
ALL_OF_THE_FIRST = 2000  # labels; after them the share falls as the model grows


def choose_sample(targets: Structs, updates: int) -> float:
    """Give each event the same chance of being scored, and return how many events each chosen one stands for.

    Multiples of the golden ratio spread the choice evenly, and fall in step with no cycle in the labels.
    """
    chance = max(PER_BATCH / len(targets), ALL_OF_THE_FIRST / (updates + len(targets)))
    if chance >= 1:
        targets["role"] = SAMPLED
        return 1.0
    draws = np.arange(updates, updates + len(targets), dtype=np.uint64) * GOLDEN
    targets["role"][draws < np.uint64(chance * 2**64)] = SAMPLED
    return 1 / chance


class SampledAnswers:
    __slots__ = ("log",)

    def __init__(self) -> None:
        self.log = RecentAnswers(MOST_SAMPLES)

    def add(self, outcome: Outcome, spellings: Keys, winners: Keys, weight: float, given: GivenAnswers | None) -> None:
        """`spellings` and `winners` are the hashes of the batch's spellings and of each prediction's winner.

        Left out are repeats and corrections, which the model has seen, and events that hold their own answer.
        """
        predictions, effects = outcome.predictions, np.take(outcome.effects, outcome.predicted_events)
        is_fair = (effects["copy"] == FIRST_COPY) & (effects["role"] != HELD) & (predictions["reason"] != UNTRAINED)
        if given:
            is_fair &= ~given.holds_one[outcome.predicted_events]
        if not is_fair.any():
            return
        rows, first = np.zeros(is_fair.sum(), ANSWER), self.log.rows()["arrival"][-1] + 1 if len(self.log) else 0
        rows["arrival"], rows["weight"] = np.arange(first, first + len(rows)), weight
        rows["label"] = rows["scored"] = spellings[effects["label"][is_fair]]
        rows["tenant"], rows["winner"] = effects["tenant"][is_fair], winners[is_fair]
        rows["confidence"] = predictions["confidence"][is_fair]
        rows["probability"] = predictions["actual_probability"][is_fair]
        self.log.append(rows)
