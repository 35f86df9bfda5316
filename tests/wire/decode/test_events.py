import base64
import json
import math
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.engine import ANSWER_MIXED, LEARN, LEARN_MIXED
from streamnb.errors import Cause
from streamnb.wire.decode.times import all_seconds, seconds
from tests.wire.making import FIELDS, LABELLED, knowledge, make_engine, make_records, predict, trained

DEBEZIUM = FIELDS + '[event]\nroot = "after"\n'
MAY = 1_714_521_600  # 2024-05-01T00:00:00Z
DAY = 86_400


def change(before, after, op="u"):
    return {"before": before, "after": after, "op": op, "source": {"table": "tickets"}}


def inserts(rows):
    return [change(None, row, "c") for row in rows]


def cloud_event(**data):
    return {"specversion": "1.0", "id": "e-1", "type": "message", "source": "/mail", **data}


@pytest.mark.parametrize(
    ("root", "wrap"),
    [
        (None, lambda event: json.dumps(event, indent=2).encode()),
        (None, lambda event: b"\xef\xbb\xbf " + json.dumps(event).encode()),
        (None, lambda event: b"\0\0\0\0\x0a" + json.dumps(event).encode()),
        (None, json.dumps),
        ("payload", lambda event: {"schema": {"type": "struct"}, "payload": event}),
        ("payload.after", lambda event: {"schema": {}, "payload": change(None, event, "r")}),
        ("payload.after", lambda event: {"payload": change(None, json.dumps(event), "c")}),
        ("data", lambda event: cloud_event(data=event)),
        ("data", lambda event: cloud_event(data_base64=base64.b64encode(json.dumps(event).encode()).decode())),
    ],
    ids=["indented", "marked", "framed", "string", "connect", "debezium", "mongodb", "cloudevent", "base64"],
)
def test_a_wrapped_event_teaches_what_the_bare_one_does(root, wrap):
    engine = trained(list(map(wrap, LABELLED)), FIELDS + (f'[event]\nroot = "{root}"' if root else ""))
    assert knowledge(engine) == knowledge(trained())


def test_a_dotted_name_reaches_into_a_string_of_json():
    settings = '[fields]\n"body.mail.text" = "text"\n[event]\nlabel = "body.label"'
    events = [{"body": json.dumps({"mail": json.dumps(each), "label": each["label"]})} for each in LABELLED]
    assert [answer["label"] for answer in predict(trained(events, settings), events)] == ["spam", "ham"] * 2


def test_deletes_and_tombstones_are_skipped():
    flattened = change(None, {**LABELLED[0], "__deleted": "true"}, "c")
    values = [change(LABELLED[0], None, "d"), {"op": "t"}, None, flattened, *inserts(LABELLED)]
    done = make_engine(DEBEZIUM).process(make_records(values), LEARN)
    assert (done.learned, done.skipped, done.problems) == (4, 4, {})


@pytest.mark.parametrize(
    ("marks", "is_skipped"),
    [
        ({"__deleted": "true"}, True),
        ({"__deleted": True, "_id": "a"}, True),
        ({"__deleted": True, "__op": "d"}, True),
        ({"__deleted": "false"}, False),
        ({"__deleted": True}, False),
        ({"__deleted": 1, "_id": "a"}, False),
    ],
)
def test_only_debeziums_own_mark_makes_a_delete(marks, is_skipped):
    done = trained().process(make_records([{"text": "hello", **marks}]), ANSWER_MIXED)
    assert (done.skipped, len(done.predictions)) == (is_skipped, not is_skipped)


def test_a_wrong_root_is_refused_and_not_skipped():
    [problem] = make_engine(DEBEZIUM).process(make_records([{"payload": {}}]), LEARN_MIXED).problems.values()
    assert (problem.cause, 'Its keys are "payload"' in str(problem)) == (Cause.NO_FIELDS, True)


@pytest.mark.parametrize(
    ("place", "beside"),
    [
        ("@header.verdict", lambda label: {"headers": [("verdict", b"old"), ("x", None), ("verdict", label.encode())]}),
        ("@key", lambda label: {"keys": label.encode()}),
        ("@key.payload.is", lambda label: {"keys": json.dumps({"payload": {"is": label}}).encode()}),
    ],
)
def test_a_label_may_sit_outside_the_value(place, beside):
    engine, extras = make_engine(FIELDS + f'[event]\nlabel = "{place}"'), [beside(each["label"]) for each in LABELLED]
    columns = {name: [extra[name] for extra in extras] for name in extras[0]}
    engine.process(make_records([{"text": each["text"]} for each in LABELLED], **columns), LEARN)
    assert knowledge(engine) == knowledge(trained())


