"""Explanations and the summary."""

import math

import pytest

from tests.model.made_up import MIXED, messages, trained

MAIL = [
    {"text": "Claim your PRIZE today", "size": 900, "label": "spam"},
    {"text": "lunch today", "size": 5, "label": "ham"},
] * 10


@pytest.mark.parametrize("method", ["weighted", "textbook"])
@pytest.mark.parametrize("classes", [2, 5])
def test_an_explanation_adds_up_to_the_log_odds_of_the_two_leaders(method, classes):
    events = messages(3000, classes)
    for event in events[::2]:  # so that interaction tables have something to find
        event["amount"] += 30 * (event["colour"] == "red") * (event["label"] == "c0")
    classifier = trained(MIXED, events, method=method)
    for prediction in classifier.predict_many(events[:50], explain=1000):
        first, second, *_ = prediction.probabilities.values()
        assert sum(because.weight for because in prediction.because) == pytest.approx(
            math.log(first / second), abs=1e-3
        )
        strengths = [abs(because.weight) for because in prediction.because if because.field]
        assert strengths == sorted(strengths, reverse=True)


def test_an_explanation_names_real_words_and_values_and_changes_no_answer():
    classifier, event = trained({"text": "text", "size": "number"}, MAIL), {"text": "a PRIZE!", "size": 900}
    explained = classifier.predict(event, explain=2)
    assert {because[:2] for because in explained.because} == {("text", "prize"), ("size", "900")}
    assert explained[:5] == classifier.predict(event)[:5]


def test_the_summary_names_the_telling_features_and_the_fields_that_matter():
    fields = {"text": "text", "size": "number", "band": {"kind": "number", "edges": [10]}, "noise": "category"}
    summary = trained(
        fields, [{**event, "band": event["size"], "noise": k % 4 // 2} for k, event in enumerate(MAIL)]
    ).summary(20)
    spam = {because[:2] for because in summary.telling["spam"]}
    assert {("text", "prize"), ("text", "your prize"), ("band", "over 10")} <= spam
    assert not {("text", "lunch"), ("text", "priz")} & spam
    [(low, high)] = [map(float, name.split(" to ")) for field, name in spam if field == "size"]
    assert low <= 900 < high
    assert (summary.learned, summary.classes) == (20, {"ham": 10, "spam": 10})
    assert summary.fields["noise"] < summary.fields["text"] / 10
