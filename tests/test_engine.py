import json

import pytest

from streamnb import engine as engine_module
from streamnb.errors import Cause
from streamnb.wire.decode.values import MAX_EVENT_BYTES
from tests.wire.making import FIELDS, LESSONS, knowledge, make_engine, make_records, parsed, predict, taught

ASKED = {"id": "q", "text": "a prize"}
MIXED = [*LESSONS[:2], ASKED, None, b"{", {"text": {"a": 1}, "label": "ham"}, {"text": {"a": 1}}, *LESSONS[2:]]


def causes(answers):
    return {letter["source"]["offset"]: letter["cause"] for letter in parsed(answers.dead_letters)}


def test_a_prediction_names_its_event_and_its_source():
    [answer] = predict(taught(), [ASKED])
    assert answer == {
        "id": "q",
        "label": "spam",
        "confidence": answer["probabilities"]["spam"],
        "probabilities": pytest.approx({"spam": 2 * 3 / 16**2 / (6 / 16**2 + 1 / 17**2), "ham": 0.12864}, abs=1e-4),
        "learned": 4,
        "source": {"topic": "events", "partition": 3, "offset": 100},
    }


def test_the_follower_of_a_mixed_topic_learns_the_labelled_events_alone():
    engine = make_engine()
    learned = engine.learn(make_records(MIXED), mixed=True)
    assert (learned.taught, learned.skipped, len(learned.answers.predictions)) == (4, 1, 0)
    assert causes(learned.answers) == {104: "malformed", 105: "wrong_type"}
    assert knowledge(engine) == knowledge(taught())


def test_the_owner_of_a_mixed_topic_answers_the_rest_and_learns_nothing():
    engine = taught()
    answers, by_label, skipped = engine.answer(make_records(MIXED), labelled=True, unlabelled=True)
    assert (answers.predictions.offsets.tolist(), by_label, skipped) == ([102], {"spam": 1}, 1)
    assert causes(answers) == {104: "malformed", 105: "wrong_type", 106: "wrong_type"}
    assert engine.model.learned == 4


def test_follower_and_owner_of_a_labelled_topic_refuse_the_same_events():
    records = make_records(MIXED)
    owner = make_engine().answer(records, labelled=True, unlabelled=False).answers
    label_consumer = make_engine().learn(records, mixed=False).answers
    assert (
        causes(owner)
        == causes(label_consumer)
        == {102: "no_label", 104: "malformed", 105: "wrong_type", 106: "no_label"}
    )
    assert len(owner.predictions) == 0


def test_a_label_on_an_unlabelled_topic_is_ignored():
    [answer] = predict(taught(), [{**ASKED, "label": {"not": "a label"}}])
    assert (answer["label"], "actual" in answer) == ("spam", False)


def test_an_unopened_envelope_is_named_by_its_keys():
    records = make_records([{"schema": {}, "payload": LESSONS[0]}])
    for labelled in (True, False):
        [problem] = make_engine().answer(records, labelled=labelled, unlabelled=not labelled).answers.problems
        assert '"schema", "payload"' in str(problem)


def test_abstentions_are_counted_under_none():
    answered = make_engine().answer(make_records([ASKED]), labelled=False, unlabelled=True)
    [answer] = parsed(answered.answers.predictions)
    assert (answer["label"], answer["reason"], answered.by_label) == (None, "untrained", {None: 1})


def test_answers_keep_the_key_and_headers_of_their_source():
    records = make_records([b"?", ASKED], keys=[b"a", b"b"], headers=[[("x", b"1")], [("y", b"2")]])
    answers = taught().answer(records, labelled=False, unlabelled=True).answers
    assert (answers.dead_letters.keys[0], answers.dead_letters.headers[0]) == (b"a", records.headers[0])
    assert (answers.predictions.keys[0], answers.predictions.headers[0]) == (b"b", records.headers[1])


def test_no_records_give_no_answers():
    engine = make_engine(FIELDS + '[model]\nhalf_life = "1d"')
    assert engine.learn(make_records([]), mixed=False).taught == 0
    assert len(engine.answer(make_records([]), labelled=True, unlabelled=True).answers.predictions) == 0


