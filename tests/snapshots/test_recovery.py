import pytest
from structlog.testing import capture_logs

from streamnb.errors import SettingsError
from streamnb.snapshots import format, stores
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.format import TooNew
from streamnb.snapshots.recovery import AllDamaged
from tests.snapshots.replica import FIELDS, OTHER_EDGES, Replica, files_of, settings_for, store_at, truncate

MORE_FIELDS = {**FIELDS, "country": "category"}


@pytest.fixture
def settings(folder):
    settings = settings_for(folder)
    store_at(settings, 10, 20)
    return settings


def generations(settings):
    return {entry.generation for entry in Catalog.of(settings).entries()}


def test_a_damaged_snapshot_falls_back_to_the_one_before(settings):
    truncate(files_of(settings)[0])
    with capture_logs() as logs:
        replica = Replica(settings)
    assert replica.model.learned == 10
    assert "is damaged" in logs[0]["problem"]
    assert replica.read_to(20).stop().classes == {"ham": 10, "spam": 10}


def test_with_every_snapshot_damaged_a_worker_starts_only_to_rebuild(settings):
    for path in files_of(settings):
        truncate(path)
    with pytest.raises(AllDamaged, match="--rebuild"):
        Replica(settings)
    Replica(settings, rebuild=True).read_to(4).stop()
    assert Replica(settings).stop().model.learned == 4


def test_a_snapshot_deleted_while_starting_is_no_obstacle(settings, monkeypatch):
    listing, doomed = stores.Folder.sizes, files_of(settings)[0]
    monkeypatch.setattr(stores.Folder, "sizes", lambda self: (listing(self), doomed.unlink(missing_ok=True))[0])
    assert Replica(settings).stop().model.learned == 10


@pytest.mark.parametrize("rebuild", [False, True])
def test_a_newer_version_is_refused_and_not_passed_over(settings, monkeypatch, rebuild):
    with monkeypatch.context() as later:
        later.setattr(format, "VERSION", 99)
        store_at(settings, 22)
    with pytest.raises(TooNew):
        Replica(settings, rebuild=rebuild)


def test_other_settings_are_refused_with_the_difference_and_the_remedy(settings, folder):
    with pytest.raises(SettingsError, match=r"(?s)Snapshot 0-20 .*total.*100.*50.*streamnb run --rebuild"):
        Replica(settings_for(folder, fields=OTHER_EDGES))


def test_read_time_settings_and_new_fields_need_no_rebuild(settings, folder):
    assert Replica(settings_for(folder, fields=MORE_FIELDS, model={"min_confidence": 0.8})).stop().model.learned == 20


def test_a_rebuild_left_on_recounts_once(settings, folder):
    changed = settings_for(folder, fields=OTHER_EDGES)
    first = Replica(changed, rebuild=True)
    assert (first.model.learned, first.restored.first_start) == (0, False)
    first.read_to(6).stop()

    tuned = settings_for(folder, fields=OTHER_EDGES, model={"min_confidence": 0.8})
    for again, rebuild in [(changed, True), (changed, False), (tuned, True)]:
        assert Replica(again, rebuild=rebuild).stop().model.learned == 6
    assert generations(settings) == {0, 1}


def test_a_rebuild_on_from_the_first_start_never_recounts(folder):
    settings = settings_for(folder)
    Replica(settings, rebuild=True).read_to(10).stop()
    assert Replica(settings, rebuild=True).stop().model.learned == 10


@pytest.mark.parametrize(
    "change", [{"fields": MORE_FIELDS}, {"event": {"no_label": ["x"]}}, {"model": {"half_life": 9}}]
)
def test_a_rebuild_left_on_recounts_again_when_what_is_counted_changes(folder, change):
    Replica(settings_for(folder), rebuild=True).read_to(10).stop()
    assert Replica(settings_for(folder, **change), rebuild=True).stop().model.learned == 0


def test_a_rebuild_that_is_refused_before_its_first_offer_leaves_no_trace(settings):
    Replica(settings, rebuild=True).keeper.close()
    assert Replica(settings).stop().model.learned == 20


def test_replicas_that_start_a_rebuild_at_once_open_one_generation(anywhere):
    store_at(settings_for(anywhere), 20)
    changed = settings_for(anywhere, fields=OTHER_EDGES)
    first, second = Replica(changed, "one", rebuild=True), Replica(changed, "two", rebuild=True)
    first.read_to(4).stop()
    second.await_replacement().read_to(8).stop()
    assert generations(changed) == {0, 1}
    assert Replica(changed, rebuild=True).stop().classes == {"ham": 4, "spam": 4}


@pytest.mark.parametrize("fields", [OTHER_EDGES, MORE_FIELDS])
def test_an_old_replica_keeps_its_model_during_a_rebuild_and_stores_nothing_over_it(settings, folder, fields):
    old = Replica(settings, "old")
    changed = settings_for(folder, fields=fields)
    Replica(changed, "new", rebuild=True).read_to(4).stop()

    old.read_to(40).offer_until(lambda: old.vitals.snapshot_error)
    assert "opened under other settings" in old.vitals.snapshot_error
    assert old.keeper.replacement() is None
    old.stop()
    assert Replica(changed, rebuild=True).stop().model.learned == 4
