"""Shows people an evaluation, beginning with what matters most for the classes at hand."""

from statistics import fmean

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamnb.cli.terminal import decimal, percent, text_table
from streamnb.evaluation.report import LEAST_ANSWERS, SHOWN, TARGET, AtThreshold, ClassReport, Report
from streamnb.files.lines import printable
from streamnb.settings.writing import toml_key
from streamnb.values import fold

MOST_CLASSES = 100
FEW_CLASSES = 6  # with more, a list of the commonest mistakes says more than a grid, and one setting must serve all
MOST_MISTAKES, MOST_TENANTS = 10, 20
RARE = 1 / 3  # of the largest class's events. Accuracy hides how such a class does
CLASS_FIGURES = "Precision", "Recall", "Average precision"
ABSTAINED = "(abstained)"


def print_report(console: Console, report: Report, against: Report | None, when: str, warnings: list[str]) -> None:
    if not report.events:
        console.print("No labelled event was evaluated.")
        return
    opening = [f"{report.events:,} labelled events, each predicted {when}:", *_headlines(report)]
    if report.left_out:
        opening.append(f"{report.left_out:,} repeats and corrections were not scored again.")
    comparison = [_comparison(report, against)] if against else []
    tables = [*comparison, *([_tenants(report)] if report.tenants else []), _classes(report)]
    if report.micro_f1 is None:
        is_few = len(report.classes) <= FEW_CLASSES
        tables += [_confusion(report), *([_by_threshold(report)] if is_few else [])]
        tables += [] if _rare(report) else [_by_confidence(report)]
    parts: list[Table | list[str]] = [*([warning] for warning in warnings), opening, *tables, _advice(report)]
    for part in parts:
        console.print()
        if isinstance(part, Table):
            console.print(part)
        else:
            console.print(Text("\n".join(map(printable, part))), soft_wrap=True)


def _rare(report: Report) -> dict[str, ClassReport]:
    """Of a few classes, those that are much rarer than the largest."""
    if len(report.classes) > FEW_CLASSES or report.micro_f1 is not None:
        return {}
    largest = max(each.events for each in report.classes.values())
    return {name: each for name, each in report.classes.items() if 0 < each.events < RARE * largest}


def _tenants(report: Report) -> Table:
    tenants = list(report.tenants.items())
    rows = [
        (name, f"{own.events:,}", percent(own.accuracy), decimal(own.log_loss)) for name, own in tenants[:MOST_TENANTS]
    ]
    if rest := tenants[MOST_TENANTS:]:
        rows.append((f"and {len(rest):,} more, in --report", f"{sum(own.events for _, own in rest):,}", "", ""))
    return text_table(["Tenant", "Events", "Accuracy", "Log loss"], rows)


def _headlines(report: Report) -> list[str]:
    if report.micro_f1 is not None:
        return [
            f"micro F1 {report.micro_f1:.3f}, all tags right for {report.accuracy:.2%}, log loss {report.log_loss:.4f}"
        ]
    lines = [
        f"{name} ({each.events / report.events:.2%} of events): precision {percent(each.precision)}, "
        f"recall {percent(each.recall)}, average precision {decimal(each.average_precision)}"
        for name, each in _rare(report).items()
    ]
    overall = f"accuracy {report.accuracy:.2%}, log loss {report.log_loss:.4f}"
    name, largest = next(iter(report.classes.items()))
    if lines:
        overall += f"; always answering {name} would have an accuracy of {largest.events / report.events:.2%}"
    elif len(report.classes) > FEW_CLASSES:
        overall += f", mean recall of {len(report.classes):,} classes {percent(_mean_recall(report))}"
    return [*lines, overall]


def _mean_recall(report: Report) -> float | None:
    recalls = [each.recall for each in report.classes.values() if each.recall is not None]
    return fmean(recalls) if recalls else None


def _comparison(report: Report, against: Report) -> Table:
    both, rows = (report, against), list[list[str]]()
    for name in _rare(report) or (report.classes if len(report.classes) <= FEW_CLASSES else ()):
        pair = [_figures_of(name, each) for each in both]
        rows += ([f"{title} of {name}", *cells] for title, *cells in zip(CLASS_FIGURES, *pair, strict=True))
    if report.micro_f1 is not None:
        rows.append(["Micro F1", *(decimal(each.micro_f1) for each in both)])
    rows.append(["Accuracy", *(percent(each.accuracy, 2) for each in both)])
    rows.append(["Mean recall", *(percent(_mean_recall(each)) for each in both)])
    rows.append(["Log loss", *(decimal(each.log_loss, 4) for each in both)])
    rows.append(["Events", *(f"{each.events:,}" for each in both)])
    return text_table(["", "These settings", "--against"], rows)


