"""Tables: the trees, the linear model and identifiers."""

import math
import random

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

from streamnb.model.model import Model
from tests.model.made_up import accuracy, chances, trained


def table(points, labels):
    return [
        {f"x{k}": x for k, x in enumerate(row)} | {"label": f"c{label}"}
        for row, label in zip(points.tolist(), labels, strict=True)
    ]


def fields_of(points):
    return {f"x{k}": "number" for k in range(points.shape[1])}


def loss_of(classifier, events):
    pairs = zip(classifier.predict_many(events, top=0), events, strict=True)
    return np.mean([-math.log(max(answer.probabilities[event["label"]], 1e-6)) for answer, event in pairs])


def clusters(count, classes=10, seed=0):
    """Each class lies in several places, so that no field says much alone."""
    centres, rng = np.random.default_rng(99).normal(size=(6 * classes, 6)), np.random.default_rng(seed)
    chosen = rng.integers(len(centres), size=count)
    return centres[chosen] + rng.normal(0, 0.35, (count, 6)), chosen % classes


def noisy_line(count, seed):
    fixed, rng = np.random.default_rng(98), np.random.default_rng(seed)
    points = rng.normal(size=(count, 20)) @ (np.eye(20) + fixed.normal(0, 0.3, (20, 20)))
    return points, (rng.random(count) < 1 / (1 + np.exp(-points @ fixed.normal(0, 0.2, 20)))).astype(int)


def trees_of(classifier):
    return len(classifier._model.state().arrays["forest.roots"])


def test_classes_that_only_combinations_tell_apart_are_learned_as_well_as_by_gradient_boosting():
    (points, labels), (new_points, new_labels) = clusters(3000), clusters(2000, seed=1)
    peer = HistGradientBoostingClassifier(max_iter=60, l2_regularization=1, random_state=0).fit(points, labels)
    ours = loss_of(trained(fields_of(points), table(points, labels)), table(new_points, new_labels))
    assert ours < log_loss(new_labels, peer.predict_proba(new_points))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_small_noisy_table_does_as_well_as_a_regularised_linear_fit_and_pays_for_no_trees():
    ratios = []
    for seed in range(3):
        (points, labels), (new_points, new_labels) = noisy_line(400, seed), noisy_line(3000, 9)
        peer = LogisticRegressionCV(scoring="neg_log_loss").fit(points, labels)
        classifier = trained(fields_of(points), table(points, labels))
        ours = loss_of(classifier, table(new_points, new_labels))
        ratios.append(ours / log_loss(new_labels, peer.predict_proba(new_points)))
        assert trees_of(classifier) == 0
    assert np.mean(ratios) < 1.03


def test_the_trees_are_the_same_in_any_order_and_after_a_restore():
    points, labels = clusters(800)
    events = table(points, labels)
    first, second = trained(fields_of(points), events), trained(fields_of(points), events[::-1])
    second._model = Model.restore(second._model.state())
    assert trees_of(first) > 10
    assert chances(second, events, "c3") == pytest.approx(chances(first, events, "c3"), abs=1e-3)


def test_an_explanation_of_trees_adds_up_and_names_the_fields_that_decide():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (1500, 4))
    classifier = trained(fields_of(points), table(points, (points[:, 0] * points[:, 1] > 0).astype(int)))
    answer = classifier.predict({"x0": 0.5, "x1": -0.5, "x2": 0.1, "x3": 0.7}, explain=10)
    assert sum(because.weight for because in answer.because) == pytest.approx(
        math.log(answer.probabilities["c0"] / answer.probabilities["c1"]), abs=1e-3
    )
    assert answer.because[0].field in ("x0", "x1")
    assert set(list(classifier.summary().fields)[:2]) == {"x0", "x1"}


def test_trees_learn_from_a_number_being_missing():
    rng = random.Random(0)
    rows = [(rng.random() < 0.5, rng.random() < 0.5) for _ in range(1000)]
    events = [
        {"total": rng.random() if known else None, "abroad": abroad, "label": "ab"[known == abroad]}
        for known, abroad in rows
    ]
    assert accuracy(trained({"total": "number", "abroad": "category"}, events), events) > 0.99


def purchases(users, first_user, rng):
    """One user in twenty is a thief, and buys in a burst."""
    events = []
    for user in range(first_user, first_user + users):
        is_thief = rng.random() < 0.05
        events += [{"user": user, "label": "fraud" if is_thief else "ok"}] * (rng.randint(3, 8) if is_thief else 1)
    return events


def test_an_identifier_helps_when_it_recurs_and_a_new_one_is_not_taken_for_safe():
    events = purchases(1500, 0, random.Random(0))
    classifier, thief = trained({"user": "category"}, events), next(e for e in events if e["label"] == "fraud")
    assert classifier.predict(thief).probabilities["fraud"] > 0.9
    # Left out one at a time, no fraud would ever seem to come from a new user.
    assert 0.04 < classifier.predict({"user": "new"}).probabilities["fraud"] < 0.25


@pytest.mark.parametrize("key", ["forest.child", "forest.field", "forest.roots"])
def test_a_snapshot_whose_trees_point_outside_themselves_is_refused(key):
    points, labels = clusters(300)
    state = trained(fields_of(points), table(points, labels))._model.state()
    state.arrays[key][0] = 1 << 30
    with pytest.raises(ValueError, match="trees"):
        Model.restore(state)
