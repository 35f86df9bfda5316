"""Text in any script, values however they are spelled, and events that cannot be used."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import BadEvent, BadEvents, Classifier, SettingsError, limits
from streamnb.model import tables
from tests.model.made_up import MIXED, TEXT, counts, messages, trained


def features(value, field="text", **settings):
    return counts(trained({"x": field}, [{"x": value, "label": "a"}], **settings))


def words(text, **settings):
    """The words and pairs of a text, as an explanation names them."""
    classifier = trained(TEXT, [{"text": text, "label": "a"}, {"text": "qqq", "label": "b"}], **settings)
    named = {because.feature for because in classifier.predict({"text": text}, explain=1000).because}
    return {name for name in named if not name.startswith(("prior", "length "))}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Straße", "STRASSE"),
        ("ΟΔΟΣ", "οδος"),
        ("İADE İptal GİRİŞ", "iade iptal giriş"),
        ("I\u0307ade", "iade"),
        ("İade".lower(), "iade"),
        ("𝐰𝐢𝐧 ＮＯＷ", "win now"),
        ("vi\u00adag\u200dra\U000e0041", "viagra"),
        ("Vie\u0323\u0302t", "Vie\u0302\u0323t"),
        ("한글", unicodedata.normalize("NFD", "한글")),
        ("ｶﾞｽ", "ガス"),
        ("❤\ufe0f", "❤"),
        ("a\0b\u00a0c\nd", "a b c d"),
    ],
)
def test_texts_that_read_alike_give_the_same_features(one, other):
    assert features(one) == features(other)


@pytest.mark.parametrize(
    ("one", "other"), [("कम", "काम"), ("ป่า", "ปา"), ("año", "ano"), ("ża", "za"), ("🎉", "💀"), ("中国", "国中")]
)
def test_texts_that_differ_give_different_features(one, other):
    assert features(one) != features(other)


@given(st.text(min_size=1, max_size=20), st.sampled_from(["NFC", "NFD", "NFKC"]))
def test_no_normal_form_changes_a_text(text, form):
    assert features(f"x {unicodedata.normalize(form, text)}") == features(f"x {text}")


def test_marks_stay_in_their_words_and_unspaced_scripts_are_read_by_character():
    assert words("नमस्ते") == {"नमस्ते"}
    assert words("好吃吗") == {"好", "吃", "吗", "好吃", "吃吗", "好吃吗"}
    assert words("Go,💰") == {"go", ",", "💰", "go,", ",💰"}


@given(st.text("aZ_9 é-!'ß中", min_size=1, max_size=20))
def test_textbook_words_are_the_lowered_runs_of_word_characters(text):
    spaced = " ".join(re.findall(r"\w+", text.lower()))
    assert features(f"x {text}", method="textbook") == features(f"x {spaced}", method="textbook")
    assert trained(TEXT, [{"text": f"x {text}", "label": 1}], method="textbook").summary().features == 1 + len(
        set(spaced.split())
    )


@pytest.mark.parametrize(
    "spellings",
    [
        (1, 1.0, "1", " 1 ", [1], np.int8(1), Decimal(1), {"$numberLong": "1"}, [{"$numberInt": "1"}]),
        ("İzmir", "İZMİR", "izmir"),
        (True, "true", "TRUE", np.True_),
        (["a", "B", None], ["b", "a", "a"]),
    ],
)
def test_spellings_of_a_category_are_one_value(spellings):
    assert all(features(spelling, "category") == features(spellings[0], "category") for spelling in spellings)


def test_leading_zeros_matter_and_case_does_if_asked():
    assert features("007", "category") != features(7, "category")
    for kind in ("category", "text"):
        field = {"kind": kind, "case_sensitive": True}
        assert features("US", field) != features("us", field)


@pytest.mark.parametrize("field", ["text", "category", "number"])
@pytest.mark.parametrize("gap", [None, "", "  ", float("nan")])
def test_a_gap_gives_no_evidence(field, gap):
    assert features(gap, field) == {("events", "a"): 1, ("weight", "a"): 1}


def test_a_number_may_be_text():
    assert features(" 1.5e3 ", "number") == features(1500, "number")
    assert features(-0.0, "number") == features(0, "number")


@pytest.mark.parametrize("kind", ["$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"])
def test_a_number_may_be_wrapped_as_mongodb_writes_it(kind):
    assert features({kind: "1500"}, "number") == features(1500, "number")
    assert features({kind: "NaN"}, "number") == features(None, "number")


LONG_TEXTS = {
    "many words": "a " * limits.MAX_FEATURES_PER_EVENT,
    "words between symbols": "x=" * limits.MAX_FEATURES_PER_EVENT,
    "many characters": "a" * (limits.MAX_CHARACTERS_PER_EVENT + 5),
    "characters that expand": "ﷺ" * (limits.MAX_CHARACTERS_PER_EVENT // 2),
}


@pytest.mark.parametrize("method", ["weighted", "textbook"])
@pytest.mark.parametrize("name", LONG_TEXTS)
def test_a_text_past_the_limit_is_read_from_its_start_and_leaves_room_for_the_other_fields(name, method):
    fields, long = {"body": "text", "colour": "category", "notes": "text", "title": "text"}, LONG_TEXTS[name]
    event = {"body": f"first {long} {long} last", "colour": "red", "notes": f"note {long}", "title": "heading"}
    other = dict.fromkeys(fields, "qqq")
    classifier = trained(fields, [event | {"label": "a"}, other | {"label": "b"}] * 3, method=method)

    def is_known(field, word):
        return classifier.predict({field: word}).probabilities != classifier.predict({field: "zzzz"}).probabilities

    assert classifier.predict(event).label == "a"
    assert all(map(is_known, fields, ["first", "red", "note", "heading"]))
    assert not is_known("body", "last")


def test_dots_reach_into_objects():
    fields = {"order.total": "number"}
    assert counts(trained(fields, [{"order": {"total": 5}, "label": 1}])) == counts(
        trained(fields, [{"order.total": 5, "label": 1}])
    )
    with pytest.raises(BadEvent, match='it holds "order"'):
        Classifier(fields).predict({"order": {"sum": 5}})


def test_a_label_is_written_as_declared_or_else_as_most_often_spelled():
    events = [{"text": "x", "label": label} for label in ("spam", "Spam", " Spam", 1, 1.0, True)]
    assert trained(TEXT, events).summary().classes == {"Spam": 3, "1": 2, "true": 1}
    assert trained(TEXT, events, labels=["SPAM", 1, True]).summary().classes == {"SPAM": 3, "1": 2, "true": 1}


def halves(value):
    return [value[: len(value) // 2], value[len(value) // 2 :]]


def test_an_extractor_gives_the_features():
    fields = {"code": {"kind": "custom", "extractor": f"{__name__}:halves"}}
    classifier = trained(fields, [{"code": "AAxx", "label": "a"}, {"code": "BByy", "label": "b"}])
    assert classifier.predict({"code": "AAzz"}, explain=1).because[0][:2] == ("code", "AA")
    with pytest.raises(BadEvent, match="TypeError") as refusal:
        classifier.predict({"code": 5})
    assert refusal.value.cause == "extractor_failed"
    with pytest.raises(SettingsError, match="nowhere"):
        Classifier({"code": {"kind": "custom", "extractor": "nowhere:halves"}})


BAD = {
    "wrong_type": [
        {"amount": "lots"},
        {"amount": "inf"},
        {"amount": True},
        {"amount": [1]},
        {"amount": 10**400},
        {"text": {"a": 1}},
        {"colour": [["red"]]},
        {"label": ["c0"]},
    ],
    "undeclared_value": [{"colour": "green"}, {"colour": ["red", "green"]}],
    "undeclared_label": [{"label": "c2"}],
    "past_limit": [
        {"amount": 1e200},
        {"label": "c" * 300},
        {"colour": ["red"] * (limits.MAX_FEATURES_PER_EVENT + 1)},
        {"colour": "ﷺ" * (limits.MAX_CHARACTERS_PER_EVENT // 10)},
    ],
    "no_label": [{"label": None}, {"label": " "}],
}


@pytest.mark.parametrize(("cause", "index"), [(cause, index) for cause in BAD for index in range(len(BAD[cause]))])
def test_a_bad_event_teaches_nothing_and_spares_its_neighbours(cause, index):
    fields = MIXED | {"colour": {"kind": "category", "values": ["Red", "blue", "shade0", "shade1"]}}
    events, classifier = messages(6), Classifier(fields, labels=["c0", "c1"])
    with pytest.raises(BadEvents) as refusal:
        classifier.learn_many([*events[:3], events[0] | BAD[cause][index], *events[3:]])
    assert {row: problem.cause for row, problem in refusal.value.problems.items()} == {3: cause}
    assert len(str(refusal.value)) < 400
    assert counts(classifier) == counts(trained(fields, events))


def test_classes_past_the_limit_are_refused_and_bad_events_use_none_up(monkeypatch):
    monkeypatch.setattr(tables, "MAX_CLASSES", 3)
    classifier = Classifier({"x": "number"})
    with pytest.raises(BadEvents) as refusal:
        classifier.learn_many([{"x": 1e200}] * 3 + [{"x": 1}] * 5, [*"uvw", *"abcda"])
    assert list(refusal.value.problems) == [0, 1, 2, 6]
    assert classifier.summary().classes == {"a": 2, "b": 1, "c": 1}
