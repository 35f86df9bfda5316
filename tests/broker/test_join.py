import json
import shutil
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from streamnb.errors import SettingsError
from streamnb.join import matcher, service
from streamnb.join.messages import JoinState
from streamnb.join.rules import JoinRules
from streamnb.join.service import JoinService
from streamnb.join.state.cache import StateCache
from streamnb.join.topics import JoinNames
from streamnb.kafka.errors import Gap
from streamnb.kafka.internals.writer import Writer
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.stats import JoinStats
from streamnb.worker.checks import Checks
from tests.broker.deployment import BAD, Embedded, spread
from tests.join.messages import event as stored_event
from tests.waiting import eventually

DEFAULT = {"join.default_label": "ham", "join.default_after": "1s"}


class EmbeddedJoin(Embedded):
    def __init__(self, deployment, **flags):
        self.lifecycle, self.error = Lifecycle(), None
        self.stats, self.worker = self.lifecycle.stats, JoinService(deployment.settings, self.lifecycle, **flags)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()


class Joining:
    """A deployment with a feedback topic, which shares neither keys nor a partition count with the events."""

    def __init__(self, deployment, settings=None):
        self.deployment, self.cluster, self.names = deployment, deployment.cluster, JoinNames.of(deployment.group)
        self.feedback, self.cache = self.cluster.create(f"{deployment.group}.feedback", 3), deployment.folder / "cache"
        self._producer = self.cluster.producer()
        section = {"feedback": [self.feedback], "output": deployment.labels, "partitions": 2, "cache": str(self.cache)}
        deployment.configure({f"join.{name}": value for name, value in section.items()} | (settings or {}))
        deployment.configure({"kafka.client.heartbeat_interval_ms": 200, "kafka.client.fetch_max_wait_ms": 100})

    def embed(self, **flags):
        self.deployment.workers.append(EmbeddedJoin(self.deployment, **flags))
        return self.deployment.workers[-1]

    def send(self, *ids):
        values = [json.dumps({"id": id, "text": f"about {id}"}).encode() for id in ids]
        self.cluster.write(self.deployment.events, spread(values, self.deployment.partitions), self._producer)

    def send_feedback(self, label, *ids, producer=None):
        values = [json.dumps({"id": id, "label": label}).encode() for id in ids]
        self.cluster.write(self.feedback, spread(values, 3), self._producer if producer is None else producer)

    def emitted(self, count=0):
        """Each labelled event's id, previous label and label, once there are at least so many."""
        found = self.deployment.answered(count, self.deployment.labels) if count else None
        found = found or self.deployment.answers(self.deployment.labels)
        return Counter((event["id"], event.get("previous_label"), event["label"]) for event in found)

    def stored(self, count):
        """Wait until the changelog has so many records."""
        eventually(lambda: len(self.cluster.read(self.names.changelog)) >= count)


@pytest.fixture
def joining(deploy):
    return lambda settings=None: Joining(deploy(), settings)


def expect(ids, *steps):
    return Counter((id, previous, label) for id in ids for previous, label in steps)


def test_late_early_repeated_and_changed_labels_are_each_emitted_once(joining):
    join = joining()
    running = join.embed()
    join.send_feedback("spam", "early")
    join.send("late", "early", "changed", "late")
    join.send_feedback("ham", "late", "late", "changed")
    join.emitted(3)
    join.send_feedback("spam", "changed", "early")

    expected = expect(["late", "changed"], (None, "ham")) + expect(["early"], (None, "spam"))
    assert join.emitted(4) == expected + expect(["changed"], ("ham", "spam"))
    running.until(
        lambda: running.stats.learned == running.stats.join.written == 4 and running.stats.waiting_for is None
    )
    assert join.cluster.setting(join.names.changelog, "cleanup.policy") == "compact"


def test_what_waits_is_counted_through_a_restart_a_rebalance_and_a_lost_cache(joining):
    join = joining()
    first = join.embed()
    join.send(*map(str, range(30)))
    join.send_feedback("spam", *map(str, range(20, 35)))
    first.until(lambda: first.stats.join == JoinStats(matched=10, written=10, waiting_events=20, waiting_labels=5))
    first.stop()
    again = join.embed()
    again.until(lambda: again.stats.join == JoinStats(waiting_events=20, waiting_labels=5))

    both = again.stats.join, join.embed().stats.join  # the second has no cache yet
    again.until(lambda: all(each.waiting_events for each in both) and sum(each.waiting_events for each in both) == 20)
    assert sum(each.waiting_labels for each in both) == 5


