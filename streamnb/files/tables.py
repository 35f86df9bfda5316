"""CSV and TSV as events: finds the header, matches its columns to the settings, and makes each row an object."""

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

from streamnb.errors import BadEvent, Cause, StreamNBError
from streamnb.files.lines import Piece, Source
from streamnb.files.numbers import Mark, Numbers, marks
from streamnb.files.rows import Rows, find_dialect, read_rows
from streamnb.model.values import fold
from streamnb.settings.load import Settings
from streamnb.wire.envelopes import holdings
from streamnb.wire.values import Event

HEADER_WITHIN = 50  # rows
WHOLE_WITH_POINT = re.compile(r"\s*(-?(?:0|[1-9]\d*))\.0\s*")
SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # days since 1900: from 1954 to 2091
TOTALS = {word + colon for word in ("total", "totals", "subtotal", "grand total", "sum") for colon in ("", ":")}


class TableOptions(NamedTuple):
    """For a file that does not show these itself."""

    delimiter: str | None = None
    decimal: Mark | None = None


def read_table(
    source: Source, blocks: Iterator[bytes], settings: Settings | None, options: TableOptions
) -> Iterator[Piece]:
    head = next(blocks)
    while head.count(b"\n") < 2 and (block := next(blocks, None)):  # a slow pipe's first line shows no dialect
        head += block
    dialect = find_dialect(head, options.delimiter)
    batches = read_rows(chain([head], blocks), dialect)
    top, at = Rows([], [], {}), None
    for rows in batches:
        top = Rows(top.cells + rows.cells, top.lines + rows.lines, top.problems | rows.problems)
        candidates = top.cells[:HEADER_WITHIN]
        at = _declared_header(candidates, settings) if settings else _likely_header(candidates)
        if at is not None or len(top.cells) + len(top.problems) >= HEADER_WITHIN:
            break
    if at is None:
        raise _no_header(source, top)
    if not settings and _is_data(top.cells[at], top.cells[at + 1 :]):
        problem = f"{source.name}:{top.lines[at]} holds values, and no row above it has a name for every column."
        raise StreamNBError(problem, "Add a first row that names the columns.")
    table = _Table(source, top.cells[at], settings, Numbers(source.name, dialect["delimiter"], options.decimal))
    below = {line: problem for line, problem in top.problems.items() if line > top.lines[at]}
    yield from map(table.read, chain([Rows(top.cells[at + 1 :], top.lines[at + 1 :], below)], batches))


def plain_name(name: str) -> str:
    """What "Created at", "created_at" and "createdAt" share."""
    return re.sub(r"[\s_.-]+", "", fold(name))


class _Table:
    def __init__(self, source: Source, header: list[str], settings: Settings | None, numbers: Numbers) -> None:
        self._source, self._header, self._numbers = source, header, numbers
        self._width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
        self._columns = self._match(
            _wanted(settings) if settings else [cell.strip() for cell in header if cell.strip()]
        )
        self._number_names: list[str] = []
        self._value_names: list[str] = []
        self._list_names: list[str] = []
        self._time = None
        if settings:
            kinds = {name: spec.kind for name, spec in settings.fields.items() if name in self._columns}
            self._number_names = [name for name, kind in kinds.items() if kind == "number"]
            values = [settings.event.id, settings.event.label, settings.event.previous_label]
            self._list_names = [name for name, kind in kinds.items() if kind == "category"]
            self._value_names = [name for name in self._columns if name in values or name in self._list_names]
            self._time = settings.event.time if isinstance(settings.model.half_life, timedelta) else None
            if absent := [name for name in settings.fields if not {name, name.split(".")[0]} & set(self._columns)]:
                message = f"{source.name} has no column for these fields, which will give no evidence"
                structlog.get_logger().warning(message, fields=absent)

    def read(self, rows: Rows) -> Piece:
        cells, lines, problems = self._regular(rows)
        by_place = list(zip(*cells, strict=False)) or [()] * self._width
        columns: dict[str, Any] = {name: by_place[at] for name, at in self._columns.items()}
        for name in self._number_names:
            self._numbers.study(name, columns[name])
        for name in self._number_names:
            columns[name] = self._numbers.read(name, columns[name], lines)
        for name in self._value_names:
            text = "".join(columns[name])
            if "." in text and ".0" in text:  # one character is found much faster than two
                columns[name] = list(map(_without_point, columns[name]))
            if "[" in text and name in self._list_names:
                columns[name] = list(map(_as_list, columns[name]))
        if self._time in columns:
            self._refuse_serial_dates(columns[self._time], lines)
        return Piece(self._source.records(lines), _objects(columns, len(lines)), problems)

    def _match(self, names: list[str]) -> dict[str, int]:
        """The column of each name that has one. The very same spelling wins over a like one."""
        exact: dict[str, list[int]] = {}
        alike: dict[str, list[int]] = {}
        for at, cell in enumerate(self._header):
            exact.setdefault(cell.strip(), []).append(at)
            if cell.strip() not in names:
                alike.setdefault(plain_name(cell), []).append(at)
        columns = {}
        for name in names:
            found = exact.get(name) or alike.get(plain_name(name), [])
            if len(found) > 1:
                problem = f'{self._source.name} has {len(found)} columns called "{name}".'
                raise StreamNBError(problem, "Give each column a name of its own.")
            if found:
                columns[name] = found[0]
        return columns

    def _regular(self, rows: Rows) -> Rows:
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
        return Rows(list(compress(rows.cells, kept)), list(compress(rows.lines, kept)), rows.problems)

    def _irregularity(self, cells: list[str]) -> BadEvent | None:
        if len(cells) < self._width or any(cells[self._width :]):
            remedy = "Give every row a cell for each column, and quote a cell that holds the delimiter."
            return BadEvent(Cause.MALFORMED, f"The row has {len(cells)} cells, and the header {self._width}.", remedy)
        sums = [cell for cell in cells[1:] if cell]
        if cells[0].lower() in TOTALS and 0 < len(sums) < len(cells) - 1 and all(map(marks, sums)):
            return BadEvent(Cause.MALFORMED, "The row is a total, not an event.", "Delete it.")
        return None

    def _refuse_serial_dates(self, cells: Sequence[str], lines: list[int]) -> None:
        if cells and all(map(SERIAL_DATE.fullmatch, cells)):
            raise StreamNBError(
                f'{self._source.name}:{lines[0]}: "{cells[0]}" in column "{self._time}" could be a spreadsheet\'s '
                "count of days, or seconds into 1970.",
                "Format the column as YYYY-MM-DD hh:mm:ss, and export it again.",
            )


