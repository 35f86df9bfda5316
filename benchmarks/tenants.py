"""What tenants and tags cost, beside one model and plain classes."""

import random
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from benchmarks.broker.meter import pace, watch
from benchmarks.broker.topics import Broker, local_broker
from benchmarks.broker.workers import Workers
from benchmarks.clock import cost_of_each
from benchmarks.plan import STREAMNB, Plan
from benchmarks.report import Table, at_most, mebibytes, microseconds
from benchmarks.streams import Stream
from streamnb import Classifier
from streamnb.settings.load import load_settings
from streamnb.snapshots.catalog import Catalog
from tests.waiting import eventually

TENANTS, LABELS, EVENTS, TAGS = 10_000, 280_000, 2_000_000, 48
MEMORY, WAITING = "2GiB", 5000
OF_TENANTS = f"""\
A worker on real Kafka learns 200,000 sms, and then works through a backlog of events. Each is of one of {TENANTS:,}
tenants, the nth of which has 1/n of the first one's events, in random order. The first third is warm-up.
Once a snapshot has the labels, the worker is killed with `kill -9`, and started again with {WAITING:,} events
waiting. `memory` is {MEMORY}."""
OF_TAGS = f"""\
Microseconds of CPU for each event through `Classifier`. Each event is two or three banking77 questions, of {TAGS} of
its classes. Its tags are all of their classes, and its one class is the first."""


def tables(plan: Plan) -> Iterator[Table]:
    of_tenants, of_tags = Table("Tenants", OF_TENANTS), Table("Tags", OF_TAGS)
    if plan.wants("tenants"):
        stream = with_tenants(plan.stream("sms"), plan.size(LABELS))
        events = plan.size(EVENTS)
        with local_broker(plan) as broker, Workers(plan) as workers, broker.topic(stream.traffic(events)) as topic:
            one, *one_others = measure(broker, workers, stream, topic, events)
            many, *others = measure(broker, workers, replace(stream, event={"tenant": "customer"}), topic, events)
        for name, cost, (memory, restart) in (("One model", one, one_others), (f"{TENANTS:,} tenants", many, others)):
            costs = {"µs of CPU for each event": microseconds(cost), "Against one model": at_most(cost / one, 2, "x")}
            rest = {"Peak MiB": mebibytes(memory), "Predicting again after": at_most(restart, 15, " s")}
            of_tenants.add({"Worker": name} | costs | rest)
    if plan.wants("tags"):
        for call in ("predict_many", "learn_many"):
            classes, tags = (cost_of(call, plan, multilabel=multilabel) for multilabel in (False, True))
            costs = {f"{TAGS} classes": microseconds(classes), f"{TAGS} tags": microseconds(tags)}
            of_tags.add({"Call": call} | costs | {"Ratio": at_most(tags / classes, 2, "x")})
    yield from (of_tenants, of_tags)


def with_tenants(stream: Stream, count: int) -> Stream:
    rng, shares = random.Random(0), list(accumulate(1 / n for n in range(1, TENANTS + 1)))
    tenants = [*range(TENANTS), *rng.choices(range(TENANTS), cum_weights=shares, k=count)][:count]
    pairs = enumerate(zip(rng.choices(stream.events, k=count), tenants, strict=True))
    stream = replace(stream, model={"memory": MEMORY})
    return replace(stream, events=[event | {"id": n, "customer": f"customer-{tenant}"} for n, (event, tenant) in pairs])


def measure(broker: Broker, workers: Workers, stream: Stream, topic: str, events: int) -> tuple[float, int, float]:
    """The CPU for each event, the peak of memory, and the seconds from the kill to the next commit."""
    with broker.job(stream, topic, 0, live=True) as job, broker.commits(job) as committed:
        with workers.working(STREAMNB, job) as process:
            measured = pace(watch(process, lambda: sum(committed()), events, patience=120, every=0.02))
            catalog = Catalog.of(load_settings(job.folder / "streamnb.toml"))
            eventually(lambda: any(entry.learned == len(stream.history) for entry in catalog.entries()), 300)
            process.kill()
            killed_at = time.monotonic()
            process.wait()
        done, producer = sum(committed()), broker.producer({})
        for value in stream.traffic(WAITING):
            producer.produce(topic, value)
        producer.flush()
        with workers.working(STREAMNB, job) as process:
            watch(process, lambda: sum(committed()) - done, 1, patience=120, every=0.02)
            return measured.cpu_per_event, measured.peak_memory, time.monotonic() - killed_at


def cost_of(call: str, plan: Plan, *, multilabel: bool) -> float:
    stream, rng = plan.stream("banking77"), random.Random(0)
    chosen = set(stream.classes[:TAGS])
    questions, events = [event for event in stream.events if event["label"] in chosen], []
    for _ in range(plan.size(110_000)):
        parts = rng.sample(questions, rng.randint(2, 3))
        label = [part["label"] for part in parts] if multilabel else parts[0]["label"]
        events.append({"text": " ".join(part["text"] for part in parts), "label": label})
    classifier, cut = Classifier(stream.fields, multilabel=multilabel), len(events) // 11
    classifier.learn_many(events[:cut])
    classifier.predict(events[0])
    return cost_of_each(getattr(classifier, call), events[cut:], plan.patience)
