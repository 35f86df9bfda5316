"""The second half of a turn: applies the join's rules to each by-id partition's messages, and sends the results."""

from collections import defaultdict
from functools import partial
from itertools import islice

import numpy as np

from streamnb.arrays import Ints
from streamnb.errors import Cause, Problem
from streamnb.join.decode import LABEL_BYTES, items
from streamnb.join.encode import JoinEncoder
from streamnb.join.messages import (
    Feedback,
    PartitionWatermark,
    PendingEvent,
    PendingPrediction,
    RecordParts,
    decode_message,
    encode,
)
from streamnb.join.router import internal_records
from streamnb.join.rules import JoinRules, LabelledEvent, PartitionJoin
from streamnb.join.state.cache import Checkpoint, StateCache
from streamnb.join.state.changelog import Changelog, damaged
from streamnb.join.topics import JoinNames
from streamnb.join.watermark import Watermark
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.group import Turn
from streamnb.model.tags import labels_for
from streamnb.records import Column, Records
from streamnb.service.outputs import OutputTopics
from streamnb.settings import join, kafka
from streamnb.settings.load import Settings
from streamnb.stats import Stats

MAX_DUE, MAX_DUE_BYTES = 5_000, 4 << 20  # for one partition in one turn
DUE_STEP = 50  # ids read from the cache at a time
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
    """It acts only on partitions that the turn has read, since only a commit with an offset is fenced by the group."""

    def __init__(self, settings: Settings, stats: Stats, changelog: Changelog) -> None:
        join_config, kafka_config = join.required(settings.join), kafka.required(settings.kafka)
        self._stats, self._rules, self._changelog = stats, JoinRules.of(join_config), changelog
        self._inputs, self._output = (*kafka_config.unlabelled, *join_config.feedback), join_config.output
        self._by_id, self._encoder = (
            JoinNames.of(kafka_config.group).by_id,
            JoinEncoder(settings.event, labels_for(settings.model)),
        )
        self.rewind()

    def rewind(self) -> None:
        self._watermarks: dict[int, Watermark] = defaultdict(partial(Watermark, self._inputs))

    def match(self, fetched: list[Fetched], turn: Turn, outputs: OutputTopics, max_bytes: int) -> None:
        by_partition = defaultdict(list)
        for part in fetched:
            if part.unreadable:
                raise damaged(self._by_id)
            if len(part.records):
                by_partition[part.records.partition].append(part.records)
        checkpoints = self._changelog.checkpoints(by_partition)
        for partition, parts in by_partition.items():
            cache, watermark = self._changelog.caches[partition], self._watermarks[partition]
            joined = PartitionJoin(self._rules, {}, max_bytes - LABEL_BYTES)
            for records in parts:
                self._apply_messages(records, joined, cache, watermark)
            if (time := watermark.time) is not None and not _process_due(joined, cache, time):
                # An empty message makes a later turn read this partition again, and so do the rest.
                turn.send(self._by_id, internal_records([None], [encode(None)]), partition)
            changes = [encode(state) if state else None for state in joined.changes.values()]
            turn.send(self._changelog.topic, internal_records(list(joined.changes), changes), partition)
            turn.send(self._output, labelled_records(joined.labelled_events, self._encoder), partition)
            for refused, problem in ((joined.unmatched, UNMATCHED), (joined.overruled, OVERRULED)):
                for originals in _originals(refused):
                    outputs.reject(turn, originals, problem)
            turn.after_commit.append(partial(self._committed, cache, joined, checkpoints.get(partition)))

    def _apply_messages(self, records: Records, joined: PartitionJoin, cache: StateCache, watermark: Watermark) -> None:
        ids = items(records.keys)
        joined.stored |= cache.get(set(ids) - {None})
        try:
            messages = list(map(decode_message, items(records.values)))
        except (ValueError, TypeError):
            raise damaged(self._by_id) from None
        for id, message in zip(ids, messages, strict=True):
            if isinstance(message, PendingEvent):
                joined.add_event(id, message)
            elif isinstance(message, PendingPrediction):
                joined.add_prediction(id, message)
            elif isinstance(message, Feedback):
                joined.add_feedback(id, message)
            elif isinstance(message, PartitionWatermark):
                watermark.note(message)

    def _committed(self, cache: StateCache, joined: PartitionJoin, checkpoint: Checkpoint | None) -> None:
        cache.apply(joined.changes, joined.stored, checkpoint)
        stats = self._stats.join
        assert stats
        stats.matched += joined.matched
        stats.defaulted += joined.defaulted
        stats.unmatched += len(joined.unmatched)
        stats.written += len(joined.labelled_events)
        stats.with_prediction += sum(each.prediction is not None for each in joined.labelled_events)
        self._stats.learned = stats.written  # streamnb_learned_total, which alerts and dashboards read


def labelled_records(labelled_events: list[LabelledEvent], encoder: JoinEncoder) -> Records:
    times = np.array([each.event.time for each in labelled_events], np.int64)
    return _records("", 0, list(range(len(labelled_events))), times, list(map(encoder.label, labelled_events)))


def _process_due(joined: PartitionJoin, cache: StateCache, watermark: int) -> bool:
    """Apply one turn's share of the default labels and expiries that are due, and say whether that was all."""
    due, count, size = cache.due(watermark), 0, 0
    while ids := list(islice(due, DUE_STEP)):
        if count >= MAX_DUE or size >= MAX_DUE_BYTES:
            return False
        found = cache.get(ids)
        joined.stored |= found
        for id in ids:
            joined.advance_to(id, watermark)
        count, size = count + len(ids), size + len(encode(found))
    return True


def _originals(refused: list[Feedback]) -> list[Records]:
    """The records that this feedback was read from, partition by partition."""
    by_source: dict[tuple[str, int], dict[int, RecordParts]] = defaultdict(dict)
    for feedback in refused:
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
