"""`streamnb replay --evaluate`, with its options."""

import csv
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.cli.running import write_events
from tests.evaluation.test_evaluator import with_a_rare_class
from tests.model.made_up import messages

TIMED = '[fields]\ntext = "text"\n[event]\ntime = "time"\n'


@pytest.fixture
def evaluate(streamnb):
    Path("streamnb.toml").write_text(TIMED)
    Path("other.toml").write_text('[fields]\ncolour = "category"\n')

    def run(events, *options):
        file = events if isinstance(events, str) else write_events(events)
        done = streamnb("replay", file, "--evaluate", "--report", "report.json", *options)
        return done, json.loads(Path("report.json").read_text())

    return run


def test_a_rare_class_leads_the_report_which_ends_with_its_setting(evaluate):
    events = [event | {"label": event["label"].replace("c1", 'a "rare" one')} for event in with_a_rare_class(8000)]
    done, report = evaluate(events)
    rare, lines = report["classes"]['a "rare" one'], done.err.splitlines()
    assert lines[3].startswith('a "rare" one (')
    assert f"precision {rare['precision']:.1%}, recall {rare['recall']:.1%}" in lines[3]
    assert tomllib.loads("\n".join(lines[-2:]))["model"]["thresholds"] == {
        'a "rare" one': rare["suggested"]["threshold"]
    }
    assert list(rare["thresholds"][0]) == ["threshold", "precision", "recall"]


def test_many_classes_are_ranked_by_their_mistakes_and_share_one_setting(evaluate):
    done, report = evaluate(messages(3000, 9))
    shown = [line.split()[0] for line in done.err.split("\n\n")[2].splitlines()[2:]]
    missed = [round(report["classes"][name]["events"] * (1 - report["classes"][name]["recall"])) for name in shown]
    assert (len(missed), missed) == (9, sorted(missed, reverse=True))
    assert done.err.endswith(f"min_confidence = {report['suggested']['threshold']}\n")


def test_other_settings_are_scored_on_the_same_events_even_from_a_pipe(evaluate):
    events = messages(400)
    alone, own = evaluate(events, "--delay", "10")
    other = evaluate(events, "--delay", "10", "-c", "other.toml")[1]
    done, both = evaluate(events, "--delay", "10", "--against", "other.toml")
    assert both == own | {"against": {key: value for key, value in other.items() if key != "warnings"}}
    assert done.out == alone.out
    assert ["Log", "loss", f"{own['log_loss']:.4f}", f"{other['log_loss']:.4f}"] in map(
        str.split, done.err.splitlines()
    )

    options = ["-", "--evaluate", "--delay", "10", "--against", "other.toml", "--report", "piped.json"]
    lines = Path("events.jsonl").read_bytes()
    subprocess.run([sys.executable, "-m", "streamnb", "replay", *options], input=lines, capture_output=True, check=True)
    assert json.loads(Path("piped.json").read_text()) == both


def test_a_table_gives_the_same_report_as_its_json(evaluate):
    events = [event | {"time": f"2024-05-{1 + n // 20:02} 10:00:00"} for n, event in enumerate(messages(400))]
    with Path("events.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(events[0]), delimiter=";")
        table.writeheader()
        table.writerows(events)
    done, report = evaluate("events.csv", "--delay", "1w")
    assert (report, report["warnings"]) == (evaluate(events, "--delay", "7d")[1], [])
    assert done.answers[-1]["learned"] == 13 * 20


def test_a_bad_line_is_reported_once_though_its_label_is_delayed(evaluate):
    done, report = evaluate([*messages(5), {"label": "c0"}, *messages(5, seed=1)], "--delay", "2")
    assert (done.status, done.err.count("events.jsonl:6:"), report["events"]) == (1, 1, 10)
    assert "Learned 10, predicted 10, refused 1." in done.err


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda events: sorted(events, key=lambda event: event["label"]), [], "sorted by label"),
        (lambda events: events[::-1], ["--delay", "1h"], "sort them by time"),
        (lambda events: [*events[1:], events[0]], ["--delay", "1h"], "the figures may be too good"),
        (lambda events: events, ["--delay", "300d"], "before any label was due"),
        (
            lambda events: [*events[1:], events[0] | {"time": "soon"}],
            ["--delay", "1h"],
            "1 labelled events had no time",
        ),
    ],
)
def test_events_that_make_the_figures_misleading_are_named(evaluate, change, options, words):
    events = [event | {"time": 1.7e9 + n * 600} for n, event in enumerate(messages(200))]
    done, report = evaluate(change(events), *options)
    assert (words in done.err, words in report["warnings"][0]) == (True, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--delay 5", "Add --evaluate"),
        ("--evaluate --delay soon", "is not a delay"),
        ("--evaluate --delay 1.5", "is not a delay"),
        ("--evaluate --delay 7d --against other.toml", "Set [event] time"),
        ("--evaluate --against missing.toml", "missing.toml"),
        ("--evaluate --against other.toml --resume", "Leave out --resume"),
        ("--evaluate --report events.jsonl", "would overwrite"),
        ("--evaluate --report streamnb.toml", "would overwrite"),
        ("--evaluate --report no/such/folder.json", "Cannot write the report"),
        ("--topic labels", "one source of events"),
    ],
)
def test_options_that_cannot_work_are_refused_before_any_event_is_read(streamnb, evaluate, options, words):
    done = streamnb("replay", write_events(messages(5)), *options.split())
    assert (done.status, done.out, words in done.err) == (2, "", True)
