"""The second half of a turn: runs each partition's messages through the ledger, and sends out what comes of it."""

from collections import defaultdict
from functools import partial
from itertools import islice

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.join.changelog import Changelog, damaged
from streamnb.join.horizon import Horizon
from streamnb.join.intake import items
from streamnb.join.labelling import Labeller
from streamnb.join.ledger import Ledger, Lesson, Rules
from streamnb.join.messages import Event, Mark, Parts, Verdict, decode_message, encode
from streamnb.join.router import internal_records
from streamnb.join.store import Checkpoint, Store
from streamnb.join.topics import Names
from streamnb.kafka.group import Turn
from streamnb.kafka.outbox import Outbox
from streamnb.kafka.unpacking import Fetched
from streamnb.kernels import Ints
from streamnb.records import Column, Records
from streamnb.settings import join, kafka
from streamnb.settings.load import Settings
from streamnb.vitals import Vitals

MOST_DUE, MOST_DUE_BYTES = 5_000, 4 << 20  # for one partition in one turn
DUE_STEP = 50
UNMATCHED = Problem(
    Cause.UNMATCHED_LABEL,
    "No usable event with this id came within [join] keep of its label.",
    "Check that the event was sent with the same id, or raise keep.",
)
OVERRULED = Problem(
    Cause.REFUSED_CORRECTION,
    "The event with this id came with a label of its own, which the worker has learned.",
    "To change that, send the whole event again with label and previous_label.",
)


class Matcher:
    """It acts only on a partition that the turn has read from, so its offset fences out a replica that has lost it."""

    def __init__(self, settings: Settings, vitals: Vitals, rules: Rules, changelog: Changelog) -> None:
        ours, theirs = join.required(settings.join), kafka.required(settings.kafka)
        self._vitals, self._rules, self._changelog = vitals, rules, changelog
        self._inputs, self._output = (*theirs.unlabelled, *ours.feedback), ours.output
        self._by_id, self._labeller = Names.of(theirs.group).by_id, Labeller(settings.event)
        self.rewind()

    def rewind(self) -> None:
        self._horizons: dict[int, Horizon] = defaultdict(partial(Horizon, self._inputs))

    def match(self, fetched: list[Fetched], turn: Turn, outbox: Outbox) -> None:
        by_partition = defaultdict(list)
        for part in fetched:
            if part.unreadable:
                raise damaged(self._by_id)
            if len(part.records):
                by_partition[part.records.partition].append(part.records)
        checkpoints = self._changelog.checkpoints(by_partition)
        for partition, parts in by_partition.items():
            store, horizon = self._changelog.stores[partition], self._horizons[partition]
            ledger = Ledger(self._rules, {})
            for records in parts:
                self._enter(records, ledger, store, horizon)
            if (time := horizon.time) is not None and not _age(ledger, store, time):
                turn.send(self._by_id, internal_records([None], [encode(None)]), partition)
            changes = [encode(entry) if entry else None for entry in ledger.changes.values()]
            turn.send(self._changelog.topic, internal_records(list(ledger.changes), changes), partition)
            turn.send(self._output, labelled_records(ledger.lessons, self._labeller), partition)
            for verdicts, problem in ((ledger.unmatched, UNMATCHED), (ledger.overruled, OVERRULED)):
                for originals in _originals(verdicts):
                    outbox.refuse(originals, problem)
            turn.after_commit.append(partial(self._committed, store, ledger, checkpoints.get(partition)))

    def _enter(self, records: Records, ledger: Ledger, store: Store, horizon: Horizon) -> None:
        ids = items(records.keys)
        ledger.stored |= store.get(set(ids) - {None})
        try:
            messages = list(map(decode_message, items(records.values)))
        except (ValueError, TypeError):
            raise damaged(self._by_id) from None
        for id, message in zip(ids, messages, strict=True):
            if isinstance(message, Event):
                ledger.add_event(id, message)
            elif isinstance(message, Verdict):
                ledger.add_verdict(id, message)
            elif isinstance(message, Mark):
                horizon.note(message)

    def _committed(self, store: Store, ledger: Ledger, checkpoint: Checkpoint | None) -> None:
        store.apply(ledger.changes, ledger.stored, checkpoint)
        self._vitals.learned += len(ledger.lessons)


def labelled_records(lessons: list[Lesson], labeller: Labeller) -> Records:
    times = np.array([lesson.event.time for lesson in lessons], np.int64)
    return _records("", 0, list(range(len(lessons))), times, list(map(labeller.label, lessons)))


def _age(ledger: Ledger, store: Store, horizon: int) -> bool:
    """Do a turn's share of what is due, and say whether that was all."""
    due, count, size = store.due(horizon), 0, 0
    while ids := list(islice(due, DUE_STEP)):
        if count >= MOST_DUE or size >= MOST_DUE_BYTES:
            return False
        found = store.get(ids)
        ledger.stored |= found
        for id in ids:
            ledger.age(id, horizon)
        count, size = count + len(ids), size + len(encode(found))
    return True


def _originals(verdicts: list[Verdict]) -> list[Records]:
    """The feedback records that the verdicts came from, partition by partition."""
    by_source: dict[tuple[str, int], dict[int, Parts]] = defaultdict(dict)
    for verdict in verdicts:
        *_, topic, partition, offset = verdict.rank
        assert verdict.original
        by_source[topic, partition][offset] = verdict.original
    return [
        _records(*source, list(found), np.full(len(found), -1), list(found.values()))
        for source, found in by_source.items()
    ]


def _records(topic: str, partition: int, offsets: list[int], times: Ints, parts: list[Parts]) -> Records:
    keys, values = Column.of([each.key for each in parts]), Column.of([each.value for each in parts])
    headers = Column.of([each.headers for each in parts])
    return Records(topic, partition, np.array(offsets, np.int64), times, keys, values, headers)
