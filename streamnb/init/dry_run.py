"""Tries proposed settings on the sample that they came from, with the engine that `replay` and the worker use."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from streamnb.engine import ANSWER, ANSWER_MIXED, Engine, Task
from streamnb.errors import Cause, Problem, StreamNBError
from streamnb.files.cells import CellReader, Cells
from streamnb.files.numbers import DecimalMark
from streamnb.init.places import Places
from streamnb.init.sample import EventSample
from streamnb.model.batch import Ask
from streamnb.model.estimators import new_estimator
from streamnb.settings.events import RegistrySettings
from streamnb.settings.load import Settings
from streamnb.wire.decode.values import Event

ONLY_LEARN = Task(learn=True, ask=Ask.NONE)


class Tried(NamedTuple):
    learned: int
    problems: dict[int, Problem]  # by the event's row in the sample
    stop: StreamNBError | None  # why `replay` will stop until it is told a table's decimal mark


class DryRun:
    def __init__(self, name: str, sample: EventSample, places: Places, registry: RegistrySettings) -> None:
        self._name, self._sample, self._registry = name, sample, registry
        self._event = {setting.key: setting.value for setting in places.settings}
        self._opened, self._model = set(places.rows), {"multilabel": places.has_tags}

    def run(self, kinds: Mapping[str, str]) -> Tried:
        """Learn the labelled events with these fields, and predict the others."""
        settings = self._settings(kinds)
        engine = Engine(settings, new_estimator(settings))
        records, (objects, stop) = self._sample.records, self._objects(settings, list(range(len(self._sample.values))))
        learning = engine.process(records, ONLY_LEARN, objects)
        predicting = engine.process(records, ANSWER_MIXED, objects)
        return Tried(learning.learned, learning.problems | predicting.problems, stop)

    def problems_of(self, name: str, kind: str, tried: Tried) -> list[Problem]:
        """Those of a run's problems that this field causes by itself."""
        settings, rows = self._settings({name: kind}), sorted(self._opened.intersection(tried.problems))
        engine = Engine(settings, new_estimator(settings))
        objects, _ = self._objects(settings, rows)
        done = engine.process(self._sample.records.take(np.array(rows, np.int64)), ANSWER, objects)
        return [problem for problem in done.problems.values() if problem.cause != Cause.NO_FIELDS]

    def _settings(self, kinds: Mapping[str, str]) -> Settings:
        return Settings.model_validate(
            {"fields": dict(kinds), "model": self._model, "event": self._event, "registry": self._registry}
        )

    def _objects(self, settings: Settings, rows: list[int]) -> tuple[list[Event] | None, StreamNBError | None]:
        """A table's events, as `replay` would read its cells under these settings, and what would stop it."""
        if not self._sample.is_table:
            return None, None
        events, lines = [self._sample.values[row] for row in rows], self._sample.records.offsets[rows].tolist()
        columns = {name: _columns([event[name] for event in events]) for name in self._sample.values[0]}

        def read(decimal: DecimalMark | None) -> list[Event]:
            return CellReader(self._name, settings, self._sample.delimiter, decimal).read(columns, lines)

        try:
            return read(None), None
        except StreamNBError as error:
            return read("."), error


def _columns(values: list[str | list[str]]) -> list[Cells]:
    """The columns that one name's values came from. A list is what a repeated name gave."""
    rows = [value if isinstance(value, list) else [value] for value in values]
    return list(zip_longest(*rows, fillvalue="")) or [()]
