"""Numbers as spreadsheets write them: 1,234.5 in one country, and 1.234,5 or 1 234,5 in the next."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Literal

from streamnb.errors import StreamNBError

Mark = Literal[".", ","]

# What R, pandas, Excel, databases and people write for no number.
MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "?", "-"}
WRITTEN: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:[,'’\s]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:[.'’\s]\d{3})+|\d*)(?:,\d+)?(?:[eE][+-]?\d+)?"),
}


def marks(cell: str) -> list[Mark]:
    """The decimal marks under which the cell is a number."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    return [mark for mark, pattern in WRITTEN.items() if pattern.fullmatch(cell) and any(map(str.isdigit, cell))]


class Numbers:
    """Reads a table's number columns. The cells themselves show which decimal mark each one uses."""

    def __init__(self, name: str, delimiter: str, mark: Mark | None) -> None:
        self._name, self._delimiter, self._given = name, delimiter, mark
        self._marks: dict[str, Mark] = {}

    def study(self, column: str, cells: list[str]) -> None:
        """Call this for every column before `read`, so that one column can settle another's doubt."""
        if self._given or column in self._marks or not re.search("[.,]", "".join(cells)):
            return
        readings = map(marks, dict.fromkeys(cells))
        if telling := list(islice((found[0] for found in readings if len(found) == 1), 100)):
            self._marks[column] = max(telling, key=telling.count)

    def read(self, column: str, cells: list[str], lines: list[int]) -> Sequence[float | str | None]:
        """The cells' numbers. What is no number stays as it is, for the model to refuse."""
        shown = set(self._marks.values())
        mark = self._given or self._marks.get(column) or (shown.pop() if len(shown) == 1 else None)
        # Where semicolons separate cells, a point is as likely to group thousands.
        point_is_decimal = mark == "." or (mark is None and self._delimiter != ";")
        if point_is_decimal or "." not in "".join(cells):
            with suppress(ValueError):
                pointed = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
                return [float(cell) if cell else None for cell in pointed]
        rewritten = {cell: _plain(cell, mark, point_is_decimal) for cell in dict.fromkeys(cells)}
        for cell, number in rewritten.items():
            if number is None:
                raise StreamNBError(
                    f'{self._name}:{lines[cells.index(cell)]}: "{cell.strip()}" in column "{column}" could be '
                    f"{_read(cell, '.')} or {_read(cell, ',')}, and no cell near it shows which.",
                    "Name the decimal mark with --decimal . or --decimal ,",
                )
        return [rewritten[cell] for cell in cells]


def _plain(cell: str, mark: Mark | None, point_is_decimal: bool) -> str | None:
    """None if the cell is ambiguous."""
    possible = marks(cell)
    if not possible:
        return "" if cell.strip().lower() in MISSING else cell
    if mark in possible:
        return _read(cell, mark)
    if len(possible) == 1:
        return cell if mark else _read(cell, possible[0])
    return None if "," in cell or ("." in cell and not point_is_decimal) else _read(cell, ".")


def _read(cell: str, mark: Mark) -> str:
    return re.sub(rf"[^\deE+{mark}-]", "", cell.replace("\N{MINUS SIGN}", "-")).replace(mark, ".")
