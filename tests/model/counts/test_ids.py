"""An event with an id counts once, under its newest label."""

import random
import uuid
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import BadEvent, Classifier
from streamnb.limits import MAX_CLASSES
from streamnb.model.batch import Ask
from streamnb.model.counts.ids import BYTES_EACH
from streamnb.model.tables import IDS_SHARE
from tests.model.made_up import AMOUNT, MIXED, TEXT, batch_of, chances, counts, messages, streams, trained
from tests.model.test_memory import reopened

HOUR, NOON = 3600, 1_700_000_000
OTHER = {"c0": "c1", "c1": "c0"}
methods = st.sampled_from(["weighted", "textbook"])


def saved_bytes(classifier):
    return b"".join(array.tobytes() for array in classifier._model.state().arrays.values())


def forgetful(fields, **settings):
    """A model that cannot be sure that it never learned an id, and whose counts are all zero."""
    classifier = Classifier(fields, **settings)
    classifier._model._tables.ids.note_unrecorded(np.array([NOON / HOUR + 1]))
    return classifier


@pytest.mark.parametrize("half_life", [None, 100, "1h"])
def test_a_backfill_sent_again_later_changes_nothing(half_life):
    events, asked = messages(500), messages(50, seed=1)
    once, twice = Classifier(MIXED, half_life=half_life), Classifier(MIXED, half_life=half_life)
    for classifier, starts in ((once, [NOON]), (twice, [NOON, NOON + 90 * HOUR])):
        for start in starts:
            classifier.learn_many(events, times=range(start, start + len(events)))
    assert twice.learned == 500
    assert chances(twice, asked, "c0").tolist() == chances(once, asked, "c0").tolist()


@pytest.mark.parametrize("half_life", [None, 100, "1h"])
@pytest.mark.parametrize("says_previous", [True, False])
def test_another_label_moves_what_is_left_of_the_event(half_life, says_previous):
    events, times = messages(300), range(NOON, NOON + 300 * 60, 60)
    clean, corrected = (Classifier(MIXED, half_life=half_life) for _ in range(2))
    clean.learn_many(events, times=times)
    corrected.learn_many(events, [OTHER[event["label"]] for event in events], times=times)
    for event in events:
        previous = OTHER[event["label"]] if says_previous else None
        corrected.learn(event, event["label"], previous_label=previous, time=times[-1])
    assert counts(corrected) == pytest.approx(counts(clean), rel=1e-9, abs=1e-8)


@given(
    streams, methods, st.sampled_from([None, "1h"]), st.sampled_from([Classifier, forgetful]), st.integers(0, 1 << 30)
)
def test_an_events_copies_give_its_newest_label_in_any_order(events, method, half_life, make, seed):
    rng, copies, clean = random.Random(seed), [], Classifier(MIXED, method=method, half_life=half_life)
    for id, event in enumerate(events):
        event, start, label = event | {"id": id}, NOON + rng.uniform(0, HOUR), None
        for step in range(rng.randint(1, 4)):
            previous, label = label, rng.choice([each for each in ("a", "b", "c", label and None) if each != label])
            copies += [(event, label, previous, start + step * 60)] * rng.randint(1, 2)
        if label:
            clean.learn(event, label, time=start)
    classifier = make(MIXED, method=method, half_life=half_life)
    for event, label, previous, time in rng.sample(copies, len(copies)):
        classifier.learn(event, label, previous_label=previous, time=time)
    for each in (classifier, clean):
        each.learn({"text": "the present"}, "a", time=NOON + 2 * HOUR)
    assert counts(classifier) == pytest.approx(counts(clean), rel=1e-9, abs=1e-7)
    assert classifier.learned == clean.learned


def test_an_older_label_changes_nothing():
    classifier, event = Classifier(TEXT), {"id": 1, "text": "prize"}
    classifier.learn(event, "spam", time=NOON + 1)
    classifier.learn(event, "ham", time=NOON)
    classifier.learn(event, previous_label="spam", time=NOON)
    assert classifier.summary().classes == {"spam": 1}


