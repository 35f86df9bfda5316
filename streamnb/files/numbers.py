"""Numbers as spreadsheets write them: 1,234.5 in one country, and 1.234,5 or 1 234,5 in the next."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Literal

import msgspec

from streamnb.errors import StreamNBError

DecimalMark = Literal[".", ","]
ParsedNumber = float | str | None  # what is no number stays as it is, for the model to refuse

# What R, pandas, Excel, databases and people write for no number.
MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "?", "-"}
WRITTEN: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:[,'’\s]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:[.'’\s]\d{3})+|\d*)(?:,\d+)?(?:[eE][+-]?\d+)?"),
}
NUMBER_START = re.compile(r"[+-]?[.,]?\d")  # so a code such as E5 is not an exponent alone
DEBIT = re.compile(r"\((.+)\)|(.+)-")  # how accounts write -12.5: (12.5) or 12.5-
# Chinese and Japanese keyboards type a wide form of each character.
AS_ASCII = {ord("\N{MINUS SIGN}"): ord("-")} | {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


def decimal_marks(cell: str) -> list[DecimalMark]:
    """The decimal marks under which the cell is a number."""
    cell = _standard(cell)
    return [mark for mark, pattern in WRITTEN.items() if pattern.fullmatch(cell)] if NUMBER_START.match(cell) else []


class NumberReader:
    """Reads a table's number columns. The cells themselves show which decimal mark each one uses."""

    def __init__(self, name: str, delimiter: str | None, mark: DecimalMark | None) -> None:
        self._name, self._given = name, mark
        # Where semicolons separate cells, a point is as likely to group thousands.
        self._default_mark: DecimalMark | None = None if delimiter == ";" else "."
        self._marks: dict[str, DecimalMark] = {}

    def read(self, columns: dict[str, Sequence[str]], lines: list[int]) -> dict[str, Sequence[ParsedNumber]]:
        """Every column's mark is inferred before any is read, so that one column can decide for an ambiguous one."""
        for column, cells in columns.items():
            self._infer_mark(column, cells)
        return {column: self._read(column, cells, lines) for column, cells in columns.items()}

    def _infer_mark(self, column: str, cells: Sequence[str]) -> None:
        """Take the commonest mark among the first cells that are numbers under only one of the two."""
        if self._given or column in self._marks:
            return
        text = "".join(cells).translate(AS_ASCII)
        readings = map(decimal_marks, dict.fromkeys(cells) if "." in text or "," in text else ())
        if unambiguous := list(islice((found[0] for found in readings if len(found) == 1), 100)):
            self._marks[column] = max(unambiguous, key=unambiguous.count)

    def _read(self, column: str, cells: Sequence[str], lines: list[int]) -> Sequence[ParsedNumber]:
        shown = set(self._marks.values())
        mark = self._given or self._marks.get(column) or (shown.pop() if len(shown) == 1 else None)
        if (mark or self._default_mark) == "." or "." not in "".join(cells):
            pointed = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
            with suppress(msgspec.ValidationError):  # several times as fast as float(), for numbers as JSON has them
                given = pointed if all(pointed) else [cell or None for cell in pointed]
                return msgspec.convert(given, list[float | None], strict=False)
        numbers = {}
        for cell in dict.fromkeys(cells):
            try:
                numbers[cell] = self._number(cell, mark)
            except _Ambiguous:
                raise StreamNBError(
                    f'{self._name}:{lines[cells.index(cell)]}: "{cell.strip()}" in column "{column}" could be '
                    f"{_with_point(cell, '.')} or {_with_point(cell, ',')}, and no cell near it shows which.",
                    "Name the decimal mark with --decimal . or --decimal ,",
                ) from None
        return list(map(numbers.__getitem__, cells))

    def _number(self, cell: str, mark: DecimalMark | None) -> ParsedNumber:
        if not cell or cell.strip().lower() in MISSING:
            return None
        if (mark or self._default_mark) == "." or "." not in cell:
            try:
                return float(cell.replace(",", ".") if mark == "," else cell)
            except ValueError:
                pass
        possible = decimal_marks(cell)
        if not possible or (mark and mark not in possible):
            return cell
        written = _standard(cell)
        if not mark and len(possible) > 1 and ("," in written or ("." in written and not self._default_mark)):
            raise _Ambiguous
        return float(_with_point(cell, mark or possible[0]))


class _Ambiguous(Exception):
    """The cell is one number if the mark is a point, and another if it is a comma."""


def _with_point(cell: str, mark: DecimalMark) -> str:
    """The number as Python writes it."""
    return re.sub(rf"[^\deE+{mark}-]", "", _standard(cell)).replace(mark, ".")


def _standard(cell: str) -> str:
    """The cell in ASCII's digits and signs, with any minus in front."""
    cell = cell.strip()
    if not cell.isascii():
        cell = cell.translate(AS_ASCII)
    if cell.endswith((")", "-")) and (debit := DEBIT.fullmatch(cell)):
        return f"-{debit[1] or debit[2]}"
    return cell