def test_a_cloud_events_id_is_in_its_envelope_or_its_header():
    structured = make_engine(FIELDS + '[event]\nroot = "data"\nid = "@value.id"')
    binary = make_engine(FIELDS + '[event]\nid = "@header.ce_id"')
    assert predict(structured, [cloud_event(data=LABELLED[0])])[0]["id"] == "e-1"
    assert predict(binary, LABELLED[:1], headers=[[("ce_id", b"e-2")]])[0]["id"] == "e-2"


def test_without_an_id_the_key_serves():
    events = [{"text": "a", "id": 0}, {"text": "a", "id": ""}, *[{"text": "a"}] * 4]
    keys = [b"unused", b"k-1", "clé".encode(), b"\xff\x01", (258).to_bytes(8), None]
    ids = [answer["id"] for answer in predict(make_engine(), events, keys=keys)]
    assert ids == [0, "k-1", "clé", "ff01", "0000000000000102", None]


def test_blanks_and_placeholders_are_no_label():
    engine = make_engine(FIELDS + '[event]\nno_label = ["unassigned", -1]')
    labels = [" Unassigned", -1, "-1", -1.0, "", "  ", None, 0, False]
    records = make_records([{"text": "a", "label": label} for label in labels])
    assert engine.process(records, LEARN_MIXED).learned == 2
    assert len(engine.process(records, ANSWER_MIXED).predictions) == 7


def test_a_correction_moves_an_event_to_another_class():
    wrong = {**LABELLED[0], "label": "ham"}
    engine = trained([wrong, *LABELLED[1:], {**LABELLED[0], "previous_label": "ham"}])
    assert knowledge(engine) == knowledge(trained())


def test_a_row_edited_many_times_counts_once_under_its_last_label():
    states = [{"id": "1", "text": f"lunch {'prize ' * n}", "label": ["ham", None, "spam"][n % 3]} for n in range(20)]
    states = [*states[:-1], {**states[-1], "label": "ham"}, LABELLED[0]]
    engine = make_engine(DEBEZIUM)
    values = [*inserts([states[0], *LABELLED[1:]]), *map(change, states, states[1:])]
    assert engine.process(make_records(values), LEARN).problems == {}
    assert knowledge(engine) == knowledge(trained())


def test_an_update_that_removes_the_label_is_retracted_and_predicted_once():
    engine = trained(inserts([*LABELLED, row := LABELLED[0] | {"id": "5"}]), DEBEZIUM)
    records = make_records([change(row, row | {"label": None})])
    engine.process(records, LEARN_MIXED)
    assert engine.process(records, ANSWER_MIXED).predictions.offsets.tolist() == [100]
    assert knowledge(engine) == knowledge(trained())


def test_a_row_counts_not_at_all_while_it_is_unusable_and_once_when_it_is_mended():
    engine, broken = trained(inserts(LABELLED), DEBEZIUM), {"text": {"wrong": "type"}, "label": "ham"}
    assert len(engine.process(make_records([change(LABELLED[0], broken)]), LEARN).problems) == 1
    assert engine.model.learned == len(LABELLED) - 1
    assert engine.process(make_records([change(broken, LABELLED[0])]), LEARN).problems == {}
    assert knowledge(engine) == knowledge(trained())


def test_an_update_that_hides_the_earlier_row_is_refused():
    engine = trained(inserts(LABELLED), DEBEZIUM)
    assert len(engine.process(make_records([change(None, LABELLED[0])]), LEARN).problems) == 1
    assert knowledge(engine) == knowledge(trained())


def test_a_label_column_whose_name_only_starts_like_a_place_is_retracted_too():
    right = [{"id": row["id"], "text": row["text"], "@keyword": row["label"]} for row in LABELLED]
    wrong = right[0] | {"text": "lunch at noon"}
    engine = trained([*inserts([wrong, *right[1:]]), change(wrong, right[0])], DEBEZIUM + 'label = "@keyword"')
    assert knowledge(engine) == knowledge(trained())


def test_updates_can_be_added_instead():
    engine = trained([change(None, row) for row in LABELLED], DEBEZIUM + 'updates = "add"')
    assert knowledge(engine) == knowledge(trained())


@pytest.mark.parametrize(
    "value",
    [
        *(MAY, MAY * 1e3, MAY * 10**6, MAY * 10**9, str(MAY)),
        *("2024-05-01", "20240501", "2024/05/01 00:00", "2024-05-01 00:00:00 UTC"),
        *("2024-05-01t02:00:00+02:00", "2024-05-01T00:00:00.000000000Z"),
    ],
)
def test_a_time_in_any_usual_form(value):
    assert seconds(value) == MAY


@pytest.mark.parametrize("digits", ["20240501", "202405010000", "20240501000000"])
def test_the_digits_of_a_date_are_that_date_as_text_or_as_a_number(digits):
    assert seconds(digits) == seconds(int(digits)) == seconds("2024-05-01")


