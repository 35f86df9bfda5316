"""Explanations, the summary and live quality."""

import math

import pytest

from streamnb import Classifier
from streamnb.engine import EVALUATE, LEARN, Engine
from streamnb.model.batch import Ask
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from tests.model.made_up import MIXED, TEXT, accuracy, in_one_pass, messages, trained
from tests.wire.making import make_records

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
        strengths = [abs(because.weight) for because in prediction.because[:-1]]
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


def new_engine():
    settings = Settings(fields=TEXT)
    return Engine(settings, Model(settings.fields, settings.model))


def test_evaluating_tallies_every_event_before_it_is_learned():
    engine, events = new_engine(), messages(3000, 3)
    engine.process(make_records(events), EVALUATE)
    answers, quality = in_one_pass(Classifier(TEXT), events, Ask.ALL), engine.quality.report()
    hits = [len(p) > 1 and max(p, key=p.get) == event["label"] for p, event in zip(answers, events, strict=True)]
    losses = [-math.log(max(p.get(event["label"], 0), 1e-6)) for p, event in zip(answers, events, strict=True)]
    assert (quality.events, quality.accuracy, quality.log_loss) == pytest.approx(
        (3000, sum(hits) / 3000, sum(losses) / 3000)
    )
    ones = [hit for hit, event in zip(hits, events, strict=True) if event["label"] == "c1"]
    assert quality.classes["c1"][1:] == pytest.approx((sum(ones) / len(ones), len(ones)))
    assert quality.confusion["c1"]["c1"] == sum(ones)
    sure = [hit for hit, p in zip(hits, answers, strict=True) if len(p) > 1 and max(p.values()) >= 0.9]
    assert (0.9, len(sure) / 3000, sum(sure) / len(sure)) in [pytest.approx(row) for row in quality.coverage]


def test_live_quality_samples_recent_events_and_does_not_flatter_itself():
    engine, events = new_engine(), messages(20_000, own=0.05)
    for start in range(0, len(events), 200):
        engine.process(make_records(events[start : start + 200]), LEARN)
    classifier, quality = trained(TEXT, events), engine.quality.report()
    assert 1000 < quality.events <= 2000
    assert quality.accuracy == pytest.approx(accuracy(classifier, messages(3000, seed=1, own=0.05)), abs=0.04)
    assert quality.curve[-1].learned > 19_000
