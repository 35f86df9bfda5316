"""Reads ranges of offsets, without joining a group or committing anything."""

import time
from collections.abc import Iterator
from dataclasses import replace

from kafka import TopicPartition, errors

from streamnb.errors import StreamNBError
from streamnb.kafka import clients, topics
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.errors import MissingTopics
from streamnb.kafka.internals.reader import FetchReader
from streamnb.records import Records
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings

TIMEOUT = 30.0  # seconds with nothing read


def retained_ranges(kafka: KafkaSettings, topic: str) -> dict[TopicPartition, range]:
    """The offsets that each of the topic's partitions now holds."""
    with clients.admin(kafka) as admin:
        try:
            count = topics.require(admin, read=[topic])[topic].partitions
        except MissingTopics as missing:  # its own remedy is for a name in the settings
            raise StreamNBError(missing.problem, "Correct --topic, or check that the brokers are right.") from None
    partitions = [TopicPartition(topic, n) for n in range(count)]
    with clients.consumer(kafka) as consumer:
        consumer.assign(partitions)
        starts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


def read_ranges(reader: FetchReader, lifecycle: Lifecycle, ranges: dict[TopicPartition, range]) -> Iterator[Records]:
    return (fetched.records for fetched in fetch_ranges(reader, lifecycle, ranges))


def fetch_ranges(reader: FetchReader, lifecycle: Lifecycle, ranges: dict[TopicPartition, range]) -> Iterator[Fetched]:
    """The committed records, in order within each partition. An open transaction in a range is waited for."""
    unread = {partition: offsets.stop for partition, offsets in ranges.items() if offsets}
    if unread:
        reader.consumer.assign(list(unread))
        reader.consumer.resume(*unread)
    for partition in unread:
        reader.consumer.seek(partition, ranges[partition].start)
    deadline = time.monotonic() + TIMEOUT
    while unread:
        for fetched in reader.take():
            partition = TopicPartition(fetched.records.topic, fetched.records.partition)
            if partition in unread:
                yield _before(unread[partition], fetched)
                deadline = time.monotonic() + TIMEOUT
                if fetched.next_offset >= unread[partition]:
                    del unread[partition]
                    reader.consumer.pause(partition)
        if time.monotonic() > deadline:
            raise errors.KafkaTimeoutError("no answer from the brokers in time")
        if unread:
            lifecycle.wait_for_work()
            lifecycle.check_stop()


def _before(end: int, fetched: Fetched) -> Fetched:
    unreadable = [(records.take(records.offsets < end), problem) for records, problem in fetched.unreadable]
    return replace(fetched, records=fetched.records.take(fetched.records.offsets < end), unreadable=unreadable)