@pytest.mark.parametrize(
    ("first", "second"),
    [({"text": "a b"}, {"text": "b a"}), ({"x": 1, "y": 2}, {"x": 2, "y": 1}), ({"x": 1}, {"y": 1})],
)
def test_the_same_id_with_other_values_is_another_event(first, second):
    fields = {"text": "text", "x": "number", "y": "number"}
    assert trained(fields, [values | {"id": 1, "label": "a"} for values in (first, second)]).learned == 2


@pytest.mark.parametrize(
    ("ids", "distinct"),
    [
        ([17, "17", 17.0, " 17", np.int64(17), Decimal("17.00")], 1),
        ([{"a": 1, "b": 10**30}, {"b": 10**30, "a": 1}], 1),
        ([uuid.UUID(int=5), str(uuid.UUID(int=5))], 1),
        ([10**20 + 1, 10**20 + 2, Decimal(10**20 + 3), Decimal(f"{10**20}.5"), "a", "A", "007", 7], 8),
        ([None, None, "", " ", float("nan"), float("nan")], 6),
    ],
)
def test_ids_are_one_however_they_are_spelt_and_are_never_rounded(ids, distinct):
    assert trained(TEXT, [{"id": id, "text": "hello", "label": "a"} for id in ids]).learned == distinct


def test_a_correction_of_what_was_never_learned_takes_nothing_back():
    events, strays = messages(300), messages(400, seed=1)
    classifier = trained(MIXED, events + [event | {"previous_label": OTHER[event["label"]]} for event in strays])
    classifier.learn({"id": "unknown", "text": "hello"}, previous_label="c0")
    classifier.learn({"id": "unknown", "text": "hello"}, previous_label="no such class")
    assert counts(classifier) == counts(trained(MIXED, events + strays))


def test_learned_is_the_sum_of_the_classes_whatever_is_retracted():
    classifier = trained(TEXT, [{"text": "a", "label": "ham"}] * 5 + [{"text": "b", "previous_label": "spam"}] * 3)
    assert classifier.learned == sum(classifier.summary().classes.values()) == classifier.predict({"text": "a"}).learned
    assert classifier.learned == 5


def test_the_newest_ids_are_remembered_within_their_share_of_memory_and_the_others_are_taken_at_their_word():
    room = int((8 << 20) * IDS_SHARE) // BYTES_EACH
    events = [{"id": id, "amount": id % 7, "label": "a"} for id in range(3 * room)]
    classifier = reopened(trained(AMOUNT, events[:-5000], memory="8MiB"), AMOUNT, memory="8MiB")
    classifier.learn_many(events[-5000:])
    ids = classifier._model._tables.ids
    assert ids.events.nbytes + ids.by_identity.nbytes <= (8 << 20) * IDS_SHARE + 8

    classifier.learn_many(events[-room:])
    classifier.learn_many([events[0] | {"label": "b", "previous_label": "a"}] * 2)
    assert classifier.summary().classes == {"a": len(events) - 1, "b": 1}


def test_events_are_known_again_after_fields_are_added():
    events, fewer = messages(300), {"text": "text", "colour": "category"}
    middle = reopened(trained(TEXT, events[:100]), fewer)
    middle.learn_many(events[:200])
    classifier = reopened(middle, MIXED)
    classifier.learn_many(events)
    assert classifier.learned == 300
    classifier.learn_many([event | {"label": None, "previous_label": event["label"]} for event in events])
    assert counts(classifier) == {}


def test_after_a_field_is_added_an_id_that_gains_a_value_for_it_is_another_event():
    classifier = reopened(trained(TEXT, messages(5)), MIXED)
    classifier.learn_many([{"id": "new", "text": "hi"}, {"id": "new", "text": "hi", "colour": "red"}], ["c0"] * 2)
    assert classifier.learned == 7


@pytest.mark.parametrize("half_life", [100, "100s"])
def test_undated_corrections_of_unrecorded_events_take_back_an_average_events_weight(half_life):
    events, classifier = messages(2000), Classifier(MIXED, half_life=half_life)
    classifier.learn_many(events, times=range(NOON, NOON + 2000))
    classifier = reopened(classifier, TEXT, half_life=half_life)
    before = counts(classifier)["weight", "c0"]
    for event in [event for event in events if event["label"] == "c0"][:100]:
        classifier.learn(event, previous_label="c0", time=NOON + 2000)
    assert counts(classifier)["weight", "c0"] == pytest.approx(0.9 * before, rel=0.03)


