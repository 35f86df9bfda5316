import json

import pytest

from streamnb import records
from streamnb.engine import EVALUATE, REPLAY
from tests.wire.making import FIELDS, LABELLED, make_engine, make_records, parsed, predict, trained

ORDER = {"total": 12.5, "buyer": {"country": "de", "phone": "555"}}
ASKED = {"id": 7, "text": 'a "prize"\n', "order": ORDER, "gap": None, "a.b": 1, "serial": 10**30}


def including(include):
    return trained(toml=f"{FIELDS}[output]\ninclude = {json.dumps(include)}\n")


@pytest.mark.parametrize(
    ("include", "event"),
    [
        ("all", ASKED),
        (["text", "gap", "serial"], {"text": ASKED["text"], "gap": None, "serial": 10**30}),
        (["order.total", "order.buyer.country"], {"order": {"total": 12.5, "buyer": {"country": "de"}}}),
        (["order.total", "order"], {"order": ORDER}),
        (["order", "order.total"], {"order": ORDER}),
        (["a.b"], {"a.b": 1}),
        (["absent", "order.absent", "order.total.cents", "text.x"], {}),
    ],
)
def test_a_prediction_gains_the_chosen_fields_nested_as_they_were(include, event):
    [plain] = predict(trained(), [ASKED])
    assert "event" not in plain
    assert predict(including(include), [ASKED]) == [plain | {"event": event}]


def test_a_dotted_name_reaches_into_a_string_of_json():
    [answer] = predict(including(["order.total"]), [{"text": "prize", "order": json.dumps(ORDER)}])
    assert answer["event"] == {"order": {"total": 12.5}}


def test_each_prediction_has_its_own_event_among_labels_and_bad_records_in_many_chunks(monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", 1000)
    values = [each for n in range(20) for each in (LABELLED[n % 4], b"{", {"id": n, "text": "x" * n + "y"}, None)]
    predictions = including("all").process(make_records(values), REPLAY).predictions
    assert [answer["event"] for answer in parsed(predictions)] == values[2::4]
    assert list(map(json.loads, predictions.values.data.tobytes().splitlines())) == parsed(predictions)


@pytest.mark.parametrize(("task", "label"), [(REPLAY, None), (EVALUATE, "ham")])
def test_of_an_update_the_new_row_is_included_without_its_envelope(task, label):
    engine = make_engine(f'{FIELDS}[event]\nroot = "after"\n[output]\ninclude = "all"\n')
    old, new = {"id": 1, "text": "old", "label": "spam"}, {"id": 1, "text": "new", "label": label}
    done = engine.process(make_records([{"op": "c", "after": old}, {"op": "u", "before": old, "after": new}]), task)
    assert parsed(done.predictions)[-1]["event"] == new


def test_an_event_that_is_too_deep_to_write_is_still_answered():
    deep = b'{"text": "prize", "deep": %b}' % (b"[" * 300 + b"]" * 300)
    answers = predict(including("all"), [deep, ASKED])
    assert [(answer["label"], answer["event"]) for answer in answers] == [("spam", None), ("spam", ASKED)]
