"""CSV and TSV as events: finds the columns to read, and sets aside the rows that are no events."""

from collections.abc import Iterator
from itertools import chain, compress
from typing import NamedTuple

import structlog

from streamnb.errors import Cause, Problem, StreamNBError
from streamnb.files.cells import CellReader, Cells
from streamnb.files.header import find_header, match_columns
from streamnb.files.lines import NAME_THE_ENCODING, FileChunk, Source
from streamnb.files.numbers import DecimalMark, decimal_marks
from streamnb.files.rows import NotUTF8, TableRows, find_dialect, read_rows
from streamnb.settings.load import Settings

TOTALS = {word + colon for word in ("total", "totals", "subtotal", "grand total", "sum") for colon in ("", ":")}


class TableOptions(NamedTuple):
    """For a file that does not show these itself."""

    delimiter: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None  # of JSON Lines too


def read_table(
    source: Source, blocks: Iterator[bytes], settings: Settings | None, options: TableOptions
) -> Iterator[FileChunk]:
    head = next(blocks)
    while head.count(b"\n") < 2 and (block := next(blocks, None)):  # a slow pipe's first line shows no dialect
        head += block
    dialect = find_dialect(head, options.delimiter)
    batches = read_rows(chain([head], blocks), dialect)
    try:
        header, below = find_header(source.name, batches, settings)
        table = _TableReader(source, header, settings, options._replace(delimiter=dialect["delimiter"]))
        yield from map(table.read, chain([below], batches))
    except NotUTF8 as error:
        raise StreamNBError(f"{source.name}:{error.line}: The table is not UTF-8 text.", NAME_THE_ENCODING) from None


class _TableReader:
    def __init__(self, source: Source, header: list[str], settings: Settings | None, options: TableOptions) -> None:
        self._source, self._header, self._delimiter = source, header, options.delimiter
        self._width = max(at for at, cell in enumerate(header) if cell.strip()) + 1  # up to the last named column
        self._positions = match_columns(header, settings)
        self._cells = CellReader(source.name, settings, options.delimiter, options.decimal)
        fields = settings.fields if settings else ()
        if absent := [name for name in fields if self._positions.keys().isdisjoint([name, name.split(".")[0]])]:
            message = f"{source.name} has no column for these fields, which will give no evidence"
            structlog.get_logger().warning(message, fields=absent)

    def read(self, rows: TableRows) -> FileChunk:
        cells, lines, problems = self._regular(rows)
        by_position: list[Cells] = list(zip(*cells, strict=False)) or [()] * self._width
        columns = {name: [by_position[at] for at in positions] for name, positions in self._positions.items()}
        return FileChunk(self._source.records(lines), self._cells.read(columns, lines), problems, self._delimiter)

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
        # In a row that is wider than the header, a value past the last name has been pushed there by a stray delimiter.
        if len(cells) < self._width or (len(cells) > len(self._header) and any(cells[self._width :])):
            count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
            remedy = "Give every row a cell for each column, and quote a cell that holds the delimiter."
            return Problem(Cause.MALFORMED, f"The row has {count}, and the header {len(self._header)}.", remedy)
        sums = [cell for cell in cells[1:] if cell]
        if cells[0].lower() in TOTALS and 0 < len(sums) < len(cells) - 1 and all(map(decimal_marks, sums)):
            return Problem(Cause.MALFORMED, "The row is a total, not an event.", "Delete it.")
        return None
