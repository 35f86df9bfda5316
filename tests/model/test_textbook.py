"""scikit-learn is the oracle, and a few sums done by hand."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import naive_bayes

from streamnb import Classifier
from tests.model.made_up import trained

seeds, smoothings = st.integers(0, 2**32 - 1), st.sampled_from([0.01, 0.5, 1.0, 3.0])


def problem(seed):
    rng = np.random.default_rng(seed)
    count, classes = rng.integers(12, 80), rng.integers(2, 6)
    return rng, np.concatenate([np.arange(classes), rng.integers(0, classes, count - classes)])


def assert_matches(oracle, rng, fields, rows, as_event, labels, smoothing=1.0):
    classifier, events = Classifier(fields, method="textbook", smoothing=smoothing), list(map(as_event, rows))
    for start, end in pairwise([0, *sorted(rng.integers(0, len(labels), 4)), len(labels)]):
        classifier.learn_many(events[start:end], labels[start:end])
        classifier.predict(events[0])  # what this caches must not outlive the next batch
    got = [[p.probabilities[c] for c in range(labels.max() + 1)] for p in classifier.predict_many(events, top=0)]
    np.testing.assert_allclose(got, oracle.fit(rows, labels).predict_proba(rows), atol=1e-6, rtol=0)


@given(seeds, smoothings)
def test_categories_match_categorical_nb(seed, smoothing):
    rng, labels = problem(seed)
    rows = np.stack([np.unique(rng.integers(0, 5, len(labels)), return_inverse=True)[1] for _ in range(3)], axis=1)
    oracle, fields = naive_bayes.CategoricalNB(alpha=smoothing), dict.fromkeys("xyz", "category")
    assert_matches(
        oracle, rng, fields, rows, lambda row: dict(zip("xyz", row.tolist(), strict=True)), labels, smoothing
    )


@given(seeds, st.sampled_from([(1, 0), (1e-6, 0), (1e6, 0), (1, 1e6)]))
def test_numbers_match_gaussian_nb(seed, units):
    rng, labels = problem(seed)
    rows = (rng.normal(size=(len(labels), 3)) + labels[:, None]) * units[0] + units[1]
    fields = dict.fromkeys("xyz", "number")
    assert_matches(naive_bayes.GaussianNB(), rng, fields, rows, lambda row: dict(zip("xyz", row, strict=True)), labels)


@pytest.mark.parametrize("likelihood", ["multinomial", "bernoulli", "complement"])
@given(seeds, smoothings)
def test_text_matches_the_estimator_of_that_name(likelihood, seed, smoothing):
    rng, labels = problem(seed)
    rows = rng.poisson(0.7, (len(labels), 12))
    rows = rows[:, rows.any(axis=0)]
    oracle = getattr(naive_bayes, f"{likelihood.title()}NB")(alpha=smoothing)

    def as_event(row):
        return {"text": ", ".join(f"Word_{k}" for k, count in enumerate(row) for _ in range(count)) + "!"}

    assert_matches(oracle, rng, {"text": {"kind": "text", "likelihood": likelihood}}, rows, as_event, labels, smoothing)


WEATHER = [
    {"sky": "sun", "wind": 3, "label": "walk"},
    {"sky": "sun", "wind": 20, "label": "walk"},
    {"sky": "rain", "label": "walk"},
    {"sky": "rain", "wind": 10, "label": "stay"},
    {"wind": 30, "label": "stay"},
]


def test_a_missing_field_is_left_out_of_its_own_denominator():
    classifier = trained({"sky": "category", "wind": {"kind": "number", "edges": [10]}}, WEATHER, method="textbook")
    walk, stay = 3 / 5 * 2 / 5 * 2 / 4, 2 / 5 * 2 / 3 * 2 / 4
    assert classifier.predict({"sky": "rain", "wind": 10}).probabilities["walk"] == pytest.approx(walk / (walk + stay))


def test_an_unseen_value_is_evidence_only_if_it_is_declared():
    events = [event for event in WEATHER if "sky" in event]
    declared = trained({"sky": {"kind": "category", "values": ["sun", "rain", "snow"]}}, events, method="textbook")
    walk, stay = 3 / 4 * 1 / 6, 1 / 4 * 1 / 4
    assert declared.predict({"sky": "snow"}).probabilities["walk"] == pytest.approx(walk / (walk + stay))
    undeclared = trained({"sky": "category"}, events, method="textbook")
    assert undeclared.predict({"sky": "snow"}).probabilities["walk"] == pytest.approx(3 / 4)


def test_maximum_likelihood_abstains_when_no_class_could_have_made_the_event():
    events = [{"text": "red red", "label": "a"}, {"text": "blue", "label": "b"}]
    classifier = trained({"text": {"kind": "text", "likelihood": "presence"}}, events, method="textbook", smoothing=0)
    assert classifier.predict({"text": "red"}).probabilities == {"a": 1, "b": 0}
    assert classifier.predict({"text": "red blue"})[:4] == (None, 0, {}, "impossible")


def test_a_spread_survives_far_from_zero():
    events = [{"x": x, "label": label} for label, xs in (("a", (-1, 0, 1)), ("b", (0, 2, 4))) for x in xs]
    near = trained({"x": "number"}, events, method="textbook").predict({"x": 1})
    far = trained({"x": "number"}, [{**e, "x": e["x"] + 1e12} for e in events], method="textbook").predict(
        {"x": 1e12 + 1}
    )
    assert far.probabilities == pytest.approx(near.probabilities, abs=1e-6)
