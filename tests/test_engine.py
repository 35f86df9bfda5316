import json
from dataclasses import replace

import pytest

from streamnb import records as records_module
from streamnb.engine import ANSWER, ANSWER_MIXED, CHECK_LABELS, LEARN, LEARN_MIXED, REPLAY
from streamnb.errors import Cause
from streamnb.wire.decode.values import MAX_EVENT_BYTES
from streamnb.wire.encode.dead_letters import dead_letters
from tests.wire.making import FIELDS, LABELLED, knowledge, make_engine, make_records, parsed, predict, trained

ASKED = {"id": "q", "text": "a prize"}
MIXED = [*LABELLED[:2], ASKED, None, b"{", {"text": {"a": 1}, "label": "ham"}, {"text": {"a": 1}}, *LABELLED[2:]]


def causes(done):
    return {row: problem.cause for row, problem in done.problems.items()}


def test_a_prediction_names_its_event_and_its_source():
    [answer] = predict(trained(), [ASKED])
    assert answer == {
        "id": "q",
        "label": "spam",
        "confidence": answer["probabilities"]["spam"],
        "probabilities": pytest.approx({"spam": 2 * 3 / 16**2 / (6 / 16**2 + 1 / 17**2), "ham": 0.12864}, abs=1e-4),
        "learned": 4,
        "source": {"topic": "events", "partition": 3, "offset": 100},
    }


def test_the_learner_of_a_mixed_topic_learns_the_labelled_events_alone():
    engine = make_engine()
    done = engine.process(make_records(MIXED), LEARN_MIXED)
    assert (done.learned, done.skipped, len(done.predictions)) == (4, 1, 0)
    assert causes(done) == {4: "malformed", 5: "wrong_type"}
    assert knowledge(engine) == knowledge(trained())


def test_the_owner_of_a_mixed_topic_answers_the_rest_and_learns_nothing():
    engine = trained()
    answers = engine.process(make_records(MIXED), ANSWER_MIXED)
    assert (answers.predictions.offsets.tolist(), answers.by_label, answers.skipped) == ([102], {"spam": 1}, 1)
    assert causes(answers) == {4: "malformed", 5: "wrong_type", 6: "wrong_type"}
    assert engine.model.learned == 4


def test_learner_and_owner_of_a_labelled_topic_refuse_the_same_events():
    records = make_records(MIXED)
    owner = make_engine().process(records, CHECK_LABELS)
    learner = make_engine().process(records, LEARN)
    assert causes(owner) == causes(learner) == {2: "no_label", 4: "malformed", 5: "wrong_type", 6: "no_label"}
    assert len(owner.predictions) == 0


def test_a_label_on_an_unlabelled_topic_is_ignored():
    [answer] = predict(trained(), [{**ASKED, "label": {"not": "a label"}}])
    assert (answer["label"], "actual" in answer) == ("spam", False)


def test_an_unopened_envelope_is_named_by_its_keys():
    records = make_records([{"schema": {}, "payload": LABELLED[0]}])
    for task in (CHECK_LABELS, ANSWER):
        [problem] = make_engine().process(records, task).problems.values()
        assert '"schema", "payload"' in str(problem)


def test_abstentions_are_counted_under_none():
    answered = make_engine().process(make_records([ASKED]), ANSWER)
    [answer] = parsed(answered.predictions)
    assert (answer["label"], answer["reason"], answered.by_label) == (None, "untrained", {None: 1})


def test_answers_keep_the_key_and_headers_of_their_source():
    records = make_records([b"?", ASKED], keys=[b"a", b"b"], headers=[[("x", b"1")], [("y", b"2")]])
    answers = trained().process(records, ANSWER)
    letters = dead_letters(records, answers.problems)
    assert (letters.keys[0], letters.headers[0]) == (b"a", records.headers[0])
    assert (answers.predictions.keys[0], answers.predictions.headers[0]) == (b"b", records.headers[1])


def test_no_records_give_no_answers():
    engine = make_engine(FIELDS + '[model]\nhalf_life = "1d"')
    assert engine.process(make_records([]), LEARN).learned == 0
    assert len(engine.process(make_records([]), ANSWER_MIXED).predictions) == 0


@pytest.mark.parametrize("chunk_bytes", [1, 700, 2000])
def test_where_chunks_are_cut_changes_nothing(monkeypatch, chunk_bytes):
    def everything():
        engine, records = make_engine(), make_records(MIXED * 5)
        passes = [engine.process(records, task) for task in (REPLAY, LEARN_MIXED, ANSWER_MIXED)]
        return [replace(done, predictions=parsed(done.predictions), winners=winners(done)) for done in passes]

    def winners(done):
        return [[*labels, None][number] for labels, numbers in done.winners for number in numbers]

    whole = everything()
    monkeypatch.setattr(records_module, "CHUNK_BYTES", chunk_bytes)
    assert everything() == whole


def test_replay_predicts_from_the_lines_above():
    done = make_engine().process(make_records([ASKED, *LABELLED[:2], ASKED, *LABELLED[2:], ASKED]), REPLAY)
    assert [answer["learned"] for answer in parsed(done.predictions)] == [0, 2, 4]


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
    [problem] = engine.process(make_records([*LABELLED[:2], value, *LABELLED[2:]]), LEARN).problems.values()
    assert (problem.cause, words in str(problem)) == (cause, True)
    assert knowledge(engine) == knowledge(trained())


def test_two_broken_values_do_not_make_one_event():
    done = make_engine().process(make_records([b'{"text": "a",', b'"label": "ham"}']), LEARN)
    assert (done.learned, len(done.problems)) == (0, 2)


@pytest.mark.parametrize(
    "place", ["id", "label", "previous_label", "at", "text", "size", "total", "parts", "__deleted"]
)
def test_the_deepest_value_that_can_be_read_stops_nothing_wherever_it_is(place):
    fields = (
        'size = "category"\ntotal = "number"\nparts = { kind = "custom", extractor = "tests.test_engine:two_parts" }'
    )
    settings = '[event]\ntime = "at"\n[model]\nmethod = "weighted"\nhalf_life = "1d"\n[output]\nexplain = 9'
    examples = [example | {"at": 1_700_000_000, "parts": "x"} for example in LABELLED]
    engine = trained(examples, f"{FIELDS}{fields}\n{settings}")
    rest = json.dumps({key: value for key, value in examples[0].items() if key != place})[1:]
    records = make_records([f'{{"{place}": {"[" * 1020}{"]" * 1020}, {rest}'.encode(), examples[1]])

    done = engine.process(records, LEARN)
    assert done.learned + done.repeated + len(done.problems) == 2
    answers = engine.process(records, ANSWER)
    assert len(answers.predictions) + len(answers.problems) == 2


def two_parts(value):
    return ["one", "two"]
