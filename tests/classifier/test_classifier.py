import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from fractions import Fraction

import numpy as np
import pytest

from streamnb import BadEvent, BadEvents, Classifier, SettingsError, StreamNBError
from tests.model.made_up import MIXED, TEXT, counts, messages, trained


def test_one_at_a_time_and_many_at_once_agree():
    events, asked = messages(1500), messages(1500, seed=1)
    single, many = Classifier(MIXED), Classifier(MIXED)
    for event in events:
        single.learn(event)
    many.learn_many(iter(events), (event["label"] for event in events))
    predictions = many.predict_many(iter(asked))
    assert list(predictions) == [single.predict(event) for event in asked]
    assert predictions.labels == [prediction.label for prediction in predictions]
    assert (predictions[-1], predictions[1023:1025]) == (list(predictions)[-1], list(predictions)[1023:1025])


def test_top_limits_the_classes_listed():
    classifier = trained(TEXT, messages(300, classes=8))
    everything, three = (classifier.predict({"text": "x"}, top=top).probabilities for top in (0, 3))
    assert sum(everything.values()) == pytest.approx(1)
    assert list(three.items()) == sorted(everything.items(), key=lambda item: -item[1])[:3]


def test_a_bad_event_among_many_does_not_lose_the_other_answers():
    classifier, asked = trained(MIXED, messages(100)), messages(2, seed=1)
    with pytest.raises(BadEvents, match=r"Event 1: .*lots") as refusal:
        classifier.predict_many([asked[0], {"amount": "lots"}, asked[1]])
    first, last = classifier.predict_many(asked)
    predictions = refusal.value.predictions
    assert list(predictions) == predictions[:] == [first, None, last]
    assert (predictions[-1], predictions.labels) == (last, [first.label, None, last.label])
    assert pickle.loads(pickle.dumps(refusal.value)).problems[1].cause == "wrong_type"


def test_mistakes_in_a_call_are_named():
    classifier = Classifier(TEXT)
    with pytest.raises(SettingsError, match='Did you mean "half_life"'):
        Classifier(TEXT, halflife=5)
    with pytest.raises(TypeError, match="is a dict"):
        classifier.predict("hello")
    with pytest.raises(ValueError, match="one label"):
        classifier.learn_many(messages(2000), ["a"] * 1999)
    with pytest.raises(BadEvent, match="no label"):
        classifier.learn({"text": "hello"})
    with pytest.raises(TypeError, match="a label for each"):
        classifier.learn_many(messages(3), "ham")
    with pytest.raises(ValueError, match="negative"):
        classifier.predict({"text": "hello"}, top=-1)
    with pytest.raises(SettingsError, match="months"):
        Classifier(TEXT, half_life="1M")
    assert classifier.learned == 0


def test_a_correction_with_no_id_under_a_half_life_must_give_the_original_time():
    classifier = trained(TEXT, messages(5), half_life="1d")
    with pytest.raises(BadEvent, match="when the corrected event was learned"):
        classifier.learn(messages(1)[0] | {"id": None}, previous_label="c1")
    assert classifier.learned == 5


def test_a_data_frame_s_values_are_read_like_plain_ones():
    framed = {
        "text": np.str_("hi"),
        "colour": np.array(["red", "blue"]),
        "amount": np.float32("nan"),
        "label": np.int8(1),
    }
    assert counts(trained(MIXED, [framed])) == counts(
        trained(MIXED, [{"text": "hi", "colour": ["red", "blue"], "label": 1}])
    )


@pytest.mark.parametrize(
    "time",
    [datetime(2024, 1, 1, tzinfo=UTC), np.datetime64("2024-01-01"), "2024-01-01T00:00Z", 1704067200, 1704067200000],
)
def test_a_time_may_be_written_in_any_usual_way(time):
    classifier = Classifier(TEXT, half_life="1d")
    classifier.learn_many([{"text": "x"}] * 2, ["old", "new"], times=[time, 1704067200.0 + 86400])
    assert counts(classifier)["weight", "old"] == pytest.approx(0.5)


def test_a_file_that_is_not_a_model_is_refused(tmp_path):
    (tmp_path / "model").write_text("hello")
    with pytest.raises(StreamNBError, match="not a streamnb snapshot"):
        Classifier.load(tmp_path / "model")


def test_a_file_runs_only_the_extractors_that_the_caller_names(tmp_path):
    fields = {"text": {"kind": "custom", "extractor": "shlex:split"}}
    trained(fields, messages(50)).save(tmp_path / "model")
    with pytest.raises(SettingsError, match=r"extractors=\['shlex:split'\]"):
        Classifier.load(tmp_path / "model")
    assert Classifier.load(tmp_path / "model", extractors=["shlex:split"]).predict(messages(1)[0]).label == "c1"


def test_threads_may_share_a_classifier():
    classifier, events = Classifier(TEXT), messages(4000)

    def work(start):
        classifier.learn_many(events[start : start + 100])
        classifier.predict_many(events[:100])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 4000, 100)))
    assert counts(classifier) == counts(trained(TEXT, events))


def test_a_correction_with_no_time_is_refused_alone():
    classifier = Classifier({"text": "text"}, half_life="30d")
    events = [
        {"text": "a", "label": "x"},
        {"text": "a", "label": "y", "previous_label": "x"},
        {"text": "b", "label": "z"},
    ]
    with pytest.raises(BadEvents) as refusal:
        classifier.learn_many(events)
    assert {row: problem.cause for row, problem in refusal.value.problems.items()} == {1: "refused_correction"}
    assert classifier.summary().classes == {"x": 1, "z": 1}


@pytest.mark.parametrize("odd", [{"total": np.timedelta64(1, "D")}, {"size": Fraction(10**400)}])
def test_a_value_that_cannot_be_converted_is_a_bad_event_like_any_other(odd):
    classifier = Classifier({"total": "number", "size": "category"})
    with pytest.raises(BadEvents) as refusal:
        classifier.learn_many([odd, {"total": 1}], ["a", "b"])
    assert (list(refusal.value.problems), classifier.learned) == ([0], 1)


def test_a_field_named_label_is_never_its_own_answer():
    shelf = Classifier({"label": "text"})
    with pytest.raises(SettingsError, match="give the answer away"):
        shelf.learn_many([{"label": "dry gin"}])
    shelf.learn({"label": "dry gin"}, "spirits")
    assert shelf.learned == 1
