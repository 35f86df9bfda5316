"""The quality of the answers that labelled events say they were given."""

import itertools
import json
import math
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, log_loss, precision_score, recall_score

from streamnb.engine import LEARN
from streamnb.model.model import Model
from streamnb.model.quality import figures, monitor, served
from streamnb.settings.load import Settings
from tests.wire.making import FIELDS, make_engine, make_records

NOW = 1_700_000_000_000
CLOCK = itertools.count(NOW)


def answer(fraud):
    chances = {"fraud": fraud, "ok": 1 - fraud}
    label = max(chances, key=chances.get)
    return {"label": label, "confidence": chances[label], "probabilities": chances}


def payment(number, label, prediction=None, **more):
    return {"id": number, "text": f"payment {number}", "label": label, "prediction": prediction, **more}


def payments(count, share=0.2):
    rng = random.Random(0)
    labels = ["fraud" if rng.random() < share else "ok" for _ in range(count)]
    chances = [round(rng.betavariate(*((3, 2) if label == "fraud" else (1, 5))), 3) or 0.001 for label in labels]
    return [
        payment(n + 1, label, answer(chance)) for n, (label, chance) in enumerate(zip(labels, chances, strict=True))
    ]


def learn(engine, events, partition=0, timestamps=None, size=1000, **more):
    timestamps = timestamps or [next(CLOCK)] * len(events)
    for at in range(0, len(events), size):
        records = make_records(events[at : at + size], timestamps=timestamps[at : at + size], **more)
        records = replace(records, partition=partition, offsets=records.offsets + at)
        assert engine.process(records, LEARN).problems == {}
    return engine.model.quality().served


def test_the_figures_are_those_of_scikit_learn():
    events, engine = payments(3000), make_engine()
    quality = learn(engine, events)
    actual, given = [e["label"] for e in events], [e["prediction"]["label"] for e in events]
    chances = [e["prediction"]["probabilities"]["ok"] for e in events]
    assert (quality.events, quality.accuracy) == (3000, pytest.approx(accuracy_score(actual, given)))
    assert quality.log_loss == pytest.approx(log_loss(actual, chances), rel=1e-6)
    for name in ("fraud", "ok"):
        expected = [score(actual, given, pos_label=name) for score in (precision_score, recall_score)]
        assert quality.classes[name] == pytest.approx((*expected, actual.count(name), given.count(name)))
    sure = [e for e in events if e["prediction"]["confidence"] > 0.9 - 1e-9]
    right = sum(e["label"] == e["prediction"]["label"] for e in sure)
    assert quality.calibration[-1][1:] == pytest.approx((right / len(sure), len(sure)), rel=0.01)
    assert engine.model.quality().estimated.events == 0


def test_an_abstention_is_a_miss_in_recall_and_no_part_of_precision():
    unsure = {"label": None, "confidence": 0.6, "probabilities": {"ok": 0.6, "fraud": 0.4}}
    quality = learn(make_engine(), [payment(1, "fraud", unsure), payment(2, "fraud", answer(0.8))])
    assert (quality.accuracy, quality.abstentions, quality.classes["fraud"]) == (0.5, 0.5, (1, 0.5, 2, 1))
    assert quality.log_loss == pytest.approx(-math.log(0.4 * 0.8) / 2)


@pytest.mark.parametrize("id", [1, None])
def test_a_correction_moves_its_event_and_a_retraction_removes_it(id):
    engine, given = make_engine(), answer(0.9)
    learn(engine, [payment(2, "fraud", answer(0.2)), payment(3, "ok"), payment(id, "ok", given)])
    quality = learn(engine, [payment(id, "fraud", given, previous_label="ok")])
    assert quality.confusion == {"fraud": {"fraud": 1, "ok": 1}}
    assert quality.log_loss == pytest.approx(-math.log(0.9 * 0.2) / 2)
    assert learn(engine, [payment(id, None, given, previous_label="fraud")]).confusion == {"fraud": {"ok": 1}}


def test_a_correction_need_not_hold_the_answer_again():
    engine = make_engine()
    learn(engine, [payment(1, "ok", answer(0.3))])
    quality = learn(engine, [payment(1, "fraud")])
    assert (quality.confusion, quality.log_loss) == ({"fraud": {"ok": 1}}, pytest.approx(-math.log(0.3)))


def test_an_answer_may_come_with_a_repeat_and_counts_once():
    events = [payment(2, "ok"), payment(1, "fraud"), *[payment(1, "fraud", answer(0.9))] * 3]
    assert learn(make_engine(), events).confusion == {"fraud": {"fraud": 1}}


copies = st.tuples(st.integers(1, 6), st.sampled_from(["ok", "fraud", None]), st.sampled_from([None, 0.2, 0.7]))


