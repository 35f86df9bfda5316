"""Finds a named header among records' headers, which are kept as Kafka writes them."""

import numpy as np

from streamnb.kernels import Bytes, Ints, kernel, step
from streamnb.records import Column


def header(headers: Column, name: str) -> Column:
    """Each record's value for this header, or null. When a name is repeated the last one counts, as in Kafka."""
    starts, ends = _find(headers.data, headers.starts, headers.ends, np.frombuffer(name.encode(), np.uint8))
    return Column(headers.data, starts, ends)


@step
def _length(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint that counts bytes or headers, and where it ends. It is -1 for null, and -2 if it cannot fit."""
    zigzag = 0
    for k in range(min(5, end - at)):
        zigzag |= (np.int64(data[at + k]) & 0x7F) << (7 * k)  # type: ignore[assignment]
        if data[at + k] < 0x80:
            length = (zigzag >> 1) ^ -(zigzag & 1)
            return (length if -1 <= length < end - at - k else -2), at + k + 1
    return -2, end


@step
def _holds(data: Bytes, at: int, name: Bytes) -> bool:
    for k in range(len(name)):  # noqa: SIM110, as numba compiles no generator expressions
        if data[at + k] != name[k]:
            return False
    return True


@kernel
def _find(data: Bytes, starts: Ints, ends: Ints, name: Bytes) -> tuple[Ints, Ints]:
    found_starts, found_ends = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        found_starts[row] = found_ends[row] = -1
        count, at = _length(data, starts[row], ends[row])
        for _ in range(count):
            name_size, name_at = _length(data, at, ends[row])
            if name_size < 0:
                break
            size, at = _length(data, name_at + name_size, ends[row])
            if size < -1:
                break
            if name_size == len(name) and _holds(data, name_at, name):
                found_starts[row] = at if size >= 0 else -1
                found_ends[row] = at + size if size >= 0 else -1
            at += max(size, 0)
    return found_starts, found_ends
