"""Makes turns smaller when their output cannot reach the brokers within the transaction timeout.

A full fetch of short events can call for a hundred megabytes of answers. Over a slow link, or under a quota, that turn
would time out, be read again whole, and time out for ever.
"""

import math

from kafka import TopicPartition

from streamnb.kafka.group import Group, Turn

SHRINK = 1 / 4
TARGET = 1 / 3  # the share of the timeout that a transaction should take


class BatchSize:
    """Limits a turn's records by the time that earlier transactions `spent`, as a share of the timeout."""

    def __init__(self, group: Group, ceiling: int | None = None) -> None:
        self._group = group
        self._max_records = self._ceiling = ceiling or math.inf

    def trim(self, turn: Turn) -> None:
        """Keep the same share of each partition's records. The group reads the rest again."""
        if (size := _size(turn)) <= self._max_records:
            return
        kept, cuts = [], {}
        for fetched in turn.fetched:
            partition = TopicPartition(fetched.records.topic, fetched.records.partition)
            if partition in cuts:
                continue
            count = math.ceil(len(fetched.records) * self._max_records / size)
            if count < len(fetched.records):
                kept.append(fetched.split(count)[0])
                cuts[partition] = kept[-1].next_offset
            else:
                kept.append(fetched)
        turn.fetched = kept
        for partition, offset in cuts.items():
            self._group.seek(partition, offset)

    def note_failure(self, turn: Turn, spent: float) -> None:
        if spent >= 1:
            self._max_records = max(_size(turn) * SHRINK, 1)

    def note_commit(self, turn: Turn, spent: float) -> None:
        """An outage also makes transactions time out, so turns must grow again as soon as they are quick."""
        self._max_records = min(max(self._max_records, _size(turn) * TARGET / spent), self._ceiling)


def _size(turn: Turn) -> int:
    return sum(len(fetched.records) for fetched in turn.fetched)
