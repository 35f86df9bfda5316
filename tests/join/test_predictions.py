"""From a real engine's predictions to the labelled event, with no broker between."""

import json
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from streamnb.engine import ANSWER, LEARN, Engine
from streamnb.join.decode import JoinDecoder
from streamnb.join.encode import JoinEncoder
from streamnb.join.matcher import labelled_records
from streamnb.join.messages import decode_message
from streamnb.join.predictions import PredictionDecoder
from streamnb.join.rules import PartitionJoin
from streamnb.model.model import Model
from streamnb.wire.decode.headers import header
from tests.join.test_decode import LABELS, LAYOUTS, MAX_BYTES, NOW, TEXTS, TIMES, records_of, settings_of
from tests.join.test_rules import PLAIN, enter
from tests.wire.decode import loopback_registry
from tests.wire.making import make_engine, make_records, parsed, trained

KAFKA = '[kafka]\nbrokers = "localhost:9092"\ngroup = "g"\nunlabelled = ["events"]\npredictions = "predictions"\n'
EVENT, FEEDBACK = {"id": "m", "text": "win a prize"}, {"id": "m", "label": "spam"}


def answers_to(settings, events, model=None):
    predictions = Engine(settings, model or trained().model).process(events, ANSWER).predictions
    return replace(predictions, topic="predictions")


def kept(prediction):
    return {key: prediction[key] for key in ("label", "confidence", "probabilities", "reason") if key in prediction}


def joined(settings, events, predictions, feedback, late=False):
    decoder = JoinDecoder(settings)
    inputs = [
        decoder.events(events, NOW, MAX_BYTES, mixed=False),
        PredictionDecoder(settings).predictions(predictions, NOW, MAX_BYTES),
        decoder.feedback(feedback, NOW, MAX_BYTES),
    ]
    join = PartitionJoin(PLAIN, {id: None for decoded in inputs for id in decoded.ids})
    for decoded in (inputs[at] for at in ([0, 2, 1] if late else [0, 1, 2])):
        assert decoded.problems == {}
        for id, message in zip(decoded.ids, decoded.messages, strict=True):
            enter(join, id, decode_message(message))
    return labelled_records(join.labelled_events, JoinEncoder(settings.event))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_labelled_event_holds_its_own_answer_wherever_its_id_is_and_never_the_explanation(layout):
    places, write = LAYOUTS[layout]
    settings, ids = settings_of(places, KAFKA + "[output]\nexplain = 2"), ["m0", "m1", "m2"]
    events = records_of(list(map(write, ids, TEXTS, TIMES, [None] * 3)), TIMES)
    feedback = records_of(list(map(write, ids, [None] * 3, [NOW] * 3, LABELS)), [NOW] * 3)
    predictions = answers_to(settings, events)
    assert all(each["because"] for each in parsed(predictions))

    output = parsed(joined(settings, events, predictions, feedback))
    for name in filter(None, (settings.event.root or "").split(".")):
        output = [each[name] for each in output]
    assert [each["prediction"] for each in output] == list(map(kept, parsed(predictions)))


@pytest.mark.parametrize(
    ("place", "find"),
    [
        ("review.answer", lambda output: parsed(output)[0]["data"]["review"]["answer"]),
        ("@value.answer", lambda output: parsed(output)[0]["answer"]),
        ("@header.answer", lambda output: json.loads(header(output.headers, "answer")[0])),
        ("@key", lambda output: json.loads(output.keys[0])),
        ("@key.answer", lambda output: json.loads(json.loads(output.keys[0])["answer"])),
    ],
)
def test_the_prediction_is_an_object_in_the_value_and_text_in_a_header_or_key(place, find):
    settings = settings_of(f'root = "data"\nprediction = "{place}"', KAFKA)
    events = make_records([{"data": EVENT}], [b"user"])
    predictions = answers_to(settings, events)
    assert find(joined(settings, events, predictions, make_records([FEEDBACK]))) == kept(parsed(predictions)[0])