def test_a_correction_still_applies_after_a_field_is_dropped():
    events = messages(100)
    classifier = reopened(trained(MIXED, events), TEXT)
    classifier.learn(events[0], previous_label=events[0]["label"])
    assert counts(classifier) == counts(trained(TEXT, events[1:]))


@pytest.mark.parametrize("id", ["x", None])
@pytest.mark.parametrize("settings", [{}, {"method": "textbook"}, {"half_life": "1h"}, {"memory": "8MiB"}])
def test_nothing_that_only_a_retracted_event_had_is_saved(id, settings):
    secret = {"id": id, "text": "passport xk9928371 of quixotl", "colour": "vermilion", "amount": 81234.567}
    flood = [{"text": f"u{k} v{k} w{k}", "label": "c0"} for k in range(20_000 if "memory" in settings else 0)]
    classifier = Classifier(MIXED, **settings)
    classifier.learn_many(messages(100) + flood, times=[NOON] * (100 + len(flood)))
    classifier.learn(secret, "c0", time=NOON + 1000)
    classifier.learn(secret, "c1", previous_label="c0", time=NOON + 1000)
    assert b"quixotl" in saved_bytes(classifier)

    classifier.learn(secret, previous_label="c1", time=NOON + 1000)
    traces = b"xk9928371", b"quixotl", b"vermilion", np.float64(secret["amount"]).tobytes()
    assert [trace for trace in traces if trace in saved_bytes(classifier)] == []


def test_a_retraction_that_waits_for_its_event_saves_no_word_and_the_word_is_named_once_it_counts():
    classifier = trained(TEXT, messages(100))
    classifier.learn({"text": "quixotl"}, previous_label="c0")
    assert b"quixotl" not in saved_bytes(classifier)
    classifier = reopened(classifier, TEXT)
    classifier.learn_many([{"text": "quixotl", "label": "c0"}] * 2)
    assert b"quixotl" in saved_bytes(classifier)


def test_classes_whose_events_were_all_retracted_make_room_for_new_ones():
    events = [{"id": k, "text": f"word{k}", "label": f"class {k}"} for k in range(MAX_CLASSES)]
    classifier = trained(TEXT, events, method="textbook")
    with pytest.raises(BadEvent, match="limit"):
        classifier.learn({"text": "new"}, "newcomer")

    classifier.learn(events[7], previous_label="class 7")
    classifier.learn({"text": "other words"}, previous_label="class 8")
    classifier.learn_many([{"text": "new"}] * 2, ["newcomer", "latecomer"])
    clean = [*events[:7], *events[9:], {"text": "new", "label": "newcomer"}, {"text": "new", "label": "latecomer"}]
    assert counts(reopened(classifier, TEXT, method="textbook")) == counts(trained(TEXT, clean, method="textbook"))


def test_a_prediction_names_its_class_though_the_same_batch_then_replaces_that():
    events = [{"id": k, "text": f"word{k}"} for k in range(MAX_CLASSES)]
    model = Classifier(TEXT, method="textbook")._model
    model.process(batch_of(events, [f"class {k}" for k in range(MAX_CLASSES)], None, range(MAX_CLASSES)), ask=Ask.NONE)
    batch = [events[7], events[7], {"text": "new"}, {"text": "new"}]
    outcome = model.process(batch_of(batch, [None, None, "newcomer", None], [None, "class 7", None, None], [7] * 4))
    assert [outcome.labels[winner] for winner in outcome.predictions["winner"]] == ["class 7", "newcomer"]


@pytest.mark.parametrize("half_life", [100, "100s"])
def test_a_correction_of_an_unrecorded_event_to_the_same_label_changes_no_count(half_life):
    events, classifier = messages(500), Classifier(MIXED, half_life=half_life)
    classifier.learn_many(events, times=range(NOON, NOON + 500))
    classifier = reopened(classifier, TEXT, half_life=half_life)
    before = counts(classifier)
    for event in events:
        classifier.learn(event, event["label"], previous_label=event["label"], time=NOON + 499)
    assert counts(classifier) == pytest.approx(before)