def test_an_id_a_label_and_a_correction_in_headers_reach_the_worker(joining):
    join = joining({f"event.{name}": f"@header.{name}" for name in ("id", "label", "previous_label")})
    cluster, deployment = join.cluster, join.deployment
    join.embed()
    headers, then = {"traceparent": b"00-ab", "id": b"m"}, round(time.time() - 3600) * 1000
    event = {"value": b'{"text": "hi"}', "key": b"user", "headers": headers | {"content-type": b"x"}, "timestamp": then}
    cluster.write(deployment.events, [event])
    for count, label in enumerate(["ham", "spam"], 1):
        cluster.write(join.feedback, [{"value": b"{}", "headers": {"id": "m", "label": label}}])
        deployment.answered(count, deployment.labels)

    assert [(m.key(), m.timestamp()[1], dict(m.headers())) for m in cluster.read(deployment.labels)] == [
        (b"user", then, headers | {"label": b"ham"}),
        (b"user", then, headers | {"label": b"spam", "previous_label": b"ham"}),
    ]


def test_a_label_whose_commit_the_broker_later_undid_is_emitted_again(joining, monkeypatch):
    join, sent_output, undone = joining(), [], []
    send, commit = Writer.send, Writer.commit

    def note_output(writer, partition, encoded):
        sent_output.append(partition.topic == join.deployment.labels)
        return send(writer, partition, encoded)

    def abort_the_first_output(writer):
        if undone or not any(sent_output):
            return commit(writer)
        undone.append(writer)
        return writer.abort()

    monkeypatch.setattr(Writer, "send", note_output)
    monkeypatch.setattr(Writer, "commit", abort_the_first_output)
    monkeypatch.setattr(Writer, "lost_a_connection", property(lambda writer: writer in undone))
    join.embed()
    join.send("m")
    join.send_feedback("spam", "m")

    assert join.emitted(1) == expect(["m"], (None, "spam"))
    assert undone


def test_check_creates_the_feedback_topic(joining):
    join = joining()
    join.deployment.configure({"join.feedback": [wanted := join.feedback + "-new"]})
    assert [result for result in Checks(join.deployment.settings, create_topics=True) if result.status == "FAIL"] == []
    assert eventually(lambda: join.cluster.partitions(wanted))


def test_bad_and_unmatched_labels_are_reported_once_and_bad_events_are_left_to_the_worker(joining):
    join = joining({"join.keep": "1s"})
    deployment, cluster = join.deployment, join.cluster
    cluster.write(deployment.events, [BAD, b'{"text": "no id"}'])
    [bad] = cluster.write(join.feedback, [BAD])
    join.send("unlabelled")
    join.send_feedback("spam", "stray", "stray")
    running = join.embed()
    deployment.answered(2, deployment.dead)
    running.until(lambda: len({m.key() for m in cluster.read(join.names.changelog) if m.value() is None}) == 2)
    running.stop()
    assert (running.stats.skipped, running.stats.join.unmatched, running.stats.join.waiting_events) == (2, 1, 0)

    shutil.rmtree(join.cache)
    join.embed()
    join.send_feedback("spam", "unlabelled")  # too late
    letters = sorted(deployment.answered(3, deployment.dead), key=lambda letter: letter["original"])
    assert [(letter["cause"], letter["original"]) for letter in letters] == [
        ("unmatched_label", '{"id": "stray", "label": "spam"}'),
        ("unmatched_label", '{"id": "unlabelled", "label": "spam"}'),
        ("malformed", BAD.decode()),
    ]
    assert letters[2]["source"] == {"topic": join.feedback, "partition": bad[0], "offset": bad[1]}
    assert join.emitted() == {}


def test_defaults_fire_with_an_idle_feedback_topic_and_a_report_corrects_one(joining, monkeypatch):
    monkeypatch.setattr(matcher, "MAX_DUE", 1)  # so that they take several turns
    join, ids = joining(DEFAULT), list(map(str, range(400)))
    running = join.embed()
    join.send(*ids)
    assert join.emitted(400) == expect(ids, (None, "ham"))
    join.send_feedback("spam", "7")
    assert join.emitted(401) == expect(ids, (None, "ham")) + expect(["7"], ("ham", "spam"))
    running.until(lambda: running.stats.join == JoinStats(matched=1, defaulted=400, written=401))


def test_no_default_fires_while_any_replica_has_feedback_that_it_cannot_read_yet(joining):
    join, ids = joining(DEFAULT), list(map(str, range(20)))
    slow = join.cluster.producer(transactional_id=join.deployment.group + "-moderator", transaction_timeout_ms=600_000)
    slow.begin_transaction()
    join.send_feedback("spam", "0", producer=slow)  # holds up one partition, and so one of the two replicas
    join.send(*ids)
    join.embed(), join.embed()
    eventually(lambda: len(join.cluster.members(join.names.group)) == 2)
    join.stored(20)
    time.sleep(2)
    assert join.emitted() == {}
    slow.commit_transaction(30)
    assert join.emitted(20) == expect(ids[1:], (None, "ham")) + expect(["0"], (None, "spam"))


