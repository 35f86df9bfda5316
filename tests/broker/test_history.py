"""The model and the log must agree: gaps, rebuilds, rollbacks, and history from files."""

import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from streamnb.cli import main
from streamnb.errors import SettingsError
from streamnb.kafka.errors import Gap
from streamnb.snapshots import format
from tests.broker.deployment import labelled


def command(site, *arguments):
    with pytest.raises(SystemExit) as ended:
        main([*map(str, arguments), "-c", str(site.file)])
    assert not ended.value.code


@pytest.fixture
def site(deploy):
    """A deployment that has learned 20 events and stopped."""
    site = deploy(partitions=1, settings={"snapshots.every": "1s"})
    site.teach(20)
    worker = site.embed().serving()
    site.settle()
    worker.stop()
    return site


def test_a_restart_goes_on_from_the_snapshot_though_the_labels_in_it_have_expired(site):
    site.teach(5)
    site.cluster.expire(site.labels, 0, before=20)

    worker = site.embed().has_learned(25)
    worker.stop()

    assert worker.stats.learned == 5


def test_labels_that_expired_past_the_snapshot_stop_the_worker_until_the_gap_is_accepted(site):
    site.teach(10)
    site.cluster.expire(site.labels, 0, before=23)
    stored = len(site.snapshots())

    error = site.embed().failure()

    assert isinstance(error, Gap)
    assert "Offsets 20 to 22" in error.problem
    assert len(site.snapshots()) == stored
    site.embed(accept_gap=True).has_learned(27).serving().stop()
    site.embed().serving().has_learned(27)


def test_a_first_start_learns_whatever_is_retained_but_a_start_with_lost_snapshots_does_not(deploy):
    site = deploy(partitions=1)
    site.teach(20)
    site.cluster.expire(site.labels, 0, before=5)
    worker = site.embed().serving().has_learned(15)
    site.settle()
    worker.stop()

    site.configure({"snapshots.location": "elsewhere"})

    assert "Offsets 0 to 4" in site.embed().failure().problem


def test_a_labelled_topic_that_was_created_again_is_noticed_whether_running_or_not(site):
    worker = site.embed().serving()
    site.cluster.delete(site.labels)
    site.cluster.create(site.labels)
    site.teach(30)

    for error in (worker.failure(), site.embed().failure()):
        assert "created again" in error.problem
    assert site.snapshots()[0][0].learned == 20
    site.embed(accept_gap=True).has_learned(50)


def test_an_unlabelled_topic_that_was_created_again_is_answered_from_its_start(site):
    site.ask(5)
    worker = site.embed()
    site.answered(5)
    site.cluster.delete(site.events)
    site.cluster.create(site.events)
    site.ask(8)

    offsets = sorted(prediction["source"]["offset"] for prediction in site.answered(13))

    assert offsets == sorted([*range(5), *range(8)])
    worker.stop()


def test_events_that_expired_unanswered_stop_the_worker_until_the_gap_is_accepted(site):
    site.ask(10)
    site.cluster.expire(site.events, 0, before=4)

    assert "Offsets 0 to 3" in site.embed().failure().problem
    site.embed(accept_gap=True)
    assert [prediction["source"]["offset"] for prediction in site.answered(6)] == [*range(4, 10)]


def test_a_committed_offset_past_the_end_of_the_log_is_a_gap(site):
    site.ask(3)
    beyond = ConsumerGroupTopicPartitions(site.group, [TopicPartition(site.events, 0, 99)])
    site.cluster.admin.alter_consumer_group_offsets([beyond])[site.group].result(60)

    assert "lost its offsets from 3 on" in site.embed().failure().problem
    worker = site.embed(accept_gap=True)
    worker.until(lambda: site.cluster.committed(site.group)[site.events, 0] == 3)
    site.ask(2)
    assert [prediction["source"]["offset"] for prediction in site.answered(2)] == [3, 4]


def test_a_snapshot_past_the_end_of_the_log_is_a_gap(site):
    entry, snapshot = site.snapshots()[0]
    snapshot.progress.offsets[site.labels][0] = 99
    format.write(site.folder / "snapshots" / site.group / entry.name, snapshot)

    assert "lost its offsets from 20 on" in site.embed().failure().problem


def test_a_snapshot_from_a_newer_version_stops_the_worker(site, monkeypatch):
    entry, snapshot = site.snapshots()[0]
    with monkeypatch.context() as patch:
        patch.setattr(format, "VERSION", format.VERSION + 1)
        format.write(site.folder / "snapshots" / site.group / entry.name, snapshot)

    assert isinstance(site.embed().failure(), format.TooNew)


def test_changed_settings_are_refused_until_a_rebuild_which_is_harmless_when_left_on(site):
    site.configure({"fields.order_total": None, "fields.order_total.kind": "number", "fields.order_total.edges": [50]})

    error = site.embed().failure()

    assert isinstance(error, SettingsError)
    assert "--rebuild" in error.remedy
    for relearned in (20, 0):
        worker = site.embed(rebuild=True).serving().has_learned(20)
        worker.stop()
        assert worker.stats.learned == relearned


def test_a_rebuild_that_would_lose_history_is_refused_and_leaves_no_trace(site):
    site.cluster.expire(site.labels, 0, before=5)

    assert isinstance(site.embed(rebuild=True).failure(), Gap)
    site.embed().serving().has_learned(20)


def test_running_replicas_follow_a_rollback_and_skip_its_labels_across_restarts(site):
    workers = [site.embed().serving(), site.embed().serving()]
    site.teach(30)
    for worker in workers:
        worker.has_learned(50)

    command(site, "snapshots", "rollback", "--skip", f"{site.labels}:0:25-34")

    for worker in workers:
        worker.has_learned(40).serving()
    site.ask(4)
    assert {prediction["learned"] for prediction in site.answered(4)} == {40}
    for worker in workers:
        worker.stop()
    site.embed(rebuild=True).serving().has_learned(40)


def test_a_rollback_to_before_labels_that_have_expired_is_refused(site, capsys):
    earlier = site.snapshots()[0][0].id
    site.teach(10)
    site.embed().has_learned(30).stop()
    site.cluster.expire(site.labels, 0, before=23)
    stored = len(site.snapshots())

    for target, gone in ((earlier, "Offsets 20 to 22"), ("start", "Offsets 0 to 22")):
        with pytest.raises(SystemExit, match="1"):
            main(["snapshots", "rollback", "--to", target, "-c", str(site.file)])
        assert gone in capsys.readouterr().err

    assert len(site.snapshots()) == stored
    command(site, "snapshots", "rollback", "--to", earlier, "--accept-gap")
    site.embed(accept_gap=True).has_learned(27)


def test_the_worker_goes_on_from_a_replayed_file_at_the_time_it_ends(deploy):
    site, until = deploy(), round(time.time()) - 100
    history = labelled(30)
    (site.folder / "history.jsonl").write_bytes(b"\n".join(history))
    old = [{"value": value, "timestamp": until * 1000 - 1, "partition": n % 2} for n, value in enumerate(history[20:])]
    new = [{"value": value, "timestamp": until * 1000, "partition": 0} for value in labelled(7, seed=5)]
    site.cluster.write(site.labels, old + new)

    command(site, "replay", site.folder / "history.jsonl", "--save", "--until", until)

    site.embed().serving().has_learned(37).stop()
    site.teach(4)
    site.embed().serving().has_learned(41)
