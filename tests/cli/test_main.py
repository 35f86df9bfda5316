import subprocess
import sys
from pathlib import Path

import pytest

from streamnb.cli import COMMANDS


def imports(folder, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "streamnb", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_lists_every_command_and_imports_nothing_heavy(tmp_path):
    done, modules = imports(tmp_path, "--help")
    assert all(f"  {name} " in done.stdout for name in COMMANDS)
    assert {"typer"} == modules & {"typer", "numpy", "numba", "pydantic", "kafka", "rich"}


def test_a_settings_error_comes_before_numba_is_imported(tmp_path):
    (tmp_path / "streamnb.toml").write_text('[fields]\ntext = "text"\n[model]\nhalflife = 5')
    done, modules = imports(tmp_path, "replay", "-")
    assert (done.returncode, "half_life" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert "numba" not in modules


@pytest.mark.parametrize(
    "arguments", [["relpay"], ["replay"], ["replay", "absent.csv"], ["replay", "-", "-c", "absent"]]
)
def test_wrong_usage_exits_with_2(streamnb, arguments):
    Path("streamnb.toml").write_text('[fields]\ntext = "text"')
    assert streamnb(*arguments)[:2] == (2, "")


def test_compiling_is_announced_once_on_standard_error():
    script = """
import numba
from streamnb.cli.options import prepare_process
prepare_process()
for module in "elsewhere", "streamnb.one", "streamnb.two":
    function = lambda: 1
    function.__module__ = module
    numba.njit(function)()
    print(module, file=__import__("sys").stderr)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ["Compiling" in line for line in done.stderr.splitlines()] == [False, True, False, False]


def test_check_refuses_join_settings_that_the_join_would(streamnb):
    Path("streamnb.toml").write_text('[fields]\ntext = "text"\n[join]\nfeedback = ["verdicts"]\noutput = "labels"\n')
    done = streamnb("check")
    assert (done.status, "[kafka]" in done.err) == (2, True)
