"""Turns Records into record batches for the producer, each under the size that its topic accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Bytes, Ints
from streamnb.jit.decorators import copy_bytes, kernel, step
from streamnb.kafka.batches.decode import HEADER_SIZE
from streamnb.records import Column, Records
from streamnb.varints import read_span, read_varint, varint_size, write_varint

RECORD_OVERHEAD = 32  # at most: the lengths, the attributes and the deltas
OVERHEAD = HEADER_SIZE + RECORD_OVERHEAD

# The headers that carry a trace, by how their names start: W3C, Zipkin, Jaeger, Datadog, X-Ray, Sentry.
# The others describe the input, such as its content type or its schema, and would be wrong on an answer.
TRACE_HEADERS = (
    b"traceparent tracestate baggage b3 x-b3- uber-trace-id uberctx- x-datadog- x-amzn-trace-id sentry-trace "
)

_ColumnArrays = tuple[Bytes, Ints, Ints]  # a Column's data, starts and ends, as compiled code takes them


class EncodedBatch(NamedTuple):
    buffer: bytearray  # space for the batch's header, which the client fills in, then the records
    records: int
    first_time: int
    max_time: int


def with_copied_headers(records: Records, names: Sequence[str] = ()) -> Records:
    """With only the headers that pass from an input to an output: the trace headers, and those with these names."""
    headers = records.headers
    if not len(records) or headers.ends.max() < 0:
        return records
    return replace(records, headers=_copied_headers(headers, names))


def sizes(records: Records) -> Ints:
    """The bytes of each record's key, value and headers. One fits a topic if OVERHEAD more would."""
    keys, values, headers = records.keys, records.values, records.headers
    total: Ints = (keys.ends - keys.starts) + (values.ends - values.starts) + (headers.ends - headers.starts)
    return total


def encode_batches(records: Records, limit: int) -> Iterator[EncodedBatch]:
    """Batches of at most `limit` bytes, except that a record past the limit gets a batch to itself."""
    needed = np.concatenate([[0], np.cumsum(sizes(records) + RECORD_OVERHEAD)])
    keys, values, headers = ((c.data, c.starts, c.ends) for c in (records.keys, records.values, records.headers))
    start = 0
    while start < len(records):
        end = max(start + 1, int(needed.searchsorted(needed[start] + limit - HEADER_SIZE, "right")) - 1)
        buffer = bytearray(HEADER_SIZE + needed[end] - needed[start])
        times = records.timestamps[start:end]
        del buffer[_write_records(np.frombuffer(buffer, np.uint8), start, times, keys, values, headers) :]
        yield EncodedBatch(buffer, end - start, int(times[0]), int(times.max()))
        start = end


def _copied_headers(headers: Column, names: Sequence[str]) -> Column:
    prefixes = np.frombuffer(TRACE_HEADERS, np.uint8)
    whole_names = np.frombuffer("".join(f"{name}\0" for name in names).encode(), np.uint8)
    return Column(*_filter_headers(headers.data, headers.starts, headers.ends, prefixes, whole_names))


@kernel
def _write_records(
    out: Bytes, first: int, times: Ints, keys: _ColumnArrays, values: _ColumnArrays, headers: _ColumnArrays
) -> int:
    """After the batch's header, write one record for each of `times`, from row `first` on. Returns where they end."""
    key_data, key_starts, key_ends = keys
    value_data, value_starts, value_ends = values
    header_data, header_starts, header_ends = headers
    at = HEADER_SIZE
    for offset_delta in range(len(times)):
        row, time_delta = first + offset_delta, times[offset_delta] - times[0]
        key_size = key_ends[row] - key_starts[row] if key_starts[row] >= 0 else -1
        value_size = value_ends[row] - value_starts[row] if value_starts[row] >= 0 else -1
        size = 1 + varint_size(time_delta) + varint_size(offset_delta) + max(header_ends[row] - header_starts[row], 1)
        size += varint_size(key_size) + max(key_size, 0) + varint_size(value_size) + max(value_size, 0)
        at = write_varint(out, write_varint(out, at, size), 0)
        at = write_varint(out, write_varint(out, at, time_delta), offset_delta)
        at = copy_bytes(out, write_varint(out, at, key_size), key_data, key_starts[row], key_ends[row])
        at = copy_bytes(out, write_varint(out, at, value_size), value_data, value_starts[row], value_ends[row])
        if header_starts[row] < 0:
            at = write_varint(out, at, 0)
        else:
            at = copy_bytes(out, at, header_data, header_starts[row], header_ends[row])
    return at


@kernel
def _filter_headers(data: Bytes, starts: Ints, ends: Ints, prefixes: Bytes, names: Bytes) -> tuple[Bytes, Ints, Ints]:
    capacity = 0
    for row in range(len(starts)):
        capacity += ends[row] - starts[row]
    out, kept_starts, kept_ends = np.empty(capacity, np.uint8), np.empty_like(starts), np.empty_like(ends)
    filled = 0
    for row in range(len(starts)):
        kept_starts[row] = kept_ends[row] = -1
        if starts[row] < 0:
            continue
        count, at = read_varint(data, starts[row], ends[row])
        body = to = filled + at - starts[row]  # the new count goes before it, and is no longer than the old
        kept = 0
        for _ in range(count):
            name, name_end = read_span(data, at, ends[row])
            end = read_span(data, name_end, ends[row])[1]
            if end > ends[row]:
                break
            if name >= 0 and (_has_prefix(data, name, name_end, prefixes) or _is_among(data, name, name_end, names)):
                to, kept = copy_bytes(out, to, data, at, end), kept + 1
            at = end
        if kept:
            kept_starts[row], kept_ends[row], filled = body - varint_size(kept), to, to
            write_varint(out, kept_starts[row], kept)
    return out, kept_starts, kept_ends


@step
def _has_prefix(data: Bytes, start: int, end: int, prefixes: Bytes) -> bool:
    """Whether a name is ASCII and starts with one of the prefixes, each of which ends with a space."""
    for at in range(start, end):
        if data[at] > 127:
            return False  # some clients fail on a name that is not UTF-8
    at, matching = start, True
    for byte in prefixes:
        if byte == 32:
            if matching:
                return True
            at, matching = start, True
        else:
            matching = matching and at < end and data[at] | 32 == byte
            at += 1
    return False


@step
def _is_among(data: Bytes, start: int, end: int, names: Bytes) -> bool:
    """Whether a name is exactly one of the names, each of which ends with a zero."""
    at, matching = start, True
    for byte in names:
        if byte == 0:
            if matching and at == end:
                return True
            at, matching = start, True
        else:
            matching = matching and at < end and data[at] == byte
            at += 1
    return False
