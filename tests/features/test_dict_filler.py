"""Events are read by compiled code that handles Python's objects itself, so it must keep Python's rules."""

import gc
import sys
from collections import OrderedDict, UserDict, defaultdict
from types import MappingProxyType

import pytest

from streamnb import BadEvent, BadEvents, Classifier
from streamnb.features.columns import ENOUGH_TEXT, MAX_ROWS
from streamnb.features.paths import column
from tests.model.made_up import MIXED, batch_of, counts, messages, trained

NESTED = {"note.text": "text", "order.total": "number", "colour": "category"}
served = []


def asks_its_own_model(value):
    return [served[0].predict({"text": value}).label]


def nested(event, kind=dict):
    return kind(
        {"note": kind({"text": event["text"]}), "order": kind({"total": event["amount"]}), "colour": event["colour"]}
    )


@pytest.mark.parametrize("kind", [OrderedDict, UserDict, MappingProxyType, lambda items: defaultdict(list, items)])
def test_any_mapping_reads_like_a_dict(kind):
    events = messages(60)
    labels, plain, other = [event["label"] for event in events], Classifier(NESTED), Classifier(NESTED)
    plain.learn_many(map(nested, events), labels)
    other.learn_many([nested(event, kind) for event in events], labels)
    assert counts(other) == counts(plain)


@pytest.mark.parametrize(
    ("event", "value"),
    [
        ({"a": {"b": {"c": 1}}}, [1]),
        ({"a.b.c": 2, "a": {"b": {"c": 1}}}, [2]),
        ({"a": {"b": ["c"]}}, None),
        ({"a": {"b": "c"}}, None),
        ({"a": None}, None),
        ({"a": {"b": {"c": None}}}, None),
    ],
)
def test_a_path_leads_through_objects_only_and_a_key_with_dots_wins(event, value):
    assert column([event], "a.b.c") == value


def test_reading_leaves_every_reference_count_as_it_was():
    text, number, listed, wrong = " ".join(["some", "words"]), float("2.5"), [str(12345)], object()
    note, order, huge, long = {"text": text}, UserDict(total=number), 10**400, text * 300_000
    events = [
        {"note": note, "order": order, "colour": listed, "id": text},
        {"note": note, "order": {"total": text}},
        {"note": {"text": wrong}},
        {"order": {"total": huge}},
        {"colour": long},
        {"note": {"text": long}},
    ]
    watched = [text, number, listed, listed[0], wrong, note, order, huge, long]
    classifier, before = Classifier(NESTED), list(map(sys.getrefcount, [*watched, *events]))
    for _ in range(3):
        with pytest.raises(BadEvents) as refusal:
            classifier.learn_many(events, list("ababab"))
        assert [problem.cause for problem in refusal.value.problems.values()] == ["wrong_type"] * 3 + ["past_limit"]
    del refusal
    gc.collect()
    assert list(map(sys.getrefcount, [*watched, *events])) == before


def test_converted_values_are_let_go():
    classifier = trained(MIXED, messages(20))
    events = [{"colour": [1000 + n, "red"], "amount": f"{n}.5"} for n in range(5000)]
    classifier.predict_many(events)
    before = sys.getallocatedblocks()
    classifier.predict_many(events)
    assert sys.getallocatedblocks() - before < 500


def test_a_mapping_that_fails_raises_its_own_error_and_the_model_goes_on():
    class Remote(UserDict):
        def __getitem__(self, key):
            raise TimeoutError

    classifier = trained(MIXED, messages(20))
    with pytest.raises(TimeoutError):
        classifier.predict(Remote(text="hello"))
    assert classifier.predict({"text": "hello"}).learned == 20


@pytest.mark.parametrize("length", [1, ENOUGH_TEXT // 100])
def test_bad_events_at_the_seams_of_a_large_batch_disturb_no_other(length):
    classifier, events = trained(MIXED, messages(200)), messages(2 * MAX_ROWS + 5, seed=1)
    events = [event | {"text": event["text"].ljust(length)} for event in events]
    faults = [{"amount": "lots"}, {"amount": 1e200}, {"colour": {}}]
    bad = {row: faults[row % 3] for row in (0, 1, 98, 99, 100, 101, MAX_ROWS - 1, MAX_ROWS, len(events) - 1)}
    outcome = classifier._model.process(batch_of([event | bad.get(row, {}) for row, event in enumerate(events)]))

    sound = [event for row, event in enumerate(events) if row not in bad]
    assert list(outcome.problems) == list(bad)
    assert outcome.ranked["probability"][:, 0].tolist() == [classifier.predict(event).confidence for event in sound]


def test_an_extractor_that_calls_its_own_model_fails_the_event():
    served[:] = [Classifier({"text": "text", "url": {"kind": "custom", "extractor": f"{__name__}:asks_its_own_model"}})]
    with pytest.raises(BadEvent, match="cannot call the model"):
        served[0].learn({"text": "one", "url": "two"}, "a")
    assert served[0].learned == 0


def test_each_classifier_keeps_the_extractor_that_its_name_meant_when_it_was_made(monkeypatch):
    classifiers = {}
    for name in ("first", "second"):
        monkeypatch.setitem(globals(), "redefined", lambda value, name=name: [name])
        classifiers[name] = Classifier({"url": {"kind": "custom", "extractor": f"{__name__}:redefined"}})
    for name, classifier in classifiers.items():
        classifier.learn_many([{"url": "x", "label": "a"}, {"url": "", "label": "b"}] * 5)
        assert [because.feature for because in classifier.summary().telling["a"]] == [name]
