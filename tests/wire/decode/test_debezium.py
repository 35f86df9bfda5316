"""Debezium's changes when the database logs less than whole rows. tests/broker/test_debezium.py has real ones."""

import base64
import json

import pytest

from streamnb.engine import ANSWER, ANSWER_MIXED, LEARN
from streamnb.errors import Cause
from streamnb.join.decode import JoinDecoder
from streamnb.wire.decode.debezium import NEW_KEY, OLD_KEY, UNAVAILABLE
from tests.join.test_decode import MAX_BYTES, NOW, settings_of
from tests.wire.decode.test_events import DAY, DEBEZIUM, MAY, change, inserts
from tests.wire.making import FIELDS, LABELLED, knowledge, make_engine, make_records, predict, trained

ROW = LABELLED[0]
STAND_INS = [
    UNAVAILABLE,
    [UNAVAILABLE],
    list(UNAVAILABLE.encode()),
    base64.b64encode(UNAVAILABLE.encode()).decode(),
    json.dumps({UNAVAILABLE: UNAVAILABLE}, separators=(",", ":")),
]


def only_problem(engine, value, task=LEARN, **more):
    [problem] = engine.process(make_records([value], **more), task).problems.values()
    return problem


@pytest.mark.parametrize("updates", ["replace", "add"])
@pytest.mark.parametrize("stand_in", STAND_INS)
def test_a_value_that_was_not_logged_is_taken_from_before(stand_in, updates):
    labelled_later = [change(row | {"label": None}, row | {"text": stand_in}) for row in LABELLED]
    assert knowledge(trained(labelled_later, f'{DEBEZIUM}updates = "{updates}"')) == knowledge(trained())


@pytest.mark.parametrize("task", [LEARN, ANSWER])
@pytest.mark.parametrize("before", [None, {"id": "1", "text": ""}, ROW | {"text": UNAVAILABLE}])
def test_a_value_that_before_lacks_too_makes_a_dead_letter(before, task):
    engine = trained(inserts(LABELLED), DEBEZIUM + 'updates = "add"')
    assert UNAVAILABLE in str(only_problem(engine, change(before, ROW | {"text": UNAVAILABLE}), task))
    assert knowledge(engine) == knowledge(trained())


def test_a_flattened_row_is_refused_only_for_a_value_that_is_read():
    engine = trained([row | {"attachment": UNAVAILABLE} for row in LABELLED])
    assert UNAVAILABLE in str(only_problem(engine, ROW | {"text": UNAVAILABLE}))
    assert UNAVAILABLE in str(only_problem(engine, ROW | {"label": UNAVAILABLE}))
    assert knowledge(engine) == knowledge(trained())


def test_a_json_column_that_was_not_logged_is_not_taken_for_missing_fields():
    engine = make_engine('[fields]\n"doc.text" = "text"\n[event]\nroot = "after"\nupdates = "add"')
    before, after = {"doc": json.dumps({"text": "prize"})}, {"doc": UNAVAILABLE, "label": "spam"}
    assert UNAVAILABLE in str(only_problem(engine, change(None, after)))
    assert engine.process(make_records([change(before, after)]), LEARN).problems == {}
    assert engine.model.features == 1


@pytest.mark.parametrize(
    "before",
    [
        {"id": "1"},
        {"id": "1", "text": None, "shop": None, "label": None},
        {"id": "1", "ref": "A-1", "text": "", "shop": 0, "label": ""},
        {"id": "1", "text": None, "shop": 7, "label": None},
        {"shop": 7},
        ROW | {"text": UNAVAILABLE},
    ],
)
def test_a_before_that_holds_only_a_key_is_refused_like_none(before):
    engine = trained(inserts(LABELLED), FIELDS + 'shop = "category"\n[event]\nroot = "after"')
    update = change(before, ROW | {"text": "edited", "shop": 7})
    assert only_problem(engine, update, keys=[b'{"id": "1", "shop": 7}']).cause == Cause.REFUSED_CORRECTION
    assert engine.model.learned == len(LABELLED)


@pytest.mark.parametrize("before", [{"text": "a", "notes": None, "label": None}, json.dumps({"_id": 1, "text": "a"})])
def test_a_whole_row_may_gain_a_field_along_with_its_label(before):
    update = change(before, {"text": "a", "notes": "solved", "label": "ham"})
    assert trained([update], FIELDS + 'notes = "text"\n[event]\nroot = "after"').model.learned == 1


