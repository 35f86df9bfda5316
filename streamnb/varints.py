"""The variable-length integers inside Kafka's records: zigzag, then seven bits to a byte."""

import numpy as np

from streamnb.arrays import Bytes
from streamnb.jit.decorators import step


@step
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The number at `at`, and where it stops. One that overruns stops past `end`, as does every read after it."""
    value = shift = 0
    while at < end and shift < 64:
        byte = np.int64(data[np.uint64(at)])
        value |= (byte & 127) << shift  # type: ignore[assignment]
        at, shift = at + 1, shift + 7
        if byte < 128:
            return ((value >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(value & 1), at
    return -1, end + 1


@step
def read_span(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where the length-prefixed bytes at `at` start (-1 for null), and where they stop."""
    size, at = read_varint(data, at, end)
    if size < 0:
        return -1, at
    return (at, at + size) if size <= end - at else (-1, end + 1)


@step
def varint_size(value: int) -> int:
    rest, size = ((value << 1) ^ (value >> 63)) >> 7, 1
    while rest > 0:
        rest, size = rest >> 7, size + 1
    return size


@step
def write_varint(out: Bytes, at: int, value: int) -> int:
    """Write a number of up to 62 bits, and return where it stops."""
    rest = (value << 1) ^ (value >> 63)
    while rest > 127:
        out[np.uint64(at)] = rest & 127 | 128
        rest, at = rest >> 7, at + 1
    out[np.uint64(at)] = rest
    return at + 1
