"""What `embed` gains when labels are few, and what streamnb adds to the encoder's own time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import calls
from benchmarks.clock import cpu_of, undisturbed
from benchmarks.plan import Plan
from benchmarks.replay import Replay
from benchmarks.report import Table, at_most, microseconds
from benchmarks.scores import probabilities_of, score
from benchmarks.streams import Event, Stream
from streamnb import Classifier
from streamnb.encoder import Encoder

MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDED = {"text": {"kind": "text", "embed": MODEL}}
ASKED, OFF_TOPIC, TIMED = 1500, 1000, 1000  # events
SURE = 0.9
TARGET = 1.2
METHOD = f"""\
streamnb learns from the start of banking77, with and without `embed = "{MODEL}"`, then predicts
{ASKED:,} events from the last quarter. The last two columns give the share that it answers with a confidence of
{SURE} or more: of those events, and of the first {OFF_TOPIC:,} messages of sms, which are off topic."""
COSTS = f"""\
Microseconds of CPU, over all threads, for each of {TIMED:,} events of banking77. The encoder alone is
`Encoder.encode` on the same texts, run before and after, and averaged. `replay` is the whole command less the same
command on one event."""


def tables(plan: Plan) -> Iterator[Table]:
    banking = plan.stream("banking77")
    yield _quality(plan, banking)
    yield _costs(plan, replace(banking, fields=EMBEDDED, events=banking.events[:TIMED]))


def first_of_each_class(events: list[Event], count: int) -> Iterator[Event]:
    seen = Counter[str]()
    for event in events:
        seen[event["label"]] += 1
        if seen[event["label"]] <= count:
            yield event


def _quality(plan: Plan, banking: Stream) -> Table:
    table, history = Table("`embed` and unfamiliar text", METHOD), banking.events[: banking.last_quarter_start]
    asked, off_topic = banking.asked[: plan.size(ASKED)], plan.stream("sms").events[: plan.size(OFF_TOPIC)]
    for row, learned, embeds in [
        ("5 of each class", list(first_of_each_class(history, 5)), (False, True)),
        ("1,540", history[:1540], (False, True)),
        (f"{len(history):,}", history, (False,)),  # embedding so many would double the suite's time
    ]:
        for embed in embeds if plan.wants(f"labels, {row}") else ():
            classifier = Classifier(EMBEDDED if embed else banking.fields)
            classifier.learn_many(learned)
            on, off = (probabilities_of(classifier.predict_many(e, top=0), banking.classes) for e in (asked, off_topic))
            quality = score(on, asked, banking.classes)
            table.add(
                {"Labels": row, "`embed`": "yes" if embed else "no"}
                | {"Accuracy": f"{quality.accuracy:.1%}", "Log loss": f"{quality.log_loss:.3f}"}
                | {"Sure, on topic": f"{np.mean(on.max(axis=1) >= SURE):.1%}"}
                | {"Sure, off topic": f"{np.mean(off.max(axis=1) >= SURE):.1%}"}
            )
    return table


def _costs(plan: Plan, stream: Stream) -> Table:
    table, events = Table("What `embed` costs", COSTS), calls.traffic(stream, plan.size(TIMED), "predict_many")
    interfaces: dict[str, Callable[[], float]] = {
        "predict_many": partial(_predict_many, stream, events),
        "replay": partial(_replay, Replay(stream, "jsonl", plan.scratch), len(events)),
    }
    for row in filter(plan.wants, interfaces):
        before, whole, after = _encode(events), interfaces[row](), _encode(events)
        alone = (before + after) / 2
        table.add(
            {"Interface": row, "streamnb": microseconds(whole), "The encoder alone": microseconds(alone)}
            | {"Ratio": at_most(whole / alone, TARGET, "x")}
        )
    return table


def _encode(events: list[Event]) -> float:
    return _cost_of_each(Encoder(MODEL).encode, [event["text"] for event in events])


def _predict_many(stream: Stream, events: list[Event]) -> float:
    return _cost_of_each(calls.trained(stream).predict_many, events)


def _replay(replay: Replay, count: int) -> float:
    return replay.cost(replay.write(count), count)


def _cost_of_each(work: Callable[[list], object], items: list) -> float:
    with undisturbed():
        work(items[:100])
        return cpu_of(partial(work, items)) / len(items)
