"""A bounded sample of events, spread evenly over what was read, since exports often come sorted by label."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamnb.errors import Problem
from streamnb.files.lines import FileChunk
from streamnb.records import Column, Records
from streamnb.wire.decode.headers import header
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import Event, decode, keys, texts

MAX_READ = 1_000_000
MAX_KEPT = 8192
MAX_BYTES_KEPT = 32 << 20


@dataclass(slots=True)
class EventSample:
    values: list[Event] = field(default_factory=list)
    # For each value, its "@key", and "@header.NAME" for those asked for.
    metadata: list[Event] = field(default_factory=list)
    first_problem: Problem | None = None
    records: Records = field(default_factory=lambda: Records.empty("", 0))  # one for each value, as it was read
    delimiter: str | None = None  # of a table

    @property
    def is_table(self) -> bool:
        return self.delimiter is not None


class _Kept(NamedTuple):
    hash: int
    size: int
    value: Event
    metadata: Event
    offset: int
    parts: list[bytes | None]  # its record's key, value and headers; copies, so that its chunk is not kept


def take_sample(chunks: Iterable[FileChunk], registry: Registry, headers: list[str]) -> EventSample:
    """Keeps the events whose hash is a multiple of a stride, and doubles the stride whenever they are too many."""
    kept: list[_Kept] = []
    sample, read, stride = EventSample(), 0, 1
    for records, objects, problems, delimiter in chunks:
        rows = [row for row in range(len(records)) if _hash(read + row) % stride == 0]
        chosen = records.take(np.array(rows, np.int64))
        values, refused, skipped = (
            decode(chosen, registry) if objects is None else ([objects[at] for at in rows], {}, [])
        )
        columns = {f"@header.{name}": texts(header(chosen.headers, name)) for name in headers}
        columns["@key"] = keys(chosen, registry)
        for at in sorted(set(range(len(rows))) - {*refused, *skipped}):
            size = len(repr(values[at]) if objects else chosen.values[at] or b"")
            metadata = {name: column[at] for name, column in columns.items()}
            parts = [chosen.keys[at], chosen.values[at], chosen.headers[at]]
            kept.append(_Kept(_hash(read + rows[at]), size, values[at], metadata, int(chosen.offsets[at]), parts))
        sample.delimiter = delimiter
        sample.first_problem = sample.first_problem or next(iter((refused or problems).values()), None)
        while len(kept) > MAX_KEPT or sum(event.size for event in kept) > MAX_BYTES_KEPT:
            stride *= 2
            kept = [event for event in kept if event.hash % stride == 0]
        if (read := read + len(records)) >= MAX_READ:
            break
    sample.values, sample.metadata = [event.value for event in kept], [event.metadata for event in kept]
    sample.records = _records(kept)
    return sample


def _records(kept: list[_Kept]) -> Records:
    offsets = np.array([event.offset for event in kept], np.int64)
    keys, values, headers = (Column.of([event.parts[at] for event in kept]) for at in range(3))
    return Records("", 0, offsets, np.full(len(kept), -1), keys, values, headers)


def _hash(number: int) -> int:
    """A hash of an event's number, because every second row of a file may well have one label."""
    return (number * 0x9E3779B97F4A7C15 >> 32) * 0x9E3779B1 >> 32 & 0xFFFFFFFF
