"""`streamnb run` beside its peers on real Kafka: what each spends to work through the same topic."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from benchmarks.broker.job import Job
from benchmarks.broker.meter import Pace, metric, pace, watch
from benchmarks.broker.topics import LARGE, Batches, Broker, local_broker
from benchmarks.broker.workers import Workers
from benchmarks.peers import TIMED_PEERS
from benchmarks.plan import KAFKA_STREAMS, PEERS, STREAMNB, Plan
from benchmarks.report import NOT_RUN, Table, at_least, mebibytes, microseconds
from benchmarks.streams import Stream
from tests.broker.local import VERSION, free_ports

REHEARSAL = 10  # times the patience, for a new JVM's JIT compiler
PATIENCE = {STREAMNB: math.inf, KAFKA_STREAMS: 2.5}  # times the usual; the JIT compiles again for each new workload
METHOD = f"""\
Microseconds of the worker process's CPU for each event, with transactions on: Kafka {VERSION}, one broker, three
partitions. Each contender learns the first 72% of a stream, then works through a topic that repeats the rest under new
ids. The first third of what it handles is warm-up; one that needs a single transaction, as it may with `--quick`,
pays for its start too. A ratio is the peer's cost over streamnb's.

{TIMED_PEERS}"""
DETAILS = """\
A peer that has not finished after a few seconds is stopped. Every output is read back, and there must be exactly one
for each event without a label. Accuracy is that of a sample of them; where labels arrive, they repeat those events.
The broker shares the machine, which bounds events a second. The JVM has a fixed heap of 512 MiB."""


@dataclass(frozen=True)
class Workload:
    name: str
    stream: str
    events: int
    over_python: float = 2  # targets
    over_java: float = 1
    label_every: int = 0
    batches: Batches = LARGE


WORKLOADS = [
    Workload("sms", "sms", 3_000_000, over_python=5, over_java=2),
    Workload("banking77", "banking77", 1_500_000, over_python=5, over_java=2),
    Workload("adult", "adult", 1_500_000, over_python=5, over_java=2),
    Workload("waimai (Chinese)", "waimai", 1_000_000),
    Workload("long text", "long text", 100_000),
    Workload("1,000 classes", "1,000 classes", 400_000),
    Workload("sms, learning only", "sms", 3_000_000, label_every=1),
    Workload("sms, one label in ten", "sms", 2_000_000, label_every=10),
    Workload("sms, one record per batch", "sms", 1_000_000, batches=Batches(one_record=True)),
    Workload("sms, zstd", "sms", 1_000_000, batches=Batches(zstd=True)),
    Workload("sms, zstd, one record per batch", "sms", 600_000, batches=Batches(one_record=True, zstd=True)),
]


@dataclass(frozen=True)
class Result:
    pace: Pace
    accuracy: float | None


def tables(plan: Plan) -> Iterator[Table]:
    costs, details = Table("`run`", METHOD), Table("`run` in detail", DETAILS)
    if workloads := [workload for workload in WORKLOADS if plan.wants(workload.name)]:
        with local_broker(plan) as broker, Workers(plan) as workers:
            for workload in workloads:
                stream, events, results = plan.stream(workload.stream), plan.size(workload.events), {}
                with broker.topic(stream.traffic(events, workload.label_every), workload.batches) as topic:
                    race = Race(broker, workers, stream, topic, events, workload.label_every, plan.patience)
                    for contender in [STREAMNB, *plan.among(*PEERS)]:
                        results[contender] = race.enter(contender)
                        details.add(_details(workload, contender, results[contender]))
                costs.add(_costs(workload, {name: result.pace.cpu_per_event for name, result in results.items()}))
    yield from (costs, details)


@dataclass(frozen=True)
class Race:
    """A loaded topic, which the contenders work through one after another."""

    broker: Broker
    workers: Workers
    stream: Stream
    topic: str
    events: int
    label_every: int = 0
    patience: float = math.inf

    def enter(self, contender: str) -> Result:
        if self.workers.is_cold(contender):
            with self._job() as job:
                self._follow_commits(contender, job, self.patience * REHEARSAL)
        with self._job() as job:
            if contender == STREAMNB and self.label_every:
                measured = self._follow_learning(job)
            else:
                measured = self._follow_commits(contender, job, self.patience * PATIENCE.get(contender, 1))
            return Result(measured, self.broker.audit(job))

    def _job(self) -> AbstractContextManager[Job]:
        return self.broker.job(self.stream, self.topic, self.label_every)

    def _follow_commits(self, contender: str, job: Job, patience: float) -> Pace:
        with self.workers.working(contender, job) as process, self.broker.commits(job) as committed:
            return pace(watch(process, lambda: sum(committed()), self.events, patience, every=0.02))

    def _follow_learning(self, job: Job) -> Pace:
        """streamnb learns a backlog before it commits anything, so its own count of labels shows the progress.

        It then reads a mixed topic a second time, to predict. Each pass has its warm-up, and their costs are added.
        """
        address, history = f"127.0.0.1:{free_ports(1)[0]}", len(self.stream.history)

        def read() -> float:
            return min((metric(address, "streamnb_learned_total") - history) * self.label_every, self.events)

        with self.workers.working(STREAMNB, job, listen=address) as process, self.broker.commits(job) as committed:
            first = pace(watch(process, read, self.events, math.inf, every=0.2))  # the worker pays for each look
            if self.label_every == 1:
                return first
            second = pace(watch(process, lambda: sum(committed()), self.events, math.inf, every=0.02))
        seconds, peak = 1 / first.events_per_second + 1 / second.events_per_second, second.peak_memory
        return Pace(self.events, first.cpu_per_event + second.cpu_per_event, 1 / seconds, max(first.peak_memory, peak))


def _costs(workload: Workload, costs: dict[str, float]) -> dict[str, str]:
    row = {"Workload": workload.name} | {contender: microseconds(cost) for contender, cost in costs.items()}
    if python := [cost for contender, cost in costs.items() if contender not in (STREAMNB, KAFKA_STREAMS)]:
        row["Over the fastest Python"] = at_least(min(python) / costs[STREAMNB], workload.over_python)
    if KAFKA_STREAMS in costs:
        row["Over Kafka Streams"] = at_least(costs[KAFKA_STREAMS] / costs[STREAMNB], workload.over_java)
    return row


def _details(workload: Workload, contender: str, result: Result) -> dict[str, str]:
    return {
        "Workload": workload.name,
        "Contender": contender,
        "Events": f"{result.pace.events:,}",
        "Per CPU-second": f"{1 / result.pace.cpu_per_event:,.0f}",
        "Per second": f"{result.pace.events_per_second:,.0f}",
        "Peak MiB": mebibytes(result.pace.peak_memory),
        "Accuracy": NOT_RUN if result.accuracy is None else f"{result.accuracy:.1%}",
    }
