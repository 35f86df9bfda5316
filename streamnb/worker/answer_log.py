"""Searches the output topics backwards for the last answer to each input partition, when its offset is lost."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from kafka import TopicPartition

from streamnb.kafka import clients, topics
from streamnb.kafka.internals.reader import FetchReader
from streamnb.kafka.offsets import ends, partitions_of, starts
from streamnb.kafka.ranges import read_ranges
from streamnb.kafka.waiting import close_client, retry_brokers
from streamnb.records import Records
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings

FIRST_SPAN = 1024  # offsets read from the end of a partition; each further look goes four times as far


class CommittedAnswer(NamedTuple):
    """A committed prediction or dead letter."""

    source_offset: int
    key: bytes | None
    timestamp: int
    learned: int


class AnswerLog:
    """The worker's topics as they were when this was made. `keep_alive` is called often during a long read."""

    def __init__(
        self, kafka: KafkaSettings, lifecycle: Lifecycle, keep_alive: Callable[[], object] = lambda: None
    ) -> None:
        self._kafka, self._lifecycle, self._keep_alive = kafka, lifecycle, keep_alive
        self.retained: dict[TopicPartition, range] = {}  # of the inputs and the outputs
        self.readable: set[str] = set()
        self._reader: FetchReader | None = None  # connected at the first read; on most starts there is none
        retry_brokers(lifecycle, self._describe)

    def partitions(self, *names: str) -> list[TopicPartition]:
        return sorted(partition for partition in self.retained if partition.topic in names)

    def last_answers(
        self, output: str, sources: Collection[TopicPartition], since: Mapping[int, int]
    ) -> Iterator[tuple[TopicPartition, CommittedAnswer]]:
        """Each source's last answer in this topic, if one lies at or past the offsets `since`."""
        partitions, wanted = self.partitions(output), set(sources)
        if output not in self.readable:
            return
        # An answer is in the partition with its source's number, unless the topic has gained partitions since.
        usual = {partitions[source.partition % len(partitions)] for source in wanted}
        for group in (usual, set(partitions) - usual):
            for ranges in self._backwards(group, since):
                if not wanted:
                    return
                found: dict[TopicPartition, CommittedAnswer] = {}
                for records in self._read(ranges):
                    found |= _last_in(records, wanted)
                wanted -= found.keys()
                yield from found.items()

    def last_predictions(self) -> Iterator[CommittedAnswer]:
        """In each topic of predictions, the last one for each unlabelled partition that has any there."""
        sources = self.partitions(*self._kafka.unlabelled)
        for topic in self._kafka.prediction_topics:
            yield from (answer for _, answer in self.last_answers(topic, sources, {}))

    def has_predicted(self) -> bool:
        """A predictions topic whose records have all expired counts too: it was most likely this deployment's."""
        return any(self.last_predictions()) or any(map(self._has_wholly_expired, self._kafka.prediction_topics))

    def event_at(self, partition: TopicPartition, offset: int) -> Records | None:
        if offset not in self.retained[partition]:
            return None
        return next(filter(len, self._read({partition: range(offset, offset + 1)})), None)

    def close(self) -> None:
        if self._reader:
            close_client(self._lifecycle, self._reader.consumer.close)

    def _describe(self) -> None:
        names = [*self._kafka.inputs, *self._kafka.outputs]
        with clients.admin(self._kafka) as admin:
            self.readable = {name for name, topic in topics.describe(admin, names).items() if topic.allows("READ")}
            partitions = partitions_of(admin, names)
            first, end = starts(admin, partitions), ends(admin, partitions)
        self.retained = {partition: range(first[partition], end[partition]) for partition in partitions}

    def _has_wholly_expired(self, output: str) -> bool:
        retained = {partition: self.retained[partition] for partition in self.partitions(output)}
        was_used = any(offsets.start for offsets in retained.values())
        return was_used and output in self.readable and not any(map(len, self._read(retained)))

    def _backwards(
        self, partitions: Collection[TopicPartition], since: Mapping[int, int]
    ) -> Iterator[dict[TopicPartition, range]]:
        unread = {
            p: range(max(self.retained[p].start, since.get(p.partition, 0)), self.retained[p].stop) for p in partitions
        }
        span = FIRST_SPAN
        while any(unread.values()):
            yield {partition: offsets[-span:] for partition, offsets in unread.items()}
            unread, span = {partition: offsets[:-span] for partition, offsets in unread.items()}, 4 * span

    def _read(self, ranges: dict[TopicPartition, range]) -> Iterator[Records]:
        if self._reader is None:
            consumer = retry_brokers(self._lifecycle, lambda: clients.consumer(self._kafka))
            self._reader = FetchReader(consumer, self.readable, self._lifecycle.wake_up)
        for records in read_ranges(self._reader, self._lifecycle, ranges):
            self._keep_alive()
            yield records


def _last_in(records: Records, sources: Collection[TopicPartition]) -> dict[TopicPartition, CommittedAnswer]:
    """Searching the bytes finds the few records that are worth parsing."""
    data, values, found = records.values.data.tobytes(), records.values, {}
    for source in sources if len(records) else ():
        needle, end = (
            b'"source":{"topic":%b,"partition":%d,' % (orjson.dumps(source.topic), source.partition),
            len(data),
        )
        while source not in found and (end := data.rfind(needle, 0, end)) >= 0:
            for row in ((values.starts <= end) & (end < values.ends)).nonzero()[0].tolist():
                if answer := _answer_to(source, records, row):
                    found[source] = answer
    return found


def _answer_to(source: TopicPartition, records: Records, row: int) -> CommittedAnswer | None:
    with suppress(orjson.JSONDecodeError, KeyError, TypeError):  # another application may write here too
        value: Any = orjson.loads(records.values[row] or b"")
        if (value["source"]["topic"], value["source"]["partition"]) == source:
            timestamp = int(records.timestamps[row])
            return CommittedAnswer(
                int(value["source"]["offset"]), records.keys[row], timestamp, value.get("learned", 0)
            )
    return None
