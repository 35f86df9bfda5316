from dataclasses import replace

import pytest

from streamnb.errors import SettingsError, StreamNBError
from streamnb.snapshots import format
from streamnb.snapshots.progress import Skip
from streamnb.snapshots.recovery import AllDamaged
from streamnb.snapshots.rollback import plan_rollback, roll_back
from tests.snapshots.replica import OTHER_EDGES, Replica, files_of, settings_for, store_at, truncate

BAD = Skip("labels", 0, 20, 29)
CLEAN = {"ham": 20, "spam": 20}
POISONED = {**CLEAN, "poison": 10}


@pytest.fixture
def settings(folder):
    settings = settings_for(folder)
    store_at(settings, 10, 20, 21, 40)
    return settings


def rollback(settings, *skips, to=None, **flags):
    plan = plan_rollback(settings, to, skips, **flags)
    roll_back(settings, plan)
    return plan.base and plan.base.id


def final_classes(settings, **flags):
    return Replica(settings, **flags).read_to(50).stop().classes


def test_a_rollback_chooses_the_newest_clean_snapshot_and_skips_exactly_the_range(settings):
    assert rollback(settings, BAD) == "0-20"
    store_at(settings, 25)  # a restart in the middle of the range
    assert final_classes(settings) == CLEAN


def test_an_idle_replica_follows_a_rollback(anywhere):
    settings = settings_for(anywhere)
    store_at(settings, 10, 40)
    running = Replica(settings)
    rollback(settings, BAD)
    assert running.await_replacement().read_to(50).stop().classes == CLEAN
    assert final_classes(settings) == CLEAN


def test_a_replica_that_stops_without_following_cannot_undo_a_rollback(settings):
    running = Replica(settings).read_to(50)
    rollback(settings, BAD)
    assert running.stop().classes == POISONED
    assert final_classes(settings) == CLEAN


def test_a_rebuild_that_starts_as_a_rollback_lands_does_not_undo_it(settings):
    rebuilding = Replica(settings, rebuild=True)
    rollback(settings, BAD)
    rebuilding.read_to(50).stop()
    assert final_classes(settings) == CLEAN


def test_skips_outlive_later_rollbacks_and_rebuilds(settings, folder):
    rollback(settings, BAD)
    store_at(settings, 40)
    assert rollback(settings, Skip("labels", 0, 48, 49)) == "1-40"
    assert final_classes(settings) == {"ham": 19, "spam": 19}
    assert final_classes(settings_for(folder, fields=OTHER_EDGES), rebuild=True) == {"ham": 19, "spam": 19}


def test_a_rebuild_left_on_does_not_undo_a_rollback(folder):
    settings = settings_for(folder)
    for end in (10, 20):
        Replica(settings, rebuild=True).read_to(end).stop()
    rollback(settings, to="0-10")
    assert Replica(settings, rebuild=True).stop().model.learned == 10


def test_a_mistaken_rollback_can_be_undone(settings):
    rollback(settings, BAD)
    store_at(settings, 50)
    assert rollback(settings, forget_skips=True) == "1-20"
    assert final_classes(settings) == POISONED


def test_a_snapshot_that_has_learned_part_of_the_range_is_refused(settings):
    with pytest.raises(SettingsError, match="already read into labels:0:20-29"):
        rollback(settings, BAD, to="0-21")


def test_with_no_clean_snapshot_the_remedy_is_to_recount_from_the_start(settings):
    early = Skip("labels", 0, 0, 29)
    with pytest.raises(StreamNBError, match="--to start"):
        rollback(settings, early)
    rollback(settings, early, to="start")
    assert final_classes(settings) == {"ham": 10, "spam": 10}


def test_a_mistyped_topic_or_partition_is_refused(settings):
    for skip in (replace(BAD, topic="lables"), replace(BAD, partition=1)):
        with pytest.raises(SettingsError, match="It has read from labels:0"):
            rollback(settings, skip)


def test_a_snapshot_of_other_settings_is_refused(settings, folder):
    with pytest.raises(SettingsError, match="other settings"):
        rollback(settings_for(folder, fields=OTHER_EDGES), to="0-10")


def test_a_skip_does_not_apply_to_a_recreated_topic(settings):
    rollback(settings, BAD)
    replica = Replica(settings)
    replica.progress = replace(replica.progress, topic_ids={"labels": "second-id"})
    assert replica.read_to(50).stop().classes == POISONED


def test_damage_never_falls_back_to_before_a_rollback(settings):
    rollback(settings, BAD)
    truncate(files_of(settings)[0])
    with pytest.raises(AllDamaged):
        Replica(settings)


def test_a_rollback_is_the_way_back_from_a_newer_version(settings, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(format, "VERSION", 99)
        store_at(settings, 50)
    rollback(settings, to="0-40")
    assert Replica(settings).stop().model.learned == 40


def test_of_two_rollbacks_planned_at_once_the_second_is_refused(settings):
    plan = plan_rollback(settings, "0-10", [])
    rollback(settings, BAD)
    with pytest.raises(StreamNBError, match="has just opened a new generation"):
        roll_back(settings, plan)
