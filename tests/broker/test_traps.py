"""The ways in which kafka-python could lose or double output, each sprung on purpose."""

import threading
from contextlib import closing

import confluent_kafka
import pytest
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.producer.sender import Sender
from kafka.producer.transaction_manager import TxnOffsetCommitHandler
from structlog.testing import capture_logs

from streamnb.engine import Engine
from streamnb.kafka import clients
from streamnb.kafka.group import Group, Subscription
from streamnb.kafka.internals.membership import Membership
from streamnb.kafka.internals.writer import Writer
from streamnb.runtime.lifecycle import Lifecycle
from tests.waiting import eventually


@pytest.fixture
def once(monkeypatch):
    """Replaces the next call of a method. The replacement is given the original first."""

    def patch(owner, name, replacement):
        original, sprung = getattr(owner, name), threading.Event()

        def patched(*arguments, **options):
            if sprung.is_set():
                return original(*arguments, **options)
            sprung.set()
            return replacement(original, *arguments, **options)

        monkeypatch.setattr(owner, name, patched)
        return sprung

    return patch


@pytest.fixture
def site(deploy):
    site = deploy(partitions=1)
    site.teach(10)
    site.worker = site.embed().serving()
    site.settle()
    return site


def test_a_send_that_expired_fails_its_transaction(site, once):
    def expire_the_first_batch(make_requests, sender, batches_by_node):
        batches = [batch for batches in batches_by_node.values() for batch in batches]
        if not batches:
            sprung.clear()
            return make_requests(sender, batches_by_node)
        for batch in batches:  # the client completes it, and leaves the transaction healthy
            batch.created -= 1000
            sender._in_flight_batches.clear()
            sender._complete_batch_with_exception(batch, errors.KafkaTimeoutError("expired"))
        return {}

    sprung = once(Sender, "_create_produce_requests", expire_the_first_batch)
    site.ask(10)

    site.finish()
    assert site.worker.stats.aborts == 1


def test_offsets_that_were_refused_do_not_leak_into_the_next_transaction(site, once):
    once(
        TxnOffsetCommitHandler,
        "handle_response",
        lambda _, handler, reply: handler.abortable_error(errors.CommitFailedError()),
    )
    site.ask(10)

    site.finish()
    assert site.worker.stats.aborts == 1


def test_a_member_evicted_during_its_turn_is_fenced(site, once):
    groups = []
    once(Group, "poll", lambda poll, group: groups.append(group) or poll(group))
    eventually(lambda: groups)

    def evicted_meanwhile(answer, *arguments, **flags):
        groups[0]._consumer._coordinator.maybe_leave_group()
        assert groups[0]._consumer.group_metadata().generation_id == -1
        site.embed()
        site.answered(10)
        return answer(*arguments, **flags)

    once(Engine, "process", evicted_meanwhile)
    site.ask(10)

    site.worker.until(lambda: site.worker.stats.aborts)
    site.finish()


def test_a_partition_that_left_and_came_back_goes_on_from_what_was_committed(site, once):
    def away_for_a_while(poll, group):
        group._consumer._coordinator.maybe_leave_group()
        stand_in = site.embed().serving()
        site.ask(10)
        site.answered(10)
        stand_in.stop()
        returned.set()
        return poll(group)

    returned = threading.Event()
    once(Group, "poll", away_for_a_while)
    site.worker.until(returned.is_set)
    site.ask(5)

    site.finish()
    assert site.worker.stats.predictions.total() == 5


def test_committed_offsets_are_never_an_old_answer(deploy, once):
    site = deploy(partitions=1)
    partition = TopicPartition(site.events, 0)
    with clients.consumer(site.settings.kafka, group_id=site.group) as consumer:
        consumer.commit({partition: OffsetAndMetadata(1, "", -1)})

        async def late(ask, coordinator, partitions):
            answer = await ask(coordinator, partitions)
            await coordinator._net.sleep(0.5)
            return answer

        once(ConsumerCoordinator, "_send_offset_fetch_request", late)
        with pytest.raises(errors.KafkaTimeoutError):
            consumer.committed(partition, timeout_ms=200)
        consumer.commit({partition: OffsetAndMetadata(2, "", -1)})

        assert Membership(consumer, threading.Event()).committed([partition])[partition].offset == 2
        assert consumer.committed(partition) == 1


def test_a_restart_with_a_new_topic_is_assigned_its_partitions(deploy):
    site = deploy(settings={"kafka.client.session_timeout_ms": 300_000, "kafka.unlabelled": []})
    site.start().serving().kill()
    site.configure({"kafka.unlabelled": [site.events]})
    site.ask(10)

    site.embed()

    site.finish()