def test_a_partition_that_moves_away_and_back_has_what_happened_meanwhile(joining):
    join, ids = joining(), list(map(str, range(20)))
    first = join.embed()
    join.send(*ids)
    join.send_feedback("a", *ids)
    join.emitted(20)
    second = join.embed().serving()
    join.send_feedback("b", *ids)
    join.emitted(40)
    second.until(lambda: second.stats.learned).stop()
    join.send_feedback("c", *ids)
    assert join.emitted(60) == expect(ids, (None, "a"), ("a", "b"), ("b", "c"))
    assert first.stats.learned < 60


def test_the_changelog_mends_a_cache_that_is_stale_or_gone(joining, tmp_path):
    join, ids, previous = joining(), list(map(str, range(20))), Counter()
    join.send(*ids)
    mishaps = {
        "a": lambda: shutil.copytree(join.cache, tmp_path / "stale"),
        "b": lambda: (shutil.rmtree(join.cache), (tmp_path / "stale").rename(join.cache)),
        "c": lambda: shutil.rmtree(join.cache),
        "d": lambda: None,
    }
    for label, mishap in mishaps.items():
        running = join.embed()
        join.send_feedback(label, *ids)
        previous = join.emitted(previous.total() + 20)
        running.stop()
        mishap()
    assert previous == expect(ids, (None, "a"), ("a", "b"), ("b", "c"), ("c", "d"))


@pytest.mark.parametrize(("days", "labelled"), [(3, ["kept", "deleted"]), (4, ["kept"])])
def test_a_cache_is_rebuilt_once_it_may_have_missed_a_deletion(joining, days, labelled):
    join = joining({"join.partitions": 1})
    running = join.embed()
    join.send("kept")
    join.stored(1)
    running.stop()

    [folder], now = join.cache.glob("*/*/0"), time.time()
    entry = JoinState(stored_event(round(now * 1000), '{"id": "deleted"}'))  # of which the changelog has no trace
    with closing(StateCache(folder, JoinRules(keep=1))) as cache:
        cache.apply({b"deleted": entry}, {b"deleted": None}, cache.read_checkpoint()._replace(time=now - days * 86_400))

    join.embed()
    join.send_feedback("ham", "kept", "deleted")
    join.stored(3)
    assert join.emitted(len(labelled)) == expect(labelled, (None, "ham"))


def test_an_idle_join_keeps_every_cache_fresh(joining):
    join = joining({"join.keep": "25s"})  # watermarks then come further apart than checkpoints, as by default
    running = join.embed().serving()
    caches = running.worker._changelog.caches
    soon = time.time() + 3  # after those that taking up the partitions brings
    eventually(lambda: [cache.read_checkpoint().time > soon for cache in caches.values()] == [True, True], 20)


def test_matched_messages_are_trimmed_from_the_by_id_topic(joining, monkeypatch):
    monkeypatch.setattr(service, "TRIM_EVERY", 0)
    join = joining()
    join.embed()
    join.send("a", "b")
    join.stored(2)
    eventually(lambda: not any(message.key() for message in join.cluster.read(join.names.by_id)))
    join.send_feedback("ham", "a")
    assert join.emitted(1) == expect(["a"], (None, "ham"))


def test_a_lost_changelog_or_another_number_of_partitions_is_refused(joining):
    join = joining()
    running = join.embed()
    join.send("a")
    join.stored(1)
    running.stop()

    join.deployment.configure({"join.partitions": 3})
    assert isinstance(join.embed().failure(), SettingsError)
    join.deployment.configure({"join.partitions": 2})
    join.cluster.delete(join.names.changelog)
    assert isinstance(join.embed().failure(), Gap)

    join.embed(accept_gap=True)
    join.send_feedback("ham", "a", "b")
    join.send("b")
    assert join.emitted(1) == expect(["b"], (None, "ham"))  # what the old cache knew of "a" is not believed


def test_a_join_whose_offsets_are_gone_does_not_start_over_unless_told_to(joining):
    join = joining()
    running = join.embed()
    join.send("a")
    join.send_feedback("ham", "a")
    join.emitted(1)
    running.stop()
    group = join.names.group
    eventually(lambda: join.cluster.admin.delete_consumer_groups([group])[group].exception(60) is None)
    eventually(lambda: not join.cluster.committed(group))
    assert isinstance(join.embed().failure(), Gap)

    join.embed(accept_gap=True)
    join.send_feedback("spam", "a")
    assert join.emitted(2) == expect(["a"], (None, "ham"), ("ham", "spam"))
