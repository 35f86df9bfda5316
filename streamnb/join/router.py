"""The first half of a turn: repartitions events, predictions and feedback by id, and sends watermarks."""

import time
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import structlog
from kafka import TopicPartition

from streamnb.errors import Problem
from streamnb.join import topics
from streamnb.join.decode import DecodedMessages, JoinDecoder
from streamnb.join.messages import encode
from streamnb.join.predictions import PredictionDecoder
from streamnb.join.watermark import PendingWatermarks
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.group import Turn
from streamnb.kafka.offsets import ends, partition_counts
from streamnb.kafka.waiting import retry_brokers
from streamnb.records import Column, Records
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.outputs import OutputTopics
from streamnb.service.process import retry_registry
from streamnb.settings import join, kafka
from streamnb.settings.load import Settings
from streamnb.wire.encode.dead_letters import dead_letters

WATERMARKS_PER_DEADLINE = 10  # in `default_after`, or else in `keep`
MIN_WATERMARK_INTERVAL, MAX_WATERMARK_INTERVAL, WARN_EVERY = 0.25, 60.0, 60.0  # seconds
CHUNK = 8192  # records decoded at a time; a compressed fetch may hold a hundred times as many

log = structlog.get_logger()


class Router:
    def __init__(self, settings: Settings, lifecycle: Lifecycle, admin: Any) -> None:
        self._kafka, self._join = kafka.required(settings.kafka), join.required(settings.join)
        self._lifecycle, self._admin, self._decoder = lifecycle, admin, JoinDecoder(settings)
        self._prediction_decoder = PredictionDecoder(settings)
        self._prediction_topics = self._kafka.prediction_topics
        self._by_id = topics.JoinNames.of(self._kafka.group).by_id
        shortest = (self._join.default_after or self._join.keep).total_seconds()
        self._interval = min(max(shortest / WATERMARKS_PER_DEADLINE, MIN_WATERMARK_INTERVAL), MAX_WATERMARK_INTERVAL)
        self._warn_at: dict[str, float] = {}
        self.rewind()

    def rewind(self) -> None:
        self._pending, self._ask_ends_at = PendingWatermarks(), 0.0

    def route(self, fetched: Fetched, turn: Turn, outputs: OutputTopics, max_bytes: int) -> None:
        is_feedback = fetched.records.topic in self._join.feedback
        for first in range(0, len(fetched.records), CHUNK):
            records = fetched.records.take(slice(first, first + CHUNK))
            decoded = retry_registry(self._lifecycle, partial(self._decode, records, max_bytes))
            self._send(decoded, turn)
            if is_feedback and decoded.problems:
                problems = [decoded.problems[row] for row in sorted(decoded.problems)]
                outputs.send_dead_letters(
                    turn, dead_letters(records, decoded.problems, outputs.max_dead_letter_bytes), problems
                )
            elif decoded.problems:
                self._skip(records, decoded.problems)
            self._lifecycle.stats.skipped += decoded.skipped
        for unreadable, problem in fetched.unreadable:
            if is_feedback:
                outputs.reject(turn, unreadable, problem)
            elif len(unreadable):
                self._skip(unreadable, dict.fromkeys(range(len(unreadable)), problem))

    def send_watermarks(self, positions: dict[TopicPartition, int], turn: Turn) -> None:
        """Call this after routing, so that a watermark follows all the records that it covers.

        Predictions have none, so that a stalled worker puts off no default label.
        """
        owned = [p for p in positions if p.topic != self._by_id and p.topic not in self._prediction_topics]
        if owned and time.monotonic() >= self._ask_ends_at:
            self._ask_ends_at = time.monotonic() + self._interval
            self._pending.add(*retry_brokers(self._lifecycle, partial(self._current_ends, owned)))
        if watermarks := [encode(watermark) for watermark in self._pending.reached(positions)]:
            for partition in range(self._join.partitions):
                turn.send(self._by_id, internal_records([None] * len(watermarks), watermarks), partition)

    def _current_ends(self, owned: list[TopicPartition]) -> tuple[int, dict[TopicPartition, int], dict[str, int]]:
        before = now()
        counts = partition_counts(self._admin, {partition.topic for partition in owned})
        return before, ends(self._admin, owned), counts

    def _decode(self, records: Records, max_bytes: int) -> DecodedMessages:
        if records.topic in self._join.feedback:
            return self._decoder.feedback(records, now(), max_bytes)
        if records.topic in self._prediction_topics:
            return self._prediction_decoder.predictions(records, now(), max_bytes)
        return self._decoder.events(records, now(), max_bytes, mixed=records.topic in self._kafka.labelled)

    def _send(self, decoded: DecodedMessages, turn: Turn) -> None:
        routed = internal_records(decoded.ids, decoded.messages)
        partitions = np.fromiter(map(zlib.crc32, decoded.ids), np.int64, len(routed)) % self._join.partitions
        for partition in np.unique(partitions).tolist():
            turn.send(self._by_id, routed.take(partitions == partition), partition)

    def _skip(self, records: Records, problems: dict[int, Problem]) -> None:
        """The worker answers every unlabelled event once, with a prediction or a dead letter, so the join must not."""
        self._lifecycle.stats.skipped += len(problems)
        what = "unusable predictions" if records.topic in self._prediction_topics else "events that cannot be labelled"
        if time.monotonic() >= self._warn_at.get(what, 0):
            self._warn_at[what], row = time.monotonic() + WARN_EVERY, min(problems)
            source = f"{records.topic}[{records.partition}] at {records.offsets[row]}"
            log.warning(f"Passing over {what}", first=source, cause=str(problems[row]))


def now() -> int:
    return round(time.time() * 1000)


def internal_records(keys: Sequence[bytes | None], values: Sequence[bytes | None]) -> Records:
    times = np.full(len(keys), now())
    return Records("", 0, np.arange(len(keys)), times, Column.of(keys), Column.of(values), Column.nulls(len(keys)))
