"""The model for use from Python, with no Kafka: the same counts, answers and files as the worker's."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time as now
from typing import Any, Self

import numpy as np

from streamnb.arrays import Floats, Structs
from streamnb.classifier.inputs import EventMapping, ManyEvents, Time, checked, chunks, read_times
from streamnb.classifier.label_types import LabelTypes
from streamnb.classifier.predictions import BadEvents, PartialPredictions, Prediction, Predictions, prediction_of
from streamnb.errors import BadEvent, Cause, Problem, SettingsError
from streamnb.features.paths import column, values_at
from streamnb.features.sources import DictEvents
from streamnb.model.batch import AGE, Ask, Batch, Outcome
from streamnb.model.compatibility import Mismatch
from streamnb.model.model import Model
from streamnb.model.reports.summary import Summary
from streamnb.model.tags import listed_tags
from streamnb.model.tenants.saved import has_tenants, one_tenant
from streamnb.settings.load import validate
from streamnb.settings.model import Custom, Fields, ModelSpec, Section
from streamnb.snapshots import format as snapshots
from streamnb.values import is_missing, spell_id

__all__ = ["BadEvents", "Classifier", "Prediction", "Predictions"]

UNTIMED = Problem(
    Cause.REFUSED_CORRECTION,
    "With a half-life by time, a correction that has no id must say when the corrected event was learned.",
    'Pass that as its time, or give events an "id".',
)


class _Arguments(Section):
    fields: Fields
    model: ModelSpec


class Classifier:
    """A classifier that learns one event at a time, or many. It may be shared between threads.

    `fields` and the keywords are the [fields] and [model] settings of streamnb.toml:

        spam = Classifier({"text": "text", "country": "category"}, half_life="30d")
    """

    def __init__(self, fields: Mapping[str, str | Mapping[str, Any]], **settings: Any) -> None:
        given = validate(_Arguments, {"fields": fields, "model": settings}, Path("Classifier(...)"))
        self._model = Model(given.fields, given.model)
        self._label_types = LabelTypes()
        self._label_types.note(list(settings.get("aliases", {}).values()), [])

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
        events: ManyEvents,
        labels: Iterable[Any] | None = None,
        *,
        times: Iterable[Time] | None = None,
    ) -> None:
        """Learn events, under the given labels or else their own. Raises BadEvents once the sound ones are learned."""
        problems, done = dict[int, Problem](), 0
        for chunk, chunk_labels, chunk_times in chunks(events, labels, times):
            found = self._learn(chunk, chunk_labels, None, chunk_times)
            problems.update((done + row, problem) for row, problem in sorted(found.items()))
            done += len(chunk)
        if problems:
            raise BadEvents(problems, PartialPredictions(Predictions([]), ()))

    def predict(self, event: EventMapping, *, top: int = 5, explain: int = 0) -> Prediction:
        """Predict one event. `top` classes are listed, or all if it is 0, and the `explain` strongest features."""
        if self._model.spec.multilabel:
            return self._predict_tags(event, top, explain)
        if type(event) is not dict:
            checked([event])
        labels, prediction, ranked, because = self._model.predict(DictEvents((event,)), top, explain)
        return prediction_of(self._label_types.of(labels), prediction, ranked, because)

    def predict_many(self, events: ManyEvents, *, top: int = 5, explain: int = 0) -> Predictions:
        outcomes, problems, done = [], dict[int, Problem](), 0
        for chunk, _, _ in chunks(events, None, None):
            outcome = self._model.process(Batch(DictEvents(checked(chunk))), learn=False, top=top, explain=explain)
            outcomes.append(self._with_label_types(outcome))
            problems.update((done + row, problem) for row, problem in sorted(outcome.problems.items()))
            done += len(chunk)
        if problems:
            raise BadEvents(problems, PartialPredictions(Predictions(outcomes), problems))
        return Predictions(outcomes)

    def summary(self, top: int = 10) -> Summary:
        """What `streamnb inspect` shows: classes, fields' weights, each class's most telling features, and memory."""
        summary, types = self._model.summary(top), self._label_types
        return replace(summary, classes=types.by_label(summary.classes), telling=types.by_label(summary.telling))

    def save(self, path: str | os.PathLike[str]) -> None:
        snapshots.write(Path(path), snapshots.Snapshot(self._label_types.added_to(self._model.state())))

    def __reduce__(self) -> tuple[Callable[..., "Classifier"], tuple[Any, ...]]:
        """A pickle holds the bytes of a snapshot, so it opens in any later release, as a file from `save` does."""
        with TemporaryDirectory(prefix="streamnb-") as folder:
            self.save(path := Path(folder, "snapshot"))
            return type(self)._unpickle, (path.read_bytes(), self._extractors(), self._label_types.given)

    @classmethod
    def _unpickle(cls, snapshot: bytes, extractors: Collection[str], labels: dict[str, Any]) -> Self:
        """Whoever opens a pickle has trusted it with running code already. Pickles store this method's name."""
        with TemporaryDirectory(prefix="streamnb-") as folder:
            (path := Path(folder, "snapshot")).write_bytes(snapshot)
            classifier = cls.load(path, extractors=extractors)
        classifier._label_types = LabelTypes(labels)  # a snapshot holds no enum
        return classifier

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, extractors: Collection[str] = (), tenant: str | None = None) -> Self:
        """Open a file from `save`, or a worker's snapshot. Of one with tenants, it opens one `tenant`'s model.

        A file does not get to choose what code runs: its custom fields may use only the `extractors` named here.
        """
        classifier = cls.__new__(cls)
        try:
            saved = snapshots.read(Path(path)).state
            if tenant is not None:
                saved = one_tenant(saved, spell_id(tenant))
            elif has_tenants(saved):
                raise SettingsError(f"{path} has a model for each tenant.", "Choose one, with tenant=NAME.")
            classifier._model = Model.restore(saved)
            classifier._label_types = LabelTypes.restore(saved)
        except ValueError as error:
            raise snapshots.Damaged(str(path), str(error)) from error
        if unknown := sorted(classifier._extractors().difference(extractors)):
            raise SettingsError(f"{path} uses custom extractors.", f"If you trust them, pass extractors={unknown}.")
        try:
            classifier._model.load_encoders(saved)
        except Mismatch as mismatch:
            problem = f"In {path}, {' '.join(mismatch.differences)}"
            raise SettingsError(problem, "Restore that embedding model, or learn the events again.") from None
        return classifier

    def _with_label_types(self, outcome: Outcome) -> Outcome:
        labels, because = self._label_types.of(outcome.labels), outcome.because
        if because and self._model.spec.multilabel:
            typed = dict(zip(outcome.labels, labels, strict=True))
            because = [[cause._replace(label=typed[cause.label]) for cause in causes] for causes in because]
        return outcome._replace(labels=labels, because=because)

    def _predict_tags(self, event: EventMapping, top: int, explain: int) -> Prediction:
        try:
            return self.predict_many([event], top=top, explain=explain)[0]
        except BadEvents as bad:
            raise bad.problems[0] from None

    def _extractors(self) -> set[str]:
        return {field.extractor for field in self._model.fields.values() if isinstance(field, Custom)}

    def _learn(
        self, events: list[EventMapping], labels: list[Any] | None, previous: list[Any] | None, times: list[Time] | None
    ) -> dict[int, Problem]:
        ids = column(checked(events), "id")
        if labels is None:
            if "label" in self._model.fields:
                problem = 'The fields name "label", which is also the label here and would give the answer away.'
                raise SettingsError(problem, "Leave it out of the fields, or pass the real labels.")
            labels, previous = values_at(events, "label"), column(events, "previous_label")
        timed = isinstance(self._model.spec.half_life, timedelta)
        stated, untimed = (None, {}) if times is None else read_times(times, required=timed)
        if timed and times is None and previous:
            pairs = enumerate(zip(previous, ids or repeat(None), strict=False))
            untimed = {row: UNTIMED for row, (label, id) in pairs if not is_missing(label) and not spell_id(id)}
        if untimed:
            labels, previous = _without(untimed, labels), previous and _without(untimed, previous)
        each_label = [tag for label in labels for tag in listed_tags(label)] if self._model.spec.multilabel else labels
        self._label_types.note(each_label, self._model.labels)
        weighed_at = np.full(len(events), now()) if timed and stated is None else stated
        batch = Batch(DictEvents(events), labels, previous, ids, weighed_at, _ages(stated))
        outcome = self._model.process(batch, ask=Ask.NONE)
        if outcome.learned + outcome.repeated + len(outcome.problems) == len(events):
            return outcome.problems | untimed
        unlabelled = Problem(Cause.NO_LABEL, "The event has no label.", 'Pass one, or put it in the event as "label".')
        pairs = enumerate(zip(labels, previous or labels, strict=True))
        return {row: unlabelled for row, pair in pairs if all(map(is_missing, pair))} | outcome.problems | untimed


def _ages(times: Floats | None) -> Structs | None:
    if times is None:
        return None
    ages = np.zeros(len(times), AGE)
    ages["event_time"] = times
    return ages


def _without(rows: Container[int], items: list[Any]) -> list[Any]:
    return [None if row in rows else item for row, item in enumerate(items)]
