"""Brokers that die, freeze and come back."""

import signal
import time

import pytest

from tests.broker.cluster import Cluster
from tests.broker.faults import SETTINGS, Storm
from tests.waiting import eventually


@pytest.fixture(scope="module")
def kafka(local_kafka):
    with local_kafka(settings={"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def cluster(kafka):
    return Cluster(kafka.brokers)


def test_clean_and_hard_broker_restarts_under_load_lose_and_double_nothing(deploy, kafka):
    Storm(deploy(settings=SETTINGS), workers=1, rate=300, kafka=kafka).run(["broker restarted", "broker killed"])


def test_with_the_broker_down_workers_wait_unready_and_resume_by_themselves(deploy, kafka):
    site = deploy()
    site.teach(10)
    running, stopped = site.embed().serving(), site.start().serving()

    kafka.kill()
    starting, never_started = site.embed(), site.start()
    for worker in (running, starting):
        worker.until(lambda worker=worker: "brokers" in (worker.stats.waiting_for or ""))
        assert time.monotonic() - worker.stats.alive_at < 5
    eventually(lambda: "waiting for the brokers" in never_started.log)
    stopped.stop()
    never_started.stop()
    kafka.start(0)

    running.serving()
    starting.serving()
    site.ask(10)
    site.finish()


def test_sigterm_ends_a_worker_whose_commit_hangs_and_its_model_is_stored(deploy, kafka):
    site = deploy(settings={"kafka.client.transaction_timeout_ms": 60_000})
    worker = site.start().serving()
    site.teach(10)
    site.settle()
    worker.arm("freeze", "offsets-sent")
    site.ask(10)
    eventually(lambda: worker.frozen)

    kafka.processes[0].send_signal(signal.SIGSTOP)
    try:
        worker.process.send_signal(signal.SIGCONT)
        worker.stop()
    finally:
        kafka.processes[0].send_signal(signal.SIGCONT)

    assert site.snapshots()[0][0].learned == 10
    site.embed()
    site.finish()
