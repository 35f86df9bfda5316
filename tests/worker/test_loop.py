"""The worker's loop, with a real model and real snapshots, on a cluster in memory."""

import json
from contextlib import ExitStack, closing, suppress
from unittest.mock import Mock

import pytest
from kafka import errors

from streamnb.engine import Engine
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.checkpointer import Checkpointer
from streamnb.snapshots.rollback import START, plan_rollback, roll_back
from streamnb.wire.decode.registry import RegistryUnavailable
from streamnb.worker.loop import open_loop
from tests.kafka.fakes import FakeCluster, FakeConsumer
from tests.waiting import eventually

KAFKA = {"brokers": ["127.0.0.1:1"], "group": "group", "labelled": ["labels", "more"], "unlabelled": ["events"]}
LABEL, EVENT, BAD = {"text": "win a prize", "label": "spam"}, {"text": "a prize"}, b"{not json"


class EndOfTurn(Exception):
    """Hands control back to the test. The loop keeps nothing between turns, so running it again goes on."""


class SteppedLifecycle(Lifecycle):
    def wait_for_work(self):
        raise EndOfTurn


class SteppedWorker(ExitStack):
    def __init__(self, settings):
        super().__init__()
        self.lifecycle, self.offset_saver = SteppedLifecycle(), Mock()
        self.stats = self.lifecycle.stats
        self._checkpointer = self.enter_context(closing(Checkpointer(settings, "replica", self.stats)))
        restored = self._checkpointer.restore()
        opened = open_loop(settings, self.lifecycle, "replica", restored, has_run=False, accept_gap=False)
        self._loop = self.enter_context(opened)

    def take_turns(self, count=1):
        """Returns what the loop returned, if it ended."""
        for _ in range(count):
            with suppress(EndOfTurn):
                return self._loop.run(self._checkpointer, self.offset_saver)
        return None

    def stop(self):
        self.lifecycle.stop()
        self.take_turns()
        self.close()


@pytest.fixture
def cluster(monkeypatch):
    return FakeCluster(monkeypatch)


@pytest.fixture
def settings(tmp_path):
    return Settings(
        fields={"text": "text"},
        model={"method": "textbook", "memory": "8MiB"},
        kafka=KAFKA | {"predictions": "predictions", "dead_letters": "dead"},
        snapshots={"location": str(tmp_path)},
    )


@pytest.fixture
def start(cluster, settings):
    with ExitStack() as workers:
        yield lambda settings=settings: workers.enter_context(SteppedWorker(settings))


def answers(cluster, topic="predictions"):
    return list(map(json.loads, cluster.logs[topic]))


def newest_snapshot(settings):
    """How many events it has learned, and its offsets."""
    catalog = Catalog.of(settings)
    entry, snapshot = next(catalog.readable(catalog.entries()))
    return entry.learned, {topic: offsets[0] for topic, offsets in snapshot.progress.offsets.items()}


def test_the_worker_joins_its_group_only_once_it_has_caught_up(cluster, start):
    cluster.logs |= {"labels": [LABEL] * 25, "events": [EVENT]}
    cluster.fetch_size, worker = 10, start()

    worker.take_turns(2)
    assert (cluster.members, worker.stats.labelled_lag) == (set(), 5)
    assert worker.stats.waiting_for == "the labelled topics to be read"

    worker.take_turns(2)
    assert [answer["learned"] for answer in answers(cluster)] == [25]
    assert (len(cluster.members), worker.stats.waiting_for) == (1, None)


def test_a_flood_of_labels_does_not_keep_the_worker_from_answering(cluster, start):
    cluster.logs["events"], cluster.fetch_size, worker = [EVENT], 10, start()

    for _ in range(3):
        cluster.logs["labels"] += [LABEL] * 20
        worker.take_turns()

    assert [answer["learned"] for answer in answers(cluster)] == [30]


