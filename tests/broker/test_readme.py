"""The README's own commands, run as they are written, but for the broker's address."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.model.made_up import messages
from tests.programs import program

README = (Path(__file__).parent.parent.parent / "README.md").read_text()


def blocks(heading, language):
    section = README.split(f"## {heading}\n")[1].split("\n## ")[0]
    return "".join(re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL))


def follow(script, folder):
    """What the script prints. Whatever it leaves running is ended."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "STREAMNB_MONITORING__LISTEN": "127.0.0.1:0"}
    with (folder / "out").open("w") as out:
        shell = subprocess.Popen(["bash", "-ec", script], cwd=folder, env=environment, stdout=out, process_group=0)
    try:
        assert shell.wait(timeout=180) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "out").read_text()


def walk_through(brokers, folder):
    program("kcat")
    settings, script = (blocks("On Kafka", kind).replace("localhost:9092", brokers[0]) for kind in ("toml", "sh"))
    (folder / "streamnb.toml").write_text(settings)
    answer, shown = json.loads(follow(script, folder).splitlines()[-1]), json.loads(blocks("On Kafka", "json"))
    assert list(answer) == list(shown)
    assert [answer[key] for key in ("id", "label", "learned")] == [shown[key] for key in ("id", "label", "learned")]
    assert round(answer["confidence"], 2) == round(shown["confidence"], 2)


def test_the_kafka_walk_through_ends_in_the_prediction_that_it_shows(brokers, tmp_path):
    walk_through(brokers, tmp_path)


def test_a_spreadsheet_is_evaluated_in_two_commands(tmp_path):
    events = messages(500)
    with (tmp_path / "tickets.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(events[0]))
        table.writeheader()
        table.writerows(events)
    follow(blocks("On your own data", "sh"), tmp_path)
    answers = [json.loads(line) for line in (tmp_path / "predictions.jsonl").read_text().splitlines()]
    assert sum(answer["label"] == answer["actual"] for answer in answers) > 400
