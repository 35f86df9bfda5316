"""Tables for a terminal. Labels are users' text, so they never pass as markup or terminal codes."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from streamnb.files.lines import printable


def text_table(headings: Iterable[str | tuple[str, ...]], rows: Iterable[Iterable[str]], texts: int = 1) -> Table:
    """The first `texts` columns are aligned left, and the figures after them right. A heading may be several lines."""
    table = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        lines = "\n".join(map(printable, [heading] if isinstance(heading, str) else heading))
        table.add_column(Text(lines), justify="left" if number < texts else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def percent(share: float | None, places: int = 1) -> str:
    return "-" if share is None else f"{share:.{places}%}"


def decimal(number: float | None, places: int = 3) -> str:
    return "-" if number is None else f"{number:.{places}f}"