def key_change(before, after):
    old, new = (json.dumps({"id": row["id"]}, separators=(",", ":")).encode() for row in (before, after))
    values = [change(before, None, "d"), None, change(None, after, "c")]
    headers = [[(NEW_KEY, new)], [(NEW_KEY, new)], [(OLD_KEY, old)]]
    return make_records(values, [old, old, new], headers, [(MAY + DAY) * 1000] * 3)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]], ids=["delete first", "create first"])
@pytest.mark.parametrize("before", [ROW, {"id": "1", "text": "", "label": None}], ids=["whole", "bare"])
@pytest.mark.parametrize("event", ["", 'updates = "add"', 'id = "@key.id"', 'id = "@key"', 'id = "absent"'])
def test_a_row_whose_primary_key_changes_counts_once(event, before, order):
    engine, keys = make_engine(DEBEZIUM + event), [b'{"id":"%s"}' % row["id"].encode() for row in LABELLED]
    engine.process(make_records(inserts(LABELLED), keys, timestamps=[MAY * 1000] * 4), LEARN)
    records = key_change(before, ROW | {"id": "9"})
    for row in order:
        assert engine.process(records.take(slice(row, row + 1)), LEARN).problems == {}
    assert knowledge(engine) == knowledge(trained())


def test_a_whole_row_may_change_its_values_along_with_its_key():
    draft = ROW | {"id": "9", "text": "a draft", "label": "ham"}
    engine = trained(inserts([draft, *LABELLED[1:]]), DEBEZIUM)
    assert engine.process(key_change(draft, ROW), LEARN).problems == {}
    assert knowledge(engine) == knowledge(trained())


def test_a_change_of_key_from_one_that_was_not_logged_is_an_update_with_no_before():
    engine = trained(inserts(LABELLED), DEBEZIUM)
    done = engine.process(key_change({"id": 0, "text": "", "label": None}, ROW | {"text": "edited"}), LEARN)
    assert {row: problem.cause for row, problem in done.problems.items()} == {2: Cause.REFUSED_CORRECTION}
    assert knowledge(engine) == knowledge(trained())


@pytest.mark.parametrize(("label", "answered"), [(None, [102]), ("spam", [])])
def test_the_delete_of_a_change_of_key_is_never_answered(label, answered):
    row = ROW | {"label": label}
    done = trained(inserts(LABELLED), DEBEZIUM).process(key_change(row, row | {"id": "9"}), ANSWER_MIXED)
    assert (done.predictions.offsets.tolist(), done.problems) == (answered, {})


def test_the_join_reads_a_change_of_key_as_one_row():
    decoded = JoinDecoder(settings_of('root = "after"')).feedback(key_change(ROW, ROW | {"id": "9"}), NOW, MAX_BYTES)
    assert (decoded.ids, decoded.problems) == ([b"9"], {})


@pytest.mark.parametrize("id", ["1", None])
def test_an_update_that_carries_previous_label_retracts_once(id):
    wrong, right = ROW | {"id": id, "label": "ham"}, ROW | {"id": id, "previous_label": "ham"}
    changes = [change(wrong, right), change(right, right | {"views": 2})]
    assert knowledge(trained([*inserts([wrong, *LABELLED[1:]]), *changes], DEBEZIUM)) == knowledge(trained())


def test_an_unusable_update_that_carries_previous_label_is_a_dead_letter():
    update = change(ROW, ROW | {"text": {"wrong": "type"}, "label": "ham", "previous_label": "spam"})
    assert only_problem(trained(inserts(LABELLED), DEBEZIUM), update).cause == Cause.WRONG_TYPE


@pytest.mark.parametrize("date", [lambda at: at, lambda at: {"$numberLong": str(at)}])
def test_a_mongodb_documents_label_and_time_may_be_wrapped(date):
    engine = make_engine(f'{DEBEZIUM}time = "at"\n[model]\nhalf_life = "1d"')
    rows = [
        {"text": "a", "label": {"$numberLong": str(n)}, "at": {"$date": date((MAY + n * DAY) * 1000)}} for n in (0, 1)
    ]
    assert engine.process(make_records(inserts(map(json.dumps, rows))), LEARN).problems == {}
    [answer] = predict(engine, inserts([{"text": "unseen"}]))
    assert answer["probabilities"] == pytest.approx({"0": 1 / 3, "1": 2 / 3})
