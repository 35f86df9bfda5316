"""Text fields with `embed`, on a real model."""

import shutil
import sys

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from streamnb import Classifier
from streamnb.encoder import NETWORK, TOKENIZER, Encoder
from streamnb.errors import SettingsError
from streamnb.model.compatibility import Mismatch
from streamnb.settings.load import load_settings
from tests.embedding import EMBEDDED, MODEL, REWORDED, TAUGHT
from tests.model.made_up import TEXT, accuracy, batch_of, chances, trained
from tests.model.test_memory import reopened


@pytest.fixture(scope="module")
def classifier():
    return trained(EMBEDDED, TAUGHT)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "minilm" / "onnx").mkdir(parents=True)
    (tmp_path / "minilm" / NETWORK).symlink_to(hf_hub_download(MODEL, NETWORK))
    shutil.copy(hf_hub_download(MODEL, TOKENIZER), tmp_path / "minilm" / TOKENIZER)
    return tmp_path / "minilm"


def test_other_words_for_the_same_thing_are_understood(classifier):
    assert accuracy(classifier, REWORDED) == 1 > accuracy(trained(TEXT, TAUGHT), REWORDED)
    assert classifier.predict(REWORDED[0], explain=1).because[0][:2] == ("text", "its vector")


def test_a_texts_vector_does_not_depend_on_its_batch():
    encoder, texts = Encoder(MODEL), ["", "half an emoji \ud83d", "word " * 50_000, *(each["text"] for each in TAUGHT)]
    together = encoder.encode(texts)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(together, np.concatenate([encoder.encode([text]) for text in texts]), atol=1e-5)


def test_a_retraction_takes_the_vector_out_of_the_model(classifier):
    other, secret = trained(EMBEDDED, TAUGHT), {"id": 7, "text": "my passport was in that box"}
    other.learn(secret, "login")
    other.learn(secret, previous_label="login")
    assert len(other._model.state().arrays["sample.vectors"]) == len(TAUGHT)
    assert chances(other, REWORDED, "login") == pytest.approx(chances(classifier, REWORDED, "login"), abs=1e-4)


def test_labelled_events_that_are_only_checked_are_not_embedded(classifier, monkeypatch):
    embedded, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts: embedded.extend(texts) or encode(self, texts))
    classifier._model.process(batch_of(REWORDED, ["login", None, "login"]), learn=False)
    assert embedded == [REWORDED[1]["text"]]


def test_a_snapshot_goes_on_with_the_same_model_from_a_folder(classifier, folder, tmp_path):
    (tmp_path / "streamnb.toml").write_text('[fields]\ntext = { kind = "text", embed = "minilm" }\n')
    moved = reopened(classifier, load_settings(tmp_path / "streamnb.toml").fields)
    moved.save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved")
    assert chances(loaded, REWORDED, "login").tolist() == chances(classifier, REWORDED, "login").tolist()


def test_a_changed_model_is_refused_before_anything_is_learned(classifier, folder, tmp_path):
    fields = {"text": {"kind": "text", "embed": str(folder)}}
    trained(fields, TAUGHT).save(tmp_path / "saved")
    with (folder / TOKENIZER).open("a") as file:
        file.write("\n")
    with pytest.raises(SettingsError, match="was embedded by a model with the digest"):
        Classifier.load(tmp_path / "saved")
    with pytest.raises(Mismatch, match="was embedded by a model with the digest"):
        reopened(classifier, fields | {"other": "category"})


def test_turning_embed_on_needs_a_recount():
    with pytest.raises(Mismatch, match="was counted with embed false"):
        reopened(trained(TEXT, TAUGHT), EMBEDDED)


def test_a_missing_model_or_package_is_an_error_that_names_the_remedy(tmp_path, folder, monkeypatch):
    with pytest.raises(SettingsError, match=r"(?s)cannot be loaded.*onnx/model\.onnx and tokenizer\.json"):
        Classifier({"text": {"kind": "text", "embed": str(tmp_path / "absent")}})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SettingsError, match=r"(?s)needs the package onnxruntime.*\[embed\]"):
        Classifier({"text": {"kind": "text", "embed": str(folder)}})
