import random
from collections import Counter
from itertools import permutations

import pytest

from streamnb.join.messages import JoinState, decode_state, encode
from streamnb.join.pairing import MAX_UNPAIRED
from streamnb.join.rules import PartitionJoin
from tests.join.messages import event, feedback, prediction
from tests.join.test_rules import PLAIN, WITH_DEFAULT, enter, play

EVENT = event(5)
ANSWER = prediction(EVENT)
# EVENT with the label "spam", as a join that read no predictions stored it.
OLD_STATE = (
    "93950005950505a66576656e747300050593c0c40568656c6c6fc0950106950606a8666565646261636b0006a47370616dc0a47370616d"
)


def written(*steps, rules=PLAIN):
    return [(each.previous, each.label, each.prediction) for each in play(*steps, rules=rules).labelled_events]


@pytest.mark.parametrize("steps", list(permutations([EVENT, ANSWER, feedback("spam")])))
def test_a_label_never_waits_for_its_prediction_and_is_written_again_when_that_comes(steps):
    late = [(None, "spam", None), ("spam", "spam", ANSWER)]
    assert written(*steps, ANSWER) == (late if steps[-1] is ANSWER else [(None, "spam", ANSWER)])


def test_a_default_a_correction_and_a_withdrawal_all_hold_the_prediction():
    steps = EVENT, ANSWER, 15, feedback("spam", 16), feedback(None, 17)
    assert written(*steps, rules=WITH_DEFAULT) == [
        (None, "ham", ANSWER),
        ("ham", "spam", ANSWER),
        ("spam", None, ANSWER),
    ]
    assert written(EVENT, 15, ANSWER, rules=WITH_DEFAULT) == [(None, "ham", None), ("ham", "ham", ANSWER)]


def test_a_late_prediction_does_not_bring_back_a_withdrawn_event():
    steps = EVENT, feedback("spam", 6), feedback(None, 7), ANSWER, feedback("ham", 8)
    assert written(*steps) == [(None, "spam", None), ("spam", None, None), (None, "ham", ANSWER)]


def test_an_edited_event_does_not_inherit_the_answer_to_its_earlier_values():
    edited = event(7, "edited")
    assert written(EVENT, ANSWER, feedback("spam"), edited, prediction(edited))[1:] == [
        ("spam", None, ANSWER),
        (None, "spam", None),
        ("spam", "spam", prediction(edited)),
    ]
    assert written(EVENT, edited, ANSWER, feedback("spam")) == [(None, "spam", None)]


def test_an_event_that_is_sent_again_keeps_its_first_answer_or_takes_one_if_it_had_none():
    again = event(9)
    assert written(EVENT, ANSWER, feedback("spam"), again, prediction(again)) == [(None, "spam", ANSWER)]
    assert written(EVENT, again, prediction(again), feedback("spam")) == [(None, "spam", prediction(again))]


def test_a_prediction_with_no_event_expires_in_silence_and_is_not_counted_as_waiting():
    state = play(ANSWER, 104).changes[b"id"]
    assert (state.unpaired, state.waits_for_event, state.waits_for_label) == ((ANSWER,), False, False)
    expired = play(ANSWER, 105, rules=WITH_DEFAULT)
    assert (expired.changes, expired.unmatched, expired.labelled_events) == ({b"id": None}, [], [])


@pytest.mark.parametrize(("texts", "answered"), [(["same"] * 50, 0), (list(map(str, range(50))), -1)])
def test_predictions_that_run_far_ahead_of_their_events_are_bounded_and_the_right_one_is_kept(texts, answered):
    events = [event(time, text) for time, text in enumerate(texts)]
    answers = list(map(prediction, events))
    assert len(play(*answers).changes[b"id"].unpaired) == MAX_UNPAIRED
    assert written(*answers, *events, feedback("spam")) == [(None, "spam", answers[answered])]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_prediction_that_does_not_fit_beside_its_event_is_left_out_and_the_label_is_not(order):
    large = event(5, "x" * 9000)
    steps, joined = (
        [large, prediction(large, b"y" * 2000), feedback("spam")],
        PartitionJoin(PLAIN, {b"id": None}, 10_000),
    )
    for at in order:
        enter(joined, b"id", steps[at])
        assert len(encode(joined.changes[b"id"])) < 10_000
    assert joined.labelled_events == [(large, "spam", None, None)]


def test_a_state_from_before_predictions_were_kept_is_read_and_takes_one():
    state = decode_state(bytes.fromhex(OLD_STATE))
    assert state == JoinState(EVENT, state.feedback, "spam")
    joined = PartitionJoin(PLAIN, {b"id": state})
    joined.add_prediction(b"id", ANSWER)
    assert joined.labelled_events == [(EVENT, "spam", "spam", ANSWER)]


def interleaved(chance, queues):
    """A random order that keeps each queue's own, as reading several partitions does."""
    turns = [iter(queue) for queue in queues]
    return [next(turn) for turn in chance.sample(turns, sum(map(len, queues)), counts=list(map(len, queues)))]


@pytest.mark.parametrize("seed", range(10))
def test_in_any_order_the_last_labelled_event_holds_the_first_answer_to_the_latest_values(seed):
    chance = random.Random(seed)
    for _ in range(200):
        texts = sorted(chance.choices("abc", k=chance.randint(1, 6)))
        events = [event(time, text, partition=chance.randrange(3)) for time, text in enumerate(texts)]
        reports = [feedback(chance.choice(["ham", "spam", None]), time) for time in range(chance.randint(0, 3))]
        partitions = [[each for each in events if each.rank[3] == number] for number in range(3)]
        queues = [*partitions, *([each] for each in [*map(prediction, events), *reports, 50])]

        stored, output = None, []
        for step in [*interleaved(chance, queues), 60]:
            joined = PartitionJoin(WITH_DEFAULT, {b"id": stored})
            enter(joined, b"id", step)
            stored = decode_state(encode(joined.changes[b"id"])) if joined.changes else stored
            output += joined.labelled_events

        counts = Counter()
        for emitted, label, previous, answer in output:
            counts[emitted.parts.value, label] += 1
            counts[emitted.parts.value, previous] -= 1
            assert answer is None or texts[answer.source[2]].encode() == emitted.parts.value
        label, latest = reports[-1].label if reports else "ham", texts[-1].encode()
        assert {key: count for key, count in counts.items() if count and key[1]} == (
            {(latest, label): 1} if label else {}
        )
        assert stored.prediction == prediction(events[texts.index(texts[-1])])
        assert not label or output[-1].prediction == stored.prediction