def _figures_of(name: str, report: Report) -> tuple[str, str, str]:
    for label, each in report.classes.items():
        if fold(label) == fold(name):
            return percent(each.precision), percent(each.recall), decimal(each.average_precision)
    return "-", "-", "-"


def _classes(report: Report) -> Table:
    """Many classes are ranked by their mistakes."""
    classes = list(report.classes.items())
    if len(classes) > FEW_CLASSES:
        classes.sort(key=lambda item: item[1].predicted.get(item[0], 0) - item[1].events)
    rows = []
    for name, each in classes[:MOST_CLASSES]:
        figures = percent(each.precision), percent(each.recall), f"{each.events:,}", decimal(each.average_precision)
        best = (_number(each.suggested.threshold), percent(each.suggested.recall)) if each.suggested else ("-", "-")
        rows.append((name, *figures, *best))
    if rest := classes[MOST_CLASSES:]:
        rows.append((f"and {len(rest):,} more", "", "", f"{sum(each.events for _, each in rest):,}", "", "", ""))
    wide = ("Average", "precision"), ("Threshold", f"for {TARGET:.0%}"), ("Recall", "there")
    return text_table(["Class", "Precision", "Recall", "Events", *wide], rows)


def _confusion(report: Report) -> Table:
    rows = {name: each.predicted | {ABSTAINED: each.abstained} for name, each in report.classes.items() if each.events}
    if len(report.classes) <= FEW_CLASSES:
        guesses = [*report.classes, *([ABSTAINED] if any(row[ABSTAINED] for row in rows.values()) else [])]
        grid = [(actual, *(f"{row.get(guess, 0):,}" for guess in guesses)) for actual, row in rows.items()]
        return text_table(["Actual \\ predicted", *guesses], grid)
    mistakes = [(count, actual, guess) for actual, row in rows.items() for guess, count in row.items()]
    mistakes = sorted((each for each in mistakes if each[0] and each[1] != each[2]), key=lambda each: -each[0])
    listed = [(actual, guess, f"{count:,}") for count, actual, guess in mistakes[:MOST_MISTAKES]]
    return text_table(["Actual", "Most often mistaken for", "Events"], listed, texts=2)


def _by_threshold(report: Report) -> Table:
    rare = _rare(report)
    classes = rare | {name: each for name, each in report.classes.items() if name not in rare}
    headings = [(name, figure) for name in classes for figure in ("precision", "recall")]
    rows = []
    for at, threshold in enumerate(SHOWN):
        points = [each.thresholds[at] for each in classes.values()]
        shares = [share for point in points for share in (point.precision, point.recall)]
        rows.append([_number(threshold), *map(percent, shares)])
    return text_table(["Threshold", *headings], rows)


def _by_confidence(report: Report) -> Table:
    rows = [(_number(row.threshold), percent(row.coverage), percent(row.accuracy)) for row in report.confidences]
    return text_table(["Confidence threshold", "Coverage", "Accuracy"], rows)


def _advice(report: Report) -> list[str]:
    """The setting that would reach the target: a threshold for each rare class, or else one least confidence."""
    goal, lines = f"{TARGET:.0%} precision", []
    if report.micro_f1 is not None:
        return [f"To give a tag {goal}, put its threshold from this table in [model] thresholds."]
    reached = {name: each.suggested for name, each in _rare(report).items() if each.suggested}
    for name in _rare(report):
        if name in reached:
            lines.append(f"{name} reaches {goal} at a recall of {percent(reached[name].recall)}.")
        else:
            lines.append(f"No threshold gives {name} {goal} on {LEAST_ANSWERS} answers or more.")
    if reached:
        return [*lines, "", "[model]", f"thresholds = {{ {', '.join(map(_entry, reached, reached.values()))} }}"]
    if lines:
        return lines
    if (report.confidences[0].accuracy or 0) >= TARGET:
        return [f"The answers reach {goal} as they are."]
    if not (best := report.suggested):
        return [f"No min_confidence gives {goal} on {LEAST_ANSWERS} answers or more."]
    outcome = f"The answers reach {goal} if the least confident {percent(1 - best.coverage)} of events get none."
    return [outcome, "", "[model]", f"min_confidence = {_number(best.threshold)}"]


def _entry(name: str, at: AtThreshold) -> str:
    return f"{toml_key(name)} = {_number(at.threshold)}"


def _number(threshold: float) -> str:
    return f"{threshold:.7f}".rstrip("0").rstrip(".")