ISO_TIMES = st.datetimes(timezones=st.none() | st.just(UTC)).map(datetime.isoformat)
COUNTS = [st.integers(10**8 * unit, 10**10 * unit) for unit in (1, 10**3, 10**6, 10**9)]
ODD_TIMES = st.sampled_from([None, "", "soon", True, 20240501, "20240501", "1714521600", "2024/05/01", 202405011400])


@settings(max_examples=300)
@given(st.one_of(st.lists(each, max_size=4) for kind in (ISO_TIMES, *COUNTS) for each in (kind, kind | ODD_TIMES)))
def test_a_time_reads_in_a_list_as_it_does_alone(values):
    def alone(value):
        try:
            return seconds(value)
        except ValueError:
            return math.nan

    np.testing.assert_array_equal(all_seconds(values), list(map(alone, values)))


def test_a_count_of_eight_digits_is_the_same_as_text():
    assert seconds("10020304") == seconds(10020304) == 10020304


@pytest.mark.parametrize("value", ["01/05/2024", "yesterday", True, [MAY], "1e999"])
def test_what_is_not_clearly_a_time_is_refused(value):
    with pytest.raises(ValueError, match=r"time|isoformat"):
        seconds(value)


def share_of_spam(times, timestamps=None, place='time = "at"'):
    """The prior after one spam and then one ham, with a half-life of a day."""
    engine = make_engine(f'{FIELDS}[event]\n{place}\n[model]\nhalf_life = "1d"')
    events = [{"text": "a", "label": label, "at": at} for label, at in zip(["spam", "ham"], times, strict=True)]
    assert engine.process(make_records(events, timestamps=timestamps), LEARN).learned == 2
    return predict(engine, [{"text": "unseen", "at": "not needed"}])[0]["probabilities"]["spam"]


def test_the_events_time_or_else_the_records_ages_the_counts():
    stamps = [MAY * 1000, (MAY + DAY) * 1000]
    assert share_of_spam([MAY, MAY + DAY]) == pytest.approx(1 / 3)
    assert share_of_spam([None, None], stamps) == share_of_spam([0, 0], stamps, place="") == pytest.approx(1 / 3)


def test_a_time_from_the_future_ages_nothing():
    future = time.time() + 900 * DAY
    assert share_of_spam([MAY, future]) == pytest.approx(1 / 2)
    assert share_of_spam([MAY, future], [MAY * 1000, (MAY + DAY) * 1000]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("at", ["soon", None])
def test_a_labelled_event_needs_a_time_when_the_half_life_does(at):
    engine = make_engine(FIELDS + '[event]\ntime = "at"\n[model]\nhalf_life = "1d"')
    [problem] = engine.process(make_records([{**LABELLED[0], "at": at}]), LEARN).problems.values()
    assert "time" in str(problem)


def test_an_update_retracts_what_is_left_of_the_earlier_state():
    settings = DEBEZIUM + 'time = "at"\n[model]\nhalf_life = "1d"'
    old, new = {**LABELLED[0], "label": "ham", "at": MAY}, {**LABELLED[0], "at": MAY + DAY}
    others = inserts({**row, "at": MAY} for row in LABELLED[1:])
    edited, clean = (
        trained([*others, *inserts([old]), change(old, new)], settings),
        trained([*others, *inserts([new])], settings),
    )
    assert knowledge(edited) == knowledge(clean)


def test_an_update_with_no_id_is_refused_under_a_half_life_by_events_and_teaches_nothing():
    settings, rows = DEBEZIUM + "[model]\nhalf_life = 100", [row | {"id": None} for row in LABELLED]
    engine = trained(inserts(rows), settings)
    done = engine.process(make_records([change(rows[0], rows[0] | {"label": "ham"})]), LEARN)
    assert [problem.cause for problem in done.problems.values()] == [Cause.REFUSED_CORRECTION]
    assert knowledge(engine) == knowledge(trained(inserts(rows), settings))


def test_a_file_that_opens_with_a_future_time_keeps_the_weight_of_its_history():
    settings = FIELDS + '[event]\ntime = "at"\n[model]\nhalf_life = "1d"'
    history, engine = [{**row, "at": MAY} for row in LABELLED], make_engine(settings)
    done = engine.process(make_records([{**LABELLED[0], "at": "2999-01-01"}, *history]), LEARN)
    assert list(done.problems) == [0]
    assert knowledge(engine) == knowledge(trained(history, settings))


def test_a_place_outside_the_root_goes_through_a_string_of_json():
    wrapped = [{"data": {"text": row["text"]}, "review": json.dumps({"verdict": row["label"]})} for row in LABELLED]
    engine = trained(wrapped, FIELDS + '[event]\nroot = "data"\nlabel = "@value.review.verdict"')
    assert knowledge(engine) == knowledge(trained())
