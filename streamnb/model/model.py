"""The model as its callers see it: batches in, outcomes out, and the upkeep between."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Self, TypeVar

import numpy as np

from streamnb.errors import BadEvent, Problem
from streamnb.features.from_dicts import DictReader
from streamnb.jit.decorators import Floats, Ints
from streamnb.limits import MAX_CLASSES
from streamnb.model import parts, state
from streamnb.model.batch import ACTUAL, RANKS, ROW, WINNER, Ask, Batch, Because, Outcome
from streamnb.model.compatibility import check_settings
from streamnb.model.counts.compaction import cost
from streamnb.model.kernel import UNLABELLED
from streamnb.model.labels import Labels, one_class_too_many
from streamnb.model.reports.explain import explanation
from streamnb.model.reports.quality import Quality, Scoreboard
from streamnb.model.reports.summary import Summary, summarise
from streamnb.model.state import State
from streamnb.model.tables import VOCABULARY_SHARE, Tables
from streamnb.model.targets import TARGET, Targets, read_targets
from streamnb.settings.model import FieldSpec, ModelSpec
from streamnb.values import fold

PROBES = 32  # labelled events of a batch that are scored for live quality
BUSY, PROBE_EVERY = 256, 8192  # large batches mean a backlog, and then only one in several is sampled
NEGATIVE = "top and explain cannot be negative."

Built = TypeVar("Built")


class Model:
    """Count tables and the method that reads them. Any thread may call it."""

    def __init__(self, fields: Mapping[str, FieldSpec], spec: ModelSpec, *, load_extractors: bool = True) -> None:
        self.fields, self.spec = dict(fields), spec
        self._reader = DictReader(fields, textbook=spec.method == "textbook")
        self._labels = Labels(spec)
        self._tables = Tables(self._reader, spec)
        self._scoreboard = Scoreboard()
        self._watching, self._unprobed = False, PROBE_EVERY
        self._no_lessons = Targets(self._labels, np.zeros(0, TARGET), [""])
        self._one_line = lru_cache(4)(_one_line)
        self._replaced_names: list[str] = []  # of the classes whose numbers this batch has given to others
        self._lock, self._busy = threading.RLock(), False
        self._fitter: threading.Thread | None = None
        if load_extractors:
            self._reader.load_extractors()  # a wrong name should fail now, and not at the first event

    @classmethod
    def restore(
        cls, saved: State, fields: Mapping[str, FieldSpec] | None = None, spec: ModelSpec | None = None
    ) -> Self:
        """A model from its state. Settings that are not given are those it was saved with."""
        saved_fields, saved_spec = state.settings(saved)
        model = cls(fields or saved_fields, spec or saved_spec, load_extractors=fields is not None)
        check_settings(saved_fields, saved_spec, model.fields, model.spec)
        state.load(saved, model.fields, model._labels, model._tables)
        return model

    def state(self) -> State:
        with self._lock:
            return state.save(self.fields, self.spec, self._labels, self._tables)

    @property
    def learned(self) -> int:
        return self._tables.totals.learned

    @property
    def features(self) -> int:
        return self._tables.totals.features

    @property
    def memory_bytes(self) -> int:
        """How much of `memory` is spoken for: the vocabulary, and in proportion all that is kept beside it."""
        with self._lock:
            return int(cost(self._tables.vocabulary) / VOCABULARY_SHARE)

    def summary(self, top: int = 10) -> Summary:
        with self._lock:
            return summarise(self._reader, self._labels, self._tables, self.spec, self.memory_bytes, top)

    def watch_quality(self) -> None:
        """From now on, score a few of each batch's labelled events before the batch is learned."""
        self._watching = True

    def quality(self) -> Quality:
        with self._lock:
            return self._scoreboard.report(self._labels.names)

    def process(
        self, batch: Batch, *, learn: bool = True, ask: Ask = Ask.UNLABELLED, top: int = 5, explain: int = 0
    ) -> Outcome:
        """Go through a batch in order, so that each prediction sees every labelled event above it.

        With `learn=False` nothing changes, but every problem that learning would meet is still found. `top=0` lists
        every class.
        """
        if top < 0 or explain < 0:
            raise ValueError(NEGATIVE)
        with self._lock:
            if self._watching and learn and ask != Ask.ALL and batch.labels is not None:
                self._probe(batch)
            outcome = self._pass(batch, learn, ask, top, explain)
            if learn and ask == Ask.ALL:
                self._scoreboard.add(outcome, keep_all=True)
            return outcome

    def predict(self, event: Any, top: int, explain: int, build: Callable[..., Built]) -> Built:
        """What `process` would give for one event. `build` may read, but not keep, its facts and figures."""
        if top < 0 or explain < 0:
            raise ValueError(NEGATIVE)
        problems: dict[int, Problem] = {}
        self._lock.acquire()  # half the time of `with`
        try:
            names, lessons = self._labels.names, self._no_lessons
            facts, figures, flat_facts, flat_figures = self._one_line(top, len(names))
            _, because = self._go_through([event], lessons, facts, figures, problems, 0, UNLABELLED, explain)
            if problems:
                raise BadEvent(*problems[0])
            return build(names, flat_facts, flat_figures, because[0] if because else [])
        finally:
            self._lock.release()

    def refit_ahead(self) -> None:
        """If a refit will soon be due, start it on another thread, so that no prediction need wait for it."""
        with self._lock:
            if not (self._fitter and self._fitter.is_alive()) and (refit := self._tables.early_refit(self._lock)):
                self._fitter = threading.Thread(target=refit, name="refit")
                self._fitter.start()

    def _probe(self, batch: Batch) -> None:
        self._unprobed += len(batch.events)
        if len(batch.events) > BUSY and self._unprobed < PROBE_EVERY:
            return
        self._unprobed = 0
        labelled = [row for row, label in enumerate(batch.labels or ()) if label is not None]
        if (rows := labelled[:: len(labelled) // PROBES + 1]) and len(self._labels.names) > 1 and batch.labels:
            probe = Batch([batch.events[row] for row in rows], [batch.labels[row] for row in rows])
            self._scoreboard.add(self._pass(probe, False, Ask.ALL, 1, 0), keep_all=False)

    def _pass(self, batch: Batch, learn: bool, ask: Ask, top: int, explain: int) -> Outcome:
        problems: dict[int, Problem] = {}
        lessons = self._no_lessons
        if batch.labels is not None or batch.previous is not None:
            lessons = read_targets(batch, self._labels, self.spec.half_life, learn, problems)
            if not learn and self._tables.vacant_class() is None:
                _refuse_new_labels(lessons, problems)
        classes, repeats = len(self._labels.names) + len(lessons.spellings) - 1, self._tables.ids.status["repeats"]
        taught_before, repeats_before, self._replaced_names = self._tables.totals.lessons, int(repeats[0]), []
        facts, figures = _results(len(batch.events) if ask else 0, top, classes)
        try:
            predicted, because = self._go_through(batch.events, lessons, facts, figures, problems, learn, ask, explain)
        finally:
            lessons.tally_spellings()
        return Outcome(
            dict(sorted(problems.items())) if problems else problems,
            self._tables.totals.lessons - taught_before,
            int(repeats[0]) - repeats_before,
            self._labels.names + self._replaced_names if self._replaced_names else self._labels.names,
            facts[:predicted],
            figures[:predicted],
            [because.get(row, []) for row in facts[:predicted, ROW].tolist()] if explain else None,
        )

    def _go_through(
        self, events: list[Any], lessons: Targets, facts: Ints, figures: Floats, problems: dict[int, Problem],
        learn: int, ask: int, explain: int,
    ) -> tuple[int, dict[int, list[Because]]]:  # fmt: skip
        """Run the compiled loop, and do what it stops for. Return how many events it predicted, and their causes."""
        if self._busy:  # the lock lets its own thread in again, which would overwrite the cells
            raise RuntimeError("An extractor cannot call the model that it serves.")
        reader, tables, because = self._reader, self._tables, {}
        row = end = predicted = 0
        try:
            self._busy = True
            while row < len(events):
                if row == end:
                    end = reader.fill(events, row, problems)
                stop, row, predicted, features = tables.run(
                    lessons.table, lessons.codes, facts, figures, row, predicted, learn, ask, 1 if explain else 0
                )
                if not stop:
                    continue
                if stop == parts.FAULTY:
                    problems[row] = problems.get(row) or reader.problem(events[row], row)
                    row += 1
                elif stop == parts.NEW_CLASS:
                    self._add_classes(lessons, row, problems, facts[:predicted])
                elif stop == parts.NO_ROOM:
                    tables.grow(features)
                elif stop == parts.FAR_FUTURE:
                    tables.move_origin(lessons.table["time"][row])
                elif stop == parts.STALE_FIT:
                    tables.refit_if_stale()
                elif stop == parts.EXPLAINED:
                    because[row] = explanation(reader, tables, events[row], features, explain)
                else:
                    tables.tidy()
        finally:
            self._busy = False
        return predicted, because

    def _add_classes(self, lessons: Targets, row: int, problems: dict[int, Problem], predictions: Ints) -> None:
        """A class is made only for an event that is otherwise sound, so bad events cannot use up the limit."""
        while new_labels := lessons.new_labels(row):
            label, number = new_labels[0], self._tables.vacant_class(lessons.classes_of(row))
            if number is None:
                problems[row], lessons.table["refused"][row] = one_class_too_many(label), True
                return
            if number < len(self._labels.names):
                self._keep_name(number, predictions)
                lessons.forget_class(number)
                self._scoreboard.forget_class(number)
                self._tables.replace_class(number, fold(label), self._labels.threshold(label))
            else:
                self._tables.add_class(fold(label), self._labels.threshold(label))
            self._labels.add(label, number)

    def _keep_name(self, number: int, predictions: Ints) -> None:
        """The batch's earlier predictions go on naming a class that is replaced, by a number past all the others."""
        for classes in (predictions[:, WINNER], predictions[:, ACTUAL], predictions[:, RANKS:]):
            classes[classes == number] = MAX_CLASSES + len(self._replaced_names)
        self._replaced_names.append(self._labels.names[number])


def _refuse_new_labels(lessons: Targets, problems: dict[int, Problem]) -> None:
    """Find what learning would refuse at the limit of classes."""
    for row in range(len(lessons.table)):
        if new_labels := lessons.new_labels(row):
            problems.setdefault(row, one_class_too_many(new_labels[0]))
            lessons.table["refused"][row] = True


def _results(predictions: int, top: int, classes: int) -> tuple[Ints, Floats]:
    """Room for the facts and figures of so many predictions."""
    listed = min(top or classes, classes) or 1
    return np.empty((predictions, RANKS + listed), np.int64), np.empty((predictions, RANKS + listed))


def _one_line(top: int, classes: int) -> tuple[Ints, Floats, memoryview, memoryview]:
    """Tables for one prediction, and their only lines."""
    facts, figures = _results(1, top, classes)
    return facts, figures, facts[0].data, figures[0].data
