"""Several tags for each event."""

import math
import random

import numpy as np
import pytest

from streamnb import BadEvent, Classifier
from streamnb.errors import SettingsError
from streamnb.limits import MAX_TAGS
from streamnb.model.batch import Ask
from tests.model.made_up import TEXT, batch_of, counts, trained

TAGS = ["billing", "login", "urgent", "refund", "mobile", "legal"]


def tagged(count, seed=0):
    """Each tag has words of its own, which come with it most of the time and without it now and then."""
    rng, events = random.Random(seed), []
    for number in range(count):
        tags = [tag for k, tag in enumerate(TAGS) if rng.random() < 0.5 / (k + 1)]
        words = [
            f"{tag[::-1]}{'xyz'[k]}" for tag in TAGS for k in range(3) if rng.random() < (0.6 if tag in tags else 0.02)
        ]
        words += rng.choices(["the", "my", "is", "not", "please", "help"], k=4)
        events.append({"id": f"{seed}-{number}", "text": " ".join(rng.sample(words, len(words))), "label": tags})
    return events


def f1(classifier, events):
    pairs = [
        (set(given), set(event["label"]))
        for given, event in zip(classifier.predict_many(events).labels, events, strict=True)
    ]
    return 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def chances(classifier, events):
    return np.array([[each.probabilities[tag] for tag in TAGS] for each in classifier.predict_many(events, top=0)])


@pytest.fixture(scope="module")
def classifier():
    return trained(TEXT, tagged(3000), multilabel=True)


def test_each_tag_gets_a_calibrated_probability_of_its_own(classifier):
    asked = tagged(3000, seed=1)
    said, truth = chances(classifier, asked), np.array([[tag in event["label"] for tag in TAGS] for event in asked])
    assert np.abs(np.bincount((said.ravel() * 10).astype(int), (said - truth).ravel())).sum() / said.size < 0.015
    assert said.mean(0) == pytest.approx(truth.mean(0), abs=0.015)
    assert f1(classifier, asked) > 0.82
    assert (classifier.learned, set(classifier.summary().classes)) == (3000, set(TAGS))


def test_the_labels_are_the_tags_that_reach_their_thresholds_likeliest_first():
    thresholds = {"legal": 0.02, "billing": 0.99}
    classifier = trained(TEXT, tagged(500), multilabel=True, thresholds=thresholds)
    for answer in classifier.predict_many(tagged(200, seed=1), top=0):
        assert answer.labels == [tag for tag, p in answer.probabilities.items() if p >= thresholds.get(tag, 0.5)]
        assert answer.reason is None


def test_it_abstains_until_it_knows_a_tag():
    classifier = Classifier(TEXT, multilabel=True)
    for label in (None, []):
        if label is not None:
            classifier.learn({"text": "hi"}, label)
        assert classifier.predict({"text": "hi"})[:3] == ([], {}, "untrained")
    assert classifier.learned == 1


def test_each_tag_of_an_answer_is_explained(classifier):
    answer = classifier.predict({"text": "gnillibx gnilliby nigolx nigolz"}, explain=100)
    assert sorted(answer.labels) == ["billing", "login"]
    for tag in answer.labels:
        causes, chance = [cause for cause in answer.because if cause.label == tag], answer.probabilities[tag]
        assert tag[::-1] in causes[0].feature
        assert sum(cause.weight for cause in causes) == pytest.approx(math.log(chance / (1 - chance)), abs=1e-3)


@pytest.mark.parametrize("half_life", [None, 100])
def test_corrections_and_retractions_leave_the_counts_of_the_true_tags(half_life):
    events = tagged(200)
    corrected = trained(
        TEXT, [event | {"label": ["legal", "login"]} for event in events], multilabel=True, half_life=half_life
    )
    corrected.learn_many(events)
    corrected.learn(events[-1], previous_label=events[-1]["label"])
    corrected.learn(events[-1])
    assert counts(corrected) == pytest.approx(counts(trained(TEXT, events, multilabel=True, half_life=half_life)))


@pytest.mark.parametrize(
    "label",
    [
        ["B", "a", "a"],
        ("a", "b"),
        "a,b",
        "a; b",
        "b|a",
        '["a", "b"]',
        "['a', 'b']",
        "['a' 'b']",
        "('a', 'b')",
        "[a, b]",
        np.array(["a", "b"]),
    ],
)
def test_a_list_may_be_spelled_as_a_cell_would_hold_it(label):
    def learned(label):
        return counts(trained(TEXT, [{"text": "hi", "label": label}], multilabel=True))

    assert learned(label) == learned(["a", "b"])


@pytest.mark.parametrize("label", [list(range(MAX_TAGS + 1)), [["a"]], {"a": 1}, ["x" * 300], ["undeclared"]])
def test_a_bad_list_is_refused(label):
    with pytest.raises(BadEvent):
        Classifier(TEXT, multilabel=True, labels=["a", *range(MAX_TAGS + 1)]).learn({"text": "hi"}, label)


def test_a_snapshot_answers_the_same_and_tags_keep_their_types(tmp_path):
    events = [event | {"label": [TAGS.index(tag) for tag in event["label"]]} for event in tagged(300)]
    classifier = trained(TEXT, events, multilabel=True)
    classifier.save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved")
    assert list(loaded.predict_many(events)) == list(classifier.predict_many(events))
    assert loaded.predict({"text": "nigolx nigoly"}).labels == [1]
    assert loaded.predict({"text": "nigolx nigoly"}, explain=1).because[0].label == 1


def test_trees_and_vectors_find_tags_too():
    def events(seed):
        rng = np.random.default_rng(seed)
        points, shared = rng.uniform(-1, 1, (1500, 3)), rng.normal(0, 3, 1500)
        return [
            {"x": x, "y": y, "vector": [z + s, s], "label": ["same"] * int(x * y > 0) + ["up"] * int(z > 0)}
            for (x, y, z), s in zip(points.tolist(), shared.tolist(), strict=True)
        ]

    assert f1(trained({"x": "number", "y": "number", "vector": "vector"}, events(0), multilabel=True), events(1)) > 0.95


def test_served_quality_has_each_tags_precision_and_recall_and_follows_a_correction():
    model, events = Classifier(TEXT, multilabel=True)._model, [{"text": "hi"}] * 4
    given = [{"labels": ["a"]}, {"labels": ["a", "b"]}, ["b"], {"labels": [], "reason": "untrained"}]
    model.process(
        batch_of(events, [["a"], ["a"], [], ["a", "b"]], None, [1, 2, 3, 4])._replace(predictions=given), ask=Ask.NONE
    )
    model.process(batch_of(events[:1], [["b"]], None, [3]), ask=Ask.NONE)
    served = type(model).restore(model.state()).quality().served
    assert (served.events, served.accuracy, served.abstentions) == (4, 0.5, 0.25)
    assert {tag: each[:2] for tag, each in served.classes.items()} == {"a": (1, pytest.approx(2 / 3)), "b": (0.5, 0.5)}


@pytest.mark.parametrize("settings", [{"method": "textbook"}, {"min_confidence": 0.6}])
def test_settings_that_tags_cannot_have_are_refused(settings):
    with pytest.raises(SettingsError, match="multilabel"):
        Classifier(TEXT, multilabel=True, **settings)
