"""Reads a whole topic in the order of its timestamps, without joining a group or committing anything."""

from collections.abc import Iterator

import numpy as np
from kafka import TopicPartition

from streamnb.arrays import Ints
from streamnb.errors import Problem
from streamnb.kafka import clients
from streamnb.kafka.errors import translate_errors
from streamnb.kafka.internals.reader import FetchReader
from streamnb.kafka.ranges import fetch_ranges, retained_ranges
from streamnb.records import Records, rising_ticks
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings

Unreadable = list[tuple[Records, Problem]]


class MergedTopic:
    """The committed records that the topic held when this was made. Every reading gives them in the same order."""

    def __init__(self, kafka: KafkaSettings, name: str) -> None:
        self._kafka, self.name = kafka, name
        with translate_errors():
            self._ranges = retained_ranges(kafka, name)

    @property
    def offsets(self) -> int:
        return sum(map(len, self._ranges.values()))

    def read(self) -> Iterator[tuple[Records, Unreadable]]:
        """A partition that is ahead of the others is paused, so that about one fetch of each is held."""
        with translate_errors(), clients.consumer(self._kafka) as consumer:
            lifecycle = Lifecycle()
            reader = FetchReader(consumer, [self.name], lifecycle.wake_up)
            queues = {partition: _Queue() for partition, offsets in self._ranges.items() if offsets}
            unfinished = set(queues)
            for fetched in fetch_ranges(reader, lifecycle, self._ranges):
                partition = TopicPartition(self.name, fetched.records.partition)
                queues[partition].add(fetched.records)
                if fetched.next_offset >= self._ranges[partition].stop:
                    unfinished.discard(partition)
                until = min((queues[each].latest for each in unfinished), default=np.iinfo(np.int64).max)
                due = [part for queue in queues.values() for part in queue.take(until)]
                consumer.pause(*(each for each in unfinished if queues[each].parts))
                consumer.resume(*(each for each in unfinished if not queues[each].parts))
                yield _merge(due) if due else Records.empty(self.name, 0), fetched.unreadable


class _Queue:
    """One partition's records that wait for the other partitions to be read as far."""

    def __init__(self) -> None:
        self.parts: list[tuple[Records, Ints]] = []  # with each record's tick
        self.latest = 0

    def add(self, records: Records) -> None:
        if len(records):
            ticks = rising_ticks(records.timestamps, self.latest)
            self.parts.append((records, ticks))
            self.latest = int(ticks[-1])

    def take(self, until: int) -> list[tuple[Records, Ints]]:
        cuts = [(records, ticks, int(ticks.searchsorted(until, "right"))) for records, ticks in self.parts]
        self.parts = [(records.take(slice(at, None)), ticks[at:]) for records, ticks, at in cuts if at < len(ticks)]
        return [(records.take(slice(at)), ticks[:at]) for records, ticks, at in cuts if at]


def _merge(parts: list[tuple[Records, Ints]]) -> Records:
    records = Records.joined([records for records, _ in parts])
    return records.take(np.argsort(np.concatenate([ticks for _, ticks in parts]), kind="stable"))
