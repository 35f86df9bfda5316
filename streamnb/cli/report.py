"""Shows people how well the model did. Labels are users' text, so they never pass as markup or terminal codes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamnb.files.lines import printable

if TYPE_CHECKING:
    from streamnb.model.reports.quality import Quality

MOST_CLASSES = 100
MOST_IN_GRID = 6  # with more classes than this, a list of the commonest mistakes says more than a grid
MOST_MISTAKES = 10
ABSTAINED = "(abstained)"


def print_quality(quality: "Quality", console: Console) -> None:
    if quality.accuracy is None:
        console.print("No labelled event was evaluated.")
        return
    headline = f"accuracy {quality.accuracy:.2%}, log loss {quality.log_loss:.4f}"
    console.print(Text(f"\n{quality.events:,} labelled events, each predicted before it was learned:\n{headline}"))
    for table in (_classes(quality), _confusion(quality), _coverage(quality)):
        console.print()
        console.print(table)


def _classes(quality: "Quality") -> Table:
    classes = sorted(quality.classes.items(), key=lambda item: -item[1].support)
    rows = [(label, _share(of.precision), _share(of.recall), f"{of.support:,}") for label, of in classes[:MOST_CLASSES]]
    if rest := classes[MOST_CLASSES:]:
        rows.append((f"and {len(rest):,} more", "", "", f"{sum(of.support for _, of in rest):,}"))
    return _table(["Class", "Precision", "Recall", "Events"], rows)


def _confusion(quality: "Quality") -> Table:
    confusion = quality.confusion
    guesses = list(dict.fromkeys([*confusion, *(guess for row in confusion.values() for guess in row)]))
    if len(guesses) <= MOST_IN_GRID + (None in guesses):
        rows = [(actual, *(f"{row.get(guess, 0):,}" for guess in guesses)) for actual, row in confusion.items()]
        return _table(["Actual \\ predicted", *(guess or ABSTAINED for guess in guesses)], rows)
    mistakes = [(count, actual, guess) for actual, row in confusion.items() for guess, count in row.items()]
    mistakes = sorted((each for each in mistakes if each[0] and each[1] != each[2]), key=lambda each: -each[0])
    rows = [(actual, guess or ABSTAINED, f"{count:,}") for count, actual, guess in mistakes[:MOST_MISTAKES]]
    return _table(["Actual", "Most often mistaken for", "Events"], rows, texts=2)


def _coverage(quality: "Quality") -> Table:
    rows = [(f"{row.threshold:g}", _share(row.coverage), _share(row.accuracy)) for row in quality.coverage]
    return _table(["Confidence threshold", "Coverage", "Accuracy"], rows)


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _table(headings: list[str], rows: Iterable[Iterable[str]], texts: int = 1) -> Table:
    table = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="left" if number < texts else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
