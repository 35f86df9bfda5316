import os
import re
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings

from streamnb.cli import main
from tests.cli.running import Done

# Set before numba is imported, and inherited by every process that a test starts.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parent.parent / ".local" / "checked-kernels"))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def streamnb(tmp_path, monkeypatch, capfd):
    """The command, in an empty folder and inside the test's process, where the kernels are already loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that what the command adds is taken back

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        out, err = capfd.readouterr()
        return Done(ended.value.code, out, re.sub("Compiling kernels.*\n", "", err))  # it may fall to any test

    yield run
    structlog.reset_defaults()
