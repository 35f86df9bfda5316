"""Finds a named header among records' headers, which are kept as Kafka writes them."""

import numpy as np

from streamnb.arrays import Bytes, Ints
from streamnb.jit.decorators import kernel, step
from streamnb.records import Column
from streamnb.varints import read_span, read_varint


def header(headers: Column, name: str) -> Column:
    """Each record's value for this header, or null. When a name is repeated the last one counts, as in Kafka."""
    starts, ends = _find(headers.data, headers.starts, headers.ends, np.frombuffer(name.encode(), np.uint8))
    return Column(headers.data, starts, ends)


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
        count, at = read_varint(data, starts[row], ends[row])
        for _ in range(count):
            name_start, name_end = read_span(data, at, ends[row])
            start, at = read_span(data, name_end, ends[row])
            if name_start < 0 or at > ends[row]:
                break
            if name_end - name_start == len(name) and _holds(data, name_start, name):
                found_starts[row], found_ends[row] = start, at if start >= 0 else -1
    return found_starts, found_ends
