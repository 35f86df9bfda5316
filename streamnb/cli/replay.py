"""`streamnb replay`: the worker's engine over files, with no broker."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import EVENTS_FILE, Config, Decimal, Delimiter, prepare, table_options
from streamnb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from streamnb.files.lines import Source
    from streamnb.files.tables import TableOptions
    from streamnb.replay import Replay

EARLIEST_UNTIL = 1e8  # 1973. A smaller count of seconds is a year or a month, such as 2024 or 202405


def replay(
    files: Annotated[list[Path], EVENTS_FILE],
    config: Config = None,
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="Predict each labelled event before learning it, and report quality.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Start from the newest snapshot.")] = False,
    save: Annotated[bool, typer.Option("--save", help="Store the model as a snapshot for `streamnb run`.")] = False,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --save: from when `run` should read the labelled topics.")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
) -> None:
    """Learn and predict the events in files, with no broker."""
    if until and not save:
        raise SettingsError("--until says where the saved history ends.", "Add --save, or leave out --until.")
    settings = prepare(config)
    if isinstance(settings.model.half_life, timedelta) and not settings.event.time and not resume:
        problem = "A half-life by time needs each event's time, and a file has no record timestamps."
        raise SettingsError(problem, "Set [event] time to the field that holds it.")

    from streamnb.cli.unused_settings import UnusedSettings
    from streamnb.model.model import Model
    from streamnb.replay import Replay

    since, options = _moment(until), table_options(delimiter, decimal)
    if resume or save:
        from streamnb.snapshots import history
    resumed = history.resume(settings) if resume else None
    if save:
        history.check_until(resumed, since)
    model = resumed.model if resumed else Model(settings.fields, settings.model)

    unused = UnusedSettings(settings)
    run = Replay(settings, model, evaluate=evaluate, on_events=unused.see)
    for path in files:
        _replay_file(run, path, options)
    totals = run.totals
    _say("\n".join([_summary(totals), *(unused.warnings(model.labels) if totals["learned"] else ())]))
    if evaluate:
        from rich.console import Console

        from streamnb.cli.report import print_quality

        print_quality(run.engine.quality.report(), Console(stderr=True, width=None if sys.stderr.isatty() else 160))
    if not model.learned and (save or totals["predicted"]):
        check = f'Check that the labels are in "{settings.event.label}", where [event] label says.'
        remedy = "Mend the lines above." if totals["refused"] else check
        if save:  # running workers would load the empty model
            raise StreamNBError("Nothing was learned, so the model was not saved.", remedy)
        _say(f"Nothing was learned, so the model knows nothing. {remedy}")
    if save:
        entry = history.save(settings, model, resumed=resumed, until=since)
        _say(f"Saved snapshot {entry.id} in {settings.snapshots.location}.")
    raise typer.Exit(1 if totals["refused"] else 0)


def _replay_file(run: "Replay", path: Path, options: "TableOptions") -> None:
    from streamnb.files.lines import open_source, printable

    with open_source(path) as source, _progress(source) as advance:
        for predictions, problems, events in run.file(source, options):
            _print(predictions)
            if problems:
                reports = (f"{source.name}:{line}: {bad.cause}: {bad}" for line, bad in problems.items())
                _say("\n".join(map(printable, reports)))
            advance(events)


def _print(lines: memoryview) -> None:
    try:
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()  # whoever feeds a pipe may be waiting for this answer
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StreamNBError(f"Cannot write the predictions: {error.strerror}.", "Send them elsewhere.") from None


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _summary(totals: Counter[str]) -> str:
    words = {"repeated": "already known", "skipped": "skipped", "refused": "refused"}
    counts = [f"{word} {totals[name]:,}" for name, word in words.items() if totals[name]]
    return ", ".join([f"Learned {totals['learned']:,}", f"predicted {totals['predicted']:,}", *counts]) + "."


def _moment(until: str | None) -> float | None:
    from streamnb.wire.decode.times import seconds

    if not until:
        return None
    with suppress(ValueError, OverflowError):
        if (moment := seconds(until)) > EARLIEST_UNTIL:
            return moment
    raise SettingsError(f"--until {until} is not a time.", "Write it as 2024-05-31T14:00:00Z.")


@contextmanager
def _progress(source: "Source") -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, unless predictions are scrolling past on it."""
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield lambda events: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from streamnb.files.lines import printable

    name, count = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[events]:,} events")
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        name, BarColumn(), count, TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(source.name), total=source.size, events=0)

        def advance(events: int) -> None:
            done = source.file.tell() if source.size else 0
            bar.update(task, completed=done, events=bar.tasks[0].fields["events"] + events)

        yield advance
