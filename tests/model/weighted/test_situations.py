"""The default method on situations where plain Naive Bayes goes wrong."""

import math
import random

import numpy as np
import pytest

from streamnb import Classifier
from tests.model.made_up import AMOUNT, MIXED, TEXT, accuracy, chances, messages, trained


def numbers(count, seed, draw):
    rng = random.Random(seed)
    return [{"amount": draw(rng, k % 2), "label": "ab"[k % 2]} for k in range(count)]


def calibration_error(classifier, events):
    predictions = list(classifier.predict_many(events))
    sure = np.array([p.confidence for p in predictions])
    right = np.array([p.label == event["label"] for p, event in zip(predictions, events, strict=True)])
    return np.abs(np.bincount((sure * 10).astype(int), sure - right)).sum() / len(events)


def test_one_class_is_not_enough_to_answer():
    classifier = Classifier(TEXT)
    assert classifier.predict({"text": "hi"})[:4] == (None, 0, {}, "untrained")
    classifier.learn({"text": "hi"}, "ham")
    assert classifier.predict({"text": "hi"})[:4] == (None, 1, {"ham": 1}, "untrained")


@pytest.mark.parametrize("classes", [2, 10, 100])
def test_confidence_is_the_chance_of_being_right(classes):
    classifier = trained(MIXED, messages(6000, classes, own=0.15))
    assert calibration_error(classifier, messages(4000, classes, seed=1, own=0.15)) < 0.03


def test_one_signal_in_ten_fields_counts_once():
    rng, fields = random.Random(0), dict.fromkeys("abcdefghij", "category")
    events = [{**dict.fromkeys(fields, (k % 2 == 0) == (rng.random() < 0.7)), "label": k % 2 == 0} for k in range(5000)]
    assert trained(fields, events).predict(dict.fromkeys(fields, True)).probabilities[True] == pytest.approx(
        0.7, abs=0.03
    )


def test_events_sent_again_do_not_inflate_confidence():
    events, asked = messages(800, own=0.08), messages(3000, seed=1, own=0.08)
    assert calibration_error(trained(TEXT, events * 3), asked) < 0.05
    anonymous = [{"text": event["text"], "label": event["label"]} for event in events]
    assert calibration_error(trained(TEXT, anonymous * 3), asked) < 0.05


@pytest.mark.parametrize(
    "again",
    [
        lambda events: [event | {"id": None} for event in events] * 2,
        lambda events: [event | {"id": None} for event in events] * 7,
        lambda events: [event | {"id": None} for event in events + events[:3000]],
        lambda events: events + [event | {"id": f"new {event['id']}"} for event in events],
    ],
    ids=["twice", "seven times", "in part", "under new ids"],
)
def test_a_backfill_that_no_id_gives_away_does_no_harm(again):
    events, asked = messages(7000, classes=30, own=0.15), messages(3000, classes=30, seed=1, own=0.15)
    assert accuracy(trained(TEXT, again(events)), asked) > accuracy(trained(TEXT, events), asked) - 0.02


def test_templates_that_recur_are_separate_observations():
    rng = random.Random(0)
    templates = [{"text": event["text"], "usual": k % 2} for k, event in enumerate(messages(200, own=0))]
    drawn = rng.choices(templates, [1 / (5 + k) for k in range(200)], k=20_000)
    events = [{"text": each["text"], "label": each["usual"] ^ (rng.random() < 0.2)} for each in drawn]
    classifier = trained(TEXT, events)
    said = [classifier.predict(each).probabilities[each["usual"]] for each in drawn[:500]]
    assert np.mean(said) == pytest.approx(0.8, abs=0.03)


def test_equal_rows_of_a_small_table_are_separate_observations():
    rows = [{"shop": shop, "label": shop % 2} for shop in range(300)] * 3
    assert min(prediction.confidence for prediction in trained({"shop": "category"}, rows).predict_many(rows)) > 0.95


