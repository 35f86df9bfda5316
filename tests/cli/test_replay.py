import gzip
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from streamnb.settings.load import load_settings
from streamnb.snapshots import history
from tests.cli.running import write_events
from tests.wire.making import FIELDS, LABELLED

ASKED = {"id": "q", "text": "a prize"}
SETTINGS = FIELDS + '[model]\nmethod = "textbook"\nmemory = "8MiB"\n'
COMMAND = [sys.executable, "-m", "streamnb", "replay"]


@pytest.fixture(autouse=True)
def _settings(streamnb):
    Path("streamnb.toml").write_text(SETTINGS)


def test_files_of_each_kind_teach_one_model(streamnb):
    Path("first.gz").write_bytes(gzip.compress(Path(write_events(LABELLED[:2])).read_bytes()))
    Path("second.csv").write_text("Text;Label\nclaim your prize;spam\nsee you at lunch;ham\n")
    done = streamnb("replay", "first.gz", "second.csv", write_events(["", ASKED]))
    [answer], [clean] = done.answers, streamnb("replay", write_events([*LABELLED, ASKED], "all")).answers
    assert answer == {**clean, "source": {"topic": "events.jsonl", "partition": 0, "offset": 2}}
    assert (done.status, done.err) == (0, "Learned 4, predicted 1.\n")


def test_a_bad_line_is_reported_and_the_rest_go_on(streamnb):
    done = streamnb("replay", write_events([*LABELLED[:2], "{oops", {"\x1b[2J\u009b": 1}, *LABELLED[2:], ASKED]))
    first, second, summary = done.err.splitlines()
    assert (first.split(": ")[:2], second.split(": ")[:2]) == (
        ["events.jsonl:3", "malformed"],
        ["events.jsonl:4", "no_fields"],
    )
    assert second.isprintable()
    assert (done.status, done.answers[0]["learned"], summary) == (1, 4, "Learned 4, predicted 1, refused 2.")


def test_evaluate_predicts_each_event_before_learning_it(streamnb, monkeypatch):
    monkeypatch.setenv("STREAMNB_OUTPUT__TOP", "1")
    done = streamnb("replay", write_events(LABELLED), "--evaluate")
    assert [(a["learned"], a["label"], a["actual"]) for a in done.answers] == [
        (0, None, "spam"),
        (1, None, "ham"),
        (2, "spam", "spam"),
        (3, "ham", "ham"),
    ]
    assert len(done.answers[-1]["probabilities"]) == 2
    rows = [line.split() for line in done.err.splitlines()]
    assert "accuracy 50.00%" in done.err
    assert ["spam", "100.0%", "50.0%", "2", "0.750", "-", "-"] in rows
    assert ["0.5", "50.0%", "100.0%"] in rows


@pytest.mark.parametrize("classes", [2, 12])
def test_labels_in_the_report_stay_text(streamnb, classes):
    labels = ["[/bold]:smile:", "\x1b[2Jx", *map(str, range(classes - 2))]
    done = streamnb("replay", write_events({"text": "a", "label": label} for label in labels * 3), "--evaluate")
    assert ("[/bold]:smile:" in done.err, "\x1b" in done.err) == (True, False)
    assert ("Most often mistaken for" in done.err) == (classes > 2)


def test_a_custom_extractor_is_found_in_the_working_directory(streamnb):
    Path("my_replay_features.py").write_text("def ends(text):\n    return [text[-1]]")
    Path("streamnb.toml").write_text('[fields]\ntext = { kind = "custom", extractor = "my_replay_features:ends" }')
    assert streamnb("replay", write_events([*LABELLED * 5, {"text": "apple"}])).answers[0]["label"] == "spam"


def test_a_saved_model_is_resumed_and_tells_the_worker_where_to_start(streamnb):
    clean = streamnb("replay", write_events([*LABELLED, ASKED])).answers[0]
    assert not Path("snapshots").exists()
    assert streamnb("replay", write_events(LABELLED), "--save", "--until", "2024-05-01").status == 0
    [answer] = streamnb("replay", write_events([ASKED]), "--resume").answers
    assert (answer["learned"], answer["probabilities"]) == (4, clean["probabilities"])
    assert history.resume(load_settings(None)).progress.since == 1_714_521_600


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--resume"], 1, "no snapshot"),
        (["--until", "2024-05-01"], 2, "--save"),
        (["--save", "--until", "May"], 2, "not a time"),
        (["--save"], 1, "not saved"),
        ([], 0, "the model knows nothing"),
    ],
)
def test_what_cannot_work_is_explained_and_saves_nothing(streamnb, arguments, status, words):
    done = streamnb("replay", write_events([ASKED]), *arguments)
    assert (done.status, words in done.err, list(Path().glob("snapshots/**/*.*"))) == (status, True, [])


def test_a_half_life_by_time_needs_a_time_field(streamnb):
    Path("streamnb.toml").write_text(SETTINGS + 'half_life = "1d"')
    done = streamnb("replay", write_events(LABELLED))
    assert (done.status, "[event] time" in done.err) == (2, True)


def test_a_pipe_gets_each_answer_at_once_and_closing_it_is_quiet():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "-"], bufsize=0, **pipes) as process:
        for learned, example in enumerate(LABELLED, 1):
            process.stdin.write(f"{json.dumps(example)}\n{json.dumps(ASKED)}\n".encode())
            assert json.loads(process.stdout.readline())["learned"] == learned
        process.stdout.close()
        process.stdin.write(f"{json.dumps(ASKED)}\n".encode())
        assert [line for line in process.stderr if b"Compiling" not in line] == []


def test_a_terminal_shows_progress():
    screen, terminal = pty.openpty()
    command = [*COMMAND, write_events([*LABELLED, ASKED], "[bold].jsonl")]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(screen, 4096):
                shown += more
        assert json.loads(process.stdout.read())["label"] == "spam"
    os.close(screen)
    assert (b"[bold].jsonl" in shown, b"5 events" in shown) == (True, True)


def test_a_misspelt_field_or_threshold_is_pointed_out(streamnb):
    fields = '[fields]\ntext = "text"\ncontry = "category"\nuser.age = "number"\n'
    Path("streamnb.toml").write_text(fields + "[model]\nthresholds = { spma = 0.2, HAM = 0.9 }")
    done = streamnb("replay", write_events([*LABELLED, ASKED | {"country": "de", "user": {"age": 0}}]))
    assert done.status == 0
    assert done.err.splitlines()[1:] == [
        'No event had a value for "contry". Check its name in [fields].',
        'No event had the label "spma". Check its name in [model] thresholds.',
    ]


@pytest.mark.parametrize("until", ["2024", "202405"])
def test_a_bare_year_or_month_is_not_taken_for_seconds_into_1970(streamnb, until):
    done = streamnb("replay", write_events(LABELLED), "--save", "--until", until)
    assert (done.status, Path("snapshots").exists()) == (2, False)
