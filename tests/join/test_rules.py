import random
from collections import Counter, defaultdict
from itertools import permutations

import pytest

from streamnb.join.messages import FINAL, Feedback, PendingEvent, PendingPrediction, decode_state, encode
from streamnb.join.rules import JoinRules, PartitionJoin
from tests.join.messages import event, feedback

PLAIN, WITH_DEFAULT = JoinRules(keep=100), JoinRules(keep=100, default_label="ham", default_after=10)


def play(*steps, rules=PLAIN):
    """A step is a message, or a watermark."""
    joined = PartitionJoin(rules, {b"id": None})
    for step in steps:
        enter(joined, b"id", step)
    return joined


def enter(joined, id, step):
    actions = {int: joined.advance_to, PendingEvent: joined.add_event, Feedback: joined.add_feedback}
    (actions | {PendingPrediction: joined.add_prediction})[type(step)](id, step)


def labelled_events(*steps, rules=PLAIN):
    return [(each.previous, each.label) for each in play(*steps, rules=rules).labelled_events]


def test_a_label_is_emitted_whether_it_comes_before_or_after_its_event():
    assert labelled_events(event(), feedback("spam")) == labelled_events(feedback("spam"), event()) == [(None, "spam")]
    assert labelled_events(event()) == labelled_events(feedback("spam")) == []


def test_a_repeated_label_is_emitted_once_however_it_is_spelt():
    assert labelled_events(event(), feedback("spam", 1), feedback("spam", 1), feedback("SPAM", 2)) == [(None, "spam")]


def test_a_changed_label_is_a_correction_of_the_spelling_that_was_emitted():
    steps = event(), feedback("Ham", 1), feedback("ham", 2), feedback("spam", 3), feedback(None, 4)
    assert labelled_events(*steps) == [(None, "Ham"), ("Ham", "spam"), ("spam", None)]


def test_feedback_that_arrives_after_later_feedback_is_ignored():
    assert labelled_events(event(), feedback("spam", 2), feedback("ham", 1)) == [(None, "spam")]
    assert labelled_events(event(), feedback("spam", 1), feedback("spam", 3), feedback("ham", 2)) == [(None, "spam")]


def test_a_repeated_event_teaches_nothing_and_a_correction_keeps_the_first_ones_time():
    joined = play(event(1), feedback("ham", 2), event(3), feedback("spam", 4))
    assert [(labelled_event.label, labelled_event.event.time) for labelled_event in joined.labelled_events] == [
        ("ham", 1),
        ("spam", 1),
    ]


def test_an_edited_event_takes_the_place_of_the_one_that_was_emitted():
    old, new = event(1, "old"), event(3, "new")
    assert play(old, feedback("ham", 2), new).labelled_events == [
        (old, "ham", None, None),
        (old, None, "ham", None),
        (new, "ham", None, None),
    ]


@pytest.mark.parametrize("steps", list(permutations([event(), feedback("spam", 1), Feedback(0, FINAL, None, None)])))
def test_feedback_for_an_event_that_came_with_its_own_label_is_taken_back_or_reported(steps):
    joined = play(*steps, Feedback(1, FINAL, None, None), 1000, rules=WITH_DEFAULT)
    outcome = (
        [(labelled_event.previous, labelled_event.label) for labelled_event in joined.labelled_events],
        joined.overruled,
    )
    was_emitted = steps[-1].rank == FINAL
    assert outcome == (([(None, "spam"), ("spam", None)], []) if was_emitted else ([], [feedback("spam", 1)]))
    assert joined.unmatched == []


def test_the_default_is_emitted_once_when_it_is_due_and_a_report_corrects_it():
    assert labelled_events(event(5), 14, rules=WITH_DEFAULT) == []
    assert labelled_events(event(5), 15, 16, feedback("ham", 17), rules=WITH_DEFAULT) == [(None, "ham")]
    assert labelled_events(event(5), 15, feedback("spam", 20), rules=WITH_DEFAULT) == [(None, "ham"), ("ham", "spam")]


def test_an_event_with_feedback_takes_no_default():
    assert labelled_events(event(), feedback("spam"), 50, rules=WITH_DEFAULT) == [(None, "spam")]
    assert labelled_events(feedback(None), event(), 50, rules=WITH_DEFAULT) == []


def test_an_event_takes_its_default_even_if_it_expires_in_the_same_step():
    joined = play(event(), 1000, rules=WITH_DEFAULT)
    assert ([labelled_event.label for labelled_event in joined.labelled_events], joined.changes) == (
        ["ham"],
        {b"id": None},
    )


def test_an_event_from_a_fast_clock_takes_its_default_before_it_expires():
    assert labelled_events(event(500, arrived=0), 100, rules=WITH_DEFAULT) == [(None, "ham")]


def test_an_old_event_is_kept_from_when_it_arrived():
    assert labelled_events(event(0, arrived=500), 599, feedback("spam", 599)) == [(None, "spam")]
    assert labelled_events(event(0, arrived=500), 600, feedback("spam", 600)) == []


def test_only_a_label_that_never_found_its_event_is_reported_and_only_once():
    assert play(feedback("spam"), 99).unmatched == []
    assert play(feedback("ham", 1), feedback("spam", 2), 102, 103).unmatched == [feedback("spam", 2)]
    assert play(event(), feedback("spam"), 100).unmatched == play(event(), 100).unmatched == []


def test_a_label_and_its_correction_count_as_matched_but_a_repeat_or_a_default_does_not():
    assert play(feedback("spam")).matched == play(event(), Feedback(0, FINAL, None, None)).matched == 0
    assert play(feedback("spam"), event(), feedback("SPAM", 1), feedback("ham", 2), event(3)).matched == 2
    defaulted, confirmed = (play(event(), 10, *more, rules=WITH_DEFAULT) for more in ([], [feedback("ham", 11)]))
    assert [(each.defaulted, each.matched) for each in (defaulted, confirmed)] == [(1, 0), (1, 1)]


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_the_labelled_events_add_up_to_the_latest_event_under_the_latest_label(seed):
    chance, steps, expected = random.Random(seed), [], Counter()
    for id in (b"%d" % number for number in range(50)):
        events = [event(time, chance.choice("abc")) for time in range(chance.randint(1, 4))]
        reports = [feedback(chance.choice(["ham", "spam", "junk", None]), time) for time in range(chance.randint(0, 4))]
        messages = events + reports
        steps += [(id, step) for step in [*messages, *chance.choices(messages, k=2), 50]]
        if label := reports[-1].label if reports else "ham":
            expected[id, events[-1].parts.value, label] = 1
    chance.shuffle(steps)
    steps += [(id, 60) for id, _ in steps]

    disk, counts = defaultdict(lambda: None), Counter()
    for id, step in steps:
        joined = PartitionJoin(WITH_DEFAULT, {id: disk[id] and decode_state(disk[id])})
        enter(joined, id, step)
        disk |= {id: encode(entry) for id, entry in joined.changes.items()}
        for emitted, label, previous, _ in joined.labelled_events:
            for name, change in ((previous, -1), (label, 1)):
                counts[id, emitted.parts.value, emitted.time, name] += change if name else 0
        assert min(counts.values(), default=0) >= 0  # only what was emitted is taken back, at the time it was emitted
    assert Counter((id, text, label) for id, text, _, label in counts.elements()) == expected
