import json

import pytest

from streamnb.snapshots.history import resume, save
from tests.cli.stored import stored_at
from tests.snapshots.replica import Replica, files_of

OFFLINE = "snapshots", "rollback", "--accept-gap"  # it asks no broker


@pytest.fixture
def settings(streamnb, capfd):
    settings = stored_at(10, 20, 40)
    capfd.readouterr()
    return settings


def test_list_shows_the_newest_first(streamnb, settings):
    rows = [line.split() for line in streamnb("snapshots", "list").out.splitlines()[1:]]
    assert [(row[0], row[3]) for row in rows] == [("0-40", "40"), ("0-20", "20"), ("0-10", "10")]
    listed = json.loads(streamnb("snapshots", "list", "--json").out)
    assert {each["name"]: each["size"] for each in listed} == {at.name: at.stat().st_size for at in files_of(settings)}


def test_an_empty_list_says_where_it_looked(streamnb):
    stored_at()
    done = streamnb("snapshots", "list")
    assert (done.status, done.out) == (0, "")
    assert "There is no snapshot in snapshots/filter." in done.err


def test_rollback_takes_the_bad_labels_out_and_says_what_it_did(streamnb, settings):
    printed = streamnb(*OFFLINE, "--skip", "labels:0:20-28", "--skip", "labels:0:29").out
    assert "Rolled back to snapshot 0-20, with 20 events learned. It is now snapshot 1-20." in printed
    assert "except labels:0:20-28, labels:0:29-29" in printed
    assert Replica(settings).read_to(50).stop().classes == {"ham": 20, "spam": 20}


def test_a_dry_run_changes_nothing(streamnb, settings):
    before = files_of(settings)
    assert "Would roll back to snapshot 0-10" in streamnb(*OFFLINE, "--to", "0-10", "--dry-run").out
    assert files_of(settings) == before


@pytest.mark.parametrize("target", [["--to", "start"], ["--skip", "labels:0:30-35"]])
def test_a_rollback_drops_events_from_files_only_when_told_to(streamnb, settings, target):
    save(settings, (resumed := resume(settings)).model, resumed=resumed)
    before = files_of(settings)
    done = streamnb("snapshots", "rollback", *target)
    assert "replay --save`, which this rollback would lose" in done.err
    assert (done.status, files_of(settings)) == (1, before)
    assert streamnb(*OFFLINE, *target).status == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "nothing to roll back to"),
        (["--to", "7-7"], "There is no snapshot 7-7"),
        (["--skip", "labels:20-29"], "not a range of offsets"),
        (["--skip", "labels:0:29-20"], "not a range of offsets"),
    ],
)
def test_wrong_usage_is_explained_and_changes_nothing(streamnb, settings, arguments, complaint):
    before = files_of(settings)
    done = streamnb("snapshots", "rollback", *arguments)
    assert complaint in done.err
    assert (done.status, files_of(settings)) == (2, before)
