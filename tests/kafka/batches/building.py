"""Record batches as a broker would send them, built by kafka-python's public builder."""

import struct

import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import decode_varint

CODECS = {"plain": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
HEADER = 61


def batch(first, records, codec="plain", producer=-1, epoch=0):
    """Each record is (offset, timestamp, key, value, headers), or only a value."""
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], producer >= 0, producer, 0, 0, 1 << 30)
    for number, record in enumerate(records):
        offset, *rest = record if isinstance(record, tuple) else (first + number, 1000, None, record, [])
        builder.append(offset - first, *rest)
    built = bytearray(builder.build())
    struct.pack_into(">q", built, 0, first)
    struct.pack_into(">i", built, 12, epoch)
    return bytes(built)


def marker(offset, producer, commit):
    record = (offset, 1000, struct.pack(">hh", 0, commit), bytes(6), [])
    return edited(batch(offset, [record], producer=producer), attributes=16 | 32)


def edited(original, *, attributes=None, body=None, count=None, last_delta=None):
    """The batch with changes that its length and CRC agree with."""
    changed = bytearray(original if body is None else original[:HEADER] + body)
    for layout, at, value in [(">h", 21, attributes), (">i", 23, last_delta), (">i", 57, count)]:
        if value is not None:
            struct.pack_into(layout, changed, at, value)
    struct.pack_into(">i", changed, 8, len(changed) - 12)
    struct.pack_into(">I", changed, 17, crc32c.crc32c(changed[21:]))
    return bytes(changed)


def headers_of(raw):
    """Decodes one entry of a headers column."""
    if raw is None:
        return []
    count, at = decode_varint(raw, 0)
    parts = []
    for _ in range(2 * count):
        size, at = decode_varint(raw, at)
        parts.append(None if size < 0 else raw[at : at + size])
        at += max(size, 0)
    assert at == len(raw)
    return [(name.decode(errors="replace"), value) for name, value in zip(parts[::2], parts[1::2], strict=True)]


def rows(records):
    columns = records.keys, records.values, records.headers
    return [
        (int(records.offsets[row]), int(records.timestamps[row]), keys[row], values[row], headers_of(headers[row]))
        for keys, values, headers in [columns]
        for row in range(len(records))
    ]
