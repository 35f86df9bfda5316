"""Plays a stream in rounds. Each event is predicted first and taught afterwards, so the accuracy shown is earned."""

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


def demo_events(pieces: Iterable[FileChunk], settings: Settings, tally: Counter[str]) -> Iterator[DemoEvent]:
    """The usable events, with their labels read as the worker reads them."""
    reader = EventReader(settings.event, Registry(settings.registry), list(settings.fields), timed=False)
    fields = sorted(settings.fields, key=lambda name: settings.fields[name].kind != "text")
    for records, objects, problems in pieces:
        reading = reader.read(records, labels=True, objects=objects)
        tally["unusable"] += len(problems) + len(reading.problems)
        events = reading.events
        for row, at in {row: at for at, row in enumerate(events.rows.tolist())}.items():  # an update's new half
            value, label = (records.values[row] or b"") if objects is None else _sent(objects[row], settings), None
            with suppress(ValueError):
                label = spell(events.labels[at]) if events.labels else None
            if len(value) > ROUND_BYTES:
                tally["unusable"] += 1
                continue
            parts = (value_at(events.objects[at], field) for field in fields[:4])
            yield DemoEvent(value, label, " · ".join(shown(part, 100) for part in parts if part is not None))


def _sent(row: object, settings: Settings) -> bytes:
    """A table's row has no envelope, but the worker will look for one if the settings name a root."""
    for name in reversed(settings.event.root.split(".") if settings.event.root else []):
        row = {name: row}
    return orjson.dumps(row)


def play(stage: DemoDeployment, stream: Iterable[DemoEvent], tally: Counter[str], console: Console) -> None:
    console.print(f"{'Learned':>8}  {'Accuracy in this round':<27} Latest prediction", style="bold")
    for batch in _rounds(stream):
        began = time.monotonic()
        answered = list(zip(batch, stage.ask([card.value for card in batch]), strict=True))
        predicted = [(card, answer) for card, answer in answered if "cause" not in answer]
        marks = [_is_right(card, answer) for card, answer in predicted if card.label]
        tally.update(
            predicted=len(predicted), unusable=len(batch) - len(predicted), right=sum(marks), scored=len(marks)
        )
        if predicted:
            console.print(_line(*predicted[-1], marks), no_wrap=True, overflow="ellipsis")
        stage.teach([card.value for card in batch if card.label])
        if console.is_terminal:
            time.sleep(max(began + ROUND_SECONDS - time.monotonic(), 0))


def _rounds(stream: Iterable[DemoEvent]) -> Iterator[list[DemoEvent]]:
    batch, size, wanted = [], 0, float(FIRST_ROUND)
    for card in stream:
        batch.append(card)
        size += len(card.value)
        if len(batch) >= wanted or size >= ROUND_BYTES:
            yield batch
            batch, size, wanted = [], 0, min(wanted * GROWTH, LARGEST_ROUND)
    if batch:
        yield batch


def _is_right(card: DemoEvent, prediction: dict[str, Any]) -> bool:
    return fold(prediction["label"] or "") == fold(card.label or "")


def _line(card: DemoEvent, prediction: dict[str, Any], marks: list[bool]) -> Text:
    accuracy = sum(marks) / max(len(marks), 1)
    if prediction["label"] is None:
        verdict = f"({prediction['reason']})", "dim"
    else:
        colour = "" if not card.label else "green" if _is_right(card, prediction) else "red"
        verdict = f"{printable(prediction['label'])} {prediction['confidence']:.2f}", colour
    return Text.assemble(
        f"{prediction['learned']:>8,}  ",
        (("#" * round(20 * accuracy)).ljust(20, "."), "cyan"),
        f" {accuracy:>5.0%}  " if marks else " " * 8,
        (verdict[0].ljust(14), verdict[1]),
        " ",
        printable(card.caption),
    )
