"""The second half of a turn: runs each partition's messages through the ledger, and sends out what comes of it."""

from collections import defaultdict
from functools import partial
from itertools import islice

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.jit.decorators import Ints
from streamnb.join.decode import items
from streamnb.join.encode import JoinEncoder
from streamnb.join.messages import Feedback, PartitionWatermark, PendingEvent, RecordParts, decode_message, encode
from streamnb.join.router import internal_records
from streamnb.join.rules import JoinRules, LabelledEvent, Matches
from streamnb.join.state.cache import Checkpoint, StateCache
from streamnb.join.state.changelog import Changelog, damaged
from streamnb.join.topics import Names
from streamnb.join.watermark import Watermark
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.group import Turn
from streamnb.records import Column, Records
from streamnb.service.outputs import OutputTopics
from streamnb.settings import join, kafka
from streamnb.settings.load import Settings
from streamnb.stats import Stats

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

    def __init__(self, settings: Settings, stats: Stats, rules: JoinRules, changelog: Changelog) -> None:
        ours, theirs = join.required(settings.join), kafka.required(settings.kafka)
        self._stats, self._rules, self._changelog = stats, rules, changelog
        self._inputs, self._output = (*theirs.unlabelled, *ours.feedback), ours.output
        self._by_id, self._encoder = Names.of(theirs.group).by_id, JoinEncoder(settings.event)
        self.rewind()

    def rewind(self) -> None:
        self._watermarks: dict[int, Watermark] = defaultdict(partial(Watermark, self._inputs))

    def match(self, fetched: list[Fetched], turn: Turn, outputs: OutputTopics) -> None:
        by_partition = defaultdict(list)
        for part in fetched:
            if part.unreadable:
                raise damaged(self._by_id)
            if len(part.records):
                by_partition[part.records.partition].append(part.records)
        checkpoints = self._changelog.checkpoints(by_partition)
        for partition, parts in by_partition.items():
            store, watermark = self._changelog.stores[partition], self._watermarks[partition]
            matches = Matches(self._rules, {})
            for records in parts:
                self._enter(records, matches, store, watermark)
            if (time := watermark.time) is not None and not _age(matches, store, time):
                turn.send(self._by_id, internal_records([None], [encode(None)]), partition)
            changes = [encode(entry) if entry else None for entry in matches.changes.values()]
            turn.send(self._changelog.topic, internal_records(list(matches.changes), changes), partition)
            turn.send(self._output, labelled_records(matches.labelled_events, self._encoder), partition)
            for feedback_records, problem in ((matches.unmatched, UNMATCHED), (matches.overruled, OVERRULED)):
                for originals in _originals(feedback_records):
                    outputs.reject(turn, originals, problem)
            turn.after_commit.append(partial(self._committed, store, matches, checkpoints.get(partition)))

    def _enter(self, records: Records, matches: Matches, store: StateCache, watermark: Watermark) -> None:
        ids = items(records.keys)
        matches.stored |= store.get(set(ids) - {None})
        try:
            messages = list(map(decode_message, items(records.values)))
        except (ValueError, TypeError):
            raise damaged(self._by_id) from None
        for id, message in zip(ids, messages, strict=True):
            if isinstance(message, PendingEvent):
                matches.add_event(id, message)
            elif isinstance(message, Feedback):
                matches.add_feedback(id, message)
            elif isinstance(message, PartitionWatermark):
                watermark.note(message)

    def _committed(self, store: StateCache, matches: Matches, checkpoint: Checkpoint | None) -> None:
        store.apply(matches.changes, matches.stored, checkpoint)
        self._stats.learned += len(matches.labelled_events)


def labelled_records(labelled_events: list[LabelledEvent], encoder: JoinEncoder) -> Records:
    times = np.array([labelled_event.event.time for labelled_event in labelled_events], np.int64)
    return _records("", 0, list(range(len(labelled_events))), times, list(map(encoder.label, labelled_events)))


def _age(matches: Matches, store: StateCache, watermark: int) -> bool:
    """Do a turn's share of what is due, and say whether that was all."""
    due, count, size = store.due(watermark), 0, 0
    while ids := list(islice(due, DUE_STEP)):
        if count >= MOST_DUE or size >= MOST_DUE_BYTES:
            return False
        found = store.get(ids)
        matches.stored |= found
        for id in ids:
            matches.age(id, watermark)
        count, size = count + len(ids), size + len(encode(found))
    return True


def _originals(feedback_records: list[Feedback]) -> list[Records]:
    """The feedback records that the verdicts came from, partition by partition."""
    by_source: dict[tuple[str, int], dict[int, RecordParts]] = defaultdict(dict)
    for feedback in feedback_records:
        *_, topic, partition, offset = feedback.rank
        assert feedback.original
        by_source[topic, partition][offset] = feedback.original
    return [
        _records(*source, list(found), np.full(len(found), -1), list(found.values()))
        for source, found in by_source.items()
    ]


def _records(topic: str, partition: int, offsets: list[int], times: Ints, parts: list[RecordParts]) -> Records:
    keys, values = Column.of([each.key for each in parts]), Column.of([each.value for each in parts])
    headers = Column.of([each.headers for each in parts])
    return Records(topic, partition, np.array(offsets, np.int64), times, keys, values, headers)
