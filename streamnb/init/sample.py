"""A bounded sample of events, spread evenly over what was read, since exports often come sorted by label."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamnb.errors import Problem
from streamnb.files.lines import FileChunk
from streamnb.wire.decode.headers import header
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import Event, decode, keys, texts

MOST_READ = 1_000_000
MOST_KEPT = 8192
MOST_BYTES_KEPT = 32 << 20


@dataclass(slots=True)
class EventSample:
    values: list[Event] = field(default_factory=list)
    beside: list[Event] = field(default_factory=list)  # for each value: "@key", and "@header.NAME" for those asked for
    first_problem: Problem | None = None
    is_table: bool = False


class _Kept(NamedTuple):
    lot: int
    size: int
    value: Event
    beside: Event


def take_sample(pieces: Iterable[FileChunk], registry: Registry, headers: list[str]) -> EventSample:
    """Keeps the events whose lot is a multiple of a stride, and doubles the stride whenever they are too many."""
    kept: list[_Kept] = []
    sample, read, stride = EventSample(), 0, 1
    for records, objects, problems in pieces:
        rows = [row for row in range(len(records)) if _lot(read + row) % stride == 0]
        chosen = records.take(np.array(rows, np.int64))
        values, refused, skipped = (
            decode(chosen, registry) if objects is None else ([objects[at] for at in rows], {}, [])
        )
        columns = {f"@header.{name}": texts(header(chosen.headers, name)) for name in headers}
        columns["@key"] = keys(chosen, registry)
        for at in sorted(set(range(len(rows))) - {*refused, *skipped}):
            size = len(repr(values[at]) if objects else chosen.values[at] or b"")
            beside = {name: column[at] for name, column in columns.items()}
            kept.append(_Kept(_lot(read + rows[at]), size, values[at], beside))
        sample.is_table = objects is not None
        sample.first_problem = sample.first_problem or next(iter((refused or problems).values()), None)
        while len(kept) > MOST_KEPT or sum(event.size for event in kept) > MOST_BYTES_KEPT:
            stride *= 2
            kept = [event for event in kept if event.lot % stride == 0]
        if (read := read + len(records)) >= MOST_READ:
            break
    sample.values, sample.beside = [event.value for event in kept], [event.beside for event in kept]
    return sample


def _lot(number: int) -> int:
    """A hash of an event's number, because every second row of a file may well have one label."""
    return (number * 0x9E3779B97F4A7C15 >> 32) * 0x9E3779B1 >> 32 & 0xFFFFFFFF
