import re
import resource
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from streamnb.snapshots import format
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.stores.store import StoreUnavailable
from tests.snapshots.replica import Replica, files_of, settings_for, store_at, truncate


def test_a_restart_goes_on_from_the_stored_model_and_offsets(anywhere):
    settings = settings_for(anywhere)
    first = Replica(settings)
    assert first.restored.first_start
    first.read_to(10).stop()

    second = Replica(settings)
    assert not second.restored.first_start
    assert (second.model.learned, second.progress) == (10, first.progress)
    assert second.read_to(20).stop().classes == {"ham": 10, "spam": 10}


def test_the_first_offer_is_stored_at_once_and_later_ones_when_due(folder):
    settings = settings_for({**folder, "every": "1h"})
    replica = Replica(settings).read_to(2)
    replica.offer_until(lambda: replica.stats.snapshot_time)
    replica.read_to(4).checkpointer.offer(replica.model, replica.progress)
    replica.checkpointer.close()
    assert [entry.learned for entry in Catalog.of(settings).entries()] == [2]


def test_nothing_is_written_while_nothing_changes_and_the_snapshot_counts_as_current(folder):
    settings = settings_for(folder)
    store_at(settings, 10)
    [path] = files_of(settings)
    written = path.stat().st_mtime_ns

    idle = Replica(settings, "two")
    idle.offer_until(lambda: idle.stats.snapshot_time >= idle.stats.started)
    idle.stop()
    assert (files_of(settings), path.stat().st_mtime_ns) == ([path], written)


def test_an_idle_worker_applies_retention(folder):
    settings = settings_for(folder)
    store_at(settings, 10, 20)
    for path in files_of(settings):
        path.rename(path.with_name(re.sub(r"\d{8}T", "20200101T", path.name)))
    idle = Replica(settings)
    idle.offer_until(lambda: len(files_of(settings)) == 1)
    assert idle.stop().model.learned == 20


def test_an_idle_worker_fills_a_store_that_was_emptied(folder):
    settings = settings_for(folder)
    store_at(settings, 10)
    idle = Replica(settings)
    files_of(settings)[0].unlink()
    idle.offer_until(lambda: files_of(settings))
    idle.stop()
    assert Replica(settings).stop().model.learned == 10


def test_replicas_share_a_location_and_the_furthest_one_is_restored(anywhere):
    settings = settings_for({**anywhere, "keep": 2})
    replicas = [Replica(settings, f"replica/{number}") for number in range(3)]
    for end in range(2, 12):
        for lead, replica in enumerate(replicas):
            replica.read_to(end + lead).checkpointer.offer(replica.model, replica.progress, final=True)
    for replica in reversed(replicas):  # the one furthest behind writes last
        assert replica.stop().stats.snapshot_failures == 0
    assert Replica(settings).stop().model.learned == 13
    assert len(Catalog.of(settings).entries()) <= 3


def test_snapshots_of_a_recreated_topic_outrank_those_with_higher_offsets(folder):
    settings = settings_for(folder)
    store_at(settings, 20)
    replica = Replica(settings)
    replica.progress = Progress({"labels": {0: 1}}, {"labels": "second-id"})
    replica.stop()
    assert Replica(settings).stop().progress == replica.progress


def test_damaged_files_do_not_push_good_ones_out(folder):
    settings = settings_for({**folder, "keep": 3})
    store_at(settings, 2, 18, 20)
    for path in files_of(settings)[:2]:
        truncate(path)
    store_at(settings_for({**folder, "keep": 2}), 4, 6)
    assert [entry.learned for entry in Catalog.of(settings).entries()] == [20, 18, 6, 4]


def test_a_full_disk_shows_in_logs_and_stats_until_there_is_space_again(folder):
    settings = settings_for(folder)
    store_at(settings, 10)
    before, limits = files_of(settings), resource.getrlimit(resource.RLIMIT_FSIZE)
    replica = Replica(settings).read_to(20)
    with capture_logs() as logs:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            replica.offer_until(lambda: replica.stats.snapshot_failures >= 2)
            error = replica.stats.snapshot_error
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        replica.offer_until(lambda: replica.stats.snapshot_error is None)
    replica.stop()

    assert "Cannot write snapshots" in error
    assert (logs[0]["log_level"], logs[0]["problem"]) == ("error", error)
    assert sorted(before[0].parent.iterdir(), reverse=True) == [files_of(settings)[0], *before]
    assert Replica(settings).stop().model.learned == 20


def test_a_store_that_goes_away_is_reported_and_used_again_when_it_returns(folder):
    settings, location = settings_for(folder), Path(folder["location"])
    replica = Replica(settings).read_to(10)
    location.write_text("in the way")
    replica.offer_until(lambda: replica.stats.snapshot_error)
    location.unlink()
    replica.offer_until(lambda: replica.stats.snapshot_error is None)
    assert replica.stop().stats.snapshot_failures > 0
    assert Replica(settings).stop().model.learned == 10


def test_a_worker_does_not_start_empty_when_the_store_cannot_be_reached(bucket):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        with pytest.raises(StoreUnavailable):
            Replica(settings_for({**bucket, "endpoint": f"http://127.0.0.1:{refusing.getsockname()[1]}"}))


def test_a_write_that_hangs_holds_up_neither_the_loop_nor_closing(folder, monkeypatch):
    writing, released = threading.Event(), threading.Event()
    monkeypatch.setattr(format, "write", lambda *_: (writing.set(), released.wait()))
    replica = Replica(settings_for(folder)).read_to(10)
    replica.offer_until(writing.is_set)

    replica.read_to(20).checkpointer.offer(replica.model, replica.progress, final=True)
    with capture_logs() as logs:
        replica.checkpointer.close(timeout=0.05)
    released.set()
    assert "Stopping without the last snapshot" in logs[0]["event"]
    replica.checkpointer.close()


def test_a_process_exits_cleanly_while_s3_never_answers():
    """The server answers the two listings of a first start, and then falls silent."""
    worker = """
import sys
from tests.snapshots.replica import Replica, settings_for
keys = {"access_key_id": "a", "secret_access_key": "b"}
replica = Replica(settings_for({"location": "s3://models", "endpoint": sys.argv[1], **keys}))
replica.checkpointer.offer(replica.model, replica.progress, final=True)
replica.checkpointer.close(timeout=0.2)
"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        command = [sys.executable, "-c", worker, f"http://127.0.0.1:{server.getsockname()[1]}"]
        with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
            for _ in range(2):
                with server.accept()[0] as request:
                    request.recv(65536)
                    request.sendall(b"HTTP/1.0 200 OK\r\n\r\n<ListBucketResult></ListBucketResult>")
            assert "Stopping without the last snapshot" in process.communicate(timeout=20)[0]
    assert process.returncode == 0
