"""Batches of records, kept as byte buffers and arrays of offsets, because per-record Python is what costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from streamnb.arrays import Bytes, Flags, Ints

Selection = Ints | Flags | slice

# Decoded events are worked through in chunks that stay in the CPU's cache.
CHUNK_BYTES = 1 << 20
BYTES_PER_EVENT = 256  # what its objects take besides their text

TICKS_PER_MILLISECOND = 1024


@dataclass(frozen=True, slots=True)
class Column:
    """One byte string per record: data[starts[i]:ends[i]], or null where both are -1.

    `data` is always read-only and the bounds contiguous, so that kernels compile for one signature.
    """

    data: Bytes
    starts: Ints
    ends: Ints

    def __post_init__(self) -> None:
        self.data.flags.writeable = False

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Self:
        sizes = np.array([-1 if item is None else len(item) for item in items], np.int64)
        ends = np.where(sizes < 0, -1, np.cumsum(np.maximum(sizes, 0)))
        data = np.frombuffer(b"".join(filter(None, items)), np.uint8)
        return cls(data, np.where(sizes < 0, -1, ends - sizes), ends)

    @classmethod
    def nulls(cls, count: int) -> Self:
        return cls(np.empty(0, np.uint8), np.full(count, -1), np.full(count, -1))

    @classmethod
    def joined(cls, columns: Sequence[Self]) -> Self:
        """Only the stretch of each column's data that its items lie in is copied."""
        pieces, starts, ends, size = [], [], [], 0
        for column in columns:
            is_null, end = column.starts < 0, int(column.ends.max(initial=0))
            start = int(column.starts[~is_null].min(initial=end))
            pieces.append(column.data[start:end])
            starts.append(np.where(is_null, -1, column.starts + size - start))
            ends.append(np.where(is_null, -1, column.ends + size - start))
            size += end - start
        return cls(np.concatenate(pieces), np.concatenate(starts), np.concatenate(ends))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes | None:
        return None if self.starts[row] < 0 else self.data[self.starts[row] : self.ends[row]].tobytes()

    def take(self, rows: Selection) -> Self:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])


NO_ROWS = Column.nulls(0)


@dataclass(frozen=True, slots=True)
class Records:
    """Records of one partition, in order. For a file, `topic` is its name and an offset is a line number."""

    topic: str
    partition: int
    offsets: Ints
    timestamps: Ints  # milliseconds since 1970, or -1
    keys: Column
    values: Column  # null for a tombstone
    headers: Column  # as Kafka writes them (a count, then names and values), or null for none
    partitions: Ints | None = None  # each record's own, where several partitions are joined

    @classmethod
    def empty(cls, topic: str, partition: int) -> Self:
        return cls(topic, partition, NO_ROWS.starts, NO_ROWS.starts, NO_ROWS, NO_ROWS, NO_ROWS)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Records of several partitions of one topic."""
        offsets, timestamps = np.concatenate([p.offsets for p in parts]), np.concatenate([p.timestamps for p in parts])
        keys, values, headers = map(Column.joined, zip(*((p.keys, p.values, p.headers) for p in parts), strict=True))
        partitions = np.repeat([part.partition for part in parts], list(map(len, parts)))
        return cls(parts[0].topic, -1, offsets, timestamps, keys, values, headers, partitions)

    def __len__(self) -> int:
        return len(self.offsets)

    def partitions_at(self, rows: Ints | list[int]) -> Ints:
        return np.full(len(rows), self.partition) if self.partitions is None else self.partitions[rows]

    def take(self, rows: Selection) -> Self:
        columns = self.keys.take(rows), self.values.take(rows), self.headers.take(rows)
        partitions = None if self.partitions is None else self.partitions[rows]
        return type(self)(self.topic, self.partition, self.offsets[rows], self.timestamps[rows], *columns, partitions)

    def chunks(self, max_records: int | None = None) -> Iterator[tuple[slice, Self]]:
        """Each chunk's rows and records."""
        values = self.values
        if len(values.data) + len(self) * BYTES_PER_EVENT <= CHUNK_BYTES and not max_records:
            yield slice(0, len(self)), self
            return
        numbers = np.cumsum(values.ends - values.starts + BYTES_PER_EVENT) // CHUNK_BYTES
        if max_records:
            numbers += np.arange(len(self)) // max_records
        for first, end in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(self)]):
            yield slice(first, end), self.take(slice(first, end))


def rising_ticks(timestamps: Ints, after: int) -> Ints:
    """A logical clock for one partition: it follows the latest timestamp so far, and rises with every record.

    So it orders the records of several partitions by when they were written, and keeps each partition's own order.
    """
    steps = np.arange(1, len(timestamps) + 1)
    ticks: Ints = np.maximum.accumulate(np.maximum(timestamps * TICKS_PER_MILLISECOND - steps, after)) + steps
    return ticks
