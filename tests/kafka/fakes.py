"""An in-memory stand-in for `kafka/internals/`, so that the real group, transactions and loop run with no broker.

Each topic has one partition, and holds committed records only. Time passes only when something waits.
"""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition, errors

from streamnb.kafka.batches.decode import Fetched, decode_fetch
from streamnb.kafka.internals.reader import TopicMetadata
from tests.kafka.batches.building import HEADER, batch, edited
from tests.wire.making import make_records

TIMEOUT = 10  # seconds, for a transaction


class FakeClock:
    now = 1000.0

    def monotonic(self):
        self.now += 1e-6
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class FakeCluster:
    def __init__(self, monkeypatch):
        self.logs, self.offsets = defaultdict(list), defaultdict(int)  # by topic; the offsets are the group's
        self.commits = []  # each transaction's count of records by topic, and its offsets
        self.members, self.generation, self.writers = set(), 1, []
        self.faults = {}  # by the step at which each happens, once: see FakeWriter
        self.fetch_size, self.seconds_per_record, self.clock = 1000, 0, FakeClock()
        replacements = {
            "kafka.apis.offers": lambda *_: False,
            "kafka.clients.admin": lambda kafka: nullcontext(self),
            "kafka.clients.consumer": lambda kafka, **options: FakeConsumer(self),
            "kafka.clients.producer": lambda kafka, **options: FakeWriter(self),
            "kafka.group.FetchReader": FakeConsumer.as_reader,
            "kafka.group.Membership": lambda consumer, wake_up: consumer,
            "kafka.transactions.transactions.Writer": lambda writer: writer,
            "worker.label_consumer.FetchReader": FakeConsumer.as_reader,
            "kafka.transactions.transactions.time": self.clock,
            "kafka.waiting.time": self.clock,
            "runtime.lifecycle.time": self.clock,
        }
        for name, replacement in replacements.items():
            monkeypatch.setattr(f"streamnb.{name}", replacement)

    def describe_topics(self, names):
        partition = {"partition_index": 0, "leader_id": 0, "replica_nodes": [0]}
        return [{"name": name, "error_code": 0, "partitions": [partition]} for name in names]


class FakeConsumer:
    """A consumer, with its FetchReader and its Membership."""

    outage = None

    def __init__(self, cluster):
        self.ends, self._cluster, self._positions, self._paused = {}, cluster, {}, set()

    def as_reader(self, topics, wake_up):
        self._partitions = [TopicPartition(topic, 0) for topic in topics]
        return self

    def metadata(self):
        return {partition.topic: TopicMetadata(None, 1) for partition in self._partitions}

    def take(self):
        self.ends |= self.end_offsets(self._positions)
        return [self._fetch(p, at) for p, at in self._positions.items() if p not in self._paused and at < self.ends[p]]

    def _fetch(self, partition, first):
        values = self._cluster.logs[partition.topic][first : first + self._cluster.fetch_size]
        end = self._positions[partition] = first + len(values)
        records = replace(make_records(values), topic=partition.topic, partition=0, offsets=np.arange(first, end))
        return Fetched(records, [], end, -1)

    def poll(self):
        self._cluster.members.add(self)
        return ConsumerGroupMetadata("group", self._cluster.generation, "member", None)

    def committed(self, partitions):
        return {p: OffsetAndMetadata(self._cluster.offsets[p.topic], "", -1) for p in partitions}

    def subscribe(self, topics):
        """It is assigned every partition of its reader's topics."""

    assign = subscribe

    def assignment(self):
        return self._partitions

    def seek(self, partition, offset):
        self._positions[partition] = offset

    def pause(self, partition):
        self._paused.add(partition)

    def resume(self, partition):
        self._paused.discard(partition)

    def paused(self):
        return self._paused

    def beginning_offsets(self, partitions):
        return dict.fromkeys(partitions, 0)

    def end_offsets(self, partitions):
        return {partition: len(self._cluster.logs[partition.topic]) for partition in partitions}

    def close(self, timeout_ms=None):
        self._cluster.members.discard(self)


class FakeWriter:
    """Like the real producer, it commits whatever is left of a transaction, even after one of its steps has failed.

    A fault is an error to raise, or "hang". At "send", "offsets" and "commit" the step is then not done. At "reply"
    the commit is done, but the writer is not told.
    """

    timeout, has_begun, lost_a_connection, closed = TIMEOUT, True, False, False

    def __init__(self, cluster):
        self._cluster = cluster
        cluster.writers.append(self)

    def initialise(self, topics):
        """Nothing that an earlier writer left open is ever committed."""

    def partitions(self, topic):
        return 1

    def begin(self):
        assert not self.closed
        self._outputs, self._offsets, self._busy_until = defaultdict(list), {}, self._cluster.clock.now

    def send(self, partition, encoded):
        count, body = encoded.records, bytes(encoded.buffer[HEADER:])
        whole = edited(batch(0, [b""]), body=body, count=count, last_delta=count - 1)
        values = decode_fetch("", 0, 0, whole).records.values
        if not (fault := self._cluster.faults.pop("send", None)):
            self._outputs[partition.topic] += [values[row] for row in range(count)]
        self._busy_until += count * self._cluster.seconds_per_record
        return self._wait(fault)

    def send_offsets(self, offsets, member):
        if member.generation_id != self._cluster.generation:
            return self._wait(errors.IllegalGenerationError())
        if not (fault := self._cluster.faults.pop("offsets", None)):
            self._offsets = {partition.topic: at.offset for partition, at in offsets.items()}
        return self._wait(fault)

    def commit(self):
        cluster = self._cluster
        if not (fault := cluster.faults.pop("commit", None)):
            for topic, values in self._outputs.items():
                cluster.logs[topic] += values
            cluster.offsets |= self._offsets
            cluster.commits.append(({topic: len(values) for topic, values in self._outputs.items()}, self._offsets))
        return self._wait(fault or cluster.faults.pop("reply", None))

    def force_close(self):
        self.closed = True

    def _wait(self, fault):
        def wait(seconds):
            if isinstance(fault, Exception):
                raise fault
            if fault == "hang" or self._cluster.clock.now < self._busy_until:
                self._cluster.clock.sleep(seconds)
                return False
            return True

        return wait
