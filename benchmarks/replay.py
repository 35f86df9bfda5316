"""`streamnb replay` beside River and scikit-learn, from a file of events to a file of predictions."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from benchmarks.clock import command, cost_of_each
from benchmarks.peers.peer import Peer, fastest
from benchmarks.plan import RIVER, SCIKIT, STREAMNB, Plan
from benchmarks.report import Table, costs_against
from benchmarks.streams import Event, Stream

EVENTS = 500_000
STREAMS = ("sms", "banking77", "adult")
FORMATS = {"JSON Lines": "jsonl", "CSV": "csv"}
TARGETS = {RIVER: 20, SCIKIT: 3}
METHOD = """\
Microseconds of CPU for each event read, predicted and written, after learning the first 72% of the stream. No one pays
for starting or learning: streamnb's figure is the whole command less the same command on one event. Peers read with
orjson or the csv module, in micro-batches."""


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("`replay`", METHOD)
    for form, name in product(FORMATS, STREAMS):
        if plan.wants(row := f"{form}, {name}"):
            replay = Replay(plan.stream(name), FORMATS[form], plan.scratch)
            events = replay.write(count := plan.size(EVENTS))
            costs = {STREAMNB: replay.cost(events, count)}
            costs |= {peer: _peer_cost(peer, replay, events, plan.patience / 4) for peer in plan.among(*TARGETS)}
            table.add({"File": row} | costs_against(costs, TARGETS))
    yield table


@dataclass(frozen=True)
class Replay:
    stream: Stream
    suffix: str
    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / "predictions.jsonl"

    def write(self, count: int) -> Path:
        """A file of so many events to predict."""
        return self._write(f"{count}-events", self.stream.traffic(count))

    def learning(self) -> list[Any]:
        """The arguments that make `streamnb` learn the history."""
        settings = self.folder / "streamnb.toml"
        settings.write_text(self.stream.settings(), encoding="utf-8")
        return ["replay", "-c", settings, self._write("history", map(orjson.dumps, self.stream.history))]

    def cost(self, events: Path, count: int) -> float:
        learning, one = self.learning(), self.write(1)
        start = min(command(*learning, one, output=self.output).cpu for _ in range(2))  # the first may compile
        whole = command(*learning, events, output=self.output).cpu
        with self.output.open("rb") as lines:
            if (written := sum(1 for _ in lines)) != count:
                raise RuntimeError(f"{count:,} events got {written:,} predictions.")
        return (whole - start) / count

    def _write(self, name: str, lines: Iterable[bytes]) -> Path:
        path = self.folder / f"{name}.{self.suffix}"
        with path.open("w", encoding="utf-8", newline="") as file:
            if self.suffix == "csv":
                rows = csv.DictWriter(file, ["id", *self.stream.fields, "label"], extrasaction="ignore")
                rows.writeheader()
                rows.writerows(map(orjson.loads, lines))
            else:
                file.writelines(f"{line.decode()}\n" for line in lines)
        return path


def _peer_cost(name: str, replay: Replay, events: Path, patience: float) -> float:
    peer = fastest(name, replay.stream)
    with events.open("rb") as file, replay.output.open("wb") as output:
        header = next(csv.reader([next(file).decode()])) if replay.suffix == "csv" else None
        lines = list(islice(file, 200_000))
        return cost_of_each(lambda batch: _answer(peer, _decode(batch, header, peer), output), lines, patience)


def _decode(lines: Sequence[bytes], header: list[str] | None, peer: Peer) -> list[Event]:
    if header is None:
        return list(map(orjson.loads, lines))
    rows = csv.reader(b"".join(lines).decode().split("\r\n")[:-1])
    events: list[Event] = [{name: cell for name, cell in zip(header, row, strict=False) if cell} for row in rows]
    for name, event in product(peer.numbers, events):
        if name in event:
            event[name] = float(event[name])
    return events


def _answer(peer: Peer, events: list[Event], output: BinaryIO) -> None:
    sources = [{"topic": "events", "partition": 0, "offset": line} for line in range(len(events))]
    output.write(b"\n".join(peer.answer(events, sources)) + b"\n")