@pytest.mark.parametrize("chunk_bytes", [1, 700, 2000])
def test_where_chunks_are_cut_changes_nothing(monkeypatch, chunk_bytes):
    def everything():
        engine, records = make_engine(), make_records(MIXED * 5)
        lines = b"".join(part.lines.tobytes() for part in engine.replay(records, evaluate=False))
        learned = engine.learn(records, mixed=True)
        answers, *counts = engine.answer(records, labelled=True, unlabelled=True)
        return lines, learned[:2], causes(learned.answers), parsed(answers.predictions), causes(answers), counts

    whole = everything()
    monkeypatch.setattr(engine_module, "CHUNK_BYTES", chunk_bytes)
    assert everything() == whole


def test_replay_predicts_from_the_lines_above():
    [part] = make_engine().replay(make_records([ASKED, *LESSONS[:2], ASKED, *LESSONS[2:], ASKED]), evaluate=False)
    assert [json.loads(line)["learned"] for line in part.lines.tobytes().splitlines()] == [0, 2, 4]


@pytest.mark.parametrize(
    ("value", "cause", "words"),
    [
        (b"", Cause.MALFORMED, "not JSON"),
        (b'{"text": "prize", "label": "ham"', Cause.MALFORMED, "not JSON"),
        (b'{"text": "pri\nze", "label": "ham"}', Cause.MALFORMED, "not JSON"),
        (b'{"text": "a", "label": "ham"}\n{"text": "b", "label": "ham"}', Cause.MALFORMED, "not JSON"),
        (b'{"text": "\xff", "label": "ham"}', Cause.MALFORMED, "UTF-8"),
        (b"[1]", Cause.MALFORMED, "a list"),
        (b"null", Cause.MALFORMED, "null"),
        (b"\0\0\0\0\x07\x02a", Cause.MALFORMED, "[registry] url"),
        (b'{"text": "a", "label": "ham", "x": ' + b"[" * 1100 + b"]" * 1100 + b"}", Cause.PAST_LIMIT, "nested"),
        (b'{"text": "a", "label": "ham", "x": "' + b"x" * MAX_EVENT_BYTES + b'"}', Cause.PAST_LIMIT, "4 MiB"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_value_teaches_nothing_and_spares_its_neighbours(value, cause, words):
    engine = make_engine()
    [problem] = engine.learn(make_records([*LESSONS[:2], value, *LESSONS[2:]]), mixed=False).answers.problems
    assert (problem.cause, words in str(problem)) == (cause, True)
    assert knowledge(engine) == knowledge(taught())


def test_two_broken_values_do_not_make_one_event():
    learned = make_engine().learn(make_records([b'{"text": "a",', b'"label": "ham"}']), mixed=False)
    assert (learned.taught, len(learned.answers.problems)) == (0, 2)


@pytest.mark.parametrize(
    "place", ["id", "label", "previous_label", "at", "text", "size", "total", "parts", "__deleted"]
)
def test_the_deepest_value_that_can_be_read_stops_nothing_wherever_it_is(place):
    fields = (
        'size = "category"\ntotal = "number"\nparts = { kind = "custom", extractor = "tests.test_engine:two_parts" }'
    )
    settings = '[event]\ntime = "at"\n[model]\nmethod = "weighted"\nhalf_life = "1d"\n[output]\nexplain = 9'
    lessons = [lesson | {"at": 1_700_000_000, "parts": "x"} for lesson in LESSONS]
    engine = taught(lessons, f"{FIELDS}{fields}\n{settings}")
    rest = json.dumps({key: value for key, value in lessons[0].items() if key != place})[1:]
    records = make_records([f'{{"{place}": {"[" * 1020}{"]" * 1020}, {rest}'.encode(), lessons[1]])

    learned = engine.learn(records, mixed=False)
    assert learned.taught + len(learned.answers.problems) == 2
    answers = engine.answer(records, labelled=False, unlabelled=True).answers
    assert len(answers.predictions) + len(answers.problems) == 2


def two_parts(value):
    return ["one", "two"]
