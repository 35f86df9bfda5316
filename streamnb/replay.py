"""Runs the worker's engine over files or a topic, learning and predicting in the order of their events."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from streamnb.engine import EVALUATE, REPLAY, Engine, Processed, most_records_at_once
from streamnb.errors import Problem
from streamnb.evaluation.evaluator import Evaluator
from streamnb.files.formats import read_chunks
from streamnb.files.lines import Source
from streamnb.files.tables import TableOptions
from streamnb.model.estimator import Estimator
from streamnb.records import Records
from streamnb.settings.load import Settings
from streamnb.wire.decode.values import Event

if TYPE_CHECKING:
    from streamnb.kafka.merging import MergedTopic

NO_PREDICTIONS = memoryview(b"")
TURNS_PER_CHUNK = 4  # more texts than a worker embeds at once sort into batches with less padding


class Replayed(NamedTuple):
    """What came of some consecutive events."""

    predictions: memoryview  # as JSON Lines
    problems: dict[str, Problem]  # by FILE:LINE, or TOPIC:PARTITION:OFFSET
    events: int
    share: float = 1.0  # how much is now done of the block that was last read from a file


class Replay:
    """With an `evaluator`, each labelled event is predicted before it is learned."""

    def __init__(
        self,
        settings: Settings,
        model: Estimator,
        evaluator: Evaluator | None,
        on_events: Callable[[list[Event]], None],
    ) -> None:
        self.totals = Counter[str]()
        self._engine, self._evaluator = Engine(settings, model, evaluator=evaluator), evaluator
        self._settings, self._on_events = settings, on_events
        per_turn = most_records_at_once(settings)
        self._max_records = TURNS_PER_CHUNK * per_turn if per_turn else None

    def file(self, source: Source, options: TableOptions) -> Iterator[Replayed]:
        for records, objects, problems, _ in read_chunks(source, self._settings, options):
            for rows, chunk in records.chunks(self._max_records):  # so that few predictions wait in memory
                done = self._process(chunk, objects and objects[rows])
                problems.update((int(chunk.offsets[row]), problem) for row, problem in done.problems.items())
                yield Replayed(done.predictions.values.data.data, {}, len(chunk), rows.stop / max(len(records), 1))
            if problems:
                yield self._refuse({f"{source.name}:{line}": problems[line] for line in sorted(problems)})

    def topic(self, topic: "MergedTopic") -> Iterator[Replayed]:
        for records, unreadable in topic.read():
            problems = {_place(each, row): problem for each, problem in unreadable for row in range(len(each))}
            for _, chunk in records.chunks(self._max_records) if len(records) else ():
                done = self._process(chunk, None)
                problems.update((_place(chunk, row), problem) for row, problem in done.problems.items())
                yield Replayed(done.predictions.values.data.data, {}, len(chunk))
            if problems:
                yield self._refuse(problems)

    def finish(self) -> None:
        """Call this after the last event."""
        if self._evaluator:
            self.totals.update(self._evaluator.finish())

    def _process(self, records: Records, objects: list[Event] | None) -> Processed:
        done = self._engine.process(records, EVALUATE if self._evaluator else REPLAY, objects, self._on_events)
        self.totals.update(learned=done.learned, repeated=done.repeated, skipped=done.skipped)
        self.totals.update(predicted=len(done.predictions))
        return done

    def _refuse(self, problems: dict[str, Problem]) -> Replayed:
        self.totals.update(refused=len(problems))
        return Replayed(NO_PREDICTIONS, problems, 0)


def _place(records: Records, row: int) -> str:
    return f"{records.topic}:{records.partitions_at([row])[0]}:{records.offsets[row]}"
