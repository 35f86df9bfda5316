"""A table's cells as events: each cell is read as its field's kind needs."""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import repeat
from operator import setitem
from typing import Any

import orjson

from streamnb import exact_json
from streamnb.errors import StreamNBError
from streamnb.files.numbers import DecimalMark, NumberReader
from streamnb.settings.load import Settings
from streamnb.values import is_missing, quoted
from streamnb.wire.decode.dates import AmbiguousDate, day_and_month, is_ambiguous
from streamnb.wire.decode.values import Event

WHOLE_WITH_POINT = re.compile(r"\s*(-?(?:0|[1-9]\d*))\.0\s*")
SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # days since 1900: from 1954 to 2091

Cells = Sequence[str]  # one column's


class CellReader:
    """Without settings, cells stay as they are written."""

    def __init__(
        self, file: str, settings: Settings | None, delimiter: str | None, decimal: DecimalMark | None
    ) -> None:
        self._file, self._numbers = file, NumberReader(file, delimiter, decimal)
        kinds = {name: spec.kind for name, spec in settings.fields.items()} if settings else {}
        self._number_names = {name for name, kind in kinds.items() if kind == "number"}
        self._category_names = {name for name, kind in kinds.items() if kind == "category"}
        event = settings and settings.event
        named = (event.id, event.label, event.previous_label, event.prediction) if event else ()
        self._value_names = {*named, *self._category_names}
        self._time, self._date_order = (event.time, event.date_order) if event else (None, None)
        self._is_timed = bool(settings and isinstance(settings.model.half_life, timedelta))

    def read(self, columns: dict[str, list[Cells]], lines: list[int]) -> list[Event]:
        """`columns` has all the columns of each name. Jira, for one, repeats a name for each comment.

        It works a column at a time, since Python that runs for each row would cost more than the parsing.
        """
        values = self._convert({name: same_name[0] for name, same_name in columns.items()}, lines)
        for name, (_, *repeats) in columns.items():
            if repeats:
                others = [self._convert({name: cells}, lines)[name] for cells in repeats]
                values[name] = list(map(_merged, zip(values[name], *others, strict=True)))
        return _objects(values, len(lines))

    def _convert(self, columns: dict[str, Cells], lines: list[int]) -> dict[str, Any]:
        numbers = {name: cells for name, cells in columns.items() if name in self._number_names}
        values: dict[str, Any] = {**columns, **self._numbers.read(numbers, lines)}
        for name in self._value_names.intersection(columns) - self._number_names:
            text = "".join(columns[name])
            if "." in text and ".0" in text:  # one character is found much faster than two
                values[name] = list(map(_without_point, values[name]))
            if "[" in text and name in self._category_names:
                values[name] = list(map(_as_list, values[name]))
        if self._time and (times := columns.get(self._time)):
            self._refuse_serial_dates(times, lines)
            self._refuse_ambiguous_dates(times, lines)
        return values

    def _refuse_serial_dates(self, cells: Cells, lines: list[int]) -> None:
        if self._is_timed and all(map(SERIAL_DATE.fullmatch, cells)):
            raise StreamNBError(
                f'{self._file}:{lines[0]}: "{cells[0]}" in column "{self._time}" could be a spreadsheet\'s '
                "count of days, or seconds into 1970.",
                "Format the column as YYYY-MM-DD hh:mm:ss, and export it again.",
            )

    def _refuse_ambiguous_dates(self, cells: Cells, lines: list[int]) -> None:
        """Row by row, the first twelve days of every month would be lost. The first date shows the column's form."""
        if self._date_order or not day_and_month(next(filter(None, cells), "")):
            return
        for cell, line in zip(cells, lines, strict=True):
            if is_ambiguous(cell):
                problem = f'{self._file}:{line}: Column "{self._time}" holds {quoted(cell)}, {AmbiguousDate.why}.'
                raise StreamNBError(problem, AmbiguousDate.remedy)


def _merged(cells: tuple[Any, ...]) -> object:
    """One row's value under a repeated name: a list, if its cells hold several that differ."""
    values: list[object] = []
    for cell in cells:
        for value in cell if isinstance(cell, list) else [cell]:
            if not is_missing(value) and value not in values:
                values.append(value)
    return values if len(values) > 1 else values[0] if values else cells[0]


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
