"""Reads a file or a pipe, plain or gzip, as blocks of whole lines in UTF-8, in constant memory."""

import codecs
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamnb.errors import Problem, StreamNBError
from streamnb.records import Column, Records
from streamnb.wire.decode.values import MAX_EVENT_BYTES, Event

BLOCK_BYTES = 256 << 10
STANDARD_INPUT = Path("-")
NEWLINE, RETURN = b"\n\r"
NAME_THE_ENCODING = "Name its encoding, as in --encoding cp1252 for Windows in Western Europe, or save it as UTF-8."


class FileChunk(NamedTuple):
    """Consecutive events of a file. An offset is a line number."""

    records: Records
    objects: list[Event] | None  # the events, unless the records' values hold them as JSON
    problems: dict[int, Problem]  # lines that gave no record
    delimiter: str | None = None  # of a table


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    file: io.BufferedReader
    size: int | None  # None for a pipe

    def blocks(self, encoding: str | None = None) -> Iterator[bytes]:
        """Whole lines, as soon as they arrive. A line over the size limit is cut short, but stays over the limit.

        With no `encoding`, the bytes are passed on unchecked.
        """
        pending, after_return, bom = b"", False, codecs.BOM_UTF8
        for data in self._reads_as_utf8(encoding) if encoding else self._reads():
            # A read may end between the two bytes of a Windows line end.
            data, after_return = data.removeprefix(b"\n") if after_return else data, data.endswith(b"\r")
            if b"\r" in data:
                data = _with_newlines(data)
            if end := data.rfind(b"\n") + 1:
                yield (pending + memoryview(data)[:end]).removeprefix(bom)
                pending, bom = data[end:], b""
            elif len(pending) <= MAX_EVENT_BYTES + len(bom):
                pending += data
        if pending:
            yield pending.removeprefix(bom) + b"\n"

    def records(self, lines: list[int] | np.ndarray, values: Column | None = None) -> Records:
        """A record for each of these line numbers."""
        nulls = Column.nulls(len(lines))
        offsets = np.asarray(lines, np.int64)
        return Records(self.name, 0, offsets, np.full(len(lines), -1), nulls, values or nulls, nulls)

    def _reads_as_utf8(self, encoding: str) -> Iterator[bytes]:
        try:
            yield from map(str.encode, codecs.iterdecode(self._reads(), encoding))
        except UnicodeError as error:
            why = getattr(error, "reason", error)
            raise StreamNBError(f"{self.name} is not {encoding} text: {why}.", NAME_THE_ENCODING) from None

    def _reads(self) -> Iterator[bytes]:
        """A file's bytes a block at a time, and a pipe's as they come."""
        data = b""
        try:
            stream = gzip.GzipFile(fileobj=self.file) if self.file.peek(1)[:1] == b"\x1f" else self.file
            while more := stream.read1(BLOCK_BYTES):
                data += more
                if self.size is None or len(data) >= BLOCK_BYTES:
                    yield data
                    data = b""
        except (OSError, EOFError, zlib.error) as error:
            yield data
            raise StreamNBError(f"Cannot read the rest of {self.name}: {error}.", "Copy or export it again.") from None
        yield data


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    if path == STANDARD_INPUT:
        file, name = open(sys.stdin.fileno(), "rb", closefd=False), "<stdin>"  # noqa: SIM115
    else:
        name = os.fsencode(path).decode(errors="replace")
        try:
            file = path.open("rb")
        except OSError as error:
            raise StreamNBError(f"Cannot read {name}: {error.strerror}.", "Name a file of events.") from None
    with file:
        status = os.fstat(file.fileno())
        yield Source(name, file, status.st_size if stat.S_ISREG(status.st_mode) else None)


def _with_newlines(data: bytes) -> bytes:
    """Windows' and the old Mac's line ends as Unix's. Searching for a pair of bytes would take five times as long."""
    codes = np.frombuffer(bytearray(data + b"\0"), np.uint8)
    codes[:-1][(codes[:-1] == RETURN) & (codes[1:] != NEWLINE)] = NEWLINE
    return codes[:-1].tobytes().replace(b"\r", b"")


def printable(text: str) -> str:
    """Users' text as part of one line, where it cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
