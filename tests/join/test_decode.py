"""From the join's inputs to the worker's counts, with no broker between."""

import io
import json
import tomllib

import fastavro
import numpy as np
import pytest

from streamnb.engine import ANSWER, LEARN, Engine
from streamnb.join.decode import JoinDecoder
from streamnb.join.encode import JoinEncoder
from streamnb.join.matcher import labelled_records
from streamnb.join.messages import PendingEvent, decode_message
from streamnb.join.rules import JoinRules, PartitionJoin
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from tests.wire.decode import loopback_registry
from tests.wire.making import make_records, packed_headers

NOW, DAY, MAX_BYTES = 1_700_000_000_000, 86_400_000, 100_000
TEXTS = ["win a prize", "lunch at noon", "claim your prize"]
LABELS = ["spam", "ham", "spam"]
TIMES = [NOW - 9 * DAY, NOW - 5 * DAY, NOW - 2 * DAY]


def settings_of(event="", more=""):
    model = 'method = "textbook"\nmemory = "8MiB"\nhalf_life = "3d"'
    return Settings.model_validate(
        tomllib.loads(f'[fields]\ntext = "text"\n[event]\n{event}\n[model]\n{model}\n{more}')
    )


def records_of(records, times):
    values, keys, headers = ([record.get(part) for record in records] for part in ("value", "key", "headers"))
    return make_records(values, keys, headers, times)


def feedback_of(settings, *values, times=None):
    decoded = JoinDecoder(settings).feedback(
        make_records(values, timestamps=times or [NOW] * len(values)), NOW, MAX_BYTES
    )
    causes = {row: problem.cause.value for row, problem in decoded.problems.items()}
    return [(id, decode_message(message)) for id, message in zip(decoded.ids, decoded.messages, strict=True)], causes


def joined(settings, events, *feedback):
    decoder = JoinDecoder(settings)
    inputs = [
        decoder.events(events, NOW, MAX_BYTES, mixed=False),
        *(decoder.feedback(each, NOW, MAX_BYTES) for each in feedback),
    ]
    join = PartitionJoin(JoinRules(keep=DAY), {id: None for decoded in inputs for id in decoded.ids})
    for decoded in inputs:
        assert decoded.problems == {}
        for id, message in zip(decoded.ids, map(decode_message, decoded.messages), strict=True):
            (join.add_event if isinstance(message, PendingEvent) else join.add_feedback)(id, message)
    return labelled_records(join.labelled_events, JoinEncoder(settings.event))


def learned_from(settings, records):
    """The ids that the worker reads, and the probabilities that its counts give."""
    engine = Engine(settings, Model(settings.fields, settings.model))
    assert engine.process(records, LEARN).problems == {}
    asking = Engine(settings_of(), engine.model)
    answers = asking.process(make_records([{"text": text} for text in TEXTS]), ANSWER)
    spam = [json.loads(answers.predictions.values[row])["probabilities"]["spam"] for row in range(len(TEXTS))]
    return set(map(str, engine._reader.read(records, labels=True).events.ids)), engine.model.learned, spam


