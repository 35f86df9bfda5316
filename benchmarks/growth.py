"""Whether an event costs more when there are ten times as many, or ten times the words."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import calls
from benchmarks.broker.topics import local_broker
from benchmarks.broker.workers import Workers
from benchmarks.clock import cpu_of, undisturbed
from benchmarks.plan import STREAMNB, Plan
from benchmarks.replay import FORMATS, Replay
from benchmarks.report import Table, at_most, mebibytes, microseconds
from benchmarks.run import Race
from benchmarks.streams import Stream
from streamnb import Classifier

TARGET = 1.3
METHOD = """\
Microseconds of streamnb's CPU for each event of sms. For ten times the vocabulary, each message comes again in nine
rotations of the alphabet, both in what is learned and in what is measured."""
SNAPSHOTS = "CPU time of `Classifier.save` and `Classifier.load`, the best of three, after the first 72% of the stream."

Cost = Callable[[Stream, int], float]  # of one event, among so many


def tables(plan: Plan) -> Iterator[Table]:
    table, sms = Table("Ten times the size", METHOD), plan.stream("sms")
    wide = sms.in_dialects(10)
    for row, usual, cost in _interfaces(plan):
        events = plan.size(usual)
        base = cost(sms, events)
        table.add(
            {"Interface": row, "Events": f"{events:,}", "Cost": microseconds(base)}
            | {"Ten times the events": at_most(cost(sms, events * 10) / base, TARGET, "x")}
            | {"Ten times the vocabulary": at_most(cost(wide, events) / base, TARGET, "x")}
        )
    yield table

    table = Table("Snapshots", SNAPSHOTS)
    for row, name, dialects in [
        ("sms", "sms", 1),
        ("sms, ten times", "sms", 10),
        ("1,000 classes", "1,000 classes", 1),
    ]:
        if plan.wants(f"snapshot, {row}"):
            table.add({"Model": row} | _snapshot(plan, plan.stream(name).in_dialects(dialects)))
    yield table


def _interfaces(plan: Plan) -> Iterator[tuple[str, int, Cost]]:
    """The chosen rows, each with its usual number of events."""
    if plan.wants("run"):
        with local_broker(plan) as broker, Workers(plan) as workers:

            def run(stream: Stream, events: int) -> float:
                with broker.topic(stream.traffic(events)) as topic:
                    return Race(broker, workers, stream, topic, events).enter(STREAMNB).pace.cpu_per_event

            yield "run", 400_000, run
    for form, suffix in FORMATS.items():
        if plan.wants(row := f"replay, {form}"):
            yield row, 200_000, partial(_replay, plan, suffix)
    for call in calls.CALLS:
        if plan.wants(call):
            yield call, 50_000 if call.endswith("_many") else 5_000, partial(_call, call)


def _replay(plan: Plan, suffix: str, stream: Stream, events: int) -> float:
    replay = Replay(stream, suffix, plan.scratch)
    return replay.cost(replay.write(events), events)


def _call(call: str, stream: Stream, events: int) -> float:
    return calls.cost(STREAMNB, call, stream, calls.traffic(stream, events, call), math.inf)


def _snapshot(plan: Plan, stream: Stream) -> dict[str, str]:
    classifier, path = calls.trained(stream), plan.scratch / "model.snapshot"
    with undisturbed():
        save = min(cpu_of(lambda: classifier.save(path)) for _ in range(3))
        load = min(cpu_of(lambda: Classifier.load(path)) for _ in range(3))
    size = {"Features": f"{classifier.summary(1).features:,}", "MiB": mebibytes(path.stat().st_size)}
    return size | {"Save, ms": f"{save * 1000:,.0f}", "Load, ms": f"{load * 1000:,.0f}"}
