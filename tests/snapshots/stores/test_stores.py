import os
import socket
import tempfile
from pathlib import Path

import numpy as np
import pytest

from streamnb.model.state import State
from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.format import PARTIAL, Snapshot
from streamnb.snapshots.offsets import NAME, Committed, SavedOffsets, load_offsets, save_offsets
from streamnb.snapshots.stores.location import open_store
from streamnb.snapshots.stores.s3 import STAGING_PREFIX
from streamnb.snapshots.stores.store import SnapshotDeleted, StoreUnavailable

SNAPSHOT = Snapshot(State({"learned": 3}, {"counts": np.arange(3.0)}))


def store_of(settings, group="filter", **changes):
    return open_store(SnapshotSettings(**settings | changes), group)


def test_a_store_lists_reads_and_deletes_what_was_written(anywhere):
    store = store_of(anywhere)
    assert store.sizes() == {}
    counts = np.arange(1_500_000.0)  # large enough for an upload in parts
    store.write("a", Snapshot(State({}, {"counts": counts})))
    assert store.sizes() == {"a": pytest.approx(counts.nbytes, abs=1000)}
    np.testing.assert_array_equal(store.read("a").state.arrays["counts"], counts)

    store.delete("a")
    store.delete("a")  # as a sibling might
    assert store.sizes() == {}
    with pytest.raises(SnapshotDeleted):
        store.read("a")


def test_each_group_has_its_own_snapshots_whatever_its_name(anywhere):
    groups = ["filter", "filter-2", "filter/2", "filter%2F2", "..", ".", "../out", "垃圾 邮件"]
    for number, group in enumerate(groups):
        store_of(anywhere, group).write(f"file-{number}", SNAPSHOT)
    assert [list(store_of(anywhere, group).sizes()) for group in groups] == [[f"file-{n}"] for n in range(len(groups))]
    assert not any(name.startswith("file-") for name in store_of(anywhere, None).sizes())


def test_a_location_that_is_not_a_folder_is_not_an_empty_store(folder):
    Path(folder["location"]).write_text("a file")
    with pytest.raises(StoreUnavailable, match=r"Cannot list snapshots in .*Not a directory"):
        store_of(folder).sizes()


def test_abandoned_partial_files_are_removed_and_fresh_ones_left(folder):
    store = store_of(folder)
    abandoned, fresh = (Path(store.location, PARTIAL + name) for name in ("abandoned", "fresh"))
    for partial in (abandoned, fresh):
        partial.mkdir(parents=True)
        (partial / "snapshot").write_bytes(b"half")
    os.utime(abandoned, (0, 0))
    store.write("a", SNAPSHOT)
    assert (abandoned.exists(), fresh.exists()) == (False, True)


def test_what_a_killed_upload_left_in_the_temporary_folder_is_removed(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, fresh, foreign = (
        tmp_path / name for name in (STAGING_PREFIX + "abandoned", STAGING_PREFIX + "fresh", "streamnb-x")
    )
    for each in (abandoned, fresh, foreign):
        each.mkdir()
    for old in (abandoned, foreign):
        os.utime(old, (0, 0))
    store_of(bucket).write("a", SNAPSHOT)
    assert set(tmp_path.iterdir()) == {fresh, foreign}


def test_a_server_that_is_down_is_not_an_empty_store(bucket):
    with socket.socket() as refusing:  # bound, so that the port is ours, but not listening
        refusing.bind(("127.0.0.1", 0))
        with pytest.raises(StoreUnavailable, match="Cannot list snapshots in s3://models/"):
            store_of(bucket, endpoint=f"http://127.0.0.1:{refusing.getsockname()[1]}").sizes()


def test_a_missing_bucket_is_not_an_empty_store(bucket):
    with pytest.raises(StoreUnavailable, match="NoSuchBucket"):
        store_of(bucket, location="s3://mistyped/prefix").sizes()


def test_a_wrong_key_is_named_as_the_cause_and_never_repeated(bucket):
    with pytest.raises(StoreUnavailable, match="SignatureDoesNotMatch") as refusal:
        store_of(bucket, secret_access_key="mistyped-secret").sizes()
    assert "mistyped-secret" not in str(refusal.value)


def test_the_usual_aws_variables_stand_in_for_the_settings(bucket, monkeypatch):
    store_of(bucket).write("a", SNAPSHOT)
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket["endpoint"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", bucket["access_key_id"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", bucket["secret_access_key"])
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert list(store_of(bucket, access_key_id=None, secret_access_key=None).sizes()) == ["a"]


def test_the_groups_offsets_are_kept_beside_its_snapshots(anywhere):
    store = open_store(SnapshotSettings(**anywhere), "filter")
    assert load_offsets(store) is None
    save_offsets(store, saved := SavedOffsets({"events": {0: Committed(7, "topic id")}}, {"predictions": {0: 9}}))
    assert load_offsets(store) == saved
    store.write_bytes(NAME, b'{"committed": ')
    assert load_offsets(store) is None