def _wanted(settings: Settings) -> list[str]:
    """The columns to read. The first part of a dotted name may be a column that holds JSON."""
    event = settings.event
    names = [*settings.fields, event.id, event.label, event.previous_label, *filter(None, [event.time])]
    return list(dict.fromkeys([*names, *(name.split(".")[0] for name in names)]))


def _declared_header(rows: list[list[str]], settings: Settings) -> int | None:
    """The first row that names the most of what the settings read, and at least one field."""
    wanted = set(map(plain_name, _wanted(settings)))
    fields = {plain_name(part) for name in settings.fields for part in (name, name.split(".")[0])}
    named = [wanted.intersection(map(plain_name, row)) for row in rows]
    scores = [len(names) if names & fields else 0 for names in named]
    return scores.index(max(scores)) if any(scores) else None


def _likely_header(rows: list[list[str]]) -> int | None:
    """The first row with a name over each column in use. pandas and R leave the first column's out."""
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    body = [columns for columns in filled if columns]
    body = body[len(body) // 2 :]
    used = {at for at in set().union(*body) if 2 * sum(at in columns for columns in body) >= len(body)}
    return next((at for at, columns in enumerate(filled) if columns and columns >= (used - {0} or used)), None)


def _is_data(header: list[str], rows: list[list[str]]) -> bool:
    """Whether most of a supposed header's cells are like those below them. pandas names columns 0, 1, 2."""
    columns = list(zip(*(row for row in rows if len(row) == len(header) and row != header), strict=True))
    named = [(cell, below) for cell, below in zip(header, columns, strict=False) if cell.strip()]
    if all(cell == str(at) for at, (cell, _) in enumerate(named)):
        return False
    # Years and a survey's questions do name columns, so whole numbers and sentences alone prove nothing.
    sure = [cell in below or (bool(marks(cell)) and not cell.isdecimal()) for cell, below in named]
    likely = [cell.isdecimal() or len(cell.split()) > 3 for cell, _ in named]
    return any(sure) and sum(map(max, sure, likely)) > 0.6 * len(named)


def _no_header(source: Source, top: Rows) -> StreamNBError:
    if top.problems and (line := min(top.problems)) < min(top.lines, default=line + 1):
        return StreamNBError(f"{source.name}:{line}: {top.problems[line].problem}", top.problems[line].remedy)
    at = _likely_header(top.cells[:HEADER_WITHIN])
    seen = "" if at is None else holdings(dict.fromkeys(top.cells[at])).replace("Its keys", " Its columns")
    return StreamNBError(
        f"{source.name} has no header that names a declared field.{seen}",
        "Name the columns in its first row as [fields] does. If they are not told apart, give --delimiter.",
    )


def _objects(columns: dict[str, Sequence[object]], count: int) -> list[Event]:
    """Filling in copies of one blank event takes far less than growing each event key by key."""
    objects = list(map(dict.copy, repeat(dict.fromkeys(columns), count)))
    for name, cells in columns.items():
        deque(map(setitem, objects, repeat(name), cells), maxlen=0)
    return objects


def _without_point(cell: str) -> str:
    """pandas writes 1 as 1.0 once a column has a gap. In JSON the two are one value, so they are here too."""
    return match[1] if (match := WHOLE_WITH_POINT.fullmatch(cell)) else cell


def _as_list(cell: str) -> object:
    """A JSON list of texts, as databases export one. [0,5] is more likely the name of a range."""
    if cell.startswith(('["', "[]")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(cell)
    return cell
