"""What `streamnb join` costs on real Kafka: events and their predictions, labels for a tenth, and a lost cache."""

import hashlib
import random
import shutil
import string
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import psutil

from benchmarks.broker.meter import metric
from benchmarks.plan import Plan
from benchmarks.report import Table, at_least, at_most, mebibytes
from tests.broker.cluster import Cluster
from tests.broker.local import LocalKafka, free_ports

SETTINGS = """
[kafka]
brokers = ["{broker}"]
group = "bench"
labelled = ["labelled"]
unlabelled = ["events"]
predictions = "predictions"
dead_letters = "dead"

[fields]
text = "text"

[join]
feedback = ["feedback"]
output = "labelled"
default_label = "ham"
default_after = "7d"

[monitoring]
listen = "127.0.0.1:{port}"
log_level = "error"
"""
EVENTS, WORDS_PER_EVENT = 10_000_000, 14
PARTITIONS = 3
LEAST_RATE, MOST_MEBIBYTES = 30_000, 1024


class Join:
    def __init__(self, process: psutil.Popen, port: int) -> None:
        self._process, self._port = process, port
        self.peak = 0

    @property
    def cpu(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def metric(self, name: str) -> float:
        return metric(f"127.0.0.1:{self._port}", name)

    def until(self, done: Callable[[], bool]) -> None:
        while True:
            if self._process.poll() is not None:
                sys.exit("The join ended by itself.")
            self.peak = max(self.peak, self._resident())
            if done():
                return
            time.sleep(0.5)

    def until_quiet(self) -> None:
        """Wait for the store's compactions too, which are part of the cost."""
        readings = [-1.0] * 3
        self.until(lambda: readings.append(self.cpu) or readings[-1] - readings[-4] < 0.05)

    def _resident(self) -> int:
        """Linux keeps the true peak, mapped pages included. Elsewhere it is sampled."""
        if psutil.LINUX:
            return int(Path(f"/proc/{self._process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
        return self._process.memory_info().rss


@contextmanager
def running(settings: Path, port: int) -> Iterator[Join]:
    process = psutil.Popen([sys.executable, "-m", "streamnb", "join", "-c", settings], stdout=subprocess.DEVNULL)
    try:
        yield Join(process, port)
    finally:
        process.terminate()
        process.wait()


def id_of(number: int) -> str:
    return hashlib.blake2b(number.to_bytes(8), digest_size=12).hexdigest()


def events(count: int) -> Iterator[bytes]:
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 8))) for _ in range(10_000)]
    halves = [" ".join(chance.choices(words, k=WORDS_PER_EVENT // 2)) for _ in range(200_000)]
    for number in range(count):
        yield orjson.dumps({"id": id_of(number), "text": " ".join(chance.choices(halves, k=2))})


def predictions(count: int) -> Iterator[bytes]:
    """What a worker writes for the events."""
    chance = random.Random(0)
    for number in range(count):
        ham = round(chance.uniform(0.5, 1), 8)
        answer = {"label": "ham", "confidence": ham, "probabilities": {"ham": ham, "spam": round(1 - ham, 8)}}
        source = {"topic": "events", "partition": number % PARTITIONS, "offset": number // PARTITIONS}
        yield orjson.dumps({"id": id_of(number), **answer, "learned": number // 10, "source": source})


def feedback_records(numbers: Iterable[int]) -> Iterator[bytes]:
    return (orjson.dumps({"id": id_of(number), "label": "spam"}) for number in numbers)


def produce(cluster: Cluster, topic: str, values: Iterable[bytes]) -> None:
    producer = cluster.producer(linger_ms=50, queue_buffering_max_messages=1_000_000)
    for number, value in enumerate(values):
        producer.produce(topic, value, partition=number % PARTITIONS)
        if number % 500_000 == 0:
            producer.flush()
    producer.flush()


def tables(plan: Plan) -> Iterator[Table]:
    table = Table(
        "Late labels",
        f"One `streamnb join` with a default label, on one broker. Events have {len(next(events(1)))} bytes or so and "
        "random ids. CPU time is the process's, with its start and its store's compactions; memory is its peak so far.",
    )
    if plan.wants("join"):
        for count in (plan.size(EVENTS) // 10, plan.size(EVENTS)):
            (folder := plan.scratch / f"join-{count}").mkdir()
            with LocalKafka(folder / "kafka") as kafka:
                for row in _measure(Cluster(kafka.brokers), folder, count):
                    table.add(row)
    yield table


def _measure(cluster: Cluster, folder: Path, count: int) -> Iterator[dict[str, str]]:
    for topic in ("events", "predictions", "feedback", "labelled", "dead"):
        cluster.create(topic, PARTITIONS, {"retention.ms": "-1"})
    settings, cache, (port,), labels = folder / "join.toml", folder / "join-cache", free_ports(1), count // 10
    settings.write_text(SETTINGS.format(broker=cluster.brokers[0], port=port))

    def has_routed_all(name: str) -> bool:
        return sum(at for (topic, _), at in cluster.committed("bench.join").items() if topic == name) == count

    def row(work: str, records: int, join: Join, spent: float = 0) -> dict[str, str]:
        join.until_quiet()
        rate, disk = records / (join.cpu - spent), sum(path.stat().st_size for path in cache.rglob("*"))
        cells = {"Work": work, "Records": f"{records:,}", "A CPU-second": f"{rate:,.0f}"}
        cells["Over 30,000"] = at_least(rate / LEAST_RATE, 1)
        return cells | {"Memory": at_most(join.peak / 2**20, MOST_MEBIBYTES, " MiB"), "Disk, MiB": mebibytes(disk)}

    with running(settings, port) as join:  # a first start may have kernels to compile
        join.until(lambda: join.metric("streamnb_ready") == 1)
    produce(cluster, "events", events(count))
    with running(settings, port) as join:
        join.until(lambda: has_routed_all("events") and not join.metric("streamnb_lag"))
        yield row("Events that wait", count, join)
        spent = join.cpu
        produce(cluster, "predictions", predictions(count))
        join.until(lambda: has_routed_all("predictions") and not join.metric("streamnb_lag"))
        yield row("Their predictions", count, join, spent)
        spent = join.cpu
        produce(cluster, "feedback", feedback_records(random.Random(0).sample(range(count), labels)))
        join.until(lambda: join.metric("streamnb_learned_total") == labels)
        yield row("Labels for a tenth of them", labels, join, spent)
        if join.metric("streamnb_join_with_prediction_total") != labels:
            sys.exit("Some labelled events lack their prediction.")
    shutil.rmtree(cache)
    with running(settings, port) as join:
        join.until(lambda: join.metric("streamnb_ready") == 1)
        yield row("Rebuilding a lost cache", 2 * count + labels, join)
