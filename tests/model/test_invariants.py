"""What holds for every method: order, batching, retraction and saving."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import BadEvent, Classifier
from streamnb.model.batch import NEW_HALF, OLD_HALF, Ask
from streamnb.model.model import Model
from tests.model.made_up import AMOUNT, MIXED, TEXT, batch_of, chances, counts, in_one_pass, messages, streams, trained

methods = st.sampled_from(["weighted", "textbook"])
HOUR, NOON = 3600, 1_700_000_000


def restored(classifier):
    copy = Classifier({"text": "text"})
    copy._model = Model.restore(classifier._model.state())
    return copy


@given(streams, methods, st.randoms(use_true_random=False))
def test_shuffling_leaves_the_counts_unchanged(events, method, rng):
    shuffled = trained(MIXED, rng.sample(events, len(events)), method=method)
    assert counts(shuffled) == pytest.approx(counts(trained(MIXED, events, method=method)), rel=1e-12)


@given(streams, st.sampled_from([3, 500]), st.randoms(use_true_random=False))
def test_shuffling_leaves_counts_that_decay_by_time_unchanged(events, hours, rng):
    timed = [(event, NOON + rng.uniform(0, hours) * HOUR) for event in events]
    results = []
    for order in (timed, rng.sample(timed, len(timed))):
        classifier = Classifier(MIXED, half_life="1h")
        classifier.learn_many([event for event, _ in order], times=[time for _, time in order])
        results.append(counts(classifier))
    assert results[0] == pytest.approx(results[1], rel=1e-9, abs=1e-9)


def test_a_count_halves_with_each_half_life():
    classifier = Classifier(TEXT, half_life="1h")
    classifier.learn_many([{"text": "x"}] * 2, ["old", "new"], times=[NOON, NOON + 2 * HOUR])
    assert (counts(classifier)["weight", "old"], counts(classifier)["weight", "new"]) == pytest.approx((0.25, 1))


def test_the_weights_do_not_depend_on_the_order_of_more_labels_than_the_sample_holds():
    events, asked = messages(20_000, classes=3), messages(200, classes=3, seed=1)
    backfill = trained(MIXED, sorted(events, key=lambda event: event["label"]))
    assert chances(backfill, asked, "c0") == pytest.approx(chances(trained(MIXED, events), asked, "c0"), abs=1e-4)


@given(streams, methods, st.lists(st.integers(0, 40), max_size=5))
def test_answers_do_not_depend_on_how_the_stream_is_cut(events, method, cuts):
    whole, cut = Classifier(MIXED, method=method), Classifier(MIXED, method=method)
    pieces = [in_one_pass(cut, events[start:end], Ask.ALL) for start, end in pairwise([0, *sorted(cuts), 40])]
    assert [answer for piece in pieces for answer in piece] == in_one_pass(whole, events, Ask.ALL)


@given(streams, streams, methods, st.sampled_from([None, 5]))
def test_a_restored_model_predicts_and_goes_on_learning_identically(before, after, method, half_life):
    original = Classifier(MIXED, method=method, half_life=half_life)
    in_one_pass(original, before, Ask.ALL)
    copy = restored(original)
    assert in_one_pass(copy, after, Ask.ALL) == in_one_pass(original, after, Ask.ALL)
    assert counts(copy) == counts(original)


def test_a_saved_model_goes_on_identically_through_evictions_and_refits(tmp_path):
    events = [{**event, "text": f"{event['text']} u{k} v{k} w{k}"} for k, event in enumerate(messages(20_000, 4))]
    original = Classifier(MIXED, memory="8MiB")
    in_one_pass(original, events[:9000], Ask.ALL)
    original.save(tmp_path / "model")
    copy, evicted = Classifier.load(tmp_path / "model"), original.summary(0).evicted
    assert in_one_pass(copy, events[9000:], Ask.ALL) == in_one_pass(original, events[9000:], Ask.ALL)
    assert copy.summary(0).evicted > evicted > 0


@given(streams, streams, methods, st.sampled_from([None, "1h"]), st.randoms(use_true_random=False))
def test_retracting_restores_the_counts_in_whichever_order_the_two_arrive(kept, undone, method, half_life, rng):
    timed = [(event, NOON + rng.uniform(0, 3) * HOUR) for event in undone]
    examples = [(event, event["label"], None, NOON + 3 * HOUR) for event in kept]
    clean, classifier = (Classifier(MIXED, method=method, half_life=half_life) for _ in range(2))
    for event, label, _, time in examples:
        clean.learn(event, label, time=time)
    examples += [(event, event["label"], None, time) for event, time in timed]
    examples += [(event, None, event["label"], time) for event, time in timed]
    for event, label, previous, time in rng.sample(examples, len(examples)):
        classifier.learn(event, label, previous_label=previous, time=time)
    assert counts(classifier) == pytest.approx(counts(clean), rel=1e-9, abs=1e-7)
    assert (classifier.learned, classifier.summary().classes) == (len(kept), clean.summary().classes)


def test_corrected_labels_give_the_answers_of_labels_that_were_right_at_once():
    events, asked = messages(1500), messages(100, seed=1)
    corrected, rng = Classifier(MIXED), random.Random(0)
    for event in events:
        if rng.random() < 0.2:
            wrong = {"c0": "c1", "c1": "c0"}[event["label"]]
            for label, previous, time in rng.sample([(wrong, None, NOON), (event["label"], wrong, NOON + HOUR)], 2):
                corrected.learn(event, label, previous_label=previous, time=time)
        else:
            corrected.learn(event)
    assert chances(corrected, asked, "c0") == pytest.approx(chances(trained(MIXED, events), asked, "c0"), abs=1e-4)


@pytest.mark.parametrize("method", ["weighted", "textbook"])
def test_a_negative_count_reads_as_zero(method):
    classifier = trained(TEXT, messages(200), method=method)
    classifier.learn({"text": "zebra"}, previous_label="c0")
    assert classifier.predict({"text": "zebra"}).probabilities == classifier.predict({"text": "yak"}).probabilities


def test_a_correction_with_no_id_is_refused_under_a_half_life_by_events():
    classifier = trained(TEXT, messages(10), half_life=100)
    with pytest.raises(BadEvent, match="duration") as refusal:
        classifier.learn({"text": "x"}, "c0", previous_label="c1")
    assert (refusal.value.cause, classifier.learned) == ("refused_correction", 10)


def test_looking_at_a_model_or_saving_it_changes_no_later_answer():
    def answers(look):
        classifier = trained(MIXED, messages(300))
        look(classifier)
        classifier.learn_many(messages(15, seed=1))
        return chances(classifier, messages(20, seed=2), "c0").tolist()

    assert answers(Classifier.summary) == answers(restored) == answers(lambda classifier: None)


def test_a_summary_shows_the_weights_that_the_next_prediction_uses():
    classifier = trained(MIXED, messages(300))
    before = classifier.summary().fields
    classifier.predict(messages(1)[0])
    assert before == classifier.summary().fields != Classifier(MIXED).summary().fields


def test_counters_that_would_wrap_start_again():
    classifier, asked = trained(TEXT, messages(300)), messages(50, seed=1)
    before, store = chances(classifier, asked, "c0"), classifier._model._tables
    store.vocabulary.usage["last_visit"] = 2**31 - 10
    assert chances(classifier, asked, "c0").tolist() == before.tolist()
    assert store.vocabulary.usage["last_visit"] < 100


@pytest.mark.parametrize("method", ["weighted", "textbook"])
@pytest.mark.parametrize("count", [10, 3000])
def test_predicting_changes_nothing_that_a_snapshot_holds(method, count):
    classifier = trained(MIXED, messages(count, classes=3), method=method)
    before = classifier._model.state()
    classifier.predict_many(messages(200, classes=3, seed=1), explain=3)
    after = classifier._model.state()
    assert before.meta == after.meta
    assert [key for key, array in before.arrays.items() if array.tobytes() != after.arrays[key].tobytes()] == []


def test_models_that_share_their_scratch_space_answer_alike_from_many_threads():
    asked = messages(300, seed=9)
    models = [trained(MIXED, messages(300, classes=2 + seed, seed=seed)) for seed in range(4)]

    def answers(classifier):
        return [classifier.predict(event, explain=2) for event in asked]

    alone = list(map(answers, models))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(answers, models * 4)) == alone * 4


def test_an_update_whose_old_row_is_unusable_does_not_depend_on_another_models_update():
    def update(classifier, id, old, new, day):
        halves, times = np.array([OLD_HALF, NEW_HALF]), np.full(2, 1.7e9 + day * 86_400)
        batch = batch_of([{"amount": old}, {"amount": new}], [None, "a"], ["a", None], [id, id], times, None, halves)
        classifier._model.process(batch, ask=Ask.NONE)

    def counted(is_interrupted):
        own, other = Classifier(AMOUNT, half_life="1d"), Classifier(AMOUNT, half_life="1d")
        own.learn({"id": 1, "amount": 1}, "a", time=1.7e9)
        update(own, 1, 1, "bad", day=1)
        if is_interrupted:
            update(other, 2, 5, 6, day=0)
        update(own, 1, "bad", 1, day=2)
        return counts(own)

    assert counted(True) == counted(False) != {}