def test_a_partition_with_no_leader_is_waited_for_and_not_passed_over(deploy):
    site = deploy(partitions=1)
    partitions = [TopicPartition(site.events, 0), TopicPartition(site.events, 1)]
    with clients.consumer(site.settings.kafka) as consumer:
        assert consumer.beginning_offsets(partitions[:1]) == {partitions[0]: 0}
        with pytest.raises(errors.KafkaTimeoutError):
            consumer.beginning_offsets(partitions, timeout_ms=300)
        with pytest.raises(errors.KafkaTimeoutError):
            consumer.offsets_for_times(dict.fromkeys(partitions, 0), timeout_ms=300)


def test_a_leader_that_the_client_has_not_heard_of_yet_is_fetched_from_later(site, once):
    def not_yet_known(send_fetches, fetcher):
        cluster = fetcher._manager.cluster
        fetcher._net.run(lambda: fetcher._manager.close(node_id=next(iter(cluster._brokers))))
        brokers, cluster._brokers = cluster._brokers, {}
        try:
            return send_fetches(fetcher)
        finally:
            cluster._brokers = brokers

    site.worker.until(once(Fetcher, "send_fetches", not_yet_known).is_set)
    site.teach(10)
    site.ask(10)

    site.finish()


def test_a_join_that_breaks_off_after_assigning_is_made_again(site, once):
    def connection_breaks(*_):
        raise errors.KafkaConnectionError

    broken = once(ConsumerCoordinator, "_process_sync_group_response", connection_breaks)
    site.cluster.grow(site.events, 2)
    site.worker.until(broken.is_set)
    site.partitions = 2
    site.ask(10)

    site.finish()


def test_a_member_that_waits_for_a_siblings_start_has_nothing_to_commit(deploy):
    site = deploy()
    kafka, (own, shared) = site.settings.kafka, sorted([site.events, site.labels])
    with (
        closing(Group(kafka, Lifecycle(), "a", Subscription([shared]))) as sibling,
        closing(Group(kafka, Lifecycle(), "b", Subscription([own, shared], latest=[own, shared]))) as waiting,
    ):
        eventually(lambda: sibling.poll() and sibling.member)
        eventually(lambda: sibling.poll() and waiting.poll() and len(sibling.positions) == 1)
        eventually(lambda: waiting.poll() and waiting._membership.poll())
        waiting.poll()

        assert list(sibling.positions) == [TopicPartition(shared, 0)]
        assert (waiting.member, waiting.uncommitted) == (None, {})


def lose_a_connection(writer):
    writer._sender._client._manager.failure = errors.KafkaConnectionError("cut")


def test_a_commit_that_turns_out_aborted_after_a_lost_connection_is_answered_again(site, once):
    once(Writer, "commit", lambda _, writer: lose_a_connection(writer) or writer.abort())
    site.ask(1)

    site.finish()


@pytest.mark.parametrize(("has_begun", "aborts"), [(False, 1), (True, 0)])
def test_only_a_transaction_that_has_begun_outlasts_a_lost_connection(site, once, monkeypatch, has_begun, aborts):
    def slow_to_answer(send_offsets, writer, *arguments):
        done, waits = send_offsets(writer, *arguments), iter([False])
        lose_a_connection(writer)
        return lambda seconds: next(waits, True) and done(seconds)

    monkeypatch.setattr(Writer, "has_begun", has_begun)
    once(Writer, "send_offsets", slow_to_answer)
    site.ask(1)

    site.finish()
    assert site.worker.stats.aborts == aborts


def hold_offsets(site, transactional_id):
    holder = site.cluster.producer(transactional_id=transactional_id, transaction_timeout_ms=600_000)
    with closing(confluent_kafka.Consumer(site.cluster.options | {"group.id": site.group})) as outsider:
        holder.begin_transaction()
        pending = [confluent_kafka.TopicPartition(site.events, 0, 1)]
        holder.send_offsets_to_transaction(pending, outsider.consumer_group_metadata(), 60)
    return holder


def test_offsets_held_under_the_replicas_own_id_are_freed_though_no_connection_was_lost(deploy, monkeypatch):
    monkeypatch.setattr("streamnb.kafka.transactions.transactions.HELD_TOO_LONG", 0.5)
    site = deploy(settings={"kafka.replica": "r"})
    site.teach(10)
    site.ask(5)
    holders, poll = [], Group.poll

    def poll_once_held(group):
        holders[:] = holders or [hold_offsets(site, f"{site.group}.r")]
        return poll(group)

    monkeypatch.setattr(Group, "poll", poll_once_held)
    site.embed().serving()
    site.finish()


def test_offsets_that_another_transaction_never_lets_go_of_are_waited_for_and_named(deploy, monkeypatch):
    monkeypatch.setattr("streamnb.kafka.group.HANGING_AFTER", 0)
    site = deploy()
    site.teach(10)
    site.ask(5)
    holder = hold_offsets(site, f"{site.group}-holder")
    with capture_logs() as logs:
        site.embed().until(lambda: "left it hanging" in str(logs))
    assert site.answers() == []
    holder.abort_transaction(60)
    site.answered(5)
