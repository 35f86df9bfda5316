"""Served quality from end to end, in real processes that are killed, against another client's own arithmetic."""

import json
import math
import os
import random
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamnb.demo.tickets import FIELDS as TICKET_FIELDS
from tests.broker.deployment import PATIENCE, Process
from tests.broker.test_join import Joining
from tests.ports import free_ports
from tests.waiting import eventually

FIELDS = {"merchant": "category", "device": "category", "amount": "number"}
SETTINGS = {"model.method": "weighted", "snapshots.every": "500ms", "kafka.client.transaction_timeout_ms": 3000}
FIGURES = ("precision_ratio", "recall_ratio", "accuracy_ratio", "log_loss", "scored_events")
WAVES = 12


def payments(count, seed=0):
    """About one in ten is fraud, which favours a few merchants and large amounts."""
    chance, events = random.Random(seed), []
    for number in range(count):
        is_fraud = chance.random() < 0.1
        merchant = chance.randrange(8 if is_fraud and chance.random() < 0.7 else 100)
        amount = round(chance.lognormvariate(5.5 if is_fraud else 4, 1), 2)
        values = {"merchant": f"m{merchant}", "device": f"d{chance.randrange(500)}", "amount": amount}
        events.append({"id": f"p{number}", **values, "label": "fraud" if is_fraud else "ok"})
    return events


def in_waves(events, chance):
    """Each wave's events and feedback. Labels are a wave or two late, but for a few that are early, and 8% are wrong
    until two waves later."""
    labels, waves = sorted({event["label"] for event in events}), [([], []) for _ in range(WAVES + 4)]
    for number, event in enumerate(events):
        wave, id, label = number * WAVES // len(events), event["id"], event["label"]
        waves[wave][0].append({name: value for name, value in event.items() if name != "label"})
        wave = max(wave + chance.choices([-1, 1, 2], [1, 9, 10])[0], 0)
        if chance.random() < 0.08:
            waves[wave][1].append({"id": id, "label": chance.choice([other for other in labels if other != label])})
            wave += 2
        waves[wave][1].append({"id": id, "label": label})
    return waves


class LateLabels:
    """Two workers and a join. There must be fewer events than a figure's window holds."""

    def __init__(self, deployment, fields):
        declared = {f"fields.{name}": kind for name, kind in (dict.fromkeys(TICKET_FIELDS) | fields).items()}
        self.site, self.joining = deployment, Joining(deployment, SETTINGS | declared)
        self.cluster, self.ports, self.producer = deployment.cluster, free_ports(2), deployment.cluster.producer()
        self.join, self.workers = self.start_join(), [self.start_worker(port).serving() for port in self.ports]

    def start_join(self):
        self.site.workers.append(Process(self.site, ["join"]))
        return self.site.workers[-1]

    def start_worker(self, port):
        return self.site.start(environment=os.environ | {"STREAMNB_MONITORING__LISTEN": f"127.0.0.1:{port}"})

    def run(self, events, seed=0):
        sent, labelled = set(), set()
        for wave, (unlabelled, feedback) in enumerate(in_waves(events, random.Random(seed))):
            if wave == 4:
                self.workers[0].arm("kill", "offsets-sent")
            if wave == 8:
                self.join.arm("kill", "committed")
            self.send(self.site.events, unlabelled)
            self.send(self.joining.feedback, feedback)
            if wave == 4:
                self.wait_until_killed(self.workers[0])
                self.workers[0] = self.start_worker(self.ports[0])
            if wave == 8:
                self.wait_until_killed(self.join)
                self.join = self.start_join()
            sent, labelled = sent | {each["id"] for each in unlabelled}, labelled | {each["id"] for each in feedback}
            if wave not in (4, 8):  # so labels pile up, and overtake their predictions, while a process is down
                self.site.answered(len(sent), self.site.predictions)
                self.site.answered(len(sent & labelled), self.site.labels)

    def send(self, topic, values):
        self.cluster.write(topic, [{"key": each["id"], "value": json.dumps(each)} for each in values], self.producer)

    def wait_until_killed(self, process):
        eventually(lambda: not process.running, PATIENCE, lambda: process.log)
        assert process.process.returncode == -9

    def computed(self):
        """The figures by their definitions, from the predictions and the feedback alone."""
        labels = {each["id"]: each["label"] for each in self.site.answers(self.joining.feedback)}
        pairs = [(labels[each["id"]], each) for each in self.site.answers(self.site.predictions)]
        losses = [-math.log(max(answer["probabilities"].get(label, 0), 1e-6)) for label, answer in pairs]
        figures = {("scored_events", None): len(pairs), ("log_loss", None): sum(losses) / len(pairs)}
        figures["accuracy_ratio", None] = sum(label == answer["label"] for label, answer in pairs) / len(pairs)
        for name in set(labels.values()):
            hits = sum(label == answer["label"] == name for label, answer in pairs)
            figures["recall_ratio", name] = hits / sum(label == name for label, _ in pairs)
            figures["precision_ratio", name] = hits / sum(answer["label"] == name for _, answer in pairs)
        return figures

    def reported(self):
        return [served_figures(port) for port in self.ports]

    def check(self):
        """Each replica's figures come to equal the computed ones. Probabilities are kept in single precision."""
        expected = self.computed()
        close = expected | {("log_loss", None): pytest.approx(expected["log_loss", None], rel=1e-6)}
        eventually(
            lambda: self.reported() == [close] * 2, 60, lambda: f"{expected}\n{self.reported()}", ignoring=OSError
        )
        return expected


def served_figures(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics", timeout=30) as reply:
        samples = [
            sample for family in text_string_to_metric_families(reply.read().decode()) for sample in family.samples
        ]
    return {
        (name, sample.labels.get("label")): sample.value
        for sample in samples
        if (name := sample.name.removeprefix("streamnb_")) in FIGURES and sample.labels.get("basis") == "served"
    }


def test_through_kills_both_replicas_report_the_quality_of_the_answers_that_were_really_given(deploy):
    scenario = LateLabels(deploy(), FIELDS)
    scenario.run(payments(3000))

    figures = scenario.check()
    assert figures["scored_events", None] == 3000
    assert 0 < figures["recall_ratio", "fraud"] < figures["recall_ratio", "ok"] < 1
    steps = [(previous, label) for _, previous, label in scenario.joining.emitted()]
    assert sum(previous not in (None, label) for previous, label in steps) > 100  # corrections
    assert any(previous == label for previous, label in steps)  # predictions that came after their labels
