import json
from pathlib import Path

import pytest

from streamnb.model.model import Model
from streamnb.snapshots import history
from tests.cli.running import write_events
from tests.cli.stored import SETTINGS, stored_at
from tests.model.made_up import messages
from tests.snapshots.replica import HAM, SPAM, files_of, teach, truncate


@pytest.fixture
def settings(streamnb, capfd):
    settings = stored_at(10, 25)
    capfd.readouterr()
    return settings


@pytest.fixture
def inspect(streamnb, settings):
    return lambda *arguments: json.loads(streamnb("inspect", "--json", *map(str, arguments)).out)


def test_json_describes_the_newest_snapshot(inspect):
    report = inspect()
    assert (report["learned"], report["classes"]) == (25, {"ham": 10, "spam": 10, "poison": 5})
    assert report["offsets"] == {"labels": {"0": 25}}
    assert report["fields"].keys() == {"text", "total"}
    assert "prize" in [each["feature"] for each in report["telling"]["spam"]]
    assert 0 < report["memory_bytes"] < report["memory_limit"]


def test_the_table_shows_classes_fields_features_and_memory(streamnb, settings):
    printed = streamnb("inspect").out
    for part in ("25 events in 3 classes", "of 512 MiB", "labels:0:25", "Weight", "40.0%", "text=prize"):
        assert part in printed


def test_a_weight_that_too_few_events_cannot_show_is_not_printed_as_zero(streamnb, settings):
    events = [{"text": "lunch today", "label": "ham"}, {"text": "win prizes", "label": "spam"}]
    history.save(settings, teach(Model(settings.fields, settings.model), events))
    printed = streamnb("inspect").out
    assert ["text", "unknown"] in [line.split() for line in printed.splitlines()]
    assert "A weight can be measured once" in printed


def test_a_snapshot_is_named_by_its_id_or_by_a_file_that_needs_no_settings(inspect, settings):
    assert inspect("0-10")["learned"] == 10
    Path("streamnb.toml").unlink()
    assert inspect(files_of(settings)[1])["learned"] == 10


def test_a_snapshot_that_the_settings_no_longer_fit_can_still_be_inspected(inspect):
    Path("streamnb.toml").write_text(SETTINGS.replace("[10, 100]", "[10, 50]"))
    assert inspect()["learned"] == 25


def test_a_damaged_newest_is_passed_over_unless_it_was_asked_for(streamnb, inspect, settings):
    truncate(newest := files_of(settings)[0])
    assert inspect()["snapshot"] == "0-10"
    for name in ("0-25", str(newest)):
        done = streamnb("inspect", name)
        assert (done.status, done.out) == (1, "")
        assert "is damaged" in done.err


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ([], "There is no snapshot in snapshots/filter."),
        (["absent"], "No such file"),
        (["."], "Is a directory"),
        (["streamnb.toml"], "not a streamnb snapshot"),
    ],
)
def test_nothing_to_inspect_is_an_error_that_says_why(streamnb, arguments, why):
    stored_at()
    done = streamnb("inspect", *arguments)
    assert done.status == 1
    assert why in done.err


def test_labels_reach_the_terminal_as_text(streamnb, settings):
    events = [{**HAM, "label": "[/red]:smile:"}, {**SPAM, "label": "\x1b[2Jgone"}]
    history.save(settings, teach(Model(settings.fields, settings.model), events))
    printed = streamnb("inspect").out
    assert "[/red]:smile:" in printed
    assert r"\x1b[2Jgone" in printed


def test_served_quality_and_the_estimate_are_shown_apart(streamnb):
    Path("streamnb.toml").write_text('[fields]\ntext = "text"')
    events = messages(300)
    for event in events[:100]:
        event["prediction"] = "c0"
    assert streamnb("replay", write_events(events), "--evaluate", "--save").status == 0
    quality, shown = json.loads(streamnb("inspect", "--json").out)["quality"], streamnb("inspect").out
    right = sum(event["label"] == "c0" for event in events[:100])
    assert quality["served"]["classes"]["c0"] == {
        "precision": right / 100,
        "recall": 1,
        "events": right,
        "answers": 100,
    }
    assert (quality["served"]["events"], quality["estimated"]["events"]) == (100, 200)
    assert f"Served quality, of the latest 100 answers that have a label: accuracy {right}.00%" in shown
    assert "Estimated quality, from 200 events" in shown
