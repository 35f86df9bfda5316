"""The model for use from Python, with no Kafka: the same counts, answers and files as the worker's."""

import os
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence, Sized
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, islice, repeat
from operator import countOf
from pathlib import Path
from time import time as now
from typing import Any, NamedTuple, Self, overload

import numpy as np

from streamnb.arrays import Floats, Structs
from streamnb.errors import BadEvent, Cause, Problem, SettingsError
from streamnb.features.paths import column, values_at
from streamnb.features.sources import DictEvents
from streamnb.model.batch import AGE, NO_CLASS, REASONS, Ask, Batch, Because, Outcome
from streamnb.model.compatibility import Mismatch
from streamnb.model.model import Model
from streamnb.model.reports.summary import Summary
from streamnb.model.single import RankedClasses
from streamnb.settings.load import validate
from streamnb.settings.model import Custom, Fields, ModelSpec, Section
from streamnb.snapshots import format as snapshots
from streamnb.values import is_missing, spell_id
from streamnb.wire.decode.times import seconds

EventMapping = Mapping[str, Any]
Time = datetime | np.datetime64 | float | str

CHUNK = 1024  # events handled at a time, few enough to stay in the CPU's cache
UNTIMED = Problem(
    Cause.REFUSED_CORRECTION,
    "With a half-life by time, a correction that has no id must say when the corrected event was learned.",
    'Pass that as its time, or give events an "id".',
)


class Prediction(NamedTuple):
    label: str | None  # None is an abstention
    confidence: float
    probabilities: dict[str, float]  # likeliest first
    reason: str | None  # why it abstained: "untrained", "low_confidence" or "impossible"
    learned: int
    because: list[Because]


