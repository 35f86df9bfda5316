"""What `replay --evaluate` adds to a replay: its options' values, and its ending with warnings and a report."""

import os
import re
import sys
from pathlib import Path

import orjson
from pydantic import TypeAdapter, ValidationError

from streamnb.errors import SettingsError, StreamNBError
from streamnb.evaluation.delay import Delay, LabelDelay
from streamnb.evaluation.evaluator import Evaluator
from streamnb.settings.model import Duration
from streamnb.values import quoted

SORTED = (
    "The events are sorted by label, so these figures say little of a real stream. "
    "Put them in the order in which they happened, or shuffle them."
)


def read_delay(text: str | None) -> Delay:
    if not text or re.fullmatch(r"\s*0+\s*(ms|[smhdw])\s*", text):
        return 0
    if re.fullmatch(r"\s*[0-9]{1,15}\s*", text):
        return int(text)
    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        remedy = "Give a duration such as 15m, 12h or 7d, or a whole number of events such as 500."
        raise SettingsError(f"--delay {quoted(text)} is not a delay.", remedy) from None


def check_report_path(path: Path, inputs: list[Path]) -> None:
    """Before the work, so that a long evaluation is not lost to a slip."""
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise SettingsError(f"--report would overwrite {path}, which this command reads.", "Name another file.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SettingsError(f"Cannot write the report to {path}.", "Name a file in a folder that you can write to.")


def conclude(evaluator: Evaluator, against: Evaluator | None, delay: str | None, path: Path | None) -> None:
    from rich.console import Console

    from streamnb.cli.report import print_report

    report, other = evaluator.report(), against.report() if against else None
    warnings = [SORTED] if report.sorted_by_label else []
    for each in (evaluator, against):
        warnings += _delay_warnings(each.delay) if each and each.delay and report.events else []
    warnings = list(dict.fromkeys(warnings))
    console = Console(stderr=True, width=None if sys.stderr.isatty() else 160)
    print_report(console, report, other, _when_learned(evaluator, delay), warnings)
    if path:
        document = vars(report) | {"warnings": warnings} | ({"against": other} if other else {})
        try:
            path.write_bytes(orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            raise StreamNBError(f"Cannot write the report to {path}: {error.strerror}.", "Name another.") from None


def _when_learned(evaluator: Evaluator, delay: str | None) -> str:
    if not (evaluator.delay and delay):
        return "before it was learned"
    return f"{delay.strip()}{' events' * delay.strip().isdecimal()} before it was learned"


def _delay_warnings(delay: LabelDelay) -> list[str]:
    warnings = []
    if delay.untimed:
        warnings.append(
            f"{delay.untimed:,} labelled events had no time that could be read, and took that of the event above. "
            "Check [event] time."
        )
    if delay.out_of_order:
        warnings.append(
            f"{delay.out_of_order:,} events were older, by more than the delay, than an event above them, and counted "
            "as being of its time. They were predicted with hindsight, so the figures may be too good. If these are "
            "files, sort them by time, oldest first. On a join's output, they are the labels that came latest."
        )
    if not delay.released:
        warnings.append("The events ended before any label was due, so the model predicted untrained. Shorten --delay.")
    return warnings
