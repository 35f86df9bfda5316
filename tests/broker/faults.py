"""The fault suite: events flow without a pause while workers, brokers, topics and snapshots are mistreated."""

import itertools
import json
import os
import random
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException

from streamnb.demo.tickets import TROUBLES, tickets
from streamnb.snapshots.catalog import Catalog
from tests.broker.deployment import BAD, unlabelled
from tests.broker.launcher import SNAPSHOT_STEPS, TURN_STEPS
from tests.waiting import eventually

SETTINGS = {"snapshots.every": "2s", "kafka.client.transaction_timeout_ms": 5000}
BROKER_SETTINGS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000}
HEADERS = [None, None, [("traceparent", b"00-0af7-b7ad-01")], [("null", None), ("", b"\xff\xfe")]]


class Traffic(threading.Thread):
    """Sends both kinds of event, with bad ones and tombstones among them. Some go in transactions, and some abort.
    A tenth of the labels are sent twice, to any partition, and a third of those with another label.

    It keeps no accounts: what is owed is read back from the topics afterwards.
    """

    def __init__(self, deployment, seed, rate):
        super().__init__(daemon=True)
        self.deployment, self.chance, self.rate = deployment, random.Random(seed), rate
        self.partitions, self.sent, self.error = deployment.partitions, 0, None
        self.ending, self.hold_open = threading.Event(), 0.0
        self.tickets, self.questions, self.ids = tickets(2000, seed), unlabelled(2000, seed), itertools.count()
        self.to_repeat = deque()
        self.options = {"topic_metadata_refresh_interval_ms": 1000, "retry_backoff_ms": 20}
        self.plain = deployment.cluster.producer(compression_type="lz4", **self.options)

    def run(self):
        try:
            upstream = threading.Thread(target=self._send_transactions, daemon=True)
            upstream.start()
            while not self.ending.wait(0.1):
                self.sent += self._send(self.plain, self.rate // 10, self.chance)
            upstream.join()
        except Exception as error:
            self.error = error

    def end(self, at_least):
        self.ending.set()
        self.join()
        assert not self.error, self.error
        while self.sent < at_least:
            self.sent += self._send(self.plain, 5000, self.chance)
        assert self.plain.flush(120) == 0

    def _send_transactions(self):
        chance, producer = random.Random(self.chance.random()), None
        while not self.ending.wait(0.5):
            try:
                if producer is None:
                    name = f"{self.deployment.group}-upstream"
                    producer = self.deployment.cluster.producer(transactional_id=name, **self.options)
                producer.begin_transaction()
                self._send(producer, 20, chance)
                producer.flush(30)
                held, self.hold_open = self.hold_open, 0.0
                time.sleep(held)
                (producer.abort_transaction if chance.random() < 0.4 else producer.commit_transaction)(60)
            except KafkaException:
                producer = None
        if producer is None:  # its successor settles what it left open
            self.deployment.cluster.producer(transactional_id=f"{self.deployment.group}-upstream")

    def _send(self, producer, count, chance):
        for _ in range(count):
            if chance.random() < 0.3:
                topic, value = self.deployment.labels, self._label(chance, may_repeat=producer is self.plain)
            else:
                topic, value = self.deployment.events, chance.choice(self.questions)
            value = chance.choices([value, BAD, None], [98, 1, 1])[0]
            with suppress(KafkaException):  # a partition so new that the producer has not heard of it
                partition = chance.randrange(self.partitions)
                producer.produce(topic, value, b"k%d" % partition, partition, headers=chance.choice(HEADERS))
        producer.poll(0)
        return count

    def _label(self, chance, may_repeat):
        """A repeat waits a little, so that its timestamp says which label is the newer."""
        if may_repeat and self.to_repeat and self.to_repeat[0][0] < time.monotonic():
            event = self.to_repeat.popleft()[1]
            if chance.random() < 1 / 3:
                previous = chance.choice([event["label"], None])
                event = event | {"label": chance.choice(list(TROUBLES)), "previous_label": previous}
        else:
            event = chance.choice(self.tickets) | {"id": next(self.ids)}
            if chance.random() < 0.1:
                self.to_repeat.append((time.monotonic() + 0.5, event))
        return json.dumps(event).encode()


class Storm:
    """Each fault returns only once it is known to have struck, with as many workers running as before."""

    def __init__(self, deployment, *, workers, seed=0, rate=1000, kafka=None, transactions=True):
        self.deployment, self.kafka, self.chance = deployment, kafka, random.Random(seed)
        self.environment = None if transactions else {**os.environ, "WITHOUT_TRANSACTIONS": "1"}
        self.traffic, self.count = Traffic(deployment, seed, rate), workers
        self.faults = {
            "kill": self.kill,
            **{f"kill at {step}": partial(self.kill_at, step) for step in TURN_STEPS + SNAPSHOT_STEPS},
            **{f"freeze at {step}": partial(self.freeze_at, step) for step in ("answered", "sent", "offsets-sent")},
            "transaction times out": partial(self.survive, "stall", "offsets-sent"),
            "commit reply lost": partial(self.survive, "lose", "commit-reply"),
            "commit reply cut": partial(self.survive, "cut", "commit-reply"),
            "scale out and in": self.scale,
            "partitions added": self.add_partitions,
            "upstream transaction left open": self.hold_upstream,
            "snapshot truncated": partial(self.damage, lambda data: data[: len(data) // 2]),
            "snapshot bit flipped": partial(self.damage, lambda data: data[:-9] + bytes([data[-9] ^ 4]) + data[-8:]),
        }
        if kafka:
            self.faults |= {
                "broker restarted": partial(self.bounce, kafka.stop),
                "broker killed": partial(self.bounce, kafka.kill),
            }

    def run(self, names, *, events=0, report=lambda name: None):
        self.workers = [self._start() for _ in range(self.count)]
        self.traffic.start()
        try:
            for name in names:
                for worker in self.workers:
                    worker.serving()
                self.faults[name]()
                report(name)
        finally:
            self.traffic.end(events)
        for worker in self.workers:
            worker.serving()
        self.deployment.finish()

    def kill(self):
        time.sleep(self.chance.random())
        self._replace(self.chance.choice(self.workers))

    def kill_at(self, step):
        victim = self._strike("kill", step)
        assert victim.process.wait(10) == -signal.SIGKILL
        self._replace(victim)

    def freeze_at(self, step):
        """It wakes with a turn in hand, after its partitions have gone to others."""
        victim = self._strike("freeze", step)
        eventually(lambda: len(self.deployment.cluster.members(self.deployment.group)) < self.count)
        time.sleep(1.5)
        victim.process.send_signal(signal.SIGCONT)

    def survive(self, action, step):
        failures = {worker: worker.log.count("A transaction failed") for worker in self.workers}
        victim = self._strike(action, step)
        if action != "cut":
            eventually(lambda: victim.log.count("A transaction failed") > failures[victim], what=lambda: victim.log)

    def scale(self):
        """The newcomer has the very same settings."""
        self.workers.append(self._start().serving())
        self.workers.pop(self.chance.randrange(len(self.workers))).stop()

    def add_partitions(self):
        for topic in (self.deployment.labels, self.deployment.events):
            self.deployment.cluster.grow(topic, self.traffic.partitions + 1)
        self.traffic.partitions += 1

    def hold_upstream(self):
        self.traffic.hold_open = 4.0
        eventually(lambda: not self.traffic.hold_open, 120)
        self.kill()

    def damage(self, change):
        """A worker then starts from what is left. The others hold still, so that they store no newer one first."""
        catalog = Catalog.of(self.deployment.settings)
        eventually(lambda: len(self.deployment.snapshots()) > 1)
        victim = self.chance.choice(self.workers)
        victim.kill()
        others = [worker.process for worker in self.workers if worker is not victim]
        for other in others:
            other.send_signal(signal.SIGSTOP)
        newest = Path(catalog.store.location, catalog.entries()[0].name)
        newest.write_bytes(change(newest.read_bytes()))
        successor = self._replace(victim)
        eventually(lambda: "Restored a snapshot" in successor.log, what=lambda: successor.log)
        for other in others:
            other.send_signal(signal.SIGCONT)
        assert "damaged" in successor.log

    def bounce(self, end):
        node = self.chance.randrange(len(self.kafka.brokers))
        end(node)
        self.kafka.start(node)
        eventually(self._is_in_sync, 120)

    def _is_in_sync(self):
        with suppress(KafkaException):
            topics = self.deployment.cluster.admin.list_topics(timeout=5).topics.values()
            return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())

    def _strike(self, action, step):
        victim = self.chance.choice(self.workers)
        victim.arm(action, step)
        eventually(lambda: victim.fired, 120, lambda: victim.log)
        return victim

    def _replace(self, worker):
        worker.kill()
        self.workers[self.workers.index(worker)] = successor = self._start()
        return successor

    def _start(self):
        return self.deployment.start(environment=self.environment)
