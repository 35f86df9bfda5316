import json
import os
import pickle
import stat
import subprocess
import sys

import numpy as np
import pytest
from safetensors import safe_open

from streamnb import Classifier
from streamnb.model.model import Model
from streamnb.model.state import State
from streamnb.snapshots import format
from streamnb.snapshots.format import Damaged, Snapshot, TooNew
from tests.model.made_up import batch_of, counts
from tests.snapshots import golden
from tests.waiting import eventually

ARRAYS = {
    "counts": np.arange(6.0).reshape(2, 3),
    "strided": np.arange(10, dtype=np.int32)[::3],
    "transposed": np.arange(6, dtype=np.uint16).reshape(2, 3).T,
    "empty": np.empty((0, 4), np.int64),
    "flags": np.array([True, False]),
}
SMALL = Snapshot(State({"learned": 2, "labels": ["naïve", "垃圾"]}, ARRAYS), golden.PROGRESS, golden.GENERATION)


@pytest.fixture
def path(tmp_path):
    format.write(tmp_path / "model", SMALL)
    return tmp_path / "model"


def test_a_snapshot_reads_back_as_it_was_written(path):
    read = format.read(path)
    assert (read.state.meta, read.progress, read.generation) == (SMALL.state.meta, SMALL.progress, SMALL.generation)
    assert read.state.arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(read.state.arrays[name], array, strict=True)


def test_only_its_owner_can_read_a_snapshot_whatever_the_umask(path):
    umask = os.umask(0)
    try:
        format.write(path, SMALL)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_a_file_cut_anywhere_is_damaged(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(Damaged):
            format.read(path)


def test_any_flipped_bit_is_damage_and_never_a_newer_version(path):
    whole = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for at, byte in enumerate(whole):
            for bit in range(8):
                os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), at)
                with pytest.raises(Damaged):
                    format.read(path)
            os.pwrite(file.fileno(), bytes([byte]), at)


def test_a_pickle_is_not_a_snapshot(path):
    path.write_bytes(pickle.dumps(ARRAYS))
    with pytest.raises(Damaged, match="not a streamnb snapshot"):
        format.read(path)


def test_a_newer_version_is_refused_with_its_remedy(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(format, "VERSION", 99)
        format.write(path, SMALL)
    with pytest.raises(TooNew, match=r"version 99.*\nUpgrade streamnb"):
        format.read(path)


def test_a_writer_killed_at_work_leaves_the_file_whole(path):
    rewrite = """
import sys, pathlib, numpy
from streamnb.snapshots.format import Snapshot, State, write
while True:
    write(pathlib.Path(sys.argv[1]), Snapshot(State({"learned": 2}, {"counts": numpy.ones(4_000_000)})))
"""
    writer = subprocess.Popen([sys.executable, "-c", rewrite, path])
    try:
        eventually(lambda: list(path.parent.glob(f"{format.PARTIAL}*/*")), ignoring=FileNotFoundError)
    finally:
        writer.kill()
        writer.wait()
    assert format.read(path).state.meta["learned"] == 2


@pytest.mark.parametrize("version", range(1, format.VERSION + 1))
def test_the_golden_file_of_every_version_predicts_and_learns_like_a_new_model(version):
    snapshot = format.read(golden.FOLDER / f"golden-{version}.safetensors")
    assert (snapshot.progress, snapshot.generation) == (golden.PROGRESS, golden.GENERATION)

    old, new = Model.restore(snapshot.state, golden.SETTINGS.fields, golden.SETTINGS.model), golden.taught_model()
    assert old.summary().classes == {"ham": 40, "spam": 20}
    questions = [{"text": "free lunch 中奖"}, {"country": "jp", "total": 300}, *golden.EVENTS[:6]]
    batch = batch_of(questions + golden.EVENTS + questions, [None] * 8 + golden.LABELS + [None] * 8)
    answers, expected = old.process(batch), new.process(batch)
    np.testing.assert_allclose(answers.ranked["probability"], expected.ranked["probability"], atol=1e-6)
    assert [answers.labels[winner] for winner in answers.predictions["winner"][2:8]] == golden.LABELS[:6]


@pytest.mark.parametrize("version", range(1, format.VERSION + 1))
def test_the_golden_file_of_every_version_opens_whole_and_takes_corrections(version):
    old, new = Classifier.load(golden.FOLDER / f"golden-{version}.safetensors"), Classifier(golden.FIELDS)
    new.learn_many(golden.EVENTS, golden.LABELS)
    assert counts(old) == counts(new)

    for classifier in (old, new):
        classifier.learn(golden.EVENTS[0], "spam", previous_label="ham")
        classifier.learn_many([{"id": "new", "text": "quixotic lunch", "label": label} for label in ("spam", "ham")])
    assert old.summary().classes == {"ham": 40, "spam": 21}
    assert counts(old) == counts(new)


def test_an_event_from_before_ids_were_recorded_is_corrected_once_however_often_that_is_sent():
    classifier = Classifier.load(golden.FOLDER / "golden-1.safetensors")
    classifier.learn_many([golden.EVENTS[0] | {"id": "m-0", "label": "spam", "previous_label": "ham"}] * 3)
    assert classifier.summary().classes == {"ham": 39, "spam": 21}


def test_a_snapshot_has_the_keys_and_types_of_the_golden_file_of_its_version(tmp_path):
    def layout(path):
        with safe_open(path, "np") as file:
            document, arrays = json.loads(file.metadata()["streamnb"]), file.get_tensors()
        parts = document, document["model"], document["model"]["clock"], document["progress"], document["generation"]
        return list(map(set, parts)), {name: (array.dtype, array.ndim) for name, array in arrays.items()}

    format.write(tmp_path / "new", Snapshot(golden.taught_model().state(), golden.PROGRESS, golden.GENERATION))
    assert layout(tmp_path / "new") == layout(golden.FOLDER / f"golden-{format.VERSION}.safetensors")
