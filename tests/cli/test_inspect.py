import json

import pytest
from streamnb.model.model import Model

from streamnb.snapshots import history
from tests.cli.stored import SETTINGS, Project
from tests.snapshots.replica import HAM, SPAM, files_of, teach, truncate


@pytest.fixture
def project(tmp_path, capsys):
    return Project(tmp_path, capsys, 10, 25)


def inspect(project, *arguments):
    return json.loads(project.run("inspect", "--json", *arguments).out)


def test_json_describes_the_newest_snapshot(project):
    report = inspect(project)
    assert (report["learned"], report["classes"]) == (25, {"ham": 10, "spam": 10, "poison": 5})
    assert report["offsets"] == {"labels": {"0": 25}}
    assert report["fields"].keys() == {"text", "total"}
    assert "prize" in [each["feature"] for each in report["telling"]["spam"]]
    assert 0 < report["memory_bytes"] < report["memory_limit"]


def test_the_table_shows_classes_fields_features_and_memory(project):
    printed = project.run("inspect").out
    for part in ("25 events in 3 classes", "of 512 MiB", "labels:0:25", "Weight", "40.0%", "text=prize"):
        assert part in printed


def test_a_snapshot_is_named_by_its_id_or_by_a_file_that_needs_no_settings(project):
    assert inspect(project, "0-10")["learned"] == 10
    project.file.unlink()
    assert inspect(project, files_of(project.settings)[1])["learned"] == 10


def test_a_snapshot_that_the_settings_no_longer_fit_can_still_be_inspected(project):
    project.file.write_text(SETTINGS.replace("[10, 100]", "[10, 50]"))
    assert inspect(project)["learned"] == 25


def test_a_damaged_newest_is_passed_over_unless_it_was_asked_for(project):
    truncate(newest := files_of(project.settings)[0])
    assert inspect(project)["snapshot"] == "0-10"
    for name in ("0-25", newest):
        assert "is damaged" in project.run("inspect", name, status=1).err


def test_nothing_to_inspect_is_an_error_that_says_why(tmp_path, capsys):
    project = Project(tmp_path, capsys)
    assert "There is no snapshot in" in project.run("inspect", status=1).err
    assert "No such file" in project.run("inspect", tmp_path / "absent", status=1).err
    assert "Is a directory" in project.run("inspect", tmp_path, status=1).err
    assert "not a streamnb snapshot" in project.run("inspect", project.file, status=1).err


def test_labels_reach_the_terminal_as_text(project):
    events = [{**HAM, "label": "[/red]:smile:"}, {**SPAM, "label": "\x1b[2Jgone"}]
    history.save(project.settings, teach(Model(project.settings.fields, project.settings.model), events))
    printed = project.run("inspect").out
    assert "[/red]:smile:" in printed
    assert r"\x1b[2Jgone" in printed