@pytest.mark.parametrize(
    ("id", "in_feedback"),
    [(17, "17"), (17.0, 17), (2**70 + 1, str(2**70 + 1)), ({"a": 1, "b": [2]}, {"b": [2], "a": 1})],
)
def test_a_prediction_finds_an_event_whose_id_is_not_text(id, in_feedback):
    settings, events = settings_of(more=KAFKA), make_records([EVENT | {"id": id}])
    output = joined(settings, events, answers_to(settings, events), make_records([FEEDBACK | {"id": in_feedback}]))
    assert [(each["id"], each["prediction"]["label"]) for each in parsed(output)] == [(id, "spam")]


def test_a_prediction_finds_an_event_whose_framed_key_the_worker_took_for_a_number():
    with loopback_registry.serving() as registry:
        registry.register("events-key", {"schema": '"string"'})
        settings = settings_of(more=f'{KAFKA}[registry]\nurl = "{registry.url}"')
        events = make_records([{"text": "win a prize"}], [b"\0\0\0\0\1\4m1"])
        predictions = answers_to(settings, events)
        [output] = parsed(joined(settings, events, predictions, make_records([FEEDBACK | {"id": "m1"}])))
    assert parsed(predictions)[0]["id"] != "m1"
    assert output["prediction"]["label"] == "spam"


@pytest.mark.parametrize("events_between", [0, 60_000], ids=["id remembered", "id forgotten"])
def test_an_event_that_is_written_again_for_its_prediction_is_counted_once_and_scored_once(events_between):
    settings, events = settings_of(more=KAFKA), make_records([EVENT], timestamps=[NOW])
    feedback, predictions = make_records([FEEDBACK]), answers_to(settings, events)
    output = joined(settings, events, predictions, feedback, late=True)
    assert [("prediction" in each, each["label"]) for each in parsed(output)] == [(False, "spam"), (True, "spam")]

    others = [{"id": number, "text": "lunch", "label": "ham"} for number in range(events_between)]
    worker, between = make_engine(), make_records(others, timestamps=[NOW + 1] * events_between)
    repeats = [
        worker.process(each, LEARN).repeated for each in (output.take(slice(1)), between, output.take(slice(1, 2)))
    ]
    assert (repeats[-1], worker.model.summary().classes["spam"]) == (0 if events_between else 1, 1)
    assert worker.model.quality().served.events == 1


def test_an_abstention_is_kept_with_a_null_label():
    settings, events = settings_of(more=KAFKA), make_records([EVENT])
    predictions = answers_to(settings, events, Model(settings.fields, settings.model))
    [output] = parsed(joined(settings, events, predictions, make_records([FEEDBACK])))
    assert (output["prediction"]["label"], output["prediction"]["reason"]) == (None, "untrained")


@pytest.mark.parametrize("answered", [True, False])
def test_an_events_own_prediction_is_set_aside_with_a_warning(answered):
    own = {"label": "ham", "confidence": 1}
    settings, events = settings_of(more=KAFKA), make_records([EVENT | {"prediction": own, "original_prediction": 1}])
    predictions = answers_to(settings, events).take(slice(answered))
    with capture_logs() as logs:
        [output] = parsed(joined(settings, events, predictions, make_records([FEEDBACK])))
    assert output.pop("prediction", None) == (kept(parsed(predictions)[0]) if answered else None)
    assert output == EVENT | FEEDBACK | {"original_prediction": 1, "original_original_prediction": own}
    assert [(each["log_level"], each["field"]) for each in logs] == [("warning", "prediction")]


def test_foreign_and_broken_records_are_passed_over_and_spare_their_neighbours():
    settings = settings_of(more=KAFKA)
    [good] = parsed(answers_to(settings, make_records([EVENT])))
    bad = [
        *(None, b"{", b"[]", b"\xff", b'{"id": "\xff"}', b'{"id": ' + b"[" * 100_000),
        {"id": "m", "cause": "malformed", "source": good["source"]},
        good | {"source": good["source"] | {"topic": "another"}},
        good | {"source": good["source"] | {"offset": 2**64}},
        good | {"probabilities": {"spam": "high"}},
        good | {"label": "x" * MAX_BYTES},
    ]
    records = make_records([*bad, good | {"id": None}, good])
    decoded = PredictionDecoder(settings).predictions(records, NOW, MAX_BYTES)
    assert (decoded.ids, list(decoded.problems)) == ([b"m"], list(range(len(bad))))