def some(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def headers(**fields):
    return [(name, str(value).encode()) for name, value in some(**fields).items()]


# For each way of writing events: its [event] settings, and the record for an id, a text, a time and perhaps a label.
LAYOUTS = {
    "plain": ("", lambda id, text, at, label: {"value": some(id=id, text=text, label=label)}),
    "id in the key": ("", lambda id, text, at, label: {"key": id.encode(), "value": some(text=text, label=label)}),
    "nested places": (
        'id = "meta.id"\nlabel = "review.verdict"\nprevious_label = "review.was"\ntime = "meta.at"',
        lambda id, text, at, label: {
            "value": {
                "meta": json.dumps({"id": id, "at": at - DAY}),
                "text": text,
                "review": label and {"verdict": label},
            }
        },
    ),
    "debezium": (
        'root = "payload.after"',
        lambda id, text, at, label: {
            "value": {
                "schema": {},
                "payload": {"op": "u", "before": {"text": "old"}, "after": some(id=id, text=text, label=label)},
            }
        },
    ),
    "structured cloudevents": (
        'root = "data"\nid = "@value.id"\ntime = "@value.time"\nlabel = "@value.verdict"',
        lambda id, text, at, label: {
            "value": some(id=id, time=at - int(id[1]) * DAY, verdict=label, data={"text": text})
        },
    ),
    "all in headers": (
        'id = "@header.ce_id"\ntime = "@header.ce_time"\nlabel = "@header.verdict"\nprevious_label = "@header.was"',
        lambda id, text, at, label: {
            "value": {"text": text},
            "headers": headers(ce_id=id, ce_time=at - int(id[1]) * DAY, verdict=label, traceparent="00-ab"),
        },
    ),
    "label as the key": (
        'label = "@key"',
        lambda id, text, at, label: {"key": label and label.encode(), "value": {"id": id, "text": text}},
    ),
    "id and label inside the key": (
        'id = "@key.id"\nlabel = "@key.verdict"',
        lambda id, text, at, label: {"key": json.dumps(some(id=id, verdict=label)).encode(), "value": {"text": text}},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_worker_learns_a_joined_event_as_it_would_the_original_with_its_label(layout):
    places, write = LAYOUTS[layout]
    settings, ids = settings_of(places), ["m0", "m1", "m2"]
    events = records_of(list(map(write, ids, TEXTS, TIMES, [None] * 3)), TIMES)
    wrong = records_of([write(id, None, NOW - 1, "ham") for id in ids], [NOW - 1] * 3)
    right = records_of(list(map(write, ids, [None] * 3, [NOW] * 3, LABELS)), [NOW] * 3)
    originals = records_of(list(map(write, ids, TEXTS, TIMES, LABELS)), TIMES)

    output = joined(settings, events, wrong, right)
    assert len(output) == 5
    ids, learned, spam = learned_from(settings, originals)
    assert learned_from(settings, output) == (ids, learned, pytest.approx(spam))


@pytest.mark.parametrize("id_place", ["id", "meta.id", "@header.id"])
def test_an_event_known_by_its_key_can_be_corrected_under_a_half_life_by_events(id_place):
    settings = settings_of(f'id = "{id_place}"')
    settings = settings.model_copy(update={"model": settings.model.model_copy(update={"half_life": 100.0})})
    events = make_records([{"text": "hi"}], [b"m"], timestamps=[NOW])
    feedback = make_records([{"label": "ham"}, {"label": "spam"}], [b"m"] * 2, timestamps=[NOW] * 2)
    engine = Engine(settings, Model(settings.fields, settings.model))
    assert engine.process(joined(settings, events, feedback), LEARN).problems == {}
    assert engine.model.summary().classes == {"spam": 1}


def test_avro_events_and_feedback_are_joined_into_json():
    fields = [{"name": name, "type": ["null", "string"], "default": None} for name in ("id", "text", "label")]
    schema = {"type": "record", "name": "Message", "fields": fields}

    def framed(**record):
        fastavro.schemaless_writer(payload := io.BytesIO(), schema, record)
        return b"\0\0\0\0\1" + payload.getvalue()

    with loopback_registry.serving() as registry:
        registry.register("messages-value", {"schema": json.dumps(schema)})
        events = make_records([framed(id="m", text="hi")], timestamps=[NOW])
        feedback = make_records([framed(id="m", label="ham")], timestamps=[NOW])
        output = joined(settings_of(more=f'[registry]\nurl = "{registry.url}"'), events, feedback)
    assert json.loads(output.values[0]) == {"id": "m", "text": "hi", "label": "ham"}


def test_an_event_keeps_its_key_trace_time_and_other_fields_but_not_a_label_of_its_own():
    value = {"id": 7, "text": "hi", "extra": [1], "label": "stale", "previous_label": "staler"}
    events = make_records([value], [b"user"], [headers(traceparent="00-ab", content_type="avro")], [NOW - DAY])
    output = joined(settings_of(), events, make_records([{"id": " 7", "label": 1.0}], timestamps=[NOW]))
    assert json.loads(output.values[0]) == value | {"label": "1", "previous_label": None}
    assert (output.keys[0], output.headers[0]) == (b"user", packed_headers(headers(traceparent="00-ab")))
    np.testing.assert_array_equal(output.timestamps, [NOW - DAY])


@pytest.mark.parametrize("layout", ["debezium", "structured cloudevents", "all in headers"])
def test_feedback_may_be_plain_although_the_events_are_not(layout):
    [(id, feedback)], causes = feedback_of(settings_of(LAYOUTS[layout][0]), {"id": "m", "label": "spam"}, b"?")
    assert (id, feedback.label, causes) == (b"m", "spam", {1: "malformed"})


def test_the_time_stated_in_feedback_outranks_its_records_timestamp():
    values = {"id": "m", "label": "a", "at": NOW - 1000}, {"id": "m", "label": "b", "at": NOW - 2000}
    [(_, first), (_, second)], _ = feedback_of(settings_of('time = "at"'), *values, times=[NOW - 1, NOW])
    assert first.rank > second.rank


def test_feedback_from_the_future_does_not_outrank_all_later_feedback():
    [(_, feedback)], _ = feedback_of(settings_of(), {"id": "m", "label": "a"}, times=[NOW + DAY])
    assert feedback.rank[:2] == (NOW, NOW)


def test_each_bad_feedback_record_has_its_cause_and_spares_its_neighbours():
    settings = settings_of('no_label = ["unassigned"]', 'labels = ["ham", "spam"]')
    bad = {
        "malformed": b"{",
        "no_label": {"id": "m", "label": "Unassigned"},
        "unmatched_label": {"label": "spam"},
        "wrong_type": {"id": "m", "label": ["spam"]},
        "undeclared_label": {"id": "m", "label": "spma"},
        "past_limit": {"id": "m", "label": "spam", "note": "x" * MAX_BYTES},
    }
    good = {"id": "a", "label": "Spam"}, {"id": "b", "previous_label": "spam"}
    messages, causes = feedback_of(settings, *bad.values(), None, *good)
    assert causes == dict(enumerate(bad))
    assert [(id, feedback.label) for id, feedback in messages] == [(b"a", "Spam"), (b"b", None)]


def test_an_event_that_could_not_be_written_again_is_left_out():
    deep = b'{"id": "deep", "x": ' + b"[" * 500 + b"]" * 500 + b"}"
    events = make_records([b"{", {"text": "no id"}, {"id": "big", "text": "x" * MAX_BYTES}, deep, {"id": "fine"}])
    decoded = JoinDecoder(settings_of()).events(events, NOW, MAX_BYTES, mixed=False)
    assert (decoded.ids, sorted(decoded.problems)) == ([b"fine"], [0, 1, 2, 3])
    assert decode_message(decoded.messages[0]).time == NOW


def test_a_row_that_gets_its_label_on_a_mixed_topic_takes_no_default():
    events = make_records([{"id": "m", "text": "hi"}, {"id": "m", "text": "hi", "label": "spam"}], timestamps=[NOW] * 2)
    event, feedback = map(
        decode_message, JoinDecoder(settings_of()).events(events, NOW, MAX_BYTES, mixed=True).messages
    )
    join = PartitionJoin(JoinRules(keep=2 * DAY, default_label="ham", default_after=DAY), {b"m": None})
    join.add_event(b"m", event)
    join.add_feedback(b"m", feedback)
    join.advance_to(b"m", NOW + DAY)
    assert join.labelled_events == []


def test_ids_that_differ_past_their_64th_bit_are_matched_apart_and_written_exactly():
    ids = [20270102130000000001, 20270102130000000002]
    decoder = JoinDecoder(settings_of())
    events = decoder.events(make_records([{"id": id, "text": "hi"} for id in ids]), NOW, MAX_BYTES, mixed=False)
    messages = decoder.feedback(
        make_records([{"id": ids[0], "label": "a"}, {"id": str(ids[1]), "label": "a"}]), NOW, MAX_BYTES
    )
    assert events.ids == messages.ids == [b"20270102130000000001", b"20270102130000000002"]
    assert [json.loads(decode_message(message).parts.value)["id"] for message in events.messages] == ids
