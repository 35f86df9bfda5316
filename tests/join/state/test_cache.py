import shutil
from contextlib import closing

import pytest

from streamnb.errors import StreamNBError
from streamnb.join.messages import JoinState
from streamnb.join.rules import JoinRules
from streamnb.join.state.cache import READ_BYTES, WAITING, Checkpoint, StateCache
from tests.join.messages import event, feedback

RULES = JoinRules(keep=100, default_label="ham", default_after=10)
CHECKPOINT = Checkpoint("topic-id", 7, 1.5)


@pytest.fixture
def store(tmp_path):
    with closing(StateCache(tmp_path / "cache", RULES)) as opened:
        yield opened


def change(store, checkpoint=None, **entries):
    changes = {id.encode(): entry for id, entry in entries.items()}
    store.apply(changes, store.get(changes), checkpoint)


def test_entries_and_their_checkpoint_outlast_the_process_in_a_private_folder(store, tmp_path):
    change(store, CHECKPOINT, a=JoinState(event(), feedback("spam"), "spam"), b=JoinState(event()))
    change(store, b=None)
    store.close()
    with closing(StateCache(tmp_path / "cache", RULES)) as again:
        assert again.get([b"a", b"b"]) == {b"a": JoinState(event(), feedback("spam"), "spam"), b"b": None}
        assert again.read_checkpoint() == CHECKPOINT
    assert (tmp_path / "cache").stat().st_mode & 0o777 == 0o700


def test_what_waits_is_counted_as_it_changes_and_is_known_on_reopening(store, tmp_path):
    change(store, a=JoinState(event()), b=JoinState(event()), c=JoinState(None, feedback("spam")))
    change(store, defaulted=JoinState(event(), None, "ham"), withdrawn=JoinState(None, feedback(None)))
    assert store.waiting == (2, 1)
    change(store, a=JoinState(event(), feedback("spam"), "spam"), b=JoinState(event(1)), d=None)
    store.close()
    with closing(StateCache(tmp_path / "cache", RULES)) as again:
        assert again.waiting == (1, 1)
        change(again, c=None)
        assert again.waiting == (1, 0)
        again.clear()
        assert again.waiting == (0, 0)


def test_a_cache_that_never_counted_what_waits_is_not_trusted(store):
    change(store, CHECKPOINT, a=JoinState(event()))
    store._db.delete(WAITING)
    assert store.read_checkpoint() is None


def test_a_reopened_cache_keeps_its_filters_and_its_share_of_memory(store, tmp_path):
    store.close()
    with closing(StateCache(tmp_path / "cache", RULES)) as again:
        change(again, a=JoinState(event()))
        again._db.flush()
        assert again._db.property_int_value("rocksdb.block-cache-capacity") == READ_BYTES
        assert "filter block size=0;" not in again._db.property_value("rocksdb.aggregated-table-properties")


def test_a_crash_never_leaves_a_checkpoint_without_its_entries(store, tmp_path):
    change(store, CHECKPOINT, a=JoinState(event()))
    shutil.copytree(tmp_path / "cache", tmp_path / "as-killed")
    with closing(StateCache(tmp_path / "as-killed", RULES)) as found:
        assert (found.read_checkpoint(), found.get([b"a"])[b"a"]) in [(None, None), (CHECKPOINT, JoinState(event()))]


def test_an_id_is_due_at_its_default_and_at_its_expiry_and_not_a_millisecond_sooner(store):
    change(store, waiting=JoinState(event(5)), early=JoinState(None, feedback("spam", 1)))
    assert [list(store.due(watermark)) for watermark in (0, 14, 15)] == [[], [], [b"waiting"]]
    change(store, waiting=JoinState(event(5), None, "ham"))
    assert [list(store.due(watermark)) for watermark in (100, 101, 105)] == [[], [b"early"], [b"early", b"waiting"]]
    change(store, waiting=None, early=JoinState(event(90), feedback("spam", 1), "spam"))
    assert [list(store.due(watermark)) for watermark in (189, 190)] == [[], [b"early"]]


def test_an_old_event_is_due_although_newer_ones_were_looked_at_before(store):
    assert list(store.due(60)) == []
    change(store, new=JoinState(event(50)))
    assert list(store.due(60)) == [b"new"]
    change(store, old=JoinState(event(1, arrived=60)))
    assert list(store.due(60)) == [b"old", b"new"]


def test_a_cache_that_was_indexed_without_a_default_is_not_trusted_with_one(tmp_path):
    with closing(StateCache(tmp_path, JoinRules(keep=100))) as store:
        change(store, CHECKPOINT, a=JoinState(event()))
    with closing(StateCache(tmp_path, RULES)) as store:
        assert store.read_checkpoint() is None


@pytest.mark.parametrize(
    ("start", "end", "trusted"),
    [
        (0, Checkpoint("topic-id", 9, 11.0), True),
        (7, CHECKPOINT, True),
        (0, Checkpoint("topic-id", 9, 11.5), False),
        (0, Checkpoint("another-id", 9, 2.0), False),
        (0, Checkpoint("topic-id", 6, 2.0), False),
        (8, Checkpoint("topic-id", 9, 2.0), False),
    ],
)
def test_a_cache_is_trusted_only_while_its_changelog_has_all_that_it_missed(start, end, trusted):
    assert CHECKPOINT.can_catch_up_to(end, start, trusted_for=10) == trusted


def test_a_damaged_cache_starts_empty(store, tmp_path):
    change(store, CHECKPOINT, a=JoinState(event()))
    store.close()
    for table in (tmp_path / "cache").glob("*.sst"):
        table.write_bytes(b"rubbish")
    with closing(StateCache(tmp_path / "cache", RULES)) as again:
        assert (again.read_checkpoint(), again.get([b"a"])) == (None, {b"a": None})


def test_a_folder_that_cannot_be_made_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StreamNBError, match=r"Set \[join\] cache"):
        StateCache(tmp_path / "file" / "cache", RULES)
