"""Runs `streamnb`, patched so that a test can make it die, freeze or stall at an exact step. The product has no hooks.

    python -m tests.broker.launcher NAME ARGUMENT...

SIGUSR1 arms the fault written in NAME.armed, as "ACTION STEP"; the file is removed as the fault fires.
WITHOUT_TRANSACTIONS=1 makes it an ordinary at-least-once worker, to show that the tests can tell.
ENDLESS_SNAPSHOTS=1 makes the writing of every snapshot but the first go on for ever, inside the library that does it.
"""

import os
import signal
import sys
import time
from pathlib import Path

TURN_STEPS = ["learned", "polled", "answered", "sent", "offsets-sent", "commit-sent", "committed"]
SNAPSHOT_STEPS = ["snapshot-taken", "snapshot-written", "snapshot-stored"]
STALL = 7  # seconds, against a transaction timeout of 5 and a broker that looks every second


class Faults:
    def __init__(self, name):
        self.file, self.armed = Path(f"{name}.armed"), None
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "armed", self.file.read_text().split()))

    def take(self, step):
        armed = self.armed
        if armed and armed[1] == step:
            self.armed = None
            self.file.unlink()
            return armed[0]
        return None

    def reach(self, step):
        match self.take(step):
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "stall":
                time.sleep(STALL)


def wrap(owner, name, before=lambda *arguments: None, after=lambda result, *arguments: None):
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        before(*arguments)
        result = original(*arguments, **options)
        after(result, *arguments)
        return result

    setattr(owner, name, wrapped)


def add_steps(faults):
    from streamnb.kafka.group import Group
    from streamnb.kafka.internals.writer import Writer
    from streamnb.snapshots import format
    from streamnb.snapshots.catalog import Catalog
    from streamnb.worker.answerer import Answerer
    from streamnb.worker.learner import Learner

    def after_send(done, writer, *_):
        if faults.armed and faults.armed[1] == "sent":  # one batch is in the log, and the others are not
            writer._sender.wakeup()
            done(5)
            faults.reach("sent")

    def after_commit_sent(*_):
        if faults.armed:
            time.sleep(0.001)
            faults.reach("commit-sent")

    outputs = []
    wrap(Learner, "_learn_fetch", after=lambda *_: faults.reach("learned"))
    wrap(Group, "poll", after=lambda turn, _: turn.fetched and faults.reach("polled"))
    wrap(Answerer, "answer", after=lambda _, answerer, turn: turn.outputs and faults.reach("answered"))
    wrap(Writer, "begin", before=lambda _: outputs.clear())
    wrap(Writer, "send", before=lambda *_: outputs.append(1), after=after_send)
    wrap(Writer, "commit", before=lambda _: outputs and faults.reach("offsets-sent"), after=after_commit_sent)
    wrap(Group, "note_commit", before=lambda _: faults.reach("committed"))
    wrap(Catalog, "add", before=lambda *_: faults.reach("snapshot-taken"))
    wrap(format, "save_file", after=lambda *_: faults.reach("snapshot-written"))
    wrap(Catalog, "prune", before=lambda *_: faults.reach("snapshot-stored"))


def lose_commit_replies(faults):
    """The broker has committed, and the worker hears nothing, or only that the connection broke."""
    from kafka.errors import KafkaConnectionError
    from kafka.producer.transaction_manager import EndTxnHandler

    original = EndTxnHandler.on_complete

    def on_complete(handler, correlation_id, reply):
        action = faults.take("commit-reply")
        if action != "lose":
            original(handler, correlation_id, KafkaConnectionError("cut") if action == "cut" else reply)

    EndTxnHandler.on_complete = on_complete


def turn_transactions_off():
    from kafka.producer.transaction_manager import TransactionManager

    from streamnb.kafka import clients
    from streamnb.kafka.group import Group
    from streamnb.kafka.internals.writer import Writer
    from streamnb.kafka.transactions.markers import Markers

    latest, make_producer = {}, clients.producer

    def send_offsets(writer, offsets, _):
        latest["offsets"] = offsets
        writer._sender.wakeup()
        return lambda _: True

    clients.producer = lambda kafka, transactional_id: make_producer(kafka)
    TransactionManager.maybe_add_partition_to_transaction = lambda *_: None
    wrap(Group, "poll", before=lambda group: latest.update(consumer=group._consumer))
    Writer.initialise = lambda writer, topics: [writer.producer.partitions_for(topic) for topic in topics]
    Markers.rewrite = Markers.note_commit = lambda *_: None
    Writer.begin, Writer.send_offsets = lambda _: None, send_offsets
    Writer.commit = lambda _: latest["consumer"].commit(latest["offsets"]) or (lambda _: True)


def write_snapshots_for_ever():
    from streamnb.snapshots import format

    save_file, written = format.save_file, []

    def again_and_again(*arguments):
        save_file(*arguments)
        while written:
            save_file(*arguments)
        written.append(True)

    format.save_file = again_and_again


if __name__ == "__main__":
    injected = Faults(sys.argv[1])
    if os.environ.get("WITHOUT_TRANSACTIONS"):
        turn_transactions_off()
    if os.environ.get("ENDLESS_SNAPSHOTS"):
        write_snapshots_for_ever()
    add_steps(injected)
    lose_commit_replies(injected)

    from streamnb.cli import main

    del sys.argv[1]
    main()
