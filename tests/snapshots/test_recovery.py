import pytest
from structlog.testing import capture_logs

from streamnb.errors import SettingsError
from streamnb.snapshots import format
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.format import TooNew
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.recovery import AllDamaged
from streamnb.snapshots.stores.folder import Folder
from tests.snapshots.replica import FIELDS, KAFKA, OTHER_EDGES, Replica, files_of, settings_for, store_at, truncate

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
    listing, doomed = Folder.sizes, files_of(settings)[0]
    monkeypatch.setattr(Folder, "sizes", lambda self: (listing(self), doomed.unlink(missing_ok=True))[0])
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
    Replica(settings, rebuild=True).checkpointer.close()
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

    old.read_to(40).offer_until(lambda: old.stats.snapshot_error)
    assert "opened under other settings" in old.stats.snapshot_error
    assert old.checkpointer.replacement() is None
    old.stop()
    assert Replica(changed, rebuild=True).stop().model.learned == 4


@pytest.mark.parametrize(
    "change",
    [{"fields": MORE_FIELDS}, {"model": {"labels": ["ham", "spam", "poison", "new"]}}, {"event": {"no_label": ["x"]}}],
)
def test_in_a_rolling_update_each_replica_restarts_from_what_its_own_settings_counted(folder, change):
    store, labels = {**folder, "keep": 2}, {"model": {"labels": ["ham", "spam", "poison"]}}
    before, after = settings_for(store, **labels), settings_for(store, **labels | change)
    store_at(before, 4)
    Replica(after, "new").read_to(6).stop()
    store_at(before, 8, 10, 12)

    assert Replica(after).stop().restored.source.writer == "new"
    assert Replica(before).stop().model.learned == 12


def test_new_settings_start_from_the_snapshot_that_has_the_most_of_their_fields(folder):
    before, after = settings_for(folder), settings_for(folder, fields=MORE_FIELDS)
    Replica(after, "new").read_to(6).stop()
    store_at(before, 12)
    later = Replica(settings_for(folder, fields=MORE_FIELDS | {"size": "number"})).stop()
    assert later.restored.source.writer == "new"


@pytest.mark.parametrize(("remedy", "learned"), [("rebuild", 0), ("accept_gap", 20)])
def test_a_snapshot_of_other_topics_is_refused_with_the_remedies_for_a_move(settings, folder, remedy, learned):
    moved = settings_for(folder, kafka=KAFKA | {"labelled": ["elsewhere"]})
    with pytest.raises(SettingsError, match=r"(?s)counted labels.*kafka.group.*--rebuild.*--accept-gap"):
        Replica(moved)
    assert Replica(moved, **{remedy: True}).stop().model.learned == learned


def test_a_labelled_topic_may_be_added(settings, folder):
    assert Replica(settings_for(folder, kafka=KAFKA | {"labelled": ["more", "labels"]})).stop().model.learned == 20


def test_two_deployments_that_start_together_in_one_folder_say_so_and_keep_apart(folder):
    own, other = settings_for(folder), settings_for(folder, kafka=KAFKA | {"labelled": ["elsewhere"]})
    first, second = Replica(own).read_to(4), Replica(other).read_to(10)
    second.progress = Progress({"elsewhere": {0: 10}})
    first.stop()
    second.offer_until(lambda: second.stats.snapshot_error)
    assert "Another deployment" in second.stop().stats.snapshot_error
    assert Replica(own).stop().model.learned == 4
