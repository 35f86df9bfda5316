"""Records in, records out. The worker and `streamnb replay` both drive this, so they cannot disagree."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.jit.decorators import Bytes
from streamnb.model.batch import OLD_HALF, WINNER, Ask, Batch, Outcome
from streamnb.model.model import Model
from streamnb.records import Answers, Column, Records
from streamnb.settings.load import Settings
from streamnb.wire.decode.envelopes import describe_keys
from streamnb.wire.decode.events import EventReader, Events, Reading
from streamnb.wire.decode.label_times import ages, start_of_the_future, times_to_weigh_by
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import Event
from streamnb.wire.encode.dead_letters import MAX_RECORD_BYTES, dead_letters
from streamnb.wire.encode.predictions import Draft, PredictionWriter

# Decoded events are worked through in chunks that stay in the CPU's cache.
CHUNK_BYTES = 1 << 20
BYTES_PER_EVENT = 256  # what its objects take besides their text
NONE = Column.nulls(0)


class Learned(NamedTuple):
    taught: int  # with those that were known already
    skipped: int
    answers: Answers


class Answered(NamedTuple):
    answers: Answers
    by_label: Counter[str | None]
    skipped: int


class Replayed(NamedTuple):
    lines: Bytes  # predictions, as JSON Lines
    problems: dict[int, Problem]  # by line
    taught: int
    repeated: int
    predicted: int
    skipped: int
    events: list[Event]
    classes: list[str]


class Engine:
    """Every method may raise RegistryUnavailable, and has then learned nothing of the records.

    A dead letter is cut to fit in `room` bytes. With a half-life by time, `latest_times` is kept up to date with the
    time of each partition's latest label, and belongs in a snapshot beside the model.
    """

    def __init__(
        self, settings: Settings, model: Model, latest_times: dict[str, dict[int, float]] | None = None
    ) -> None:
        self.model = model
        self._settings, self._latest_times = settings, {} if latest_times is None else latest_times
        self._timed = isinstance(settings.model.half_life, timedelta)
        registry, decays = Registry(settings.registry), settings.model.half_life is not None
        self._reader = EventReader(settings.event, registry, list(settings.fields), timed=self._timed, decays=decays)
        self._writer = PredictionWriter()

    def learn(self, records: Records, *, mixed: bool, max_bytes: int = MAX_RECORD_BYTES) -> Learned:
        """Learn the labelled records. The others are passed over on a mixed topic, and else are dead letters."""
        taught, skipped, problems = 0, 0, {}
        for first, chunk, reading in self._read(records, labels=True):
            self._keep_labelled(reading, refuse_others=not mixed)
            outcome = self._process(chunk, reading, learn=True, ask=Ask.NONE)
            taught += outcome.taught + outcome.repeated
            skipped += reading.skipped
            problems.update({first + row: problem for row, problem in reading.problems.items()})
        return Learned(taught, skipped, _answers(records, None, problems, max_bytes))

    def answer(
        self, records: Records, *, labelled: bool, unlabelled: bool, max_bytes: int = MAX_RECORD_BYTES
    ) -> Answered:
        """Predict the unlabelled records and report the bad ones, learning nothing. The flags describe the topic."""
        rows, drafts, skipped, problems, labels = [], [], 0, {}, list[str]()
        for first, chunk, reading in self._read(records, labels=labelled):
            if not unlabelled:
                self._keep_labelled(reading, refuse_others=True)
            outcome = self._process(chunk, reading, learn=False, ask=Ask.UNLABELLED if unlabelled else Ask.NONE)
            if len(outcome.facts):
                rows.append(reading.events.rows[outcome.rows] + first)
                drafts.append(_draft(chunk, reading.events, outcome))
            skipped, labels = skipped + reading.skipped, outcome.labels
            problems.update({first + row: problem for row, problem in reading.problems.items()})
        if not drafts:
            return Answered(_answers(records, None, problems, max_bytes), Counter(), skipped)

        sources = records.take(np.concatenate(rows)) if sum(map(len, rows)) < len(records) else records
        predicted = replace(sources, values=self._writer.write(drafts, labels, records.topic, records.partition))
        counts = np.bincount(np.concatenate([draft.facts[:, WINNER] for draft in drafts]) + 1)
        by_label = Counter({labels[n - 1] if n else None: int(counts[n]) for n in np.flatnonzero(counts).tolist()})
        return Answered(_answers(records, predicted, problems, max_bytes), by_label, skipped)

    def replay(self, records: Records, *, evaluate: bool, objects: list[Event] | None = None) -> Iterator[Replayed]:
        """Learn and predict in one pass, in order. `objects` are the events of a file that is not JSON."""
        for _, chunk, reading in self._read(records, labels=True, objects=objects):
            ask = Ask.ALL if evaluate else Ask.UNLABELLED
            all_files = replace(chunk, topic="")  # times run on from one file to the next
            outcome = self._process(all_files, reading, learn=True, ask=ask, top=0 if evaluate else None)
            draft = _draft(chunk, reading.events, outcome)
            lines = self._writer.write([draft], outcome.labels, records.topic, records.partition).data
            problems = {int(chunk.offsets[row]): problem for row, problem in sorted(reading.problems.items())}
            counts = outcome.taught, outcome.repeated, len(outcome.rows), reading.skipped
            yield Replayed(lines, problems, *counts, reading.events.objects, outcome.labels)

    def _read(
        self, records: Records, *, labels: bool, objects: list[Event] | None = None
    ) -> Iterable[tuple[int, Records, Reading]]:
        """Each chunk's first row, its records, and what they hold."""
        chunks = (
            (rows.start, chunk, self._reader.read(chunk, labels=labels, objects=objects and objects[rows]))
            for rows, chunk in _chunks(records)
        )
        # Any chunk may need a schema that cannot be fetched, so all are read before any is learned.
        return list(chunks) if self._settings.registry.url else chunks

    def _keep_labelled(self, reading: Reading, *, refuse_others: bool) -> None:
        events, teaching = reading.events, reading.events.teaching
        if teaching.all():
            return
        reading.events = events.take(np.flatnonzero(teaching))
        if not refuse_others:
            return
        # An update that only removes a label has taught something, though its new row has no label.
        for at in np.flatnonzero(~np.isin(events.rows, reading.events.rows)).tolist():
            reading.problems[int(events.rows[at])] = Problem(
                Cause.NO_LABEL,
                f'The event has no label in "{self._settings.event.label}". {describe_keys(events.objects[at])}',
                "Check [event] label and root. If the topic mixes both kinds of event, list it as unlabelled too.",
            )

    def _process(self, chunk: Records, reading: Reading, *, learn: bool, ask: Ask, top: int | None = None) -> Outcome:
        output, batch = self._settings.output, self._batch(chunk, reading, learn=learn)
        top = output.top if top is None else top
        outcome = self.model.process(batch, learn=learn, ask=ask, top=top, explain=output.explain)
        reading.problems.update(_by_record(reading.events, outcome))
        return outcome

    def _batch(self, chunk: Records, reading: Reading, *, learn: bool) -> Batch:
        if reading.events.labels is None and reading.events.previous is None:
            return Batch(reading.events.objects)
        future, times = start_of_the_future(self._settings.model.half_life), None
        if self._timed:
            latest = self._latest_times.get(chunk.topic, {}).get(chunk.partition, -math.inf)
            times, latest = times_to_weigh_by(reading, chunk, latest, future)
            if learn and math.isfinite(latest):
                self._latest_times.setdefault(chunk.topic, {})[chunk.partition] = latest
        events = reading.events
        label_ages = ages(events, chunk, future) if learn else None
        return Batch(events.objects, events.labels, events.previous, events.own_ids, times, label_ages, events.halves)


