"""Kafka calls a transaction complete without writing its marker to a partition that has no leader just then.

A lone broker does so by chance as it stops or starts. Here it is certain: broker 0 keeps the transactions' log, and
broker 1, which is away as a transaction ends, has the only copy of the outputs.
"""

import signal
import uuid
from contextlib import contextmanager

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from streamnb.kafka import clients
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.lifetime import Lifetime
from streamnb.kafka.markers import Markers
from tests.broker.cluster import Cluster
from tests.broker.faults import BROKER_SETTINGS
from tests.waiting import eventually

STAYS, LEAVES = 0, 1


@pytest.fixture(scope="module")
def kafka(local_kafka):
    single_copies = {"min.insync.replicas": 1, "transaction.state.log.min.isr": 1, "broker.heartbeat.interval.ms": 200}
    with local_kafka(2, controllers=1, settings=BROKER_SETTINGS | single_copies) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def cluster(kafka):
    cluster = Cluster(kafka.brokers)
    cluster.place("__transaction_state", [STAYS, STAYS])
    cluster.place("__consumer_offsets", [STAYS, LEAVES])
    return cluster


@pytest.fixture
def site_with(deploy, cluster):
    def make(offsets_on, timeout_ms=60_000):
        names = (f"g{uuid.uuid4().hex[:10]}" for _ in range(100))
        group = next(name for name in names if sum(name.encode()) % 2 == offsets_on)  # the parity of Java's hash
        site = deploy(partitions=1, group=group, create=False)
        site.configure({"kafka.client.transaction_timeout_ms": timeout_ms})
        for topic, broker in zip(site.topics, (STAYS, STAYS, LEAVES, LEAVES), strict=True):
            cluster.place(topic, [broker])
        site.teach(10)
        return site

    return make


def about_to_commit(site):
    worker = site.start().serving()
    site.settle()
    worker.arm("freeze", "offsets-sent")
    site.ask(1)
    eventually(lambda: worker.frozen)
    return worker


@contextmanager
def away_until(state, kafka, site):
    """The broker is gone from before the body until the worker's transaction has reached this state."""
    kafka.stop(LEAVES)
    try:
        yield
        with KafkaAdminClient(bootstrap_servers=kafka.brokers[STAYS]) as admin:

            def states():
                (listed,) = admin.list_transactions([STAYS]).values()
                return [found.state for found in listed if found.transactional_id.startswith(site.group)]

            eventually(lambda: states() == [state], what=states)
    finally:
        kafka.start(LEAVES)


def assert_the_answer_hangs(site):
    assert len(site.cluster.read(site.predictions, "read_uncommitted")) == 1
    assert site.answers() == []


def test_the_next_start_completes_a_commit_whose_markers_were_lost(site_with, kafka):
    site = site_with(offsets_on=LEAVES)
    worker = about_to_commit(site)
    with away_until("CompleteCommit", kafka, site):
        worker.arm("kill", "committed")
        worker.process.send_signal(signal.SIGCONT)
    assert_the_answer_hangs(site)

    site.embed().serving()
    site.finish()


@pytest.mark.parametrize("offsets_on", [LEAVES, STAYS])
def test_an_aborted_answer_whose_marker_was_lost_is_not_committed_with_the_next(site_with, kafka, offsets_on):
    site = site_with(offsets_on, timeout_ms=6000)
    worker = about_to_commit(site)
    with away_until("CompleteAbort", kafka, site):
        worker.kill()
    assert_the_answer_hangs(site)

    site.embed().serving()
    site.finish()


@pytest.mark.parametrize("offsets_on", [LEAVES, STAYS])
def test_a_running_worker_releases_its_answers_when_the_broker_is_back_though_no_event_follows(
    site_with, kafka, offsets_on
):
    site = site_with(offsets_on)
    worker = about_to_commit(site)
    with away_until("CompleteCommit", kafka, site):
        worker.process.send_signal(signal.SIGCONT)

    site.answered(1)
    site.finish()


def test_an_abort_elsewhere_spares_a_commit_that_still_waits_for_its_marker(site_with, kafka):
    site = site_with(offsets_on=STAYS)
    settings, name = site.settings.kafka, f"{site.group}.r"
    markers = Markers(name, site.group, [site.predictions])

    def open_a_writer():
        with clients.admin(settings) as admin:
            markers.recall(admin)
        writer = Writer(clients.producer(settings, transactional_id=name))
        writer.initialise([site.predictions])
        markers.repeat(writer, Lifetime())
        writer.abandon()

    producer = site.cluster.producer(transactional_id=name)
    producer.begin_transaction()
    site.cluster.write(site.predictions, [b"{}"], producer)
    with away_until("CompleteCommit", kafka, site):
        producer.commit_transaction(60)
        eventually(lambda: not open_a_writer(), ignoring=KafkaError)
    assert_the_answer_hangs(site)

    for end in ("abort_transaction", "commit_transaction"):
        producer = site.cluster.producer(transactional_id=name)
        producer.begin_transaction()
        site.cluster.write(site.events, [b"{}"], producer)
        getattr(producer, end)(60)
        open_a_writer()
    assert site.answered(1) == [{}]
