"""The parts of the image that can run without a Docker engine."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_build_compiles_every_kernel():
    script = [sys.executable, "deploy/compile_kernels.py"]
    done = subprocess.run(script, cwd=ROOT, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [], "Reach these kernels from deploy/compile_kernels.py."


def test_the_entry_point_copies_the_kernels_to_a_writable_cache_and_runs_the_command(tmp_path):
    (tmp_path / "built/model").mkdir(parents=True)
    (tmp_path / "built/model/loop.nbi").touch()
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "BUILT_KERNELS": tmp_path / "built",
        "NUMBA_CACHE_DIR": tmp_path / "cache",
    }
    printed = subprocess.check_output([ROOT / "deploy/entrypoint.sh", "--version"], env=environment, text=True)
    assert printed.startswith("streamnb ")
    assert (tmp_path / "cache/model/loop.nbi").exists()


def test_the_build_context_holds_what_the_dockerfile_copies_and_nothing_else():
    copies = re.findall(r"^COPY (?!--from)(?:--\S+ )?(.+) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)
    sources = {source for copy in copies for source in copy.split()}
    assert all((ROOT / source).exists() for source in sources)
    assert set(re.findall(r"^!(.+?)/?$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == sources
