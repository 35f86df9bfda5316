import pytest
from structlog.testing import capture_logs

from streamnb.errors import SettingsError, StreamNBError
from streamnb.model.model import Model
from streamnb.snapshots import history
from streamnb.snapshots.progress import Progress
from tests.snapshots.replica import HAM, SPAM, Replica, settings_for, store_at, teach


def replay(settings, **options):
    return history.save(settings, teach(Model(settings.fields, settings.model), [HAM, HAM, SPAM]), **options)


@pytest.mark.parametrize("sections", [{}, {"kafka": None}], ids=["with a group", "with none"])
def test_a_worker_starts_from_a_replay_and_then_from_its_own_snapshots(anywhere, sections):
    replay(settings_for(anywhere, **sections), until=1_700_000_000)
    replica = Replica(settings_for(anywhere))
    assert (replica.model.learned, replica.progress) == (3, Progress(since=1_700_000_000))
    replica.read_to(10).stop()
    assert Replica(settings_for(anywhere)).stop().model.learned == 13


def test_a_running_worker_takes_up_a_replay_saved_for_its_group(folder):
    settings = settings_for(folder)
    store_at(settings, 20)
    running = Replica(settings)
    replay(settings)
    assert running.await_replacement().stop().model.learned == 3


def test_a_replay_with_no_group_never_replaces_a_groups_own_model_and_the_worker_says_so(folder):
    store_at(settings_for(folder), 20)
    replay(settings_for(folder, kafka=None))
    with capture_logs() as logs:
        assert Replica(settings_for(folder)).stop().model.learned == 20
    assert "belongs to no group" in logs[0]["event"]


def test_resuming_and_saving_adds_to_the_model_and_keeps_its_offsets(folder):
    settings = settings_for(folder)
    store_at(settings, 10)
    resumed = history.resume(settings)
    history.save(settings, teach(resumed.model, [HAM]), resumed=resumed)
    assert Replica(settings).read_to(20).stop().classes == {"ham": 11, "spam": 10}


def test_until_cannot_move_offsets_that_are_already_counted(folder):
    store_at(settings_for(folder), 10)
    with pytest.raises(SettingsError, match="--until cannot apply"):
        replay(settings_for(folder), resumed=history.resume(settings_for(folder)), until=0)


def test_resuming_from_nothing_is_an_error(folder):
    with pytest.raises(StreamNBError, match="There is no snapshot in"):
        history.resume(settings_for(folder))


def test_a_rebuild_loses_replayed_history_only_when_told_to(folder):
    settings = settings_for(folder)
    replay(settings)
    store_at(settings, 10)
    with pytest.raises(StreamNBError, match="--accept-gap"):
        Replica(settings, rebuild=True)
    assert Replica(settings, rebuild=True, accept_gap=True).stop().model.learned == 0
