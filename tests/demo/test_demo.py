import json
import re
import subprocess
import sys

import pytest

from streamnb.cli import main
from streamnb.demo.tickets import tickets


def demo(folder, *arguments):
    command = [sys.executable, "-m", "streamnb", "demo", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_needs_nothing_and_its_accuracy_climbs(tmp_path):
    shown = demo(tmp_path)

    accuracies = [int(figure) for figure in re.findall(r"[#.]{20} +(\d+)%", shown)]
    assert accuracies[0] == 0
    assert accuracies[-1] > 85
    assert "1,030 predictions" in shown
    assert "moved from delivery to repairs" in shown
    assert list(tmp_path.iterdir()) == []


def test_the_demo_finds_the_fields_of_a_file_and_prints_its_words_as_text(tmp_path):
    events = [event | {"text": f"\x1b[2J[bold] {event['text']}"} for event in tickets(100)]
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events) + "{broken\n")

    shown = demo(tmp_path, "--events", "events.jsonl")

    assert "100 predictions" in shown
    assert "1 of the events could not be used" in shown
    assert "\\x1b[2J[bold]" in shown


def test_without_its_extra_the_demo_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(SystemExit, match="1"):
        main(["demo"])
    assert "demo extra" in capsys.readouterr().err


def test_the_demo_plays_a_table_under_settings_that_name_an_envelope(tmp_path):
    (tmp_path / "streamnb.toml").write_text('[fields]\ntext = "text"\n[event]\nroot = "payload.after"')
    (tmp_path / "events.csv").write_text("text,label\n" + "free prize,spam\nlunch at noon,ham\n" * 8)

    assert "16 predictions, 50.0% right" in demo(tmp_path, "--events", "events.csv")
