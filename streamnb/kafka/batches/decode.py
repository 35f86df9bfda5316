"""Turns all that was fetched for a partition into Records, with no Python per record or per uncompressed batch.

The layout is Kafka's record batch, version 2: https://kafka.apache.org/documentation/#recordbatch
"""

import mmap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import crc32c
import numpy as np

from streamnb.arrays import Bytes, Ints, Structs
from streamnb.errors import Cause, Problem, StreamNBError
from streamnb.jit.decorators import copy_bytes, kernel, step
from streamnb.kafka.batches.codecs import codecs
from streamnb.records import Column, Records
from streamnb.varints import read_span, read_varint

# The position of each field in a batch's header, and the bits of its attributes.
AT_LENGTH, AT_EPOCH, AT_MAGIC, AT_CRC, AT_ATTRIBUTES, AT_LAST_DELTA = 8, 12, 16, 17, 21, 23
AT_FIRST_TIME, AT_MAX_TIME, AT_PRODUCER, AT_COUNT, HEADER_SIZE = 27, 35, 43, 57, 61
CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32

VALID, MALFORMED, OVERSIZED, OLD_FORMAT = range(4)  # the status of a batch, or of a whole fetch

BATCH = np.dtype(
    [
        ("start", np.int64),  # of its records' bytes
        ("end", np.int64),
        ("first_offset", np.int64),
        ("last_offset", np.int64),
        ("time", np.int64),  # what its records' time deltas are added to
        ("record_count", np.int64),
        ("attributes", np.int64),
        ("leader_epoch", np.int64),
        ("is_hidden", np.int64),  # a transaction marker, or part of an aborted transaction
        ("status", np.int64),
    ]
)
ABORTED_TRANSACTION = np.dtype([("first_offset", np.int64), ("producer_id", np.int64)])

MIN_RECORD_BYTES = 7
MAX_BATCH_BYTES = 64 << 20
ENOUGH_BYTES = 32 << 20  # decompression stops after this much, and the rest is fetched again
MAX_UNREADABLE = 100_000  # records of one broken batch that get a dead letter

# Feeding a CRC-32C its own value XOR this constant puts it back in its starting state. So if each batch is followed by
# those four bytes, valid batches together have a checksum of zero, and one library call checks thousands of them.
CRC_RESET = 0x9BE09BAB

TOO_LARGE = Problem(
    Cause.PAST_LIMIT,
    f"The record's batch decompresses to more than {MAX_BATCH_BYTES >> 20} MiB.",
    "Send smaller events, or lower the producer's batch size.",
)
BROKEN = Problem(Cause.MALFORMED, "The record's batch cannot be decoded.", "Check the producer that wrote it.")


@dataclass(frozen=True, slots=True)
class Fetched:
    """One partition's committed records, from the offset that was asked for up to `next_offset`."""

    records: Records
    unreadable: list[tuple[Records, Problem]]  # of these, only the offsets are known
    next_offset: int  # markers, aborted records and compaction may put it well past the last record
    leader_epoch: int
    compacted: int = 0  # how many offsets before `next_offset` have had their records removed by compaction

    def split(self, count: int) -> "tuple[Fetched, Fetched]":
        """The first so many records, and the rest. Any compaction is reported with the first."""
        end = int(self.records.offsets[count])
        before = [each for each in self.unreadable if (each[0].offsets < end).all()]
        after = [each for each in self.unreadable if not (each[0].offsets < end).all()]
        first = replace(self, records=self.records.take(slice(count)), unreadable=before, next_offset=end)
        return first, replace(self, records=self.records.take(slice(count, None)), unreadable=after, compacted=0)


class _RecordIndex(NamedTuple):
    """Each record's offset and timestamp, and where its parts lie in the fetched bytes. A null part lies at -1."""

    offsets: Ints
    timestamps: Ints
    key_starts: Ints
    key_ends: Ints
    value_starts: Ints
    value_ends: Ints
    header_starts: Ints
    header_ends: Ints


