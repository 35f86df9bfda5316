"""CSV and TSV as events: sets aside the rows that are none, and reads each cell as its field's kind needs."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain, compress, repeat
from operator import setitem
from typing import Any, NamedTuple

import orjson
import structlog

from streamnb import exact_json
from streamnb.errors import Cause, Problem, StreamNBError
from streamnb.files.header import find_header, match_columns
from streamnb.files.lines import FileChunk, Source
from streamnb.files.numbers import DecimalMark, NumberReader, decimal_marks
from streamnb.files.rows import TableRows, find_dialect, read_rows
from streamnb.settings.load import Settings
from streamnb.wire.decode.values import Event

WHOLE_WITH_POINT = re.compile(r"\s*(-?(?:0|[1-9]\d*))\.0\s*")
SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # days since 1900: from 1954 to 2091
TOTALS = {word + colon for word in ("total", "totals", "subtotal", "grand total", "sum") for colon in ("", ":")}


class TableOptions(NamedTuple):
    """For a file that does not show these itself."""

    delimiter: str | None = None
    decimal: DecimalMark | None = None


def read_table(
    source: Source, blocks: Iterator[bytes], settings: Settings | None, options: TableOptions
) -> Iterator[FileChunk]:
    head = next(blocks)
    while head.count(b"\n") < 2 and (block := next(blocks, None)):  # a slow pipe's first line shows no dialect
        head += block
    dialect = find_dialect(head, options.delimiter)
    batches = read_rows(chain([head], blocks), dialect)
    header, below = find_header(source.name, batches, settings)
    table = _TableReader(source, header, settings, NumberReader(source.name, dialect["delimiter"], options.decimal))
    yield from map(table.read, chain([below], batches))


class _TableReader:
    def __init__(self, source: Source, header: list[str], settings: Settings | None, numbers: NumberReader) -> None:
        self._source, self._header, self._numbers = source, header, numbers
        self._width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
        self._positions = match_columns(source.name, header, settings)
        kinds = {name: spec.kind for name, spec in settings.fields.items()} if settings else {}
        self._number_names = [name for name in self._positions if kinds.get(name) == "number"]
        self._category_names = [name for name in self._positions if kinds.get(name) == "category"]
        event = settings and settings.event
        named = (event.id, event.label, event.previous_label, event.prediction) if event else ()
        self._value_names = [name for name in self._positions if name in named or name in self._category_names]
        self._time = settings.event.time if settings and isinstance(settings.model.half_life, timedelta) else None
        if absent := [name for name in kinds if self._positions.keys().isdisjoint([name, name.split(".")[0]])]:
            message = f"{source.name} has no column for these fields, which will give no evidence"
            structlog.get_logger().warning(message, fields=absent)

    def read(self, rows: TableRows) -> FileChunk:
        """Works a column at a time, since Python that runs for each row would cost more than the parsing."""
        cells, lines, problems = self._regular(rows)
        by_position = list(zip(*cells, strict=False)) or [()] * self._width
        columns: dict[str, Any] = {name: by_position[at] for name, at in self._positions.items()}
        columns |= self._numbers.read({name: columns[name] for name in self._number_names}, lines)
        for name in self._value_names:
            text = "".join(columns[name])
            if "." in text and ".0" in text:  # one character is found much faster than two
                columns[name] = list(map(_without_point, columns[name]))
            if "[" in text and name in self._category_names:
                columns[name] = list(map(_as_list, columns[name]))
        if self._time in columns:
            self._refuse_serial_dates(columns[self._time], lines)
        return FileChunk(self._source.records(lines), _objects(columns, len(lines)), problems)

    def _regular(self, rows: TableRows) -> TableRows:
        """The rows that are events: not empty, not a repeated header or a total, and of the header's width."""
        width, suspect = self._width, {"", self._header[0].lower(), *TOTALS}
        odd = [at for at, cells in enumerate(rows.cells) if len(cells) != width or cells[0].lower() in suspect]
        if not odd:
            return rows
        kept = [True] * len(rows.cells)
        for at in odd:
            if (cells := rows.cells[at]) == self._header or not "".join(cells).strip():
                kept[at] = False
            elif problem := self._irregularity(cells):
                kept[at], rows.problems[rows.lines[at]] = False, problem
        return TableRows(list(compress(rows.cells, kept)), list(compress(rows.lines, kept)), rows.problems)

    def _irregularity(self, cells: list[str]) -> Problem | None:
        if len(cells) < self._width or any(cells[self._width :]):
            count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
            remedy = "Give every row a cell for each column, and quote a cell that holds the delimiter."
            return Problem(Cause.MALFORMED, f"The row has {count}, and the header {self._width}.", remedy)
        sums = [cell for cell in cells[1:] if cell]
        if cells[0].lower() in TOTALS and 0 < len(sums) < len(cells) - 1 and all(map(decimal_marks, sums)):
            return Problem(Cause.MALFORMED, "The row is a total, not an event.", "Delete it.")
        return None

    def _refuse_serial_dates(self, cells: Sequence[str], lines: list[int]) -> None:
        if cells and all(map(SERIAL_DATE.fullmatch, cells)):
            raise StreamNBError(
                f'{self._source.name}:{lines[0]}: "{cells[0]}" in column "{self._time}" could be a spreadsheet\'s '
                "count of days, or seconds into 1970.",
                "Format the column as YYYY-MM-DD hh:mm:ss, and export it again.",
            )


def _objects(columns: dict[str, Sequence[object]], count: int) -> list[Event]:
    """Filling in copies of one blank event takes far less than growing each event key by key."""
    objects = list(map(dict.copy, repeat(dict.fromkeys(columns), count)))
    for name, cells in columns.items():
        deque(map(setitem, objects, repeat(name), cells), maxlen=0)  # a loop that runs in C
    return objects


def _without_point(cell: str) -> str:
    """pandas writes 1 as 1.0 once a column has a gap. In JSON the two are one value, so they are here too."""
    return match[1] if (match := WHOLE_WITH_POINT.fullmatch(cell)) else cell


def _as_list(cell: str) -> object:
    """A JSON list of texts, as databases export one. [0,5] is more likely the name of a range."""
    if cell.startswith(('["', "[]")):
        with suppress(orjson.JSONDecodeError):
            return exact_json.loads(cell)
    return cell
