"""Late labels from end to end, in real processes that are killed, against a clean replay."""

import json
import random
import time
from collections import Counter

import numpy as np

from streamnb.demo.tickets import tickets
from streamnb.model.model import Model
from tests.broker.deployment import PATIENCE, Process
from tests.broker.test_join import Joining
from tests.model.made_up import batch_of
from tests.waiting import eventually

# "committed" is between the commit and the write to disk. A cut reply leaves the join unsure whether it committed.
FAULTS = ["kill committed", "cut commit-reply", "kill offsets-sent", "kill at random", "kill a worker"]
SETTINGS = {"snapshots.every": "500ms", "kafka.client.transaction_timeout_ms": 3000}


def muddled(events, chance):
    """Each record's side and value, in the order of sending: labels are late or a little early, 10% come twice and 5%
    are wrong at first. A label's timestamp is when it was made, which is not the order it is sent in."""
    labels, start, timed = sorted({event["label"] for event in events}), round(time.time() * 1000) - 60_000, []
    for number, event in enumerate(events):
        unlabelled = {name: value for name, value in event.items() if name != "label"}
        timed.append((number, "events", {"value": json.dumps(unlabelled).encode()}))
        reports = [(event["label"], start + 1)] * (2 if chance.random() < 0.1 else 1)
        if chance.random() < 0.05:
            reports.append((chance.choice([label for label in labels if label != event["label"]]), start))
        for label, made in reports:
            value = json.dumps({"id": event["id"], "label": label}).encode()
            record = {"value": value, "timestamp": made, "partition": chance.randrange(3)}
            delay = chance.uniform(-0.1, 0.6 if label == event["label"] else 0.2)
            timed.append((number + delay * len(events), "feedback", record))
    return [(side, record) for _, side, record in sorted(timed, key=lambda each: each[0])]


class Storm:
    def __init__(self, deployment, events, seed):
        self.deployment, self.events, self.chance = deployment, events, random.Random(seed)
        self.join, self.producer = Joining(deployment, SETTINGS), deployment.cluster.producer()
        self.unsent = muddled(events, self.chance)
        self.joins, self.worker = [self.start_join(), self.start_join()], deployment.start()

    def run(self, faults):
        for process in [*self.joins, self.worker]:
            process.serving()
        share = len(self.unsent) // (len(faults) + 1)
        for fault in faults:
            self.send(share // 2)
            self.settle()  # or the faults would run together, and most labels would meet in one backlog
            self.send(share // 4)
            self.strike(fault)
        self.send(len(self.unsent))
        self.settle()
        for process in self.joins:
            process.serving().stop()
        self.deployment.settle()
        self.worker.serving().stop()
        self.deployment.check_one_answer_each()
        return self.check_against_a_clean_replay()

    def start_join(self):
        self.deployment.workers.append(Process(self.deployment, ["join"]))
        return self.deployment.workers[-1]

    def send(self, count):
        sending, self.unsent = self.unsent[:count], self.unsent[count:]
        for side, record in sending:
            self.producer.produce(self.join.feedback if side == "feedback" else self.deployment.events, **record)
        assert self.producer.flush(60) == 0

    def strike(self, fault):
        if fault == "kill a worker":
            self.worker.kill()
            self.worker = self.deployment.start()
            return
        victim = self.joins.pop(self.chance.randrange(2)).serving()
        if fault == "kill at random":
            self.send(20)
            time.sleep(self.chance.uniform(0, 0.05))
        else:
            victim.arm(*fault.split())
            eventually(lambda: victim.fired or self.send(10), PATIENCE, lambda: victim.log)
        if fault.startswith("kill"):
            victim.kill()
            victim = self.start_join()
        self.joins.append(victim)

    def settle(self):
        """Wait until the inputs have been routed, and then until all that was routed has been matched."""
        cluster, names = self.join.cluster, self.join.names
        for topic in (self.deployment.events, self.join.feedback, names.by_id):
            isolation = "read_uncommitted" if topic == names.by_id else "read_committed"
            ends = {(topic, message.partition()): message.offset() for message in cluster.read(topic, isolation)}

            def passed(ends=ends):
                committed = cluster.committed(names.group)
                return all(committed.get(place, 0) > last for place, last in ends.items())

            eventually(passed, PATIENCE, self.deployment._logs)

    def check_against_a_clean_replay(self):
        settings, events = self.deployment.settings, self.events
        clean = Model(settings.fields, settings.model)
        clean.process(batch_of(events, [event["label"] for event in events]))
        snapshots = [snapshot for _, snapshot in self.deployment.snapshots()]
        last = max(snapshots, key=lambda each: sum(each.progress.offsets[self.deployment.labels].values()))
        stored = Model.restore(last.state)
        assert (stored.learned, stored.summary().classes) == (len(events), clean.summary().classes)
        np.testing.assert_allclose(probabilities(stored, events), probabilities(clean, events), rtol=1e-6)
        emitted = self.join.emitted()
        assert max(emitted.values()) == 1
        changes = [previous for _, previous, label in emitted if previous != label]  # the others add a prediction
        return Counter("first" if previous is None else "correction" for previous in changes)


def probabilities(model, events):
    """With the textbook method, these follow from the counts alone, and one count more or less would change them."""
    outcome = model.process(batch_of(events), top=0)
    return np.take_along_axis(
        outcome.ranked["probability"], np.array(outcome.labels)[outcome.ranked["label"]].argsort(axis=1), axis=1
    )


def test_muddled_labels_and_killed_processes_leave_the_counts_of_a_clean_replay(deploy):
    emitted = Storm(deploy(), tickets(4000), seed=1).run(FAULTS)
    assert emitted["first"] == 4000
    assert emitted["correction"] > 40