def decode_fetch(
    topic: str,
    partition: int,
    offset: int,
    fetched: bytes,
    aborted: Iterable[tuple[int, int]] = (),
    *,
    check_markers: bool = True,
) -> Fetched:
    """`aborted` holds the first offset and the producer id of each aborted transaction that the fetch touches.

    Without `check_markers`, the CRCs of transaction markers are not verified.
    """
    data = np.frombuffer(fetched, np.uint8)
    transactions = np.array(sorted(aborted), ABORTED_TRANSACTION)
    batches, checksummed, status = _list_batches(data, offset, transactions, check_markers)
    if status == OLD_FORMAT:
        raise StreamNBError(
            f"{topic}[{partition}] holds records in the format of Kafka 0.10 or older, at or after offset {offset}.",
            "Copy them to a new topic with a current client.",
        )
    if status != VALID or crc32c.crc32c(checksummed.data):
        raise StreamNBError(
            f"{topic}[{partition}] holds a damaged batch, at or after offset {offset}.",
            "Start the worker again. If it recurs, the broker's copy is damaged: move leadership to another replica.",
        )
    if (batches["attributes"] & CODEC).any():
        data, batches = _decompress(memoryview(fetched), batches)
    records = _records(topic, partition, data, batches, offset)
    unread_offsets = _count_unread_offsets(batches, offset)
    if not len(batches):
        return Fetched(records, [], offset, -1)
    unreadable = [_unreadable(records, batches[at], offset) for at in (batches["status"] != VALID).nonzero()[0]]
    next_offset = int(batches["last_offset"][-1]) + 1
    compacted = next_offset - offset - len(records) - unread_offsets
    return Fetched(records, unreadable, next_offset, int(batches["leader_epoch"][-1]), compacted)


def _decompress(fetched: memoryview, batches: Structs) -> tuple[Bytes, Structs]:
    """The decompressed records of the first batches, up to ENOUGH_BYTES, and those batches, now pointing into them."""
    # An anonymous mapping takes memory only as it is filled.
    out = memoryview(mmap.mmap(-1, ENOUGH_BYTES + MAX_BATCH_BYTES + 1, access=mmap.ACCESS_COPY))
    by_number, numbers, total = codecs(), (batches["attributes"] & CODEC).tolist(), 0
    ends: list[int] = []
    for start, end, codec in zip(batches["start"].tolist(), batches["end"].tolist(), numbers, strict=True):
        try:
            size = by_number[codec](fetched[start:end], out[total : total + MAX_BATCH_BYTES + 1])
        except Exception:  # each library has its own
            size = -1
        if not 0 <= size <= MAX_BATCH_BYTES:
            batches["status"][len(ends)] = MALFORMED if size < 0 else OVERSIZED
            ends.append(total)
            break  # it may have cost as much as a whole fetch
        total += size
        ends.append(total)
        if total > ENOUGH_BYTES:
            break
    batches = batches[: len(ends)]
    batches["start"], batches["end"] = [0, *ends[:-1]], ends
    return np.frombuffer(out[:total].tobytes(), np.uint8), batches


def _records(topic: str, partition: int, data: Bytes, batches: Structs, offset: int) -> Records:
    index = _RecordIndex(*np.empty((len(_RecordIndex._fields), _count_records(batches)), np.int64))
    count = _index_records(data, batches, offset, index)
    keys = Column(data, index.key_starts[:count], index.key_ends[:count])
    values = Column(data, index.value_starts[:count], index.value_ends[:count])
    headers = Column(data, index.header_starts[:count], index.header_ends[:count])
    return Records(topic, partition, index.offsets[:count], index.timestamps[:count], keys, values, headers)


def _unreadable(readable: Records, batch: Any, offset: int) -> tuple[Records, Problem]:
    """Empty records at the offsets of a batch that cannot be decoded, so that each can get a dead letter."""
    first = max(batch["first_offset"], offset)
    offsets = first + np.arange(min(batch["last_offset"] + 1 - first, max(batch["record_count"], 1), MAX_UNREADABLE))
    nulls, times = Column.nulls(len(offsets)), np.full(len(offsets), batch["time"])
    records = Records(readable.topic, readable.partition, offsets, times, nulls, nulls, nulls)
    return records, TOO_LARGE if batch["status"] == OVERSIZED else BROKEN


