"""Finds and runs the outside programs that tests drive. `.ci/tools` installs them."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest


def program(name):
    if path := shutil.which(name):
        return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f'{name} is not on PATH. Install it with: PATH="$(.ci/tools):$PATH"')


def output_of(name, *arguments, stdin=None):
    done = subprocess.run([program(name), *arguments], input=stdin, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(name, *arguments, log):
    with log.open("wb") as file:
        process = subprocess.Popen([program(name), *arguments], stdout=file, stderr=file, cwd=log.parent)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
