"""Feeds `streamnb replay` its files or its topic, with a progress bar, and prints what comes of them."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from streamnb.errors import StreamNBError
from streamnb.files.lines import open_source, printable
from streamnb.files.tables import TableOptions
from streamnb.replay import Replay, Replayed

if TYPE_CHECKING:
    from streamnb.kafka.merging import MergedTopic


class ReplayInputs:
    def __init__(self, files: list[Path], options: TableOptions, topic: "MergedTopic | None") -> None:
        self._files, self._options, self._topic = files, options, topic
        self._copies: dict[Path, tuple[Path, str]] = {}  # of pipes, each with the pipe's name

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """Within this, they can be fed more than once. A pipe is copied to a temporary file for that."""
        with TemporaryDirectory(prefix="streamnb-replay-") as folder:
            for number, path in enumerate(dict.fromkeys(self._files)):
                with open_source(path) as source:
                    if source.size is None or path == Path("-"):
                        self._copies[path] = Path(folder, str(number)), source.name
                        with self._copies[path][0].open("wb") as copy:
                            shutil.copyfileobj(source.file, copy)
            yield

    def feed(self, run: Replay, *, with_predictions: bool = True) -> None:
        if self._topic:
            with _progress(self._topic.name, self._topic.offsets) as advance:
                for replayed in run.topic(self._topic):
                    _show(replayed, with_predictions)
                    advance(replayed.events, replayed.events)
        for path in self._files:
            self._feed_file(run, path, with_predictions)
        run.finish()

    def _feed_file(self, run: Replay, path: Path, with_predictions: bool) -> None:
        path, name = self._copies.get(path, (path, ""))
        with open_source(path) as source, _progress(name or source.name, source.size) as advance:
            block_start = shown = 0
            for replayed in run.file(replace(source, name=name or source.name), self._options):
                _show(replayed, with_predictions)
                block_end = source.file.tell() if source.size else 0
                position = round(block_start + (block_end - block_start) * replayed.share)
                advance(replayed.events, position - shown)
                shown, block_start = position, block_end if replayed.share == 1 else block_start


def _show(replayed: Replayed, with_predictions: bool) -> None:
    if with_predictions:
        _print(replayed.predictions)
    if replayed.problems:
        reports = (f"{place}: {bad.cause}: {bad}" for place, bad in replayed.problems.items())
        print("\n".join(map(printable, reports)), file=sys.stderr)


def _print(lines: memoryview) -> None:
    try:
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()  # whoever feeds a pipe may be waiting for this answer
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StreamNBError(f"Cannot write the predictions: {error.strerror}.", "Send them elsewhere.") from None


@contextmanager
def _progress(name: str, size: int | None) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, unless predictions are scrolling past on it. It advances by events, and by their size."""
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield lambda events, size: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    title, count = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[events]:,} events")
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        title, BarColumn(), count, TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(name), total=size, events=0)
        yield lambda events, size: bar.update(task, advance=size, events=bar.tasks[0].fields["events"] + events)
