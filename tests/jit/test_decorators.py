import os
import pickle
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numba
import pytest

from streamnb.jit import decorators


@pytest.mark.parametrize(
    ("compiled", "edited", "is_recompiled"),
    [
        ("model.kernel", "limits", True),
        ("model.kernel", "model.weighted.evidence", True),
        ("features.dict_filler", "jit.cpython", True),
        ("wire.encode.predictions", "model.batch", True),
        ("kafka.batches.encode", "varints", True),
        ("model.kernel", "model.model", False),
    ],
)
def test_a_kernel_is_recompiled_when_a_file_that_it_is_built_from_changes(monkeypatch, compiled, edited, is_recompiled):
    stamp, source = decorators._stamp.__wrapped__, decorators._source
    before = stamp(f"streamnb.{compiled}")
    monkeypatch.setattr(decorators, "_source", lambda name: source(name) + "\n" * (name == f"streamnb.{edited}"))
    assert (stamp(f"streamnb.{compiled}") != before) == is_recompiled


def test_what_another_release_left_in_the_cache_is_never_opened(tmp_path):
    package = shutil.copytree(
        Path(decorators.__file__).parents[1], tmp_path / "streamnb", ignore=lambda *_: ["__pycache__"]
    )
    script = "from streamnb.features.id_hashes import digests; digests(['a'])"
    run = partial(subprocess.run, [sys.executable, "-c", script], cwd=tmp_path, check=True)
    run(env=(environment := os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}))

    (index,) = (tmp_path / "cache").rglob("*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"cstreamnb.jit.decorators\nRenamedSince\n.")
    with (package / "features" / "hashing.py").open("a") as source:
        source.write("# as the next release has it\n")
    run(env=environment)
    assert len(list((tmp_path / "cache").rglob("*.nbi"))) == 2
