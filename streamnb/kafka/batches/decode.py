"""Turns all that was fetched for a partition into Records, with no Python per record or per plain batch.

The layout is Kafka's record batch, version 2: https://kafka.apache.org/documentation/#recordbatch
"""

import mmap
from collections.abc import Iterable
from dataclasses import dataclass

import crc32c
import numpy as np

from streamnb.errors import Cause, Problem, StreamNBError
from streamnb.jit.decorators import Bytes, Ints, copy_bytes, kernel, step
from streamnb.kafka.batches.codecs import codecs
from streamnb.records import Column, Records
from streamnb.varints import read_span, read_varint

# Where a batch's header keeps each field, and the bits of its attributes.
AT_LENGTH, AT_EPOCH, AT_MAGIC, AT_CRC, AT_ATTRIBUTES, AT_LAST_DELTA = 8, 12, 16, 17, 21, 23
AT_FIRST_TIME, AT_MAX_TIME, AT_PRODUCER, AT_COUNT, HEADER_SIZE = 27, 35, 43, 57, 61
CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32

# The columns of the table of batches, and what can be wrong with a batch or a whole fetch.
START, END, FIRST, LAST, TIME, COUNT, ATTRIBUTES, EPOCH, HIDDEN, FAULT = range(10)
SOUND, MALFORMED, OVERSIZED, OLD_FORMAT = range(4)

LEAST_RECORD = 7
MAX_BATCH_BYTES = 64 << 20
ENOUGH_BYTES = 32 << 20  # decompression stops after this much, and the rest is fetched again
MAX_REFUSALS = 100_000

# Feeding a CRC-32C its own value XOR this puts it back in its starting state. So batches that are each followed by
# that seal have the checksum of no bytes at all, and one library call checks thousands of them.
SEAL = 0x9BE09BAB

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
    compacted: int = 0  # the offsets before `next_offset` whose records compaction has removed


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
    transactions = np.array(sorted(aborted), np.int64).reshape(-1, 2)
    batches, sealed, fault = _list_batches(data, offset, transactions, check_markers)
    if fault == OLD_FORMAT:
        raise StreamNBError(
            f"{topic}[{partition}] holds records in the format of Kafka 0.10 or older, at or after offset {offset}.",
            "Copy them to a new topic with a current client.",
        )
    if fault or crc32c.crc32c(sealed.data):
        raise StreamNBError(
            f"{topic}[{partition}] holds a damaged batch, at or after offset {offset}.",
            "Start the worker again. If it recurs, the broker's copy is damaged: move leadership to another replica.",
        )
    if (batches[:, ATTRIBUTES] & CODEC).any():
        data, batches = _decompress(memoryview(fetched), batches)
    table, count = _list_records(data, batches, offset)
    offsets, timestamps, *bounds = table[:, :count]
    keys, values, headers = (Column(data, bounds[at], bounds[at + 1]) for at in (0, 2, 4))
    records = Records(topic, partition, offsets, timestamps, keys, values, headers)
    unreadable = [_refuse(records, batch, offset) for batch in batches[batches[:, FAULT] != SOUND]]
    if not len(batches):
        return Fetched(records, unreadable, offset, -1)
    next_offset, unread = int(batches[-1, LAST]) + 1, batches[(batches[:, HIDDEN] > 0) | (batches[:, FAULT] != SOUND)]
    passed_over = int((unread[:, LAST] + 1 - unread[:, FIRST].clip(offset)).sum())
    compacted = next_offset - offset - count - passed_over
    return Fetched(records, unreadable, next_offset, int(batches[-1, EPOCH]), compacted)


def _decompress(fetched: memoryview, batches: Ints) -> tuple[Bytes, Ints]:
    """The records of as many batches as is enough, and those batches, pointing into them."""
    out = memoryview(
        mmap.mmap(-1, ENOUGH_BYTES + MAX_BATCH_BYTES + 1, mmap.MAP_PRIVATE)
    )  # takes memory as it is filled
    by_number, numbers, total = codecs(), (batches[:, ATTRIBUTES] & CODEC).tolist(), 0
    ends: list[int] = []
    for start, end, codec in zip(batches[:, START].tolist(), batches[:, END].tolist(), numbers, strict=True):
        try:
            size = by_number[codec](fetched[start:end], out[total : total + MAX_BATCH_BYTES + 1])
        except Exception:  # each library has its own
            size = -1
        if not 0 <= size <= MAX_BATCH_BYTES:
            batches[len(ends), FAULT] = MALFORMED if size < 0 else OVERSIZED
            ends.append(total)
            break  # it may have cost as much as a whole fetch
        total += size
        ends.append(total)
        if total > ENOUGH_BYTES:
            break
    batches = batches[: len(ends)]
    batches[:, START], batches[:, END] = [0, *ends[:-1]], ends
    return np.frombuffer(out[:total].tobytes(), np.uint8), batches


def _refuse(beside: Records, batch: Ints, offset: int) -> tuple[Records, Problem]:
    first = max(batch[FIRST], offset)
    offsets = first + np.arange(min(batch[LAST] + 1 - first, max(batch[COUNT], 1), MAX_REFUSALS))
    nulls, times = Column.nulls(len(offsets)), np.full(len(offsets), batch[TIME])
    records = Records(beside.topic, beside.partition, offsets, times, nulls, nulls, nulls)
    return records, TOO_LARGE if batch[FAULT] == OVERSIZED else BROKEN


