"""Runs the command inside the test's process, where the kernels are already loaded."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest
import structlog

from streamnb.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def answers(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def streamnb(tmp_path, monkeypatch, capfd):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that what the command adds is taken back

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        out, err = capfd.readouterr()
        return Done(ended.value.code, out, re.sub("Compiling kernels.*\n", "", err))  # it may fall to any test

    yield run
    structlog.reset_defaults()


def write_events(events, name="events.jsonl"):
    Path(name).write_text("".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in events))
    return name
