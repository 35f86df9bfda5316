"""The budget, and which settings a saved state will take."""

import gc
import random
import tracemalloc

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.model.compatibility import Mismatch
from streamnb.model.model import Model
from streamnb.model.state import FIELDS, State
from streamnb.settings.model import ModelSpec
from tests.model.made_up import MIXED, TEXT, accuracy, counts, messages, trained


def array_bytes(classifier):
    vocabulary = classifier._model._tables.vocabulary
    usage = vocabulary.usage[0]
    filled = vocabulary.entries[: usage["entries_end"]], vocabulary.names[: usage["names_end"]]
    return sum(array.nbytes for array in (vocabulary.rows, vocabulary.name_starts, *filled))


@pytest.mark.parametrize("classes", [2, 1000])
def test_a_flood_of_new_words_stays_within_the_budget_and_spares_the_useful_ones(classes):
    events, asked = messages(20_000, classes, own=0.5), messages(1000, classes, seed=1, own=0.5)
    flood = [{**e, "text": " ".join([e["text"], *(f"{k}x{j}" for j in range(10))])} for k, e in enumerate(events)]
    classifier, sizes = Classifier(TEXT, memory="32MiB"), []
    for start in range(0, len(events), 1000):
        classifier.learn_many(flood[start : start + 1000])
        sizes.append(array_bytes(classifier))
    # Some of the flood is evicted, and the admission filter keeps the rest from ever coming in.
    assert classifier.summary(0).evicted > 0
    assert trained(TEXT, flood).summary(0).features - classifier.summary(0).features > 200_000
    assert max(sizes) < 0.5 * (32 << 20)
    assert accuracy(classifier, asked) > accuracy(trained(TEXT, events), asked) - (0.01 if classes == 2 else 0.1)


def test_a_model_of_ten_short_events_is_small():
    def small_model(seed):
        classifier = trained(TEXT, messages(10, seed=seed))
        classifier.predict({"text": "hello"})
        return classifier

    first = small_model(0)  # with the schema and scratch space that all of them share
    tracemalloc.start()
    models = list(map(small_model, range(50)))
    gc.collect()  # which empties Python's lists of freed tuples
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert taken / len(models) < 32 << 10
    assert models[0]._model._schema is first._model._schema


def test_a_half_life_forgets_features_that_have_faded():
    events = ({"text": f"w{k}", "label": k % 2} for k in range(20_000))
    assert trained(TEXT, events, half_life=10).summary(0).features < 4000


def reopened(classifier, fields, **settings):
    copy = Classifier({"text": "text"})
    copy._model = Model.restore(classifier._model.state(), FIELDS.validate_python(fields), ModelSpec(**settings))
    return copy


def test_settings_that_define_the_counts_are_refused_with_the_difference():
    classifier = trained({"amount": {"kind": "number", "edges": [1, 3]}}, messages(10))
    with pytest.raises(Mismatch) as refusal:
        reopened(classifier, {"amount": {"kind": "number", "edges": [1, 2]}}, half_life="1h")
    assert refusal.value.differences == [
        'the model was counted with half_life null, and now has "3600s".',
        'field "amount" was counted with edges [1.0, 3.0], and now has [1.0, 2.0].',
    ]


@pytest.mark.parametrize("method", ["weighted", "textbook"])
@pytest.mark.parametrize(("labels", "values"), [(["c0", "c1", "c2"], ["Red", "blue", "green"]), (None, None)])
def test_labels_and_values_may_be_added_to(method, labels, values):
    def colour(values):
        return {"colour": {"kind": "category", "values": values}}

    old = [{"colour": "red", "label": "c0"}, {"colour": "blue", "label": "c1"}]
    classifier = trained(colour(["red", "blue"]), old, labels=["c0", "c1"], method=method)
    copy = reopened(classifier, colour(values), labels=labels, method=method)
    copy.learn(new := {"colour": "green", "label": "c2"})
    assert counts(copy) == counts(trained(colour(values), [*old, new], labels=labels, method=method))
    with pytest.raises(Mismatch, match=r"labels.*values"):
        reopened(copy, colour(["red"]), labels=["c0", "c1"], method=method)


def test_read_time_settings_change_freely():
    copy = reopened(trained(TEXT, messages(300)), TEXT, thresholds={"c1": 1e-9}, memory="16MiB", prior="uniform")
    assert set(copy.predict_many(messages(20, seed=1)).labels) == {"c1"}


def test_a_new_field_starts_empty_and_a_dropped_one_takes_its_counts_along():
    events = messages(500)
    copy = reopened(trained(MIXED, events), {"a": "category", "text": "text"})
    assert counts(copy) == counts(trained({"a": "category", "text": "text"}, events))
    assert accuracy(copy, messages(300, seed=1)) > 0.85


def test_ids_of_a_class_that_does_not_exist_are_refused():
    state = trained(MIXED, messages(50))._model.state()
    state.arrays["ids.events"][:] = 99
    with pytest.raises(ValueError, match="do not fit together"):
        Model.restore(state)


@pytest.mark.parametrize(
    "name", ["vocabulary.labels", "vocabulary.sizes", "vocabulary.views", "sample.end", "sample.label"]
)
def test_arrays_that_point_outside_are_refused_before_compiled_code_sees_them(name):
    state = trained(MIXED, messages(50))._model.state()
    with pytest.raises(ValueError, match="do not fit together"):
        Model.restore(State(state.meta, state.arrays | {name: np.full_like(state.arrays[name], 30_000)}))


def test_corrections_in_a_full_memory_leave_the_same_counts_however_the_stream_is_cut():
    rng, events = random.Random(1), []
    for number in range(1, 2501):
        text = " ".join(f"w{int(rng.paretovariate(0.25)) % 50_000}" for _ in range(15))
        events.append({"id": number, "text": text, "label": rng.choice("ab")})
        if number % 4 == 1:
            events.append(events[-1] | {"label": "c"})
    whole, cut = trained(TEXT, events, memory="8MiB"), Classifier(TEXT, memory="8MiB")
    for start in range(0, len(events), 37):
        cut.learn_many(events[start : start + 37])
    assert (whole.summary().evicted > 0, counts(cut)) == (True, counts(whole))
