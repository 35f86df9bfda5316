"""JSON Lines as records: each line is a value, just as it would be on a topic."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamnb.files.lines import NEWLINE, FileChunk, Source
from streamnb.records import Column

SPACE = ord(" ")


def read_json_lines(source: Source, blocks: Iterable[bytes]) -> Iterator[FileChunk]:
    first = 1
    for block in blocks:
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(data == NEWLINE)
        starts = np.concatenate([[0], ends[:-1] + 1])
        filled = ends > starts
        for row in np.flatnonzero(filled & (data[starts] <= SPACE)).tolist():
            filled[row] = not block[starts[row] : ends[row]].isspace()
        rows = np.flatnonzero(filled)
        yield FileChunk(source.records(first + rows, Column(data, starts[rows], ends[rows])), None, {})
        first += len(ends)
