"""Test-then-train evaluation, through the engine."""

import random
from datetime import timedelta

import pytest
from sklearn.metrics import accuracy_score, average_precision_score, log_loss, precision_score, recall_score

from streamnb.engine import EVALUATE, REPLAY, Engine
from streamnb.evaluation import scores
from streamnb.evaluation.evaluator import Evaluator
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from tests.model.made_up import TEXT, messages
from tests.wire.making import make_records, parsed

DAY = 86_400


def evaluate(events, delay=0, size=500, **more):
    """The predictions, the report and the model."""
    settings = Settings(fields=TEXT, event={"time": "time"}, **more)
    model, answers = Model(settings.fields, settings.model), []
    evaluator = Evaluator(model, delay)
    engine = Engine(settings, model, evaluator=evaluator)
    for start in range(0, len(events), size):
        answers += parsed(engine.process(make_records(events[start : start + size]), EVALUATE).predictions)
    evaluator.finish()
    return answers, evaluator.report(), model


def with_a_rare_class(count):
    rng = random.Random(0)
    return [event for event in messages(count, own=0.2) if event["label"] == "c0" or rng.random() < 0.1]


@pytest.mark.parametrize("classes", [2, 5])
def test_the_report_is_that_of_scikit_learn(classes):
    answers, report, _ = evaluate(messages(3000, classes, own=0.1))
    actual, given, names = [a["actual"] for a in answers], [a["label"] or "" for a in answers], sorted(report.classes)
    assert (report.events, report.accuracy) == (3000, pytest.approx(accuracy_score(actual, given)))
    chances = [max(a["probabilities"].get(a["actual"], 0), 1e-6) for a in answers]
    assert report.log_loss == pytest.approx(log_loss([1] * 3000, chances, labels=[0, 1]), rel=1e-5)
    for name in names:
        own, is_own = report.classes[name], [label == name for label in actual]
        chances = [a["probabilities"].get(name, 0) if a["label"] else 0 for a in answers]
        assert own.average_precision == pytest.approx(average_precision_score(is_own, chances), abs=0.002)
        for flagged, found in [([label == name for label in given], own)] + [
            ([chance >= at.threshold for chance in chances], at) for at in own.thresholds if at.precision
        ]:
            expected = precision_score(is_own, flagged), recall_score(is_own, flagged)
            assert (found.precision, found.recall) == pytest.approx(expected)
    sure = [a["label"] == a["actual"] for a in answers if a["label"] and a["confidence"] >= 0.9]
    at = next(row for row in report.confidences if row.threshold == 0.9)
    assert (at.coverage, at.accuracy) == pytest.approx((len(sure) / 3000, sum(sure) / len(sure)))


def test_the_suggested_settings_give_what_they_promise():
    events = with_a_rare_class(8000)
    suggested = evaluate(events)[1].classes["c1"].suggested
    rare = evaluate(events, model={"thresholds": {"c1": suggested.threshold}})[1].classes["c1"]
    assert (rare.precision >= 0.95, rare.precision, rare.recall) == (True, suggested.precision, suggested.recall)

    events = messages(3000, 9)
    suggested = evaluate(events)[1].suggested
    answered = evaluate(events, model={"min_confidence": suggested.threshold})[1].confidences[0]
    assert (answered.accuracy >= 0.95, answered.coverage < 0.95) == (True, True)
    assert (answered.accuracy, answered.coverage) == (suggested.accuracy, suggested.coverage)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_delay_in_events_shows_the_model_only_earlier_labels(size):
    events, textbook = messages(200, 3), {"method": "textbook"}
    answers, report, model = evaluate(events, 50, size, model=textbook)
    assert [a["learned"] for a in answers] == [max(n - 50, 0) for n in range(200)]
    assert ([a["actual"] for a in answers], report.events, model.learned) == ([e["label"] for e in events], 200, 200)
    settings = Settings(fields=TEXT, model=textbook, output={"top": 0})
    history = make_records([*events[:149], {"text": events[-1]["text"]}])
    [expected] = parsed(Engine(settings, Model(settings.fields, settings.model)).process(history, REPLAY).predictions)
    assert answers[-1]["probabilities"] == expected["probabilities"]


def test_a_delay_in_time_goes_by_the_events_own_times():
    days = [0, 0, 1, 5, 7, 7.5, 8, 30]
    events = [event | {"time": 1.7e9 + day * DAY} for event, day in zip(messages(8), days, strict=True)]
    answers, _, model = evaluate(events, timedelta(days=7), size=3)
    assert ([a["learned"] for a in answers], model.learned) == ([0, 0, 0, 0, 2, 2, 3, 7], 8)


@pytest.mark.parametrize("delay", [0, 3, 1000])
def test_an_event_is_scored_once_against_the_label_that_it_ends_with(delay, monkeypatch):
    monkeypatch.setattr(scores, "CORRECTABLE", 2000 if delay > 3 else 200)
    events, stream = messages(600), []
    for number, event in enumerate(events):
        stream.append(event)
        if number % 10 == 9:
            wrong, repeated, withdrawn = events[number - 9 : number - 6]
            stream += [wrong | {"label": "late"}, repeated, withdrawn | {"label": None, "previous_label": "c0"}]
    answers, report, _ = evaluate(stream, delay, size=50)
    first = {answer["id"]: answer["label"] for answer in reversed(answers)}
    final = {event["id"]: event["label"] for event in stream}
    right = sum(label is not None and first[id] == label for id, label in final.items())
    assert (report.events, report.left_out, report.classes["late"].events) == (540, 120, 60)
    assert report.accuracy == right / 540


def test_events_sorted_by_label_are_noticed_and_bursts_are_not_taken_for_them():
    events = messages(1000, 4)
    bursts = [event for at in range(0, 1000, 20) for event in sorted(events[at : at + 20], key=lambda e: e["label"])]
    orders = sorted(events, key=lambda event: event["label"]), events, bursts, with_a_rare_class(1000), events[:1]
    assert [evaluate(order)[1].sorted_by_label for order in orders] == [True, False, False, False, False]
