"""Reads the answers that labelled events were really given, and follows their labels through corrections."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Flags, Ints, Structs
from streamnb.features.hashing import seed
from streamnb.limits import MAX_LABEL_LENGTH
from streamnb.model.batch import HELD, LATER_COPY, UNUSED, Batch
from streamnb.model.quality.answers import ANSWER, NO_ANSWER, AnswerLog, class_hash
from streamnb.model.targets import Targets
from streamnb.records import rising_ticks
from streamnb.values import spell

MOST_ANSWERS = 200_000
SOURCE_BITS = 10  # of an arrival, which break ties between partitions

GIVEN = np.dtype([(name, ANSWER[name]) for name in ("winner", "scored", "confidence", "probability")])
NOT_A_LABEL = -1


class GivenAnswers(NamedTuple):
    holds_one: Flags  # [event]
    answers: Structs  # of type GIVEN, for each event that holds one


class ServedAnswers:
    """`arrivals` has the tick of each partition's latest answer."""

    __slots__ = ("arrivals", "log")

    def __init__(self) -> None:
        self.log, self.arrivals = AnswerLog(MOST_ANSWERS), dict[str, int]()

    def add(self, batch: Batch, targets: Targets, given: GivenAnswers | None) -> None:
        """Call this once the batch is learned, so that each event's standing label is known."""
        if not (given or len(self.log)):
            return
        table = targets.table
        was_learned = (table["copy"] != UNUSED) & (table["role"] != HELD)
        holds_one = given.holds_one & was_learned if given else np.zeros(len(table), np.bool_)
        is_noted = holds_one | (was_learned & (table["copy"] == LATER_COPY) & (table["identity"] != 0))
        if not is_noted.any():
            return
        noted = np.compress(is_noted, table)
        rows = np.zeros(len(noted), ANSWER)
        rows["identity"], rows["label"], rows["arrival"] = noted["identity"], noted["standing"], NO_ANSWER
        if given and holds_one.any():
            answered, answers = holds_one[is_noted], given.answers[was_learned[given.holds_one]]
            for name in GIVEN.names or ():
                rows[name][answered] = answers[name]
            rows["arrival"][answered] = self._arrive(batch.source, noted["timestamp"][answered])
            hashes = np.array([0, *map(class_hash, targets.texts[1:])], np.uint64)
            rows["previous"], rows["weight"] = np.where(noted["identity"], 0, hashes[noted["previous"]]), 1
        self.log.append(rows)

    def _arrive(self, source: str, timestamps: Ints) -> Ints:
        """Numbers that rise with a partition's offsets, and follow its latest timestamp. Every replica gets the same.

        Timestamps alone will not do. The join gives a label its event's, so a class whose labels come early would
        crowd out the others.
        """
        ticks = rising_ticks(timestamps, self.arrivals.get(source, 0))
        self.arrivals[source] = int(ticks[-1])
        arrivals: Ints = ticks << SOURCE_BITS | seed(source) % (1 << SOURCE_BITS)
        return arrivals


def read_answers(predictions: Sequence[Any], targets: Targets) -> GivenAnswers:
    """Each is a prediction as the worker writes it, or only its label. Anything else is no answer, and no problem."""
    labels = map(targets.texts.__getitem__, targets.table["label"].tolist())
    answers = list(map(_read_answer, predictions, labels))
    holds_one = np.fromiter(map(bool, answers), np.bool_, len(answers))
    return GivenAnswers(holds_one, np.array(list(compress(answers, answers)), GIVEN))


def _read_answer(prediction: Any, label: str) -> tuple[int, int, float, float] | None:
    if type(prediction) is not dict:
        winner = _hash_of(prediction)
        return (winner, 0, math.nan, 0.0) if winner > 0 else None
    winner = _hash_of(prediction.get("label", ()))
    if winner == NOT_A_LABEL:
        return None
    confidence = _probability(prediction.get("confidence")) if winner else math.nan
    listed = prediction.get("probabilities")
    if type(listed) is not dict or not label:
        return winner, 0, confidence, 0.0
    scored = _hash_of(label)
    return winner, scored, confidence, _probability(listed[label]) if label in listed else _unlisted(listed, scored)


def _unlisted(listed: dict[str, Any], scored: int) -> float:
    """The probability of a class under another spelling, or else the most that it can have had."""
    probabilities = {_hash_of(name): _probability(value) for name, value in listed.items()}
    least, rest = min(probabilities.values(), default=0.0), max(1 - sum(probabilities.values()), 0.0)
    return probabilities.get(scored, min(least, rest))


def _probability(value: Any) -> float:
    return value if type(value) in (float, int) and 0 <= value <= 1 else math.nan


def _hash_of(label: Any) -> int:
    """Zero for no label."""
    if type(label) is str:
        return _hash_of_text(label) if len(label) <= MAX_LABEL_LENGTH else NOT_A_LABEL
    if type(label) in (int, bool) or (type(label) is float and label.is_integer()):
        return _hash_of_text(spell(label))
    return 0 if label is None else NOT_A_LABEL


@lru_cache(4096)
def _hash_of_text(label: str) -> int:
    return class_hash(label.strip()) if label.strip() else 0
