"""Whether a worker keeps within its memory bound, with every part of its model full."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks.memory import flood
from benchmarks.plan import Plan
from benchmarks.report import Table, at_most
from streamnb.snapshots.catalog import Catalog
from tests.broker.cluster import Cluster
from tests.broker.deployment import BAD, Deployment
from tests.broker.local import LocalKafka
from tests.waiting import eventually

SIZES = (64, 512)  # MiB of `memory`
EVENTS_PER_MIB, TOKENS_PER_EVENT, BAD_EVERY = 4000, 4, 200
METHOD = f"""\
Peak resident MiB of `streamnb run`, on real Kafka. It learns a backlog of sms under new ids, with distinct tokens
mixed in and one event in {BAD_EVERY} broken, until it has evicted both features and ids. It then answers a backlog,
and follows a rollback. All along it stores a snapshot every two seconds."""


def bound(memory: int) -> float:
    """In MiB, as docs/method.md states it."""
    return 2 * memory + 512


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("A worker's memory", METHOD)
    with tempfile.TemporaryDirectory(dir=plan.scratch) as folder, LocalKafka(Path(folder, "kafka")) as kafka:
        for memory in (size for size in SIZES if plan.wants(f"{size}MiB")):
            events = plan.size(memory * EVENTS_PER_MIB)
            peak = _peak(plan, Cluster(kafka.brokers), Path(folder, str(memory)), memory, events)
            table.add({"`memory`": f"{memory}MiB", "Events": f"{events:,}", "Peak": at_most(peak, bound(memory), "")})
    yield table


def _peak(plan: Plan, cluster: Cluster, folder: Path, memory: int, count: int) -> float:
    settings = {"model.method": None, "model.memory": f"{memory}MiB", "snapshots.every": "2s", "snapshots.keep": 2}
    site, history = Deployment(cluster, folder, partitions=3, settings=settings), plan.stream("sms").history
    events = flood(history, count // len(history) + 1, count * TOKENS_PER_EVENT)
    producer = cluster.producer(compression_type="lz4", linger_ms=100, queue_buffering_max_messages=0)
    for number, event in enumerate(events):
        producer.produce(site.labels, orjson.dumps(event) if number % BAD_EVERY else BAD, partition=number % 3)
        if number % 4 == 0:
            producer.produce(site.events, orjson.dumps(event), partition=number % 3)
    producer.flush()

    worker = site.start()
    try:
        eventually(lambda: 'Serving"' in worker.log, 600)
        site.settle()
        newest = Catalog.of(site.settings).entries()[0].id
        rollback = [sys.executable, "-m", "streamnb", "snapshots", "rollback", "--to", newest, "-c", site.file]
        subprocess.run(rollback, check=True, capture_output=True)
        eventually(lambda: worker.log.count('Serving"') > 1, 600)
        status = Path(f"/proc/{worker.process.pid}/status").read_text()  # rusage would count the forking process too
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
    finally:
        site.close()
