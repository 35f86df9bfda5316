"""Records in, records out. The worker and `streamnb replay` both drive this one pass, so they cannot disagree."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Ints
from streamnb.errors import Cause, Problem
from streamnb.evaluation.evaluator import Evaluator
from streamnb.features.sources import DictEvents
from streamnb.model.batch import ANSWERED, NO_CLASS, Ask, Batch, Outcome
from streamnb.model.estimator import Estimator
from streamnb.records import Records
from streamnb.settings.load import Settings
from streamnb.settings.model import embedding_model
from streamnb.wire.decode.envelopes import describe_keys
from streamnb.wire.decode.events import EventReader, Events, ReadResult
from streamnb.wire.decode.label_times import LabelTimes, LatestTimes
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import Event
from streamnb.wire.encode.included import IncludedFields, with_events
from streamnb.wire.encode.predictions import Draft, PredictionWriter

REFIT_PAUSE = 0.0002  # seconds
REST_AFTER_A_REFIT, LONGEST_REST = 3, 1.0  # times its CPU time, and seconds
EMBEDDED_TEXTS = 128  # at a time, which takes from a fraction of a second to a few


def most_records_at_once(settings: Settings) -> int | None:
    """With `embed`, a whole fetch or block of a file would take minutes."""
    fields = sum(1 for field in settings.fields.values() if embedding_model(field))
    return max(EMBEDDED_TEXTS // fields, 1) if fields else None


class Task(NamedTuple):
    """What a pass does with its records. Every task finds the problems of all the events that it looks at."""

    learn: bool
    ask: Ask
    read_labels: bool = True  # else every event is unlabelled, whatever it holds
    require_labels: bool = False  # an event with no label is a problem
    top: int | None = None  # in place of [output] top

    @property
    def writes_predictions(self) -> bool:
        return self.ask >= Ask.UNLABELLED


LEARN = Task(learn=True, ask=Ask.SAMPLE, require_labels=True)  # a labelled topic
CHECK_LABELS = Task(learn=False, ask=Ask.NONE, require_labels=True)  # the same, by the replica that reports problems
ANSWER = Task(learn=False, ask=Ask.UNLABELLED, read_labels=False)  # an unlabelled topic
LEARN_MIXED = Task(learn=True, ask=Ask.SAMPLE)  # a topic with both kinds of event
ANSWER_MIXED = Task(learn=False, ask=Ask.UNLABELLED)
REPLAY = Task(learn=True, ask=Ask.UNLABELLED)  # a file, in order
EVALUATE = Task(learn=True, ask=Ask.ALL, top=0)


class Winners(NamedTuple):
    """The classes of some consecutive predictions."""

    labels: list[str]
    numbers: Ints  # an index into the labels, or NO_CLASS for an abstention


@dataclass(slots=True)
class Processed:
    predictions: Records  # each keeps its source's topic, partition, offset, key and headers
    by_label: Counter[str | None] = field(default_factory=Counter)  # None: abstentions. "": any tags or tenant
    problems: dict[int, Problem] = field(default_factory=dict)  # by the record's row, in order
    learned: int = 0
    repeated: int = 0  # labelled events that were known already
    skipped: int = 0  # tombstones and deletes
    winners: list[Winners] = field(default_factory=list)  # of all the predictions, in their order


class Engine:
    """`latest_times` belongs in a snapshot beside the model, and is kept up to date. See LabelTimes.

    With an `evaluator`, the task EVALUATE reaches the model through it.
    """

    def __init__(
        self,
        settings: Settings,
        model: Estimator,
        latest_times: LatestTimes | None = None,
        evaluator: Evaluator | None = None,
    ) -> None:
        self.model, self._evaluator, self._by_partition = model, evaluator, latest_times is not None
        self._settings, half_life = settings, settings.model.half_life
        registry, timed = Registry(settings.registry), isinstance(half_life, timedelta)
        self._reader = EventReader(settings.event, registry, list(settings.fields), timed=timed, decays=bool(half_life))
        self._times, self._writer = LabelTimes(half_life, latest_times), PredictionWriter()
        self._included = IncludedFields(settings.output.include) if settings.output.include else None
        self._refit_thread: threading.Thread | None = None
        self._next_refit_at = 0.0

    def process(
        self,
        records: Records,
        task: Task,
        objects: list[Event] | None = None,
        on_events: Callable[[list[Event]], None] | None = None,
    ) -> Processed:
        """Raises RegistryUnavailable, and has then learned nothing of the records.

        `objects` are the events of a file that is not JSON. `on_events` is shown the events that could be read.
        """
        result, drafts, predicted_rows = Processed(Records.empty(records.topic, records.partition)), [], []
        included: list[bytes] = []
        for first, chunk, (events, unreadable, skipped) in self._read(records, task, objects):
            if on_events:
                on_events(events.objects)
            events, unlabelled = self._select(events, task)
            batch, events, untimed = self._batch(events, chunk, task)
            outcome = self._run_model(batch, task)

            problems = unreadable | unlabelled | untimed | outcome.problems
            result.problems.update((first + row, problems[row]) for row in sorted(problems))
            result.learned += outcome.learned
            result.repeated += outcome.repeated
            result.skipped += skipped
            if task.writes_predictions and len(rows := outcome.predictions["row"]):
                predicted_rows.append(first + rows)
                drafts.append(Draft.of(outcome, events.ids_of(rows), chunk.partitions_at(rows), chunk.offsets[rows]))
                result.winners.append(_winners(outcome, by_class=not outcome.tags.shape[1]))
                result.by_label.update(
                    _count(_winners(outcome, by_class=False) if outcome.tenants else result.winners[-1])
                )
                if self._included:
                    included += self._included.write(_objects_of(events, rows))
        if drafts:
            values = self._writer.write(drafts, records.topic)
            if included:
                values = with_events(values, included)
            result.predictions = replace(_sources(records, predicted_rows), values=values)
        return result

    def refit_in_background(self) -> None:
        """Call this before each turn. After the first call, refits run on another thread and hold up no prediction."""
        if (self._refit_thread and self._refit_thread.is_alive()) or time.monotonic() < self._next_refit_at:
            return
        if refit := self.model.refit_in_background(partial(time.sleep, REFIT_PAUSE)):
            self._refit_thread = threading.Thread(target=self._refit, args=[refit], name="refit", daemon=True)
            self._refit_thread.start()

    def _refit(self, refit: Callable[[], None]) -> None:
        """Among many tenants a refit is always due, and would otherwise take a whole core."""
        began = time.thread_time()
        refit()
        self._next_refit_at = time.monotonic() + min(REST_AFTER_A_REFIT * (time.thread_time() - began), LONGEST_REST)

    def _read(
        self, records: Records, task: Task, objects: list[Event] | None
    ) -> Iterable[tuple[int, Records, ReadResult]]:
        """Each chunk's first row, its records, and what they hold."""
        chunks = (
            (rows.start, chunk, self._reader.read(chunk, labels=task.read_labels, objects=objects and objects[rows]))
            for rows, chunk in records.chunks()
        )
        # Any chunk may need a schema that cannot be fetched, so all are read before any is learned.
        return list(chunks) if self._settings.registry.url else chunks

    def _select(self, events: Events, task: Task) -> tuple[Events, dict[int, Problem]]:
        """A task that predicts nothing has no use for unlabelled events."""
        if task.writes_predictions or (is_labelled := events.labelled_flags()).all():
            return events, {}
        labelled = events.take(np.flatnonzero(is_labelled))
        if not task.require_labels:
            return labelled, {}
        # An update that only removes a label is a retraction, though its new row has no label.
        others = np.flatnonzero(~np.isin(events.rows, labelled.rows)).tolist()
        return labelled, {int(events.rows[at]): self._no_label(events.objects[at]) for at in others}

    def _no_label(self, event: Event) -> Problem:
        return Problem(
            Cause.NO_LABEL,
            f'The event has no label in "{self._settings.event.label}". {describe_keys(event)}',
            "Check [event] label and root. If the topic mixes both kinds of event, list it as unlabelled too.",
        )

    def _batch(self, events: Events, chunk: Records, task: Task) -> tuple[Batch, Events, dict[int, Problem]]:
        """The batch, the events that are in it, and the problems of those that lack a time."""
        if events.labels is None and events.previous is None:
            return Batch(DictEvents(events.objects), rows=events.rows, tenants=events.tenants), events, {}
        events, times, untimed = self._times.to_weigh_by(events, chunk, advance=task.learn)
        ages = self._times.ages(events, chunk) if task.learn else None
        labels = events.labels, events.previous, events.own_ids
        source = f"{chunk.topic}:{chunk.partition}" if self._by_partition else ""
        batch = Batch(DictEvents(events.objects), *labels, times, ages, events.halves, events.rows, events.predictions)
        return batch._replace(source=source, tenants=events.tenants), events, untimed

    def _run_model(self, batch: Batch, task: Task) -> Outcome:
        if not task.writes_predictions:
            return self.model.process(batch, learn=task.learn, ask=task.ask, top=1)
        output = self._settings.output
        if self._evaluator and task is EVALUATE:
            return self._evaluator.process(batch, output.explain)
        top = output.top if task.top is None else task.top
        return self.model.process(batch, learn=task.learn, ask=task.ask, top=top, explain=output.explain)


def _winners(outcome: Outcome, *, by_class: bool) -> Winners:
    """Unless `by_class`, every answer is of one class with no name."""
    if by_class:
        return Winners(outcome.labels, outcome.predictions["winner"])
    return Winners([""], np.where(outcome.predictions["reason"] == ANSWERED, 0, NO_CLASS))


def _count(winners: Winners) -> dict[str | None, int]:
    counts = np.bincount(winners.numbers - NO_CLASS).tolist()
    return {label: count for label, count in zip([None, *winners.labels], counts, strict=False) if count}


def _objects_of(events: Events, rows: Ints) -> list[Event]:
    """The events of these records. Of an update's two, that is the later: the new row."""
    return list(map(events.objects.__getitem__, (events.rows.searchsorted(rows, "right") - 1).tolist()))


def _sources(records: Records, rows: list[Ints]) -> Records:
    return records if sum(map(len, rows)) == len(records) else records.take(np.concatenate(rows))
