"""Fields of the kind `vector`."""

import math

import numpy as np
import pytest

from streamnb import BadEvent, Classifier
from streamnb.errors import SettingsError
from streamnb.limits import MAX_VECTOR_LENGTH
from streamnb.model.tables import LEAST_SAMPLE
from streamnb.model.weighted.training.lda import SHRINKAGES, Lda
from tests.model.made_up import TEXT, accuracy, chances, messages, trained
from tests.model.test_memory import reopened

VECTOR = {"vector": "vector"}


def points(count, seed=0, classes=3, length=24):
    """Noise that all coordinates share hides the classes from any one of them."""
    rng, means = np.random.default_rng(seed), np.random.default_rng(99).normal(0, 0.2, (classes, length))
    labels = rng.integers(classes, size=count)
    vectors = means[labels] + rng.normal(0, 3, (count, 1)) + rng.normal(0, 0.3, (count, length))
    return [{"id": f"{seed}-{k}", "vector": vectors[k].tolist(), "label": f"c{labels[k]}"} for k in range(count)]


def test_a_vector_is_read_as_a_whole_and_its_confidence_is_calibrated():
    classifier, asked = trained(VECTOR, points(600, classes=8)), points(2000, seed=1, classes=8)
    assert accuracy(classifier, asked) > 0.85
    confidence = np.mean([answer.confidence for answer in classifier.predict_many(asked)])
    assert confidence == pytest.approx(accuracy(classifier, asked), abs=0.03)


def test_one_example_of_each_class_is_enough_to_answer():
    classifier = trained(VECTOR, [{"vector": [1, 0, 0], "label": "a"}, {"vector": [0, 1, 0], "label": "b"}])
    assert classifier.predict_many([{"vector": [0.9, 0.1, 0]}, {"vector": [0.2, 0.7, 0.1]}]).labels == ["a", "b"]


@pytest.mark.parametrize("count", [12, 60], ids=["fewer events than coordinates", "more"])
def test_leaving_a_member_out_is_the_same_as_fitting_without_it(count):
    rng, length, labels = np.random.default_rng(0), 20, np.arange(count) % 3
    vectors, weights = (
        (rng.normal(size=(count, length)) + labels[:, None]).astype(np.float32),
        rng.uniform(0.5, 1, count),
    )
    analysis = Lda(vectors, labels, weights, 3)
    found = analysis.left_out(np.array([0]), np.array([[0, 1, 2]]))[0]

    scaled, rest = (
        (vectors - analysis.centre) * analysis._scales,
        [(labels == c) & (np.arange(count) > 0) for c in range(3)],
    )
    means = np.array([np.average(scaled[own], axis=0, weights=weights[own]) for own in rest])
    residuals = (scaled - means[labels])[1:] * np.sqrt(weights[1:, None])
    mean_variances = np.array([(weights[own] ** 2).sum() / weights[own].sum() ** 2 for own in rest])
    for term, ridge in enumerate(np.array(SHRINKAGES) * length):
        inverse = np.linalg.inv(residuals.T @ residuals + ridge * np.eye(length))
        distances = np.einsum("cd,de,ce->c", scaled[0] - means, inverse, scaled[0] - means)
        expected = -analysis._scale(ridge) / 2 * (distances - analysis._noise[ridge] * mean_variances)
        assert found[:, term] == pytest.approx(expected, rel=2e-3)


def test_corrections_and_retractions_leave_the_model_of_the_true_labels():
    events, asked = points(300), points(50, seed=1)
    corrected = trained(VECTOR, [event | {"label": "c0"} for event in events] + points(100, seed=2))
    corrected.learn_many(events)
    for event in points(100, seed=2):
        corrected.learn(event, previous_label=event["label"])
    assert corrected.learned == 300
    assert chances(corrected, asked, "c0") == pytest.approx(chances(trained(VECTOR, events), asked, "c0"), abs=1e-3)
    assert len(corrected._model.state().arrays["sample.vectors"]) == 300


def test_the_same_id_with_another_vector_is_another_event():
    assert trained(VECTOR, [{"id": 1, "vector": [k % 2, 1], "label": "a"} for k in range(4)]).learned == 2


@pytest.mark.parametrize("half_life", [100, 1000])
def test_a_half_life_follows_a_reversal(half_life):
    def swapped(events):
        return [event | {"label": {"c0": "c1", "c1": "c0"}[event["label"]]} for event in events]

    events = points(4000, classes=2) + swapped(points(4 * half_life, seed=1, classes=2))
    assert accuracy(trained(VECTOR, events, half_life=half_life), swapped(points(300, seed=2, classes=2))) > 0.9


