"""Kafka calls a transaction complete without writing its marker to a partition that has no leader just then.

A lone broker does so by chance as it stops or starts. Here it is certain: broker 0 keeps the transactions' log, and
broker 1, which is away as a transaction ends, has the only replica of the outputs or of the group's offsets.
"""

import signal
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from streamnb.kafka.internals.connections import live_brokers
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.transactions.markers import Markers
from tests.broker.cluster import Cluster
from tests.broker.deployment import BAD
from tests.broker.faults import BROKER_SETTINGS
from tests.waiting import eventually

STAYS, LEAVES = 0, 1


@pytest.fixture(scope="module")
def kafka(local_kafka):
    one_replica = {"min.insync.replicas": 1, "transaction.state.log.min.isr": 1, "broker.heartbeat.interval.ms": 200}
    quick_fencing = {"broker.session.timeout.ms": 3000}
    with local_kafka(2, controllers=1, settings=BROKER_SETTINGS | one_replica | quick_fencing) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def cluster(kafka):
    cluster = Cluster(kafka.brokers)
    cluster.place("__transaction_state", [STAYS, STAYS])
    cluster.place("__consumer_offsets", [STAYS, LEAVES])
    return cluster


@pytest.fixture
def site_with(deploy, cluster):
    def make(offsets_on, timeout_ms=60_000, predictions_on=LEAVES, dead_letters_on=LEAVES):
        names = (f"g{uuid.uuid4().hex[:10]}" for _ in range(100))
        group = next(name for name in names if sum(name.encode()) % 2 == offsets_on)  # the parity of Java's hash
        site = deploy(partitions=1, group=group, create=False)
        site.configure({"kafka.replica": "r", "kafka.client.transaction_timeout_ms": timeout_ms})
        for topic, broker in zip(site.topics, (STAYS, STAYS, predictions_on, dead_letters_on), strict=True):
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
        eventually(lambda: transaction(kafka, site).state == state, what=lambda: transaction(kafka, site))
    finally:
        kafka.start(LEAVES)


@contextmanager
def silently_away(kafka):
    """The broker loses its partitions but closes no connection, so a client learns of it only by asking."""
    with kafka.frozen(LEAVES):
        eventually(lambda: is_fenced(kafka))
        yield
    eventually(lambda: not is_fenced(kafka))


def is_fenced(kafka):
    with KafkaAdminClient(bootstrap_servers=kafka.brokers[STAYS]) as admin:
        return live_brokers(admin) == 1


def transaction(kafka, site):
    name = f"{site.group}.{site.settings.kafka.replica}"

    def describe():
        with KafkaAdminClient(bootstrap_servers=kafka.brokers[STAYS], request_timeout_ms=2000) as admin:
            return admin.describe_transactions([name])[name]

    return eventually(describe, ignoring=KafkaError)


def unaware(site):
    """The worker refreshes its metadata no sooner than it must."""
    site.configure({"kafka.brokers": site.cluster.brokers[:1], "kafka.client.metadata_max_age_ms": 600_000})
    site.configure({"kafka.client.session_timeout_ms": 30_000, "kafka.client.request_timeout_ms": 5000})
    return site


def waits_for_a_leader(worker):
    return "waiting for the brokers" in worker.log and "no leader" in worker.log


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


@pytest.mark.parametrize(("offsets_on", "predictions_on"), [(STAYS, LEAVES), (LEAVES, STAYS)])
def test_no_transaction_follows_a_commit_whose_marker_was_lost_unnoticed(site_with, kafka, offsets_on, predictions_on):
    site = unaware(site_with(offsets_on, predictions_on=predictions_on, dead_letters_on=STAYS))
    worker = about_to_commit(site)
    site.ask(1)
    first = transaction(kafka, site)
    with silently_away(kafka):
        worker.process.send_signal(signal.SIGCONT)

        def has_begun_another():
            return transaction(kafka, site).transaction_start_time_ms != first.transaction_start_time_ms

        eventually(lambda: waits_for_a_leader(worker) or has_begun_another(), what=lambda: worker.log)
        worker.kill()

    site.embed().serving()
    site.finish()


def test_an_aborted_answer_is_not_committed_by_a_replica_that_starts_while_its_leader_is_away(site_with, kafka):
    site = site_with(offsets_on=STAYS, dead_letters_on=STAYS)
    site.configure({"kafka.brokers": kafka.brokers[:1]})
    about_to_commit(site).kill()
    with silently_away(kafka):
        worker = site.start()
        eventually(lambda: waits_for_a_leader(worker) or "Reading partitions" in worker.log, what=lambda: worker.log)

    site.finish()


def test_an_abort_elsewhere_spares_a_commit_that_still_waits_for_its_marker(site_with, kafka):
    site = unaware(site_with(offsets_on=STAYS, dead_letters_on=STAYS))
    worker = about_to_commit(site)
    site.cluster.write(site.events, [BAD])
    with silently_away(kafka):
        worker.arm("kill", "offsets-sent")  # which would leave the dead letter's transaction to be aborted
        worker.process.send_signal(signal.SIGCONT)
        eventually(lambda: waits_for_a_leader(worker) or not worker.running, what=lambda: worker.log)
        worker.kill()
    assert len(site.cluster.read(site.predictions, "read_uncommitted")) == 1
    assert site.answers(site.predictions) == []

    site.embed().serving()
    site.finish()
    assert len(site.answers(site.predictions)) == 1


@pytest.mark.parametrize(("offsets_on", "predictions_on"), [(STAYS, LEAVES), (LEAVES, STAYS)])
def test_a_lost_marker_is_noticed_though_the_leader_is_back_by_the_time_the_worker_asks(
    site_with, kafka, monkeypatch, offsets_on, predictions_on
):
    site = unaware(site_with(offsets_on, predictions_on=predictions_on, dead_letters_on=STAYS))
    site.embed().serving()
    site.settle()
    commit, note_commit, outages = Writer.commit, Markers.note_commit, ExitStack()

    def commit_while_away(writer):
        monkeypatch.setattr(Writer, "commit", commit)
        outages.enter_context(silently_away(kafka))
        return commit(writer)

    def note_once_back(*arguments):
        with outages:
            eventually(lambda: transaction(kafka, site).state == "CompleteCommit")
        note_commit(*arguments)

    monkeypatch.setattr(Writer, "commit", commit_while_away)
    monkeypatch.setattr(Markers, "note_commit", note_once_back)
    site.ask(1)

    site.answered(1)
    site.finish()


def test_answers_go_on_while_only_an_output_that_is_not_written_to_has_no_leader(site_with, kafka):
    site = site_with(offsets_on=STAYS, predictions_on=STAYS)
    site.configure({"kafka.brokers": kafka.brokers[:1]})
    worker = site.embed().serving()
    site.settle()
    with silently_away(kafka):
        for count in 1, 2, 3:
            site.ask(1)
            worker.until(lambda count=count: worker.stats.predictions.total() == count)

    site.finish()