@kernel
def _list_batches(data: Bytes, offset: int, aborted: Structs, check_markers: bool) -> tuple[Structs, Bytes, int]:
    """The complete batches from `offset` on, the bytes to checksum (see CRC_RESET), and the fetch's status.

    A marker or an aborted batch is listed with no records, because it still moves the position.
    """
    batches, checksummed = np.empty(len(data) // HEADER_SIZE, BATCH), np.empty(len(data), np.uint8)
    aborting = np.empty(len(aborted) + 1, np.int64)  # producers whose aborted transaction is under way
    at = listed = filled = begun = under_way = 0
    status = VALID
    while at + AT_MAGIC < len(data):
        end = at + AT_EPOCH + _number(data, at + AT_LENGTH, 4)
        if end > len(data):
            break  # a broker cuts the last batch short, to fit the size that was asked for
        if data[at + AT_MAGIC] != 2 or end < at + HEADER_SIZE:
            status = OLD_FORMAT if data[at + AT_MAGIC] < 2 else MALFORMED
            break
        attributes, first = _number(data, at + AT_ATTRIBUTES, 2), _number(data, at, 8)
        if check_markers or not attributes & CONTROL:
            reset = _number(data, at + AT_CRC, 4) ^ CRC_RESET
            filled = copy_bytes(checksummed, filled, data, at + AT_ATTRIBUTES, end) + 4
            for k in range(4):
                checksummed[filled - 4 + k] = (reset >> 8 * k) & 255

        last, count = first + _number(data, at + AT_LAST_DELTA, 4), _number(data, at + AT_COUNT, 4)
        wanted = not attributes & CONTROL
        if attributes & TRANSACTIONAL:
            while begun < len(aborted) and aborted[begun].first_offset <= last:
                aborting[under_way] = aborted[begun].producer_id
                begun, under_way = begun + 1, under_way + 1
            producer = _number(data, at + AT_PRODUCER, 8)
            for k in range(under_way):
                if aborting[k] == producer:
                    wanted = False
                    if attributes & CONTROL:  # a producer's next marker ends its transaction
                        under_way -= 1
                        aborting[k] = aborting[under_way]
                    break
        if last >= offset:
            batch = batches[listed]
            batch.is_hidden = not wanted
            wanted = wanted and count != 0  # compaction leaves some batches empty
            batch.start, batch.end = at + HEADER_SIZE if wanted else end, end
            batch.first_offset, batch.last_offset = first, last
            batch.time = _number(data, at + (AT_MAX_TIME if attributes & LOG_APPEND_TIME else AT_FIRST_TIME), 8)
            batch.record_count, batch.attributes = (count, attributes) if wanted else (0, 0)
            batch.leader_epoch, batch.status = _number(data, at + AT_EPOCH, 4), VALID
            listed += 1
        at = end
    return batches[:listed], checksummed[:filled], status


@step
def _number(data: Bytes, at: int, size: int) -> int:
    """A signed big-endian integer."""
    value = 0
    for k in range(size):
        value = value << 8 | data[np.uint64(at + k)]
    return value << (64 - 8 * size) >> (64 - 8 * size)


@kernel
def _count_records(batches: Structs) -> int:
    """How many records the batches claim to hold. One that claims more than its bytes could hold is set MALFORMED."""
    count = 0
    for batch in batches:
        if 0 <= batch.record_count <= (batch.end - batch.start) // MIN_RECORD_BYTES:
            count += batch.record_count
        elif batch.status == VALID:
            batch.status = MALFORMED
    return count


@kernel
def _index_records(data: Bytes, batches: Structs, offset: int, index: _RecordIndex) -> int:
    """Index the records from `offset` on, and count them. A batch whose lengths do not add up is set MALFORMED."""
    count = 0
    for batch in batches:
        if batch.status == VALID:
            next_row = _index_batch(data, batch, offset, index, count)
            if next_row < 0:
                batch.status = MALFORMED
            count = max(count, next_row)
    return count


@step
def _index_batch(data: Bytes, batch: Any, offset: int, index: _RecordIndex, row: int) -> int:
    """Fill the index from `row` on. Returns the next free row, or -1 if the batch is malformed."""
    at, batch_end, first_offset = batch.start, batch.end, batch.first_offset
    last_delta, time, has_one_time = batch.last_offset - first_offset, batch.time, batch.attributes & LOG_APPEND_TIME
    for _ in range(batch.record_count):
        start, end = read_span(data, at, batch_end)
        if start < 0:
            return -1
        time_delta, at = read_varint(data, start + 1, end)
        offset_delta, at = read_varint(data, at, end)
        key, key_end = read_span(data, at, end)
        value, value_end = read_span(data, key_end, end)
        header_count, at = read_varint(data, value_end, end)
        if not (0 <= header_count <= end - at and 0 <= offset_delta <= last_delta):
            return -1
        for _ in range(header_count):
            name, at = read_span(data, at, end)
            at = read_span(data, at, end)[1] if name >= 0 else end + 1
        if at != end:
            return -1
        if first_offset + offset_delta >= offset:
            index.offsets[row] = first_offset + offset_delta
            index.timestamps[row] = time if has_one_time else time + time_delta
            index.key_starts[row], index.key_ends[row] = key, key_end if key >= 0 else -1
            index.value_starts[row], index.value_ends[row] = value, value_end if value >= 0 else -1
            index.header_starts[row], index.header_ends[row] = (value_end, end) if header_count else (-1, -1)
            row += 1
    return row if at == batch_end else -1


@kernel
def _count_unread_offsets(batches: Structs, offset: int) -> int:
    """How many offsets from `offset` on belong to markers, aborted transactions or broken batches."""
    count = 0
    for batch in batches:
        if batch.is_hidden or batch.status != VALID:
            count += batch.last_offset + 1 - max(batch.first_offset, offset)
    return count
