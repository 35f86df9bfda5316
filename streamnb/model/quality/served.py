"""Reads the answers that labelled events were really given, and follows their labels through corrections."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Flags, Ints, Keys, Structs
from streamnb.features.hashing import seed
from streamnb.limits import MAX_LABEL_LENGTH, MAX_TAGS
from streamnb.model.batch import HELD, LATER_COPY, UNUSED, Batch
from streamnb.model.labels import class_hash
from streamnb.model.quality.answers import ANSWER, NO_ANSWER, RecentAnswers
from streamnb.model.targets import Targets
from streamnb.records import rising_ticks
from streamnb.values import fold, spell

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
        self.log, self.arrivals = RecentAnswers(MOST_ANSWERS), dict[str, int]()

    def add(self, batch: Batch, table: Structs, spellings: Keys, given: GivenAnswers | None) -> None:
        """`table` has the batch's targets, once it is learned, and `spellings` the hashes of its spellings."""
        if not (given or len(self.log)):
            return
        was_learned = (table["copy"] != UNUSED) & (table["role"] != HELD)
        holds_one = given.holds_one & was_learned if given else np.zeros(len(table), np.bool_)
        is_noted = holds_one | (was_learned & (table["copy"] == LATER_COPY) & (table["identity"] != 0))
        if not is_noted.any():
            return
        noted = np.compress(is_noted, table)
        rows = np.zeros(len(noted), ANSWER)
        rows["identity"], rows["label"], rows["arrival"] = noted["identity"], noted["standing"], NO_ANSWER
        rows["tenant"] = noted["tenant"]
        if given and holds_one.any():
            answered, answers = holds_one[is_noted], given.answers[was_learned[given.holds_one]]
            for name in GIVEN.names or ():
                rows[name][answered] = answers[name]
            rows["arrival"][answered] = self._arrive(batch.source, noted["timestamp"][answered])
            rows["previous"], rows["weight"] = np.where(noted["identity"], 0, spellings[noted["previous"]]), 1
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


def read_answers(predictions: Sequence[Any], targets: Targets, aliases: Mapping[str, str]) -> GivenAnswers:
    """Each is a prediction as the worker writes it, or only its label. Anything else is no answer, and no problem."""
    labels = map(targets.texts.__getitem__, targets.table["label"].tolist())
    renamed = (_with_new_names(prediction, aliases) for prediction in predictions) if aliases else predictions
    return _given(list(map(_read_answer, renamed, labels)))


def read_tag_answers(
    predictions: Sequence[Any], hash_of_set: Callable[[Iterable[str]], int], aliases: Mapping[str, str]
) -> GivenAnswers:
    """Each is a prediction as the worker writes it, or only its list of tags.

    It need not list every tag's probability, so there is no log loss.
    """

    def read(prediction: Any) -> tuple[int, int, float, float] | None:
        is_whole = type(prediction) is dict
        tags = prediction.get("labels") if is_whole else prediction
        if type(tags) is not list or len(tags) > MAX_TAGS or any(_hash_of(tag) <= 0 for tag in tags):
            return None
        names = {fold(name): name for name in (_new_name(spell(tag), aliases) for tag in tags)}
        return 0 if is_whole and prediction.get("reason") else hash_of_set(names.values()), 0, math.nan, math.nan

    return _given(list(map(read, predictions)))


def _given(answers: list[tuple[int, int, float, float] | None]) -> GivenAnswers:
    holds_one = np.fromiter(map(bool, answers), np.bool_, len(answers))
    return GivenAnswers(holds_one, np.array(list(compress(answers, answers)), GIVEN))


def _with_new_names(prediction: Any, aliases: Mapping[str, str]) -> Any:
    """An answer may have been given before its classes were renamed or merged."""
    if type(prediction) is not dict:
        return _new_name(prediction, aliases)
    renamed = prediction | {"label": _new_name(prediction.get("label", ()), aliases)}
    if type(listed := prediction.get("probabilities")) is dict:
        merged = renamed["probabilities"] = dict[str, float]()
        for name, probability in listed.items():
            name = _new_name(name, aliases)
            merged[name] = min(merged.get(name, 0.0) + _probability(probability), 1.0)
        if type(renamed["label"]) is str and renamed["label"] in merged:
            renamed["confidence"] = merged[renamed["label"]]
    return renamed


def _new_name(label: Any, aliases: Mapping[str, str]) -> Any:
    return aliases.get(fold(spell(label)), label) if _hash_of(label) > 0 else label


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