@kernel
def _list_batches(data: Bytes, offset: int, aborted: Ints, check_markers: bool) -> tuple[Ints, Bytes, int]:
    """The complete batches from `offset` on, the bytes that their CRCs cover, sealed, and the fetch's fault, if any.

    A marker or an aborted batch is listed with no records, because it still moves the position.
    """
    batches, sealed = np.empty((len(data) // HEADER_SIZE, FAULT + 1), np.int64), np.empty(len(data), np.uint8)
    aborting = np.empty(len(aborted) + 1, np.int64)  # producers whose aborted transaction is under way
    at = listed = filled = begun = under_way = 0
    fault = SOUND
    while at + AT_MAGIC < len(data):
        end = at + AT_EPOCH + _number(data, at + AT_LENGTH, 4)
        if end > len(data):
            break  # a broker cuts the last batch short, to fit the size that was asked for
        if data[at + AT_MAGIC] != 2 or end < at + HEADER_SIZE:
            fault = OLD_FORMAT if data[at + AT_MAGIC] < 2 else MALFORMED
            break
        attributes, first = _number(data, at + AT_ATTRIBUTES, 2), _number(data, at, 8)
        crc = _number(data, at + AT_CRC, 4)
        if check_markers or not attributes & CONTROL:
            filled = copy_bytes(sealed, filled, data, at + AT_ATTRIBUTES, end) + 4
            for k in range(4):
                sealed[filled - 4 + k] = ((crc ^ SEAL) >> 8 * k) & 255

        last, count = first + _number(data, at + AT_LAST_DELTA, 4), _number(data, at + AT_COUNT, 4)
        wanted = not attributes & CONTROL
        if attributes & TRANSACTIONAL:
            while begun < len(aborted) and aborted[begun, 0] <= last:
                aborting[under_way] = aborted[begun, 1]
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
            batches[listed, HIDDEN] = not wanted
            wanted = wanted and count != 0  # compaction leaves some batches empty
            batches[listed, START], batches[listed, END] = at + HEADER_SIZE if wanted else end, end
            batches[listed, FIRST], batches[listed, LAST] = first, last
            batches[listed, TIME] = _number(
                data, at + (AT_MAX_TIME if attributes & LOG_APPEND_TIME else AT_FIRST_TIME), 8
            )
            batches[listed, COUNT], batches[listed, ATTRIBUTES] = (count, attributes) if wanted else (0, 0)
            batches[listed, EPOCH], batches[listed, FAULT] = _number(data, at + AT_EPOCH, 4), SOUND
            listed += 1
        at = end
    return batches[:listed], sealed[:filled], fault


@step
def _number(data: Bytes, at: int, size: int) -> int:
    """A signed big-endian integer."""
    value = 0
    for k in range(size):
        value = value << 8 | data[np.uint64(at + k)]
    return value << (64 - 8 * size) >> (64 - 8 * size)


@kernel
def _list_records(data: Bytes, batches: Ints, offset: int) -> tuple[Ints, int]:
    """A column for each record: its offset, its time, and the bounds of its key, value and headers.

    A batch whose lengths do not add up gives no records, and is marked.
    """
    max_bytes = 0
    for b in range(len(batches)):
        if 0 <= batches[b, COUNT] <= (batches[b, END] - batches[b, START]) // LEAST_RECORD:
            max_bytes += batches[b, COUNT]
        elif batches[b, FAULT] == SOUND:
            batches[b, FAULT] = MALFORMED
    table, listed = np.empty((8, max_bytes), np.int64), 0
    for b in range(len(batches)):
        if batches[b, FAULT] == SOUND:
            reached = _read_batch(data, batches, b, offset, table, listed)
            if reached < 0:
                batches[b, FAULT] = MALFORMED
            listed = max(listed, reached)
    return table, listed


@step
def _read_batch(data: Bytes, batches: Ints, b: int, offset: int, table: Ints, row: int) -> int:
    """Fill the table from `row` on. Returns the next free row, or -1 if the batch is malformed."""
    at, batch_end = batches[b, START], batches[b, END]
    for _ in range(batches[b, COUNT]):
        start, end = read_span(data, at, batch_end)
        if start < 0:
            return -1
        time_delta, at = read_varint(data, start + 1, end)
        offset_delta, at = read_varint(data, at, end)
        key, key_end = read_span(data, at, end)
        value, value_end = read_span(data, key_end, end)
        header_count, at = read_varint(data, value_end, end)
        if not (0 <= header_count <= end - at and 0 <= offset_delta <= batches[b, LAST] - batches[b, FIRST]):
            return -1
        for _ in range(header_count):
            name, at = read_span(data, at, end)
            at = read_span(data, at, end)[1] if name >= 0 else end + 1
        if at != end:
            return -1
        if batches[b, FIRST] + offset_delta >= offset:
            table[0, row] = batches[b, FIRST] + offset_delta
            table[1, row] = batches[b, TIME] + (0 if batches[b, ATTRIBUTES] & LOG_APPEND_TIME else time_delta)
            table[2, row], table[3, row] = key, key_end if key >= 0 else -1
            table[4, row], table[5, row] = value, value_end if value >= 0 else -1
            table[6, row], table[7, row] = (value_end, end) if header_count else (-1, -1)
            row += 1
    return row if at == batch_end else -1
