"""Estimates quality from labelled events that hold no answer, by scoring a sample just before it is learned."""

import numpy as np

from streamnb.arrays import Structs
from streamnb.features.hashing import GOLDEN
from streamnb.model.batch import FIRST_COPY, HELD, SAMPLED, UNTRAINED, Outcome
from streamnb.model.quality.answers import ANSWER, AnswerLog, class_hash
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
    __slots__ = ("_hashes", "_labels", "log")

    def __init__(self) -> None:
        self.log = AnswerLog(MOST_SAMPLES)
        self._labels: list[str] | None = None  # those that `_hashes` is for

    def add(self, outcome: Outcome, weight: float, given: GivenAnswers | None) -> None:
        """Left out are repeats and corrections, which the model has seen, and events that hold their own answer."""
        events, predictions = outcome.predicted_events, outcome.predictions
        is_fair = (outcome.effects["copy"][events] == FIRST_COPY) & (outcome.effects["role"][events] != HELD)
        is_fair &= predictions["reason"] != UNTRAINED
        predictions = np.compress(is_fair & ~given.holds_one[events] if given else is_fair, predictions)
        if not len(predictions):
            return
        if outcome.labels is not self._labels:  # the last hash is that of NO_CLASS
            self._labels, self._hashes = outcome.labels, np.array([*map(class_hash, outcome.labels), 0], np.uint64)
        rows, first = np.zeros(len(predictions), ANSWER), self.log.rows()["arrival"][-1] + 1 if len(self.log) else 0
        rows["arrival"], rows["weight"] = np.arange(first, first + len(rows)), weight
        rows["label"] = rows["scored"] = self._hashes[predictions["actual"]]
        rows["winner"] = self._hashes[predictions["winner"]]
        rows["confidence"], rows["probability"] = predictions["confidence"], predictions["actual_probability"]
        self.log.append(rows)
