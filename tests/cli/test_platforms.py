"""What can be checked of Windows without Windows."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from streamnb.cli import serving

# Windows lacks this module. These are what `check`, `init --topic` and `snapshots` import once they run.
IMPORT_WITHOUT_FCNTL = """
import sys
sys.modules["fcntl"] = None
import streamnb.kafka.sampling, streamnb.snapshots.rollback, streamnb.worker.checks
from streamnb.cli import main
main(sys.argv[1:])
"""


@pytest.mark.parametrize("command", ["run", "join", "demo"])
def test_on_windows_a_long_running_command_says_so_in_one_line(streamnb, monkeypatch, command):
    monkeypatch.setattr(serving, "sys", SimpleNamespace(platform="win32"))

    done = streamnb(command)

    assert (done.status, done.out, done.err.count("\n")) == (1, "", 1)
    assert f"`streamnb {command}` does not run on Windows" in done.err


@pytest.mark.parametrize("arguments", [["check"], ["snapshots", "list"]], ids=" ".join)
def test_the_other_commands_need_no_posix_file_locks(tmp_path, arguments):
    (tmp_path / "streamnb.toml").write_text('[fields]\ntext = "text"\n')

    command = [sys.executable, "-c", IMPORT_WITHOUT_FCNTL, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
