import json

import pytest

from tests.cli.stored import Project
from tests.snapshots.replica import Replica, files_of


@pytest.fixture
def project(tmp_path, capsys):
    return Project(tmp_path, capsys, 10, 20, 40)


def test_list_shows_the_newest_first(project):
    rows = [line.split() for line in project.run("snapshots", "list").out.splitlines()[1:]]
    assert [(row[0], row[3]) for row in rows] == [("0-40", "40"), ("0-20", "20"), ("0-10", "10")]
    listed = json.loads(project.run("snapshots", "list", "--json").out)
    assert [(each["name"], each["size"]) for each in listed] == [
        (path.name, path.stat().st_size) for path in files_of(project.settings)
    ]


def test_an_empty_list_says_where_it_looked(tmp_path, capsys):
    printed = Project(tmp_path, capsys).run("snapshots", "list")
    assert printed.out == ""
    assert f"There is no snapshot in {tmp_path}/snapshots" in printed.err


def test_rollback_takes_the_bad_labels_out_and_says_what_it_did(project):
    printed = project.run("snapshots", "rollback", "--skip", "labels:0:20-28", "--skip", "labels:0:29").out
    assert "Rolled back to snapshot 0-20, with 20 events learned. It is now snapshot 1-20." in printed
    assert "except labels:0:20-28, labels:0:29-29" in printed
    assert Replica(project.settings).read_to(50).stop().classes == {"ham": 20, "spam": 20}


def test_a_dry_run_changes_nothing(project):
    before = files_of(project.settings)
    assert "Would roll back to snapshot 0-10" in project.run("snapshots", "rollback", "--to", "0-10", "--dry-run").out
    assert files_of(project.settings) == before


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "nothing to roll back to"),
        (["--to", "7-7"], "There is no snapshot 7-7"),
        (["--skip", "labels:20-29"], "not a range of offsets"),
        (["--skip", "labels:0:29-20"], "not a range of offsets"),
    ],
)
def test_wrong_usage_is_explained_and_changes_nothing(project, arguments, complaint):
    before = files_of(project.settings)
    assert complaint in project.run("snapshots", "rollback", *arguments, status=2).err
    assert files_of(project.settings) == before
