"""Plays a stream in rounds. Each event is predicted before it is learned, so the accuracy shown is prequential."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from rich.console import Console
from rich.text import Text

from streamnb.demo.deployment import DemoDeployment
from streamnb.features.paths import value_at
from streamnb.files.lines import FileChunk, printable
from streamnb.settings.load import Settings
from streamnb.values import fold, shown, spell
from streamnb.wire.decode.events import EventReader
from streamnb.wire.decode.registry import Registry

FIRST_ROUND, GROWTH, LARGEST_ROUND = 8, 1.3, 10_000
ROUND_BYTES = 1 << 20  # the mock broker keeps 5 MiB a partition
ROUND_SECONDS = 0.4  # on a terminal, so that the eye can follow


class DemoEvent(NamedTuple):
    value: bytes
    label: str | None
    caption: str


def demo_events(chunks: Iterable[FileChunk], settings: Settings, tally: Counter[str]) -> Iterator[DemoEvent]:
    """The usable events, with their labels read as the worker reads them."""
    reader = EventReader(settings.event, Registry(settings.registry), list(settings.fields), timed=False)
    fields = sorted(settings.fields, key=lambda name: settings.fields[name].kind != "text")
    for records, objects, problems, _ in chunks:
        reading = reader.read(records, labels=True, objects=objects)
        tally["unusable"] += len(problems) + len(reading.problems)
        events = reading.events
        for row, at in {row: at for at, row in enumerate(events.rows.tolist())}.items():  # of an update, the new row
            value, label = (records.values[row] or b"") if objects is None else _as_value(objects[row], settings), None
            with suppress(ValueError):
                label = spell(events.labels[at]) if events.labels else None
            if len(value) > ROUND_BYTES:
                tally["unusable"] += 1
                continue
            parts = (value_at(events.objects[at], field) for field in fields[:4])
            yield DemoEvent(value, label, " · ".join(shown(part, 100) for part in parts if part is not None))


def _as_value(row: object, settings: Settings) -> bytes:
    """A table's row has no envelope, but the worker will look for one if the settings name a root."""
    for name in reversed(settings.event.root.split(".") if settings.event.root else []):
        row = {name: row}
    return orjson.dumps(row)


def play(deployment: DemoDeployment, stream: Iterable[DemoEvent], tally: Counter[str], console: Console) -> None:
    console.print(f"{'Learned':>8}  {'Accuracy in this round':<27} Latest prediction", style="bold")
    for batch in _rounds(stream):
        began = time.monotonic()
        answered = list(zip(batch, deployment.predict([event.value for event in batch]), strict=True))
        predicted = [(event, answer) for event, answer in answered if "cause" not in answer]
        correct = [_is_right(event, answer) for event, answer in predicted if event.label]
        tally.update(
            predicted=len(predicted), unusable=len(batch) - len(predicted), right=sum(correct), scored=len(correct)
        )
        if predicted:
            console.print(_line(*predicted[-1], correct), no_wrap=True, overflow="ellipsis")
        deployment.send_labelled([event.value for event in batch if event.label])
        if console.is_terminal:
            time.sleep(max(began + ROUND_SECONDS - time.monotonic(), 0))


def _rounds(stream: Iterable[DemoEvent]) -> Iterator[list[DemoEvent]]:
    batch, size, wanted = [], 0, float(FIRST_ROUND)
    for event in stream:
        batch.append(event)
        size += len(event.value)
        if len(batch) >= wanted or size >= ROUND_BYTES:
            yield batch
            batch, size, wanted = [], 0, min(wanted * GROWTH, LARGEST_ROUND)
    if batch:
        yield batch


def _is_right(event: DemoEvent, prediction: dict[str, Any]) -> bool:
    return fold(prediction["label"] or "") == fold(event.label or "")


def _line(event: DemoEvent, prediction: dict[str, Any], correct: list[bool]) -> Text:
    accuracy = sum(correct) / max(len(correct), 1)
    if prediction["label"] is None:
        outcome, colour = f"({prediction['reason']})", "dim"
    else:
        colour = "" if not event.label else "green" if _is_right(event, prediction) else "red"
        outcome = f"{printable(prediction['label'])} {prediction['confidence']:.2f}"
    return Text.assemble(
        f"{prediction['learned']:>8,}  ",
        (("#" * round(20 * accuracy)).ljust(20, "."), "cyan"),
        f" {accuracy:>5.0%}  " if correct else " " * 8,
        (outcome.ljust(14), colour),
        " ",
        printable(event.caption),
    )
