"""What a Classifier answers: one prediction, many, or many with gaps where events were bad."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple, cast, overload

import numpy as np

from streamnb.errors import BadEvent, Problem
from streamnb.model.batch import NO_CLASS, REASONS, Because, Outcome, TagBecause
from streamnb.model.single import RankedClasses

NO_ANSWER = -1  # as an index, it takes the None that follows the labels


class Prediction(NamedTuple):
    label: Any  # in the type that it was learned with. None is an abstention
    confidence: float
    probabilities: dict[Any, float]  # likeliest first
    reason: str | None  # why it abstained: "untrained", "low_confidence" or "impossible"
    learned: int
    because: list[Because]


class TagPrediction(NamedTuple):
    """The answer of a classifier with `multilabel`."""

    labels: list[Any]  # the tags that reach their thresholds, likeliest first
    probabilities: dict[Any, float]  # likeliest first, and each independent of the others
    reason: str | None  # "untrained" if it knows no tag
    learned: int
    because: list[TagBecause]


class Predictions(Sequence[Prediction]):
    """One prediction for each event. Each is built when it is asked for, so `labels` alone is much the fastest."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        self._outcomes = outcomes
        self._starts = np.cumsum([0, *(len(outcome.predictions) for outcome in outcomes)])

    @cached_property
    def labels(self) -> list[Any]:
        return list(chain.from_iterable(map(_winners, self._outcomes)))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
        places = range(len(self))[index]
        if isinstance(places, range):
            return [self[place] for place in places]
        chunk = int(self._starts.searchsorted(places, "right")) - 1
        row = places - self._starts[chunk]
        prediction: Prediction = next(_predictions(self._outcomes[chunk], slice(row, row + 1)))
        return prediction

    def __iter__(self) -> Iterator[Prediction]:
        return chain.from_iterable(_predictions(outcome, slice(None)) for outcome in self._outcomes)


class PartialPredictions(Sequence[Prediction | None]):
    """One item for each event: its prediction, or None if it is among the `refused`."""

    def __init__(self, answered: Predictions, refused: Collection[int]) -> None:
        self._answered = answered
        is_answered = ~np.isin(np.arange(len(answered) + len(refused)), list(refused))
        self._places = np.where(is_answered, np.cumsum(is_answered) - 1, NO_ANSWER)  # each event's, among the answered

    @cached_property
    def labels(self) -> list[Any]:
        return list(map([*self._answered.labels, None].__getitem__, self._places.tolist()))

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Prediction | None: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction | None]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction | None] | None:
        if isinstance(index, slice):
            return [self[event] for event in range(len(self))[index]]
        place = int(self._places[index])
        return None if place == NO_ANSWER else self._answered[place]

    def __iter__(self) -> Iterator[Prediction | None]:
        answered = iter(self._answered)
        return (None if place == NO_ANSWER else next(answered) for place in self._places.tolist())


class BadEvents(BadEvent):
    """Some of many events could not be used. All the others were learned, or are answered in `predictions`."""

    def __init__(self, problems: dict[int, Problem], predictions: PartialPredictions) -> None:
        index, first = next(iter(problems.items()))
        problem = (
            f"{len(problems):,} of the events could not be used, and the rest were. Event {index}: {first.problem}"
        )
        super().__init__(first.cause, problem, first.remedy)
        self.args = (problems, predictions)
        self.problems = {index: BadEvent(*found) for index, found in problems.items()}
        self.predictions = predictions


def prediction_of(labels: list[Any], prediction: Any, ranked: RankedClasses, because: list[Because]) -> Prediction:
    """From an item of type PREDICTION and its ranked classes, as tuples."""
    _row, winner, reason, confidence, learned, _actual, _actual_probability = prediction
    probabilities = {}
    for number, probability in ranked:
        if number != NO_CLASS:
            probabilities[labels[number]] = probability
    parts = None if winner == NO_CLASS else labels[winner], confidence, probabilities, REASONS[reason], learned, because
    return tuple.__new__(Prediction, parts)  # half the time of Prediction(*parts)


def _predictions(outcome: Outcome, rows: slice) -> Iterator[Any]:
    predictions, ranked = outcome.predictions[rows].tolist(), outcome.ranked[rows].tolist()
    because = outcome.because[rows] if outcome.because else [[] for _ in predictions]
    answers = map(prediction_of, repeat(outcome.labels), predictions, ranked, because)
    if not outcome.tags.shape[1]:
        return answers
    tags = outcome._replace(tags=outcome.tags[rows]).tag_names()
    return (
        TagPrediction(own, answer.probabilities, answer.reason, answer.learned, cast(Any, answer.because))
        for own, answer in zip(tags, answers, strict=True)
    )


def _winners(outcome: Outcome) -> Iterator[Any]:
    if outcome.tags.shape[1]:
        return iter(outcome.tag_names())
    return map([*outcome.labels, None].__getitem__, outcome.predictions["winner"].tolist())  # NO_CLASS is -1
