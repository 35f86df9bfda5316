"""Kafka's compression codecs, each writing into a buffer of fixed size, so a small batch cannot fill the memory."""

import zlib
from collections.abc import Callable

import cramjam
import lz4.frame
import zstandard

LZ4_CHUNK = 1 << 16
XERIAL = b"\x82SNAPPY\0"  # Java's producers cut snappy into blocks, behind this magic and two version numbers

# Writes a batch's records to the buffer and returns their size. A size that reaches the buffer's means they do not fit.
Codec = Callable[[memoryview, memoryview], int]


def codecs() -> list[Codec]:
    """Indexed by Kafka's codec numbers. Batches share a context, since making one costs more than a short record."""
    lz4_context, zstd_context = lz4.frame.create_decompression_context(), zstandard.ZstdDecompressor()

    def gzip(body: memoryview, out: memoryview) -> int:
        return _copy(zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, len(out)), out)

    def lz4_frame(body: memoryview, out: memoryview) -> int:
        size = 0
        while True:
            chunk, used, ended = lz4.frame.decompress_chunk(lz4_context, body, LZ4_CHUNK)
            size += _copy(chunk, out[size:])
            if ended or size >= len(out) or not (chunk or used):
                return size
            body = body[used:]

    def zstd(body: memoryview, out: memoryview) -> int:
        return zstd_context.stream_reader(body, read_across_frames=True).readinto(out)

    return [_copy, gzip, _snappy, lz4_frame, zstd]


def _copy(body: bytes | memoryview, out: memoryview) -> int:
    size = len(body)
    if size < len(out):
        out[:size] = body
    return size


def _snappy(body: memoryview, out: memoryview) -> int:
    if body[:8] != XERIAL:
        return _snappy_block(body, out)
    at, size = 16, 0
    while at < len(body) and size < len(out):
        start = at + 4
        at = start + int.from_bytes(body[at:start])
        size += _snappy_block(body[start:at], out[size:])
    return size


def _snappy_block(block: memoryview, out: memoryview) -> int:
    size = cramjam.snappy.decompress_raw_len(block)
    return cramjam.snappy.decompress_raw_into(block, out) if size < len(out) else size
