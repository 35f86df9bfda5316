"""Finds a table's header among its first rows, and the column of each name that the settings read."""

import re
from collections.abc import Iterator

from streamnb.errors import StreamNBError
from streamnb.files.numbers import decimal_marks
from streamnb.files.rows import TableRows
from streamnb.settings.load import Settings
from streamnb.values import fold
from streamnb.wire.decode.envelopes import describe_keys

HEADER_WITHIN = 50  # rows


def find_header(file: str, batches: Iterator[TableRows], settings: Settings | None) -> tuple[list[str], TableRows]:
    """The header, and the rows below it that were taken from `batches` on the way."""
    top, at = TableRows([], [], {}), None
    for rows in batches:
        top = TableRows(top.cells + rows.cells, top.lines + rows.lines, top.problems | rows.problems)
        candidates = top.cells[:HEADER_WITHIN]
        at = _declared_header(candidates, settings) if settings else _likely_header(candidates)
        if at is not None or len(top.cells) + len(top.problems) >= HEADER_WITHIN:
            break
    if at is None:
        raise _no_header(file, top)
    if not settings and _share_of_values(top.cells[at], top.cells[at + 1 :]) > 0.6:
        problem = f"{file}:{top.lines[at]} holds values, and no row above it has a name for every column."
        raise StreamNBError(problem, "Add a first row that names the columns.")
    below = {line: problem for line, problem in top.problems.items() if line > top.lines[at]}
    return top.cells[at], TableRows(top.cells[at + 1 :], top.lines[at + 1 :], below)


def match_columns(header: list[str], settings: Settings | None) -> dict[str, list[int]]:
    """The positions of each name that has a column, or several. An exact spelling wins over a similar one."""
    cells = [cell.strip() for cell in header]
    names = dict.fromkeys(_wanted(settings) if settings else ())
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for at, cell in enumerate(cells):
        if cell in names:
            exact.setdefault(cell, []).append(at)
        else:
            alike.setdefault(plain_name(cell), []).append(at)
    positions = {name: found for name in names if (found := exact.get(name) or alike.get(plain_name(name)))}
    if not settings or settings.output.include == "all":
        taken = {at for found in positions.values() for at in found}
        for at, cell in enumerate(cells):
            if cell and at not in taken:
                positions.setdefault(cell, []).append(at)
    return positions


def plain_name(name: str) -> str:
    """What "Created at", "created_at" and "createdAt" share."""
    return re.sub(r"[\s_.-]+", "", fold(name))


def _wanted(settings: Settings) -> list[str]:
    """The columns to read. The first part of a dotted name may be a column that holds JSON."""
    event = settings.event
    places = event.id, event.label, event.previous_label, event.prediction, event.time, event.tenant
    names = [*settings.fields, *filter(None, places), *settings.output.included_names]
    return [*names, *(name.split(".")[0] for name in names)]


def _declared_header(rows: list[list[str]], settings: Settings) -> int | None:
    """The first row that names the most of what the settings read, and at least one field."""
    wanted = set(map(plain_name, _wanted(settings)))
    fields = {plain_name(part) for name in settings.fields for part in (name, name.split(".")[0])}
    named = [wanted.intersection(map(plain_name, row)) for row in rows]
    scores = [len(names) if names & fields else 0 for names in named]
    return scores.index(max(scores)) if any(scores) else None


def _likely_header(rows: list[list[str]]) -> int | None:
    """The first row with a name over each column in use. pandas and R leave the first column's out.

    If that row holds values, the header is one above it that leaves some other column unnamed.
    """
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    body = [columns for columns in filled if columns]
    body = body[len(body) // 2 :]
    used = {at for at in set().union(*body) if 2 * sum(at in columns for columns in body) >= len(body)}
    full = next((at for at, columns in enumerate(filled) if columns and columns >= (used - {0} or used)), None)
    if full is None or not _share_of_values(rows[full], rows[full + 1 :]):
        return full
    above = [
        at
        for at in range(full)
        if len(rows[at]) == len(rows[full])
        and len(filled[at] & used) > max(len(used) / 2, 1)
        and not _share_of_values(rows[at], rows[at + 1 :])
    ]
    return max(above, key=lambda at: len(filled[at]), default=full)


def _share_of_values(header: list[str], rows: list[list[str]]) -> float:
    """How many of a supposed header's cells are like those below them. pandas names columns 0, 1, 2."""
    columns = list(zip(*(row for row in rows if len(row) == len(header) and row != header), strict=True))
    named = [(cell, below) for cell, below in zip(header, columns, strict=False) if cell.strip()]
    if all(cell == str(at) for at, (cell, _) in enumerate(named)):
        return 0.0
    # Years and a survey's questions do name columns, so whole numbers and sentences alone prove nothing.
    sure = [cell in below or (bool(decimal_marks(cell)) and not cell.isdecimal()) for cell, below in named]
    likely = [cell.isdecimal() or len(cell.split()) > 3 for cell, _ in named]
    return sum(map(max, sure, likely)) / len(named) if any(sure) else 0.0


def _no_header(file: str, top: TableRows) -> StreamNBError:
    if top.problems and (line := min(top.problems)) < min(top.lines, default=line + 1):
        return StreamNBError(f"{file}:{line}: {top.problems[line].problem}", top.problems[line].remedy)
    at = _likely_header(top.cells[:HEADER_WITHIN])
    seen = "" if at is None else describe_keys(dict.fromkeys(top.cells[at])).replace("Its keys", " Its columns")
    return StreamNBError(
        f"{file} has no header that names a declared field.{seen}",
        "Name the columns in its first row as [fields] does. If they are not told apart, give --delimiter.",
    )