@settings(max_examples=40)
@given(st.lists(st.tuples(copies, st.integers(0, 2)), min_size=1, max_size=25), st.permutations([0, 1, 2]))
def test_replicas_agree_whatever_the_order_of_the_partitions_and_the_size_of_the_batches(stream, order):
    def quality(partitions, size):
        engine = make_engine()
        learn(engine, [payment(100, "ok"), payment(101, "fraud")])
        for partition in partitions:
            own = [(at, *copy) for at, (copy, where) in enumerate(stream) if where == partition]
            events = [
                payment(id, label, chance and answer(chance), previous_label=None if label else "ok")
                for _, id, label, chance in own
            ]
            learn(engine, events, partition, [NOW + at for at, *_ in own], size)
        return engine.model.quality().served

    with pytest.MonkeyPatch.context() as patch:
        for module in (served, monitor):
            patch.setattr(module, "MOST_ANSWERS", 4)
        assert quality([0, 1, 2], size=100) == quality(order, size=1)


def test_a_restored_model_goes_on_with_the_same_figures():
    events, engine = payments(2000), make_engine()
    learn(engine, events[:1500])
    restored = make_engine(model=Model.restore(engine.model.state()))
    later = [*events[1500:], *({**event, "label": "fraud", "prediction": None} for event in events[:50])]
    timestamps = [next(CLOCK)] * len(later)
    assert learn(restored, later, timestamps=timestamps) == learn(engine, later, timestamps=timestamps)
    assert restored.model.quality().served.events == 2000


def test_a_rare_class_keeps_its_figures_while_a_common_one_follows_the_latest_answers():
    early = [payment(-n, "fraud", "fraud" if n % 4 else "ok") for n in range(1, 21)]
    later = [payment(n, "ok", "ok" if n > 30_000 else {"label": None}) for n in range(1, 40_001)]
    quality = learn(make_engine(), early + later, size=5000)
    assert (quality.classes["fraud"], quality.classes["ok"]) == ((1, 0.75, 20, 15), (1, 1, 10_000, 10_000))
    assert (quality.events, quality.accuracy, quality.log_loss) == (10_000, 1, None)
    assert (quality.curve[0].accuracy < 0.05, quality.curve[-1]) == (True, (0, 1))


def test_labels_that_come_early_do_not_crowd_out_those_that_come_late(monkeypatch):
    """The join stamps a label with its event's time. Chargebacks take a day, and the default label a month."""
    monkeypatch.setattr(figures, "WINDOW", 1000)
    events = [payment(n, "fraud" if n % 2 else "ok", "fraud") for n in range(1, 4001)]
    timestamps = [NOW + n * 1000 - (1 if n % 2 else 30) * 86_400_000 for n in range(1, 4001)]
    assert learn(make_engine(), events, timestamps=timestamps).classes["fraud"].precision == 0.5


def test_memory_for_answers_is_bounded(monkeypatch):
    monkeypatch.setattr(served, "MOST_ANSWERS", 1000)
    engine = make_engine()
    for part in range(10):
        learn(engine, [payment(part * 700 + n, "ok", "ok") for n in range(1, 701)], size=100)
        engine = make_engine(model=Model.restore(engine.model.state()))
        assert len(engine.model.state().arrays["quality.served"]) < 1600


@pytest.mark.parametrize("prediction", ["fraud", " FRAUD", {"label": "Fraud"}, json.dumps(answer(0.9))])
def test_an_answer_may_be_a_plain_label_or_the_text_of_its_json(prediction):
    assert learn(make_engine(), [payment(1, "fraud", prediction)]).confusion == {"fraud": {"fraud": 1}}


def test_an_answer_may_be_in_a_header():
    engine = make_engine(FIELDS + '[event]\nprediction = "@header.answer"')
    headers = [[("answer", json.dumps(answer(0.9)).encode())]]
    assert learn(engine, [payment(1, "fraud")], headers=headers).log_loss == pytest.approx(-math.log(0.9))


@pytest.mark.parametrize("other", [0.73, "", [1], {"score": 1}, {"label": [1]}, "{oops", "sunny", "x" * 10_000])
def test_what_is_no_answer_is_left_out_and_its_label_is_learned(other):
    engine = make_engine()
    assert (learn(engine, [payment(1, "ok", other)]).events, engine.model.learned) == (0, 1)


def test_a_class_that_the_answer_did_not_list_counts_at_the_most_it_can_have_had():
    given = {"label": "a", "confidence": 0.7, "probabilities": {"a": 0.7, "b": 0.25}}
    events = [payment(1, "a"), payment(2, "c", given)]
    assert learn(make_engine(), events).log_loss == pytest.approx(-math.log(0.05))


@pytest.mark.parametrize("field", ["prediction", "prediction.label"])
def test_the_answer_cannot_be_evidence(field):
    with pytest.raises(ValueError, match=r"set \[event\] prediction to another place"):
        Settings(fields={field: "category"})
    assert Settings(fields={field: "category"}, event={"prediction": "answer"}).fields


def test_a_label_may_be_called_prediction():
    engine = make_engine(FIELDS + '[event]\nlabel = "prediction"')
    assert (learn(engine, [payment(1, None, "ok")]).events, engine.model.labels) == (0, ["ok"])
