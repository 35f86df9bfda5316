"""Reads ranges of offsets, without joining a group or committing anything."""

import time
from collections.abc import Iterator

from kafka import TopicPartition, errors

from streamnb.kafka.internals.reader import FetchReader
from streamnb.records import Records
from streamnb.runtime.lifecycle import Lifecycle

TIMEOUT = 30.0  # seconds with nothing read


def read_ranges(reader: FetchReader, lifecycle: Lifecycle, ranges: dict[TopicPartition, range]) -> Iterator[Records]:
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
                yield fetched.records.take(fetched.records.offsets < unread[partition])
                deadline = time.monotonic() + TIMEOUT
                if fetched.next_offset >= unread[partition]:
                    del unread[partition]
                    reader.consumer.pause(partition)
        if time.monotonic() > deadline:
            raise errors.KafkaTimeoutError("no answer from the brokers in time")
        if unread:
            lifecycle.wait_for_work()
            lifecycle.check_stop()