def test_a_refit_follows_a_class_that_comes_last_in_a_sorted_backfill():
    events = sorted(messages(6000), key=lambda event: event["label"])[:3250]
    watched = Classifier(TEXT)
    for start in range(0, len(events), 50):
        watched.learn_many(events[start : start + 50])
        watched.predict(events[0])
    asked = messages(1000, seed=1)
    assert accuracy(watched, asked) == pytest.approx(accuracy(trained(TEXT, events), asked), abs=0.02)


def test_a_burst_of_one_label_does_not_sway_the_next_answers():
    events, asked = messages(4000), messages(1000, seed=1)
    burst = [event for event in messages(600, seed=2) if event["label"] == "c1"]
    assert accuracy(trained(TEXT, events + burst), asked) >= accuracy(trained(TEXT, events), asked) - 0.01


def test_unknown_words_give_the_prior():
    events = [event for k, event in enumerate(messages(3000)) if event["label"] == "c0" or k % 10 == 0]
    classifier = trained(TEXT, events)
    short, long = (classifier.predict({"text": "zzzz " * count}).probabilities["c0"] for count in (3, 9))
    assert short == long > 0.8


def test_a_mistyped_label_stays_harmless_and_a_real_new_class_does_not():
    classifier = trained(TEXT, [*messages(2000), {"text": messages(1)[0]["text"], "label": "c9"}])
    assert classifier.predict_many(messages(1000, seed=1)).labels.count("c9") <= 1
    classifier.learn_many([{"text": f"where is my parcel {k}"} for k in range(10)], ["delivery"] * 10)
    assert classifier.predict({"text": "my parcel, where?"}).label == "delivery"


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e30, 0), (1, -4e12), (1e-3, 51.5)])
def test_units_and_origin_do_not_matter_even_with_outliers_and_two_humps(scale, shift):
    def draw(rng, label):
        hump = rng.choice([0, 12] if label else [6, 18])
        return (rng.choice([-1e9, 1e9]) if rng.random() < 0.01 else rng.gauss(hump, 1)) * scale + shift

    assert accuracy(trained(AMOUNT, numbers(2000, 0, draw)), numbers(1000, 1, draw)) > 0.95


def test_a_number_beyond_all_that_were_seen_goes_to_the_class_on_that_side():
    classifier = trained(AMOUNT, numbers(60, 0, lambda rng, label: rng.gauss(50, 1) if label else rng.gauss(20, 4)))
    assert classifier.predict_many([{"amount": 70}, {"amount": 5000}, {"amount": -300}]).labels == ["b", "b", "a"]


def test_a_class_whose_number_is_constant_owns_that_value_alone():
    classifier = trained(AMOUNT, numbers(200, 0, lambda rng, label: 25 if label else rng.uniform(0, 50)))
    assert classifier.predict_many([{"amount": 25}, {"amount": 31}]).labels == ["b", "a"]


def test_a_number_that_never_varies_gives_no_evidence():
    classifier = trained(AMOUNT, numbers(200, 0, lambda rng, label: 0.1))
    assert classifier.predict({"amount": 0.1}).confidence == pytest.approx(0.5, abs=0.01)


def test_fields_that_matter_only_together_are_found():
    def events(seed):
        rng = random.Random(seed)
        rows = [(rng.choice(["eu", "us"]), rng.uniform(0, 100), rng.random()) for _ in range(2000)]
        return [{"zone": z, "amount": x, "noise": n, "label": "ab"[(z == "eu") == (x > 50)]} for z, x, n in rows]

    assert accuracy(trained({"zone": "category", "amount": "number", "noise": "number"}, events(0)), events(1)) > 0.95


