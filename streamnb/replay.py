"""Runs the worker's engine over files, learning and predicting in the order of their lines."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamnb.engine import EVALUATE, REPLAY, Engine
from streamnb.errors import Problem
from streamnb.files.formats import read_chunks
from streamnb.files.lines import Source
from streamnb.files.tables import TableOptions
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from streamnb.wire.decode.values import Event


class Replayed(NamedTuple):
    """What came of some consecutive lines."""

    predictions: memoryview  # as JSON Lines
    problems: dict[int, Problem]  # by line
    events: int


class Replay:
    """With `evaluate`, each labelled event is predicted before it is learned, and the engine knows the quality."""

    def __init__(
        self, settings: Settings, model: Model, *, evaluate: bool, on_events: Callable[[list[Event]], None]
    ) -> None:
        self.engine, self.totals = Engine(settings, model), Counter[str]()
        self._settings, self._task, self._on_events = settings, EVALUATE if evaluate else REPLAY, on_events

    def file(self, source: Source, options: TableOptions) -> Iterator[Replayed]:
        for records, objects, problems in read_chunks(source, self._settings, options):
            for rows, chunk in records.chunks():  # so that few predictions wait in memory
                done = self.engine.process(chunk, self._task, objects and objects[rows], self._on_events)
                problems.update((int(chunk.offsets[row]), problem) for row, problem in done.problems.items())
                self.totals.update(learned=done.learned, repeated=done.repeated, skipped=done.skipped)
                self.totals.update(predicted=len(done.predictions))
                yield Replayed(done.predictions.values.data.data, {}, len(chunk))
            if problems:
                self.totals.update(refused=len(problems))
                yield Replayed(memoryview(b""), dict(sorted(problems.items())), 0)