def test_a_turn_learns_before_it_answers(cluster, start):
    worker = start()
    worker.take_turns()
    cluster.logs |= {"labels": [LABEL], "events": [EVENT]}

    worker.take_turns()

    assert [answer["learned"] for answer in answers(cluster)] == [1]


def test_predictions_dead_letters_and_offsets_commit_together_and_count_only_then(cluster, start):
    worker = start()
    worker.take_turns()
    cluster.logs |= {"labels": [LABEL, BAD], "events": [EVENT, BAD, EVENT]}
    cluster.faults["commit"] = errors.KafkaConnectionError()

    worker.take_turns()
    assert (cluster.commits, worker.stats.predictions.total(), worker.stats.dead_letters.total()) == ([], 0, 0)
    assert worker.stats.waiting_for == "the group"

    worker.take_turns(3)
    assert cluster.commits == [({"dead": 1}, {"labels": 2}), ({"predictions": 2, "dead": 1}, {"events": 3})]
    assert (worker.stats.learned, worker.stats.predictions.total(), worker.stats.dead_letters.total()) == (1, 2, 2)


def test_a_bad_label_that_the_snapshot_covers_is_still_reported_once(cluster, start):
    cluster.logs["labels"], cluster.fetch_size = [BAD, LABEL, LABEL, BAD], 2
    first = start()
    first.take_turns()
    first.stop()
    assert cluster.logs["dead"] == []

    start().take_turns(5)

    assert [letter["source"]["offset"] for letter in answers(cluster, "dead")] == [0, 3]


def test_a_stop_stores_what_was_learned_and_a_restart_learns_only_the_rest(cluster, settings, start):
    cluster.logs["labels"], cluster.fetch_size, first = [LABEL] * 25, 10, start()
    first.take_turns(2)

    first.stop()

    assert newest_snapshot(settings) == (20, {"labels": 20, "more": 0})
    first.offset_saver.finish.assert_called_once()
    second = start()
    second.take_turns(2)
    assert second.stats.learned == 5


def test_a_stop_in_the_middle_of_learning_stores_just_the_fetches_that_were_learned(
    cluster, settings, start, monkeypatch
):
    cluster.logs |= {"labels": [LABEL] * 3, "more": [LABEL] * 4}
    worker, learn = start(), Engine.process

    def stop_at_the_second_fetch(engine, records, task):
        if records.topic == "more":
            worker.lifecycle.stop()
            raise RegistryUnavailable("It is down.", "Wait.")
        return learn(engine, records, task)

    monkeypatch.setattr(Engine, "process", stop_at_the_second_fetch)
    worker.take_turns()
    worker.close()

    assert newest_snapshot(settings) == (3, {"labels": 3, "more": 0})


def test_offsets_that_were_never_checked_against_the_log_are_not_stored(settings, start, monkeypatch):
    monkeypatch.setattr(FakeConsumer, "metadata", lambda _: None)
    worker = start()
    worker.take_turns()

    worker.stop()

    assert Catalog.of(settings).entries() == []


def test_the_groups_offsets_are_saved_after_each_assignment(cluster, start):
    worker = start()
    worker.take_turns(3)
    cluster.generation += 1
    worker.take_turns(3)

    assert worker.offset_saver.save_soon.call_count == 2


def test_a_new_generation_ends_the_loop_and_closing_it_leaves_the_group(cluster, settings, start):
    cluster.logs["labels"] = [LABEL] * 3
    often = settings.snapshots.model_validate({"location": settings.snapshots.location, "every": "20ms"})
    worker = start(settings.model_copy(update={"snapshots": often}))
    worker.take_turns()
    eventually(Catalog.of(settings).entries)

    roll_back(settings, plan_rollback(settings, START, []))
    restored = eventually(worker.take_turns, timeout=20)

    assert (restored.generation.number, restored.model.learned, len(cluster.members)) == (1, 0, 1)
    worker.close()
    assert (cluster.members, cluster.writers[-1].closed) == (set(), True)