def test_an_explanation_credits_the_vector_and_adds_up():
    answer = trained(VECTOR, points(300, classes=2)).predict(points(1, seed=1)[0], explain=5)
    first, second = answer.probabilities.values()
    assert answer.because[0][:2] == ("vector", "its vector")
    assert sum(because.weight for because in answer.because) == pytest.approx(math.log(first / second), abs=1e-3)


def test_a_snapshot_answers_the_same_and_the_field_may_come_and_go(tmp_path):
    events = [text | point for text, point in zip(messages(400), points(400), strict=True)]
    classifier = trained(TEXT | VECTOR, events)
    classifier.save(tmp_path / "model")
    assert (
        chances(Classifier.load(tmp_path / "model"), events, "c0").tolist()
        == chances(classifier, events, "c0").tolist()
    )

    without = reopened(classifier, TEXT)
    assert without._model.state().arrays["sample.vectors"].size == 0
    again = reopened(without, TEXT | VECTOR)
    again.learn_many([text | point for text, point in zip(messages(400, seed=1), points(400, seed=1), strict=True)])
    assert accuracy(again, points(300, seed=2)) > 0.9


def test_the_vectors_that_are_kept_fit_in_their_share_of_memory():
    classifier = trained(VECTOR, points(6000, length=1024), memory="8MiB")
    assert classifier._model._tables.sample.vectors.nbytes <= LEAST_SAMPLE
    assert accuracy(classifier, points(200, seed=1, length=1024)) > 0.95


@pytest.mark.parametrize("missing", [None, [], "", math.nan])
def test_a_missing_vector_gives_no_evidence(missing):
    classifier = trained(VECTOR, [*points(300, classes=2), {"vector": missing, "label": "c0"}])
    assert classifier.predict({"vector": missing}).confidence < 0.6


def test_an_array_a_tuple_and_a_tables_cell_are_the_same_vector():
    classifier, vector = trained(VECTOR, points(100)), points(1, seed=1)[0]["vector"]
    answers = classifier.predict_many(
        {"vector": form} for form in (vector, np.array(vector), tuple(vector), str(vector))
    )
    assert len({answer.confidence for answer in answers}) == 1


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1.0, 2.0], "holds 2 numbers, where its vectors have 24"),
        ([0.0] * (MAX_VECTOR_LENGTH + 1), "a vector may have 4,096"),
        *[(each, "not a list of numbers") for each in (3.5, "words", {"a": 1}, [[1.0] * 24])],
        *[
            ([odd, *[0.0] * 23], "not a list of numbers")
            for odd in (None, "1", True, math.nan, math.inf, 1e30, 10**400)
        ],
    ],
)
def test_a_bad_vector_spoils_its_event_alone(value, message):
    classifier, good = trained(VECTOR, points(50)), points(2, seed=1)
    with pytest.raises(BadEvent, match=message):
        classifier.learn_many([good[0], {"vector": value, "label": "c0"}, good[1]])
    with pytest.raises(BadEvent, match=message):
        classifier.predict({"vector": value})
    assert classifier.learned == 52


def test_a_declared_length_keeps_a_bad_first_event_from_setting_it():
    classifier = Classifier({"vector": {"kind": "vector", "length": 24}})
    with pytest.raises(BadEvent, match="where its vectors have 24"):
        classifier.learn_many([{"vector": [0.5], "label": "c0"}, *points(20)])
    assert classifier.learned == 20


def test_the_textbook_method_refuses_a_vector():
    with pytest.raises(SettingsError, match="textbook method has no likelihood"):
        Classifier(VECTOR, method="textbook")


def test_a_class_that_comes_late_among_many_is_soon_known():
    events, soon, refitted = points(3000, classes=40), [], []
    for label in (f"c{k}" for k in range(10)):  # some classes lie too near others to be judged alone
        late = [event for event in events if event["label"] == label]
        earlier = [event for event in events if event["label"] != label]
        classifier = trained(VECTOR, earlier)
        for event in late[:15]:
            classifier.predict(event)
            classifier.learn(event)
        soon.append(accuracy(classifier, late[15:]))
        refitted.append(accuracy(trained(VECTOR, earlier + late[:15]), late[15:]))
    assert np.mean(soon) > 0.4
    assert soon == pytest.approx(refitted, abs=0.05)