def frauds(count, seed):
    """One in 500, with the true probability of each."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(count) < 1 / 500
    amounts, abroad = rng.normal(3.0 * fraud), rng.random(count) < np.where(fraud, 0.6, 0.1)
    odds = np.exp(3 * amounts - 4.5) * np.where(abroad, 6, 0.4 / 0.9) / 499
    rows = zip(amounts.tolist(), abroad.tolist(), fraud.tolist(), strict=True)
    return [{"amount": x, "abroad": a, "label": "fraud" if f else "ok"} for x, a, f in rows], odds / (1 + odds)


def test_a_rare_class_stays_calibrated_and_a_threshold_flags_it():
    fields, (asked, truth) = {"amount": "number", "abroad": "category"}, frauds(100_000, 1)
    classifier = trained(fields, frauds(100_000, 0)[0], thresholds={"FRAUD": 0.05})
    said = chances(classifier, asked, "fraud")
    for low, high in ((0, 0.01), (0.01, 0.2), (0.2, 1)):
        band = (low < said) & (said <= high)
        assert said[band].mean() == pytest.approx(truth[band].mean(), rel=0.3)
    flagged = np.array(classifier.predict_many(asked).labels) == "fraud"
    assert (flagged == (said >= 0.05)).all()
    assert flagged[[event["label"] == "fraud" for event in asked]].mean() > 0.6


@pytest.mark.parametrize(
    ("settings", "may_win"),
    [
        ({"thresholds": {"c0": 0.9}}, lambda p: "c0" if p["c0"] >= 0.9 else max(["c1", "c2"], key=p.get)),
        (
            {"thresholds": dict.fromkeys(["c0", "c1", "c2"], 0.9)},
            lambda p: max(p, key=p.get) if max(p.values()) >= 0.9 else None,
        ),
        (
            {"thresholds": {"c0": 0.9, "c1": 0.9}, "min_confidence": 0.3},
            lambda p: max(p, key=p.get) if max(p.values()) >= 0.9 else "c2" if p["c2"] >= 0.3 else None,
        ),
    ],
)
def test_a_class_short_of_its_threshold_cannot_win(settings, may_win):
    classifier = trained(TEXT, messages(600, classes=3), **settings)
    predictions = list(classifier.predict_many(messages(500, classes=3, seed=1)))
    assert any(p.label != max(p.probabilities, key=p.probabilities.get) for p in predictions)
    for p in predictions:
        assert p.label == may_win(p.probabilities)
        assert p.reason == (None if p.label else "low_confidence")
        assert p.confidence == p.probabilities.get(p.label, max(p.probabilities.values()))


def test_a_uniform_prior_takes_out_exactly_the_prior():
    events = [event for k, event in enumerate(messages(3000)) if event["label"] == "c0" or k % 5 == 0]
    learned, uniform = (
        trained(TEXT, events, prior=prior).predict(events[0]).probabilities for prior in ("learned", "uniform")
    )
    common = sum(event["label"] == "c0" for event in events)
    shift = math.log(learned["c0"] / learned["c1"]) - math.log(uniform["c0"] / uniform["c1"])
    assert shift == pytest.approx(math.log(common / (len(events) - common)), abs=0.01)


def test_below_min_confidence_it_abstains_and_still_lists_probabilities():
    classifier = trained(TEXT, messages(500), min_confidence=0.8)
    unsure = classifier.predict({"text": "zzzz"})
    assert (unsure.label, unsure.reason, len(unsure.probabilities)) == (None, "low_confidence", 2)
    assert all((p.label is None) == (p.confidence < 0.8) for p in classifier.predict_many(messages(200, seed=1)))


@pytest.mark.parametrize("half_life", [200, "200s"])
def test_a_half_life_follows_a_reversal(half_life):
    def swapped(events):
        return [{**event, "label": {"c0": "c1", "c1": "c0"}[event["label"]]} for event in events]

    classifier, events = Classifier(MIXED, half_life=half_life), messages(15_000) + swapped(messages(1000, seed=1))
    classifier.learn_many(events, times=range(1_700_000_000, 1_700_000_000 + len(events)))
    assert accuracy(classifier, swapped(messages(500, seed=2))) > 0.85


def test_one_time_from_the_future_does_not_wipe_the_past():
    classifier = trained(TEXT, messages(1000), half_life="1d")
    classifier.learn({"text": "x"}, "c0", time=4e9)
    assert accuracy(classifier, messages(300, seed=1)) > 0.85
