import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model.made_up import batch_of
from tests.wire.making import FIELDS, LABELLED, predict, trained

AWKWARD = st.text('"\\,[]{}:\n\x00é😀a', max_size=6)
IDS = st.recursive(
    AWKWARD.filter(bool) | st.integers(-(2**63), 2**63) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def engine():
    return trained()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(ids=st.lists(IDS, max_size=6))
def test_any_id_comes_back_as_it_was_sent(engine, ids):
    assert [answer["id"] for answer in predict(engine, [{"id": each, "text": "a"} for each in ids])] == ids


def test_an_id_of_more_than_64_bits_comes_back_as_it_was_sent(engine):
    ids = [20270102130000000001, 20270102130000000002, -(10**30) - 1, {"order": 10**25 + 1}, "plain"]
    assert [answer["id"] for answer in predict(engine, [{"id": each, "text": "a"} for each in ids])] == ids


def test_an_id_too_deep_to_write_spares_its_neighbours(engine):
    deep = b'{"text": "a", "id": ' + b"[" * 400 + b"]" * 400 + b"}"
    assert [answer["id"] for answer in predict(engine, [deep, LABELLED[1]])] == [None, "2"]


def test_any_label_is_written_as_text():
    labels = ['say "hi"', "back\\slash", "差评", "a\tb", "x" * 256]
    engine = trained([{"text": f"word{n}", "label": label} for n, label in enumerate(labels)])
    answers = predict(engine, [{"text": f"word{n}"} for n in range(len(labels))])
    assert [answer["label"] for answer in answers] == labels
    assert set(answers[0]["probabilities"]) == set(labels)


def test_probabilities_are_the_models_to_eight_decimals(engine):
    events = [{"text": "prize " * count} for count in range(1, 30)]
    exact = engine.model.process(batch_of(events)).ranked["probability"].tolist()
    written = [list(answer["probabilities"].values()) for answer in predict(engine, events)]
    assert written == [[round(each, 8) for each in row] for row in exact]
    assert written[-1] == [1.0, 0.0]


def test_output_settings_choose_what_is_listed():
    engine = trained(toml=FIELDS + "[output]\ntop = 1\nexplain = 1")
    spam, ham = predict(engine, [{"text": "prize"}, {"text": "lunch"}])
    assert (list(spam["probabilities"]), list(ham["probabilities"])) == (["spam"], ["ham"])
    [because] = ham["because"]
    assert (because["field"], because["feature"], because["weight"] > 0) == ("text", "lunch", True)


def test_an_abstention_still_lists_its_probabilities():
    [answer] = predict(trained(toml=FIELDS + "[model]\nmin_confidence = 0.9"), [{"text": "unseen"}])
    assert json.dumps(answer).startswith('{"id": null, "label": null, "reason": "low_confidence", "confidence": 0.5')
    assert answer["probabilities"] == {"spam": 0.5, "ham": 0.5}