def _answers(records: Records, predicted: Records | None, problems: dict[int, Problem], max_bytes: int) -> Answers:
    nothing = Records(records.topic, records.partition, NONE.starts, NONE.starts, NONE, NONE, NONE)
    refused = dead_letters(records, problems, max_bytes) if problems else nothing
    return Answers(predicted or nothing, refused, [problems[row] for row in sorted(problems)])


def _draft(chunk: Records, events: Events, outcome: Outcome) -> Draft:
    if len(outcome.facts) == len(events):
        return Draft.of(outcome, events.ids, chunk.offsets[events.rows])
    ids = list(map(events.ids.__getitem__, outcome.rows.tolist()))
    return Draft.of(outcome, ids, chunk.offsets[events.rows[outcome.rows]])


def _chunks(records: Records) -> Iterator[tuple[slice, Records]]:
    if len(records.values.data) + len(records) * BYTES_PER_EVENT <= CHUNK_BYTES:
        yield slice(0, len(records)), records
        return
    numbers = np.cumsum(records.values.ends - records.values.starts + BYTES_PER_EVENT) // CHUNK_BYTES
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(records)]):
        yield slice(first, end), records.take(slice(first, end))


def _by_record(events: Events, outcome: Outcome) -> dict[int, Problem]:
    """A row's earlier state that cannot be used was never learned, so failing to retract it is no problem."""
    return {
        int(events.rows[at]): problem
        for at, problem in outcome.problems.items()
        if events.halves is None or events.halves[at] != OLD_HALF
    }
