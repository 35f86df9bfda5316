import random
from collections import Counter, defaultdict
from itertools import permutations

import pytest

from streamnb.join.ledger import Ledger, Rules
from streamnb.join.messages import FINAL, Event, Verdict, decode_entry, encode
from tests.join.messages import event, verdict

PLAIN, WITH_DEFAULT = Rules(keep=100), Rules(keep=100, default_label="ham", default_after=10)


def play(*steps, rules=PLAIN):
    """A step is a message, or a horizon."""
    ledger = Ledger(rules, {b"id": None})
    for step in steps:
        enter(ledger, b"id", step)
    return ledger


def enter(ledger, id, step):
    act = ledger.age if isinstance(step, int) else ledger.add_event if isinstance(step, Event) else ledger.add_verdict
    act(id, step)


def lessons(*steps, rules=PLAIN):
    return [(lesson.previous, lesson.label) for lesson in play(*steps, rules=rules).lessons]


def test_a_label_is_taught_whether_it_comes_before_or_after_its_event():
    assert lessons(event(), verdict("spam")) == lessons(verdict("spam"), event()) == [(None, "spam")]
    assert lessons(event()) == lessons(verdict("spam")) == []


def test_a_repeated_label_is_taught_once_however_it_is_spelt():
    assert lessons(event(), verdict("spam", 1), verdict("spam", 1), verdict("SPAM", 2)) == [(None, "spam")]


def test_a_changed_label_is_a_correction_of_the_spelling_that_was_taught():
    steps = event(), verdict("Ham", 1), verdict("ham", 2), verdict("spam", 3), verdict(None, 4)
    assert lessons(*steps) == [(None, "Ham"), ("Ham", "spam"), ("spam", None)]


def test_a_verdict_that_arrives_after_a_later_one_is_ignored():
    assert lessons(event(), verdict("spam", 2), verdict("ham", 1)) == [(None, "spam")]
    assert lessons(event(), verdict("spam", 1), verdict("spam", 3), verdict("ham", 2)) == [(None, "spam")]


def test_a_repeated_event_teaches_nothing_and_a_correction_keeps_the_first_ones_time():
    ledger = play(event(1), verdict("ham", 2), event(3), verdict("spam", 4))
    assert [(lesson.label, lesson.event.time) for lesson in ledger.lessons] == [("ham", 1), ("spam", 1)]


def test_an_edited_event_takes_the_place_of_the_one_that_was_taught():
    old, new = event(1, "old"), event(3, "new")
    assert play(old, verdict("ham", 2), new).lessons == [(old, "ham", None), (old, None, "ham"), (new, "ham", None)]


@pytest.mark.parametrize("steps", list(permutations([event(), verdict("spam", 1), Verdict(0, FINAL, None, None)])))
def test_feedback_for_an_event_that_came_with_its_own_label_is_taken_back_or_reported(steps):
    ledger = play(*steps, Verdict(1, FINAL, None, None), 1000, rules=WITH_DEFAULT)
    outcome = [(lesson.previous, lesson.label) for lesson in ledger.lessons], ledger.overruled
    was_taught = steps[-1].rank == FINAL
    assert outcome == (([(None, "spam"), ("spam", None)], []) if was_taught else ([], [verdict("spam", 1)]))
    assert ledger.unmatched == []


def test_the_default_is_taught_once_when_it_is_due_and_a_report_corrects_it():
    assert lessons(event(5), 14, rules=WITH_DEFAULT) == []
    assert lessons(event(5), 15, 16, verdict("ham", 17), rules=WITH_DEFAULT) == [(None, "ham")]
    assert lessons(event(5), 15, verdict("spam", 20), rules=WITH_DEFAULT) == [(None, "ham"), ("ham", "spam")]


def test_an_event_with_feedback_takes_no_default():
    assert lessons(event(), verdict("spam"), 50, rules=WITH_DEFAULT) == [(None, "spam")]
    assert lessons(verdict(None), event(), 50, rules=WITH_DEFAULT) == []


def test_an_event_takes_its_default_even_if_it_expires_in_the_same_step():
    ledger = play(event(), 1000, rules=WITH_DEFAULT)
    assert ([lesson.label for lesson in ledger.lessons], ledger.changes) == (["ham"], {b"id": None})


def test_an_event_from_a_fast_clock_takes_its_default_before_it_expires():
    assert lessons(event(500, arrived=0), 100, rules=WITH_DEFAULT) == [(None, "ham")]


def test_an_old_event_is_kept_from_when_it_arrived():
    assert lessons(event(0, arrived=500), 599, verdict("spam", 599)) == [(None, "spam")]
    assert lessons(event(0, arrived=500), 600, verdict("spam", 600)) == []


def test_only_a_label_that_never_found_its_event_is_reported_and_only_once():
    assert play(verdict("spam"), 99).unmatched == []
    assert play(verdict("ham", 1), verdict("spam", 2), 102, 103).unmatched == [verdict("spam", 2)]
    assert play(event(), verdict("spam"), 100).unmatched == play(event(), 100).unmatched == []


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_the_lessons_add_up_to_the_latest_event_under_the_latest_verdict(seed):
    chance, steps, expected = random.Random(seed), [], Counter()
    for id in (b"%d" % number for number in range(50)):
        events = [event(time, chance.choice("abc")) for time in range(chance.randint(1, 4))]
        verdicts = [verdict(chance.choice(["ham", "spam", "junk", None]), time) for time in range(chance.randint(0, 4))]
        messages = events + verdicts
        steps += [(id, step) for step in [*messages, *chance.choices(messages, k=2), 50]]
        if label := verdicts[-1].label if verdicts else "ham":
            expected[id, events[-1].parts.value, label] = 1
    chance.shuffle(steps)
    steps += [(id, 60) for id, _ in steps]

    disk, counts = defaultdict(lambda: None), Counter()
    for id, step in steps:
        ledger = Ledger(WITH_DEFAULT, {id: disk[id] and decode_entry(disk[id])})
        enter(ledger, id, step)
        disk |= {id: encode(entry) for id, entry in ledger.changes.items()}
        for taught, label, previous in ledger.lessons:
            for name, change in ((previous, -1), (label, 1)):
                counts[id, taught.parts.value, taught.time, name] += change if name else 0
        assert min(counts.values(), default=0) >= 0  # only what was taught is taken back, at the time it was taught
    assert Counter((id, text, label) for id, text, _, label in counts.elements()) == expected
