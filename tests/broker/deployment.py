"""One group's topics, settings and workers, and the promises that are checked on them."""

import json
import signal
import subprocess
import sys
import threading
import uuid
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from streamnb.demo.tickets import FIELDS, TROUBLES, tickets
from streamnb.model.model import Model
from streamnb.model.tenants.saved import one_tenant
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.load import load_settings
from streamnb.snapshots.catalog import Catalog
from streamnb.worker.worker import Worker
from tests.model.made_up import batch_of
from tests.waiting import eventually

ROOT = Path(__file__).parents[2]
BAD = b"{not json"
PATIENCE = 180  # seconds; the first worker may have kernels to compile


def labelled(count, seed=0):
    """Each has an id that no other has had, so that none is a repeat."""
    return [json.dumps(event | {"id": uuid.uuid4().hex}).encode() for event in tickets(count, seed)]


def unlabelled(count, seed=1):
    return [json.dumps(event | {"label": None}).encode() for event in tickets(count, seed)]


def spread(values, partitions):
    return [{"value": value, "partition": number % partitions} for number, value in enumerate(values)]


class Process:
    """`streamnb run` in a process of its own, started through the launcher so that faults can be armed in it."""

    def __init__(self, deployment, arguments, environment=None):
        self.name = deployment.folder / f"worker-{len(deployment.workers)}"
        command = [sys.executable, "-m", "tests.broker.launcher", self.name, *arguments, "-c", deployment.file]
        with self.name.with_suffix(".log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, env=environment)

    @property
    def log(self):
        return self.name.with_suffix(".log").read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def serving(self):
        eventually(lambda: 'Serving"' in self.log or not self.running, PATIENCE, lambda: self.log)
        assert self.running, f"It ended with {self.process.returncode}.\n{self.log}"
        return self

    def arm(self, action, step):
        """Have the worker do this the next time it comes to that step."""
        self.name.with_suffix(".armed").write_text(f"{action} {step}")
        self.process.send_signal(signal.SIGUSR1)

    @property
    def fired(self):
        return not self.name.with_suffix(".armed").exists()

    @property
    def frozen(self):
        return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED

    def stop(self):
        self.process.terminate()
        assert self.process.wait(15) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    close = kill


class Embedded:
    """A worker on a thread of the test's own process, which starts faster and shows its stats."""

    def __init__(self, deployment, **flags):
        self.lifecycle, self.error = Lifecycle(), None
        self.stats, self.worker = self.lifecycle.stats, Worker(deployment.settings, self.lifecycle, **flags)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    @property
    def running(self):
        return self.thread.is_alive()

    @property
    def log(self):
        return repr(self.error or self.stats)

    def until(self, condition):
        eventually(lambda: self.error or condition(), PATIENCE, lambda: self.log)
        if self.error:
            raise self.error
        return self

    def serving(self):
        return self.until(lambda: self.stats.waiting_for is None)

    def has_learned(self, count):
        return self.until(lambda: self.worker.engine and self.worker.engine.model.learned == count)

    def failure(self):
        self.thread.join(60)
        assert self.error, self.log
        return self.error

    def stop(self):
        self.close()
        if self.error:
            raise self.error

    def close(self):
        self.lifecycle.stop()
        self.thread.join(15)
        assert not self.running

    def _run(self):
        try:
            self.worker.run()
        except Exception as error:
            self.error = error


class Deployment:
    def __init__(self, cluster, folder, partitions=2, settings=None, topic_settings=None, create=True, group=None):
        self.cluster, self.folder, self.partitions, self.workers = cluster, folder, partitions, []
        self.group = group or f"g{uuid.uuid4().hex[:10]}"
        self.topics = [f"{self.group}.{name}" for name in ("labels", "events", "predictions", "dead")]
        self.labels, self.events, self.predictions, self.dead = self.topics
        self.routes = {}
        for topic in self.topics if create else ():
            cluster.create(topic, partitions, (topic_settings or {}).get(topic.partition(".")[2]))
        folder.mkdir(parents=True, exist_ok=True)
        self.file, self._settings = folder / "streamnb.toml", {}
        kafka = {
            "brokers": cluster.brokers,
            "group": self.group,
            "labelled": [self.labels],
            "unlabelled": [self.events],
        }
        kafka |= {"predictions": self.predictions, "dead_letters": self.dead}
        self.configure({f"kafka.{name}": value for name, value in kafka.items()})
        self.configure({f"fields.{name}": kind for name, kind in FIELDS.items()})
        # The textbook method's probabilities follow from the counts alone, so they show any count that is off.
        self.configure({"model.method": "textbook", "monitoring.listen": "off", "snapshots.keep": 1000})
        self.configure({"kafka.client.session_timeout_ms": 6000, "kafka.client.metadata_max_age_ms": 1000})
        self.configure(settings or {})

    def route(self, classes, abstentions=True, create=True):
        """Give each of these classes a topic of its own, and the abstentions one. Returns them, the last under None."""
        topics = {label: f"{self.group}.routed-{number}" for number, label in enumerate(classes)}
        self.configure({f"kafka.routes.{json.dumps(label)}": topic for label, topic in topics.items()})
        if abstentions:
            topics[None] = f"{self.group}.review"
            self.configure({"kafka.abstentions": topics[None]})
        for topic in topics.values() if create else ():
            self.topics.append(self.cluster.create(topic, self.partitions))
        self.routes = topics
        return topics

    def configure(self, changes):
        self._settings |= changes
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in self._settings.items() if value is not None]
        self.file.write_text("".join(lines))

    @property
    def settings(self):
        return load_settings(self.file)

    def start(self, *flags, environment=None):
        self.workers.append(Process(self, ["run", *flags], environment))
        return self.workers[-1]

    def embed(self, **flags):
        self.workers.append(Embedded(self, **flags))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.close()

    def teach(self, count, seed=0):
        return self.cluster.write(self.labels, spread(labelled(count, seed), self.partitions))

    def ask(self, count, seed=1):
        return self.cluster.write(self.events, spread(unlabelled(count, seed), self.partitions))

    def answers(self, topic=None):
        topics = [topic] if topic else [self.predictions, *self.routes.values(), self.dead]
        return [json.loads(message.value()) for each in topics for message in self.cluster.read(each)]

    def answered(self, count, topic=None):
        """The answers, once there are at least so many."""
        return eventually(lambda: len(found := self.answers(topic)) >= count and found, PATIENCE, self._logs)

    def snapshots(self):
        catalog = Catalog.of(self.settings)
        return list(catalog.readable(catalog.entries()))

    def settle(self):
        """Wait until the group has committed past every record."""
        ends = {
            (m.topic(), m.partition()): m.offset() + 1 for t in self.settings.kafka.inputs for m in self.cluster.read(t)
        }

        def behind():
            committed = self.cluster.committed(self.group)
            return {place: (committed.get(place), end) for place, end in ends.items() if committed.get(place, 0) < end}

        eventually(lambda: not behind(), PATIENCE, lambda: f"{behind()}\n{self._logs()}")

    def finish(self):
        """Let the workers end their work, stop them, and check the first two promises."""
        self.settle()
        for worker in self.workers:
            if worker.running:
                worker.stop()
        self.check_one_answer_each()
        self.check_counts()
        if self.routes:
            self.check_routes()

    def check_routes(self):
        for topic in [self.predictions, *self.routes.values()]:
            labels = {answer["label"] for answer in self.answers(topic)}
            assert {self.routes.get(label, self.predictions) for label in labels} == {topic}, labels

    def check_one_answer_each(self):
        owed = [m for m in self.cluster.read(self.events) if m.value() is not None]
        owed += [m for m in self.cluster.read(self.labels) if m.value() == BAD]
        owed = Counter((message.topic(), message.partition(), message.offset()) for message in owed)
        found = Counter()

        def is_complete():  # the last transaction's markers may still be on their way
            found.clear()
            found.update(tuple(answer["source"].values()) for answer in self.answers())
            return not owed - found

        eventually(is_complete, 20, lambda: f"{(owed - found).total()} lost: {list(owed - found)[:5]}")
        assert found == owed, f"{(found - owed).total()} doubled: {list(found - owed)[:5]}"

    def check_counts(self):
        """Each snapshot has learned just the events below its offsets, and each writer's last equals a clean replay."""
        log = [m for m in self.cluster.read(self.labels) if m.value() not in (None, BAD)]
        log.sort(key=lambda message: (message.timestamp()[1], message.offset()))
        partitions, offsets = np.array([[m.partition(), m.offset()] for m in log], int).reshape(-1, 2).T
        events, replayed = [json.loads(message.value()) for message in log], set()
        snapshots = self.snapshots()
        assert max(entry.learned for entry, _ in snapshots) == len(newest_by_id(events))
        for entry, snapshot in snapshots:
            ends = np.array([snapshot.progress.offset(self.labels, n) for n in range(partitions.max(initial=0) + 1)])
            covered = newest_by_id([events[row] for row in np.flatnonzero(offsets < ends[partitions])])
            assert entry.learned == len(covered), entry.name
            if entry.writer not in replayed and self.settings.model.method == "textbook":
                replayed.add(entry.writer)
                place = self.settings.event.tenant
                for tenant in {event[place] for event in covered} if place else [None]:
                    own = [event for event in covered if not place or event[place] == tenant]
                    clean = Model(self.settings.fields, self.settings.model)
                    clean.process(batch_of(own, [event["label"] for event in own]))
                    stored = Model.restore(one_tenant(snapshot.state, tenant) if place else snapshot.state)
                    assert stored.summary().classes == clean.summary().classes, entry.name
                    np.testing.assert_allclose(fingerprint(stored), fingerprint(clean), rtol=1e-9, err_msg=entry.name)

    def _logs(self):
        return "\n".join(f"--- worker {number}\n{worker.log[-3000:]}" for number, worker in enumerate(self.workers))


def newest_by_id(events):
    """Of events that are listed oldest first."""
    return list({event.get("id", object()): event for event in events}.values())


def fingerprint(model):
    """Each class's probability given each word or value alone, which one count more or less would change."""
    words = sorted(
        {word for troubles in TROUBLES.values() for trouble in troubles for word in trouble.split()} - {"{}"}
    )
    probes = [{"text": word} for word in words] + [{"channel": "chat"}, {"channel": "phone"}, {"order_total": 100}]
    outcome = model.process(batch_of(probes), top=0)
    names = np.array([*outcome.labels, ""])[outcome.ranked["label"]]
    return np.take_along_axis(outcome.ranked["probability"], names.argsort(axis=1), axis=1)
