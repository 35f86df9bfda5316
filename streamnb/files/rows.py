"""Cuts CSV or TSV into rows of cells. CleverCSV finds the dialect, and the standard library reads it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from streamnb.errors import Cause, Problem
from streamnb.wire.decode.values import MAX_EVENT_BYTES

DELIMITERS = [",", ";", "\t", "|"]
BOM = "\N{BYTE ORDER MARK}"
SAMPLE_LINES = 100
SAMPLE_LENGTH = 32 << 10


class TableRows(NamedTuple):
    cells: list[list[str]]
    lines: list[int]  # where each row starts
    problems: dict[int, Problem]  # by line


class NotUTF8(Exception):
    """It ends the whole table. Refusing row by row would drop just the rows with accents, and skew the rest."""

    def __init__(self, line: int) -> None:
        self.line = line


def find_dialect(head: bytes, delimiter: str | None) -> dict[str, Any]:
    """Options for csv.reader."""
    import clevercsv

    text = head[:SAMPLE_LENGTH].decode(errors="replace").replace("\0", "")  # CleverCSV cannot take a NUL
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and (hint := re.fullmatch(r"sep=(.)", lines[0], re.IGNORECASE)):  # Excel's convention
        delimiter = delimiter or hint[1]
    sample = "\n".join(lines[:SAMPLE_LINES]) + "\n"
    is_cut = len(lines) > SAMPLE_LINES or len(head) > SAMPLE_LENGTH
    candidates = [delimiter] if delimiter else _likely_delimiters(sample, is_cut)
    found = clevercsv.Detector().detect(sample, delimiters=candidates)  # None for a tie
    delimiter = delimiter or (found and found.delimiter) or candidates[0]
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
    # A sample without quotes says nothing of how the rest is quoted, and a stray apostrophe or backslash little.
    if found and found.quotechar == "'" and re.search(r"(?m)^'", sample):
        dialect["quotechar"] = "'"
    if found and found.escapechar == "\\" and not _is_quoted(lines, dialect):
        dialect["escapechar"] = "\\"
    return dialect


def read_rows(blocks: Iterable[bytes], dialect: dict[str, Any]) -> Iterator[TableRows]:
    """The rows of each block. A broken row is reported, and reading goes on from its second line."""
    csv.field_size_limit(MAX_EVENT_BYTES)
    tabs = dialect["delimiter"] == "\t"
    lines: list[str] = []  # this block's, after those of a row that the last block left unfinished
    first = 1  # the line number of lines[0]
    doubtful_until = 0  # the lines before this one have been part of a broken row already
    for block in chain(blocks, [b""]):  # the empty one finishes the last row
        lines += io.StringIO(_decode(block, first + len(lines)))
        rows, done = TableRows([], [], {}), 0  # the next row starts at lines[done]
        while done < len(lines):
            reader, skipped = csv.reader(map(lines.__getitem__, range(done, len(lines))), **dialect), done
            try:
                for row in reader:
                    end = skipped + reader.line_num
                    if tabs and end > done + 1 and all(line.count("\t") == len(row) - 1 for line in lines[done:end]):
                        _add_unquoted(rows, lines[done:end], first + done)  # two stray quotes, not one long cell
                    else:
                        rows.cells.append(row)
                        rows.lines.append(first + done)
                    done = end
            except csv.Error as error:
                end = skipped + reader.line_num
                if block and "end of data" in str(error) and sum(map(len, lines[done:end])) <= MAX_EVENT_BYTES:
                    break  # a quoted cell goes on in the next block
                # Going back over the same lines again and again would take quadratic time.
                count = 1 if first + done >= doubtful_until else end - done
                if tabs:
                    _add_unquoted(rows, lines[done : done + count], first + done)
                else:
                    rows.problems[first + done] = _broken(count, too_large=len(lines[done]) > MAX_EVENT_BYTES)
                doubtful_until, done = max(doubtful_until, first + end), done + count
        if len(block) > MAX_EVENT_BYTES:
            rows = _without_oversized(rows)
        yield rows
        lines, first = lines[done:], first + done


def _likely_delimiters(sample: str, is_cut: bool) -> list[str]:
    """Those that cut most rows alike. Offered all, CleverCSV might choose the commas in a title and prose."""
    shares = {delimiter: _regular_share(sample, delimiter, is_cut) for delimiter in DELIMITERS}
    return [delimiter for delimiter, share in shares.items() if share >= 0.8 * max(shares.values())]


def _regular_share(sample: str, delimiter: str, is_cut: bool) -> float:
    """The share of rows that have the commonest number of cells, other than one. A quoted cell may span many lines."""
    rows = csv.reader(re.split("[\r\n]+", sample.strip()), delimiter=delimiter, skipinitialspace=True)
    widths = [len(row) for row in rows]
    if is_cut and len(widths) > 1:
        widths.pop()  # the sample may end inside this row
    return max((widths.count(width) / len(widths) for width in set(widths) if width > 1), default=0.0)


def _add_unquoted(rows: TableRows, lines: list[str], first: int) -> None:
    """Many programs write TSV with no quoting, so a quote that makes no sense as one is plain text."""
    rows.cells.extend(line[:-1].split("\t") for line in lines)
    rows.lines.extend(range(first, first + len(lines)))


def _is_quoted(lines: list[str], dialect: dict[str, Any]) -> bool:
    """Whether the lines keep to the standard's quoting. The sample may end inside a cell."""
    try:
        list(csv.reader(lines, **dialect))
    except csv.Error as error:
        return "end of data" in str(error)
    return True


def _decode(block: bytes, first_line: int) -> str:
    end = block.find(b"\n")
    if end > MAX_EVENT_BYTES:  # such a line has been cut short, perhaps inside a character, and is refused anyway
        block = block[:end].decode(errors="replace").encode() + block[end:]
    try:
        text = block.decode()
    except UnicodeDecodeError as error:
        raise NotUTF8(first_line + block.count(b"\n", 0, error.start)) from None
    if BOM in text:  # files that were joined end to end each bring one
        text = text.removeprefix(BOM).replace("\n" + BOM, "\n")
    return text


def _broken(lines: int, *, too_large: bool) -> Problem:
    if too_large:
        problem = f"The row is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB."
        return Problem(Cause.PAST_LIMIT, problem, "Keep only the columns that the model reads.")
    extent = f" It spoils {lines} lines." if lines > 1 else ""
    remedy = 'Put the whole cell in quotes, and write a quote inside it twice: "a ""word"" here".'
    return Problem(Cause.MALFORMED, f"A quoted cell does not end where it should.{extent}", remedy)


def _without_oversized(rows: TableRows) -> TableRows:
    kept = TableRows([], [], rows.problems)
    for cells, line in zip(rows.cells, rows.lines, strict=True):
        if len(",".join(cells).encode()) > MAX_EVENT_BYTES:
            kept.problems[line] = _broken(1, too_large=True)
        else:
            kept.cells.append(cells)
            kept.lines.append(line)
    return kept