class Predictions(Sequence[Prediction]):
    """One prediction for each event. Each is built when it is asked for, so `labels` alone is much the fastest."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        self._outcomes = outcomes
        self._starts = np.cumsum([0, *(len(outcome.predictions) for outcome in outcomes)])

    @cached_property
    def labels(self) -> list[str | None]:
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
        return next(_predictions(self._outcomes[chunk], slice(row, row + 1)))

    def __iter__(self) -> Iterator[Prediction]:
        return chain.from_iterable(_predictions(outcome, slice(None)) for outcome in self._outcomes)


class BadEvents(BadEvent):
    """Some of many events could not be used. All the others were learned, or are answered in `predictions`."""

    def __init__(self, problems: dict[int, Problem], predictions: Predictions) -> None:
        index, first = next(iter(problems.items()))
        problem = (
            f"{len(problems):,} of the events could not be used, and the rest were. Event {index}: {first.problem}"
        )
        super().__init__(first.cause, problem, first.remedy)
        self.args = (problems, predictions)
        self.problems = {index: BadEvent(*found) for index, found in problems.items()}
        self.predictions = predictions


class _Arguments(Section):
    fields: Fields
    model: ModelSpec


class Classifier:
    """A classifier that learns one event at a time, or many. It may be shared between threads.

    `fields` and the keywords are the [fields] and [model] settings of streamnb.toml:

        spam = Classifier({"text": "text", "country": "category"}, half_life="30d")
    """

    def __init__(self, fields: Mapping[str, str | Mapping[str, Any]], **settings: Any) -> None:
        checked = validate(_Arguments, {"fields": fields, "model": settings}, Path("Classifier(...)"))
        self._model = Model(checked.fields, checked.model)

    @property
    def learned(self) -> int:
        return self._model.learned

    def learn(
        self, event: EventMapping, label: Any = None, *, previous_label: Any = None, time: Time | None = None
    ) -> None:
        """Learn an event, or raise BadEvent and learn nothing. With `previous_label`, correct or retract one.

        With neither label given, the event's own "label" and "previous_label" are used. An event that comes again with
        the same "id" and values counts once, under its newest label. `time` defaults to now.
        """
        given = label is not None or previous_label is not None
        labels, previous = [label] if given else None, None if previous_label is None else [previous_label]
        if problems := self._learn([event], labels, previous, None if time is None else [time]):
            raise BadEvent(*problems[0])

    def learn_many(
        self,
        events: Iterable[EventMapping],
        labels: Iterable[Any] | None = None,
        *,
        times: Iterable[Time] | None = None,
    ) -> None:
        """Learn events, under the given labels or else their own. Raises BadEvents once the sound ones are learned."""
        problems, done = dict[int, Problem](), 0
        for chunk, chunk_labels, chunk_times in _chunks(events, labels, times):
            found = self._learn(chunk, chunk_labels, None, chunk_times)
            problems.update((done + row, problem) for row, problem in sorted(found.items()))
            done += len(chunk)
        if problems:
            raise BadEvents(problems, Predictions([]))

    def predict(self, event: EventMapping, *, top: int = 5, explain: int = 0) -> Prediction:
        """Predict one event. `top` classes are listed, or all if it is 0, and the `explain` strongest features."""
        if type(event) is not dict:
            _checked([event])
        labels, prediction, ranked, because = self._model.predict(DictEvents((event,)), top, explain)
        return _prediction(labels, prediction, ranked, because)

    def predict_many(self, events: Iterable[EventMapping], *, top: int = 5, explain: int = 0) -> Predictions:
        outcomes, problems, done = [], dict[int, Problem](), 0
        for chunk, _, _ in _chunks(events, None, None):
            outcomes.append(
                self._model.process(Batch(DictEvents(_checked(chunk))), learn=False, top=top, explain=explain)
            )
            problems.update((done + row, problem) for row, problem in outcomes[-1].problems.items())
            done += len(chunk)
        if problems:
            raise BadEvents(problems, Predictions(outcomes))
        return Predictions(outcomes)

    def summary(self, top: int = 10) -> Summary:
        """What `streamnb inspect` shows: classes, fields' weights, each class's most telling features, and memory."""
        return self._model.summary(top)

    def save(self, path: str | os.PathLike[str]) -> None:
        snapshots.write(Path(path), snapshots.Snapshot(self._model.state()))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, extractors: Collection[str] = ()) -> Self:
        """Open a file from `save`, or a worker's snapshot.

        A file does not get to choose what code runs: its custom fields may use only the `extractors` named here.
        """
        classifier = cls.__new__(cls)
        try:
            saved = snapshots.read(Path(path)).state
            classifier._model = Model.restore(saved)
        except ValueError as error:
            raise snapshots.Damaged(str(path), str(error)) from error
        named = {field.extractor for field in classifier._model.fields.values() if isinstance(field, Custom)}
        if unknown := sorted(named.difference(extractors)):
            raise SettingsError(f"{path} uses custom extractors.", f"If you trust them, pass extractors={unknown}.")
        try:
            classifier._model.load_encoders(saved)
        except Mismatch as mismatch:
            problem = f"In {path}, {' '.join(mismatch.differences)}"
            raise SettingsError(problem, "Restore that embedding model, or learn the events again.") from None
        return classifier

    def _learn(
        self, events: list[EventMapping], labels: list[Any] | None, previous: list[Any] | None, times: list[Time] | None
    ) -> dict[int, Problem]:
        ids = column(_checked(events), "id")
        if labels is None:
            if "label" in self._model.fields:
                problem = 'The fields name "label", which is also the label here and would give the answer away.'
                raise SettingsError(problem, "Leave it out of the fields, or pass the real labels.")
            labels, previous = values_at(events, "label"), column(events, "previous_label")
        timed = isinstance(self._model.spec.half_life, timedelta)
        untimed: dict[int, Problem] = {}
        if timed and times is None and previous:
            pairs = enumerate(zip(previous, ids or repeat(None), strict=False))
            if untimed := {row: UNTIMED for row, (label, id) in pairs if not is_missing(label) and not spell_id(id)}:
                labels, previous = (_without(untimed, items) for items in (labels, previous))
        stated = None if times is None else _seconds(times)
        weighed_at = np.full(len(events), now()) if timed and stated is None else stated
        batch = Batch(DictEvents(events), labels, previous, ids, weighed_at, _ages(stated))
        outcome = self._model.process(batch, ask=Ask.NONE)
        if outcome.learned + outcome.repeated + len(outcome.problems) == len(events):
            return outcome.problems | untimed
        unlabelled = Problem(Cause.NO_LABEL, "The event has no label.", 'Pass one, or put it in the event as "label".')
        pairs = enumerate(zip(labels, previous or labels, strict=True))
        return {row: unlabelled for row, pair in pairs if all(map(is_missing, pair))} | outcome.problems | untimed


def _prediction(labels: list[str], prediction: Any, ranked: RankedClasses, because: list[Because]) -> Prediction:
    """From an item of type PREDICTION and its ranked classes, as tuples."""
    _row, winner, reason, confidence, learned, _actual, _actual_probability = prediction
    probabilities = {}
    for number, probability in ranked:
        if number != NO_CLASS:
            probabilities[labels[number]] = probability
    parts = None if winner == NO_CLASS else labels[winner], confidence, probabilities, REASONS[reason], learned, because
    return tuple.__new__(Prediction, parts)  # half the time of Prediction(*parts)


def _predictions(outcome: Outcome, rows: slice) -> Iterator[Prediction]:
    predictions, ranked = outcome.predictions[rows].tolist(), outcome.ranked[rows].tolist()
    because = outcome.because[rows] if outcome.because else [[] for _ in predictions]
    return map(_prediction, repeat(outcome.labels), predictions, ranked, because)


def _winners(outcome: Outcome) -> Iterator[str | None]:
    return map([*outcome.labels, None].__getitem__, outcome.predictions["winner"].tolist())  # NO_CLASS is -1


def _chunks(events: Iterable[EventMapping], *others: Iterable[Any] | None) -> Iterator[tuple[Any, ...]]:
    """The events a chunk at a time, each with as many items of the other iterables."""
    iterables: list[Any] = [events, *others]
    if any(isinstance(items, str | Mapping) for items in iterables):
        raise TypeError("Pass a list of events, and a list with a label for each.")
    sizes = {len(items) for items in iterables if isinstance(items, Sized)}
    iterators = [None if items is None else iter(items) for items in iterables]
    while True:
        chunks = tuple(iterator and list(islice(iterator, CHUNK)) for iterator in iterators)
        if len(sizes) > 1 or len({len(chunk) for chunk in chunks if isinstance(chunk, list)}) > 1:
            raise ValueError("There must be one label, and one time if any are given, for each event.")
        if not chunks[0]:
            return
        yield chunks


def _checked(events: list[EventMapping]) -> list[EventMapping]:
    if countOf(map(type, events), dict) == len(events):
        return events
    for kind in set(map(type, events)):
        if not issubclass(kind, Mapping):
            raise TypeError(f'An event is a dict such as {{"text": "hello"}}, not a {kind.__name__}.')
    return events


def _ages(times: Floats | None) -> Structs | None:
    if times is None:
        return None
    ages = np.zeros(len(times), AGE)
    ages["event_time"] = times
    return ages


def _without(rows: Container[int], items: list[Any]) -> list[Any]:
    return [None if row in rows else item for row, item in enumerate(items)]


def _seconds(times: list[Time]) -> Floats:
    """A time from the future counts as now, or it would make every other event ancient."""
    try:
        stated = [time.timestamp() if isinstance(time, datetime) else seconds(str(time)) for time in times]
    except ValueError:
        raise ValueError("A time is a datetime, ISO 8601 text, or seconds or milliseconds since 1970.") from None
    return np.array(stated).clip(max=now())
