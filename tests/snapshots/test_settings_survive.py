"""Whatever settings a model accepts, its snapshot can be loaded."""

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from streamnb import Classifier, SettingsError
from streamnb.limits import MAX_FIELDS
from streamnb.model.model import Model
from streamnb.snapshots import format

names = st.text(min_size=1, max_size=8) | st.integers() | st.floats() | st.booleans()
amounts = st.integers(0, 10**25).map(str) | st.decimals(0, 10**13, places=7).map("{:f}".format)
half_lives = st.one_of(
    st.integers(0, 10**400),
    st.floats(),
    st.timedeltas(),
    st.builds(str.__add__, amounts, st.sampled_from(["ms", "s", "m", "h", "d", "w"])),
)
likelihoods = st.sampled_from(["multinomial", "presence", "bernoulli", "complement"])
edges = st.sets(st.floats(), max_size=3).map(sorted)
fields = st.one_of(
    st.fixed_dictionaries({"kind": st.just("text")}, optional={"likelihood": likelihoods}),
    st.fixed_dictionaries({"kind": st.just("category"), "values": st.lists(names, max_size=3).map([1].__add__)}),
    st.fixed_dictionaries({"kind": st.just("number")}, optional={"edges": edges}),
)
models = st.fixed_dictionaries(
    {"half_life": st.none() | half_lives},
    optional={
        "method": st.sampled_from(["weighted", "textbook"]),
        "smoothing": st.floats(0),
        "labels": st.lists(names, max_size=3).map(["a", "b"].__add__),
        "min_confidence": st.floats(0, 1),
        "thresholds": st.dictionaries(st.sampled_from(["a", "B"]), st.floats(0, 1)),
        "memory": st.integers(8 << 20, 1 << 41) | st.sampled_from(["8MiB", "0.5GB", "1TiB"]),
    },
)


@settings(max_examples=150)
@given(st.dictionaries(st.text(max_size=8), fields, max_size=2), models)
@example({}, {"half_life": "12000d"})
@example({}, {"half_life": 10**22})
def test_any_accepted_settings_survive_save_and_load(tmp_path, more_fields, model_settings):
    try:
        classifier = Classifier(more_fields | {"text": "text"}, **model_settings)
    except SettingsError:
        assume(False)
    classifier.learn_many([{"text": "one"}, {"text": "two"}], ["a", "b"])
    classifier.save(tmp_path / "model")

    original = classifier._model
    assert Model.restore(format.read(tmp_path / "model").state, original.fields, original.spec).learned == 2
    assert Classifier.load(tmp_path / "model").predict({"text": "one"}) == classifier.predict({"text": "one"})


@pytest.mark.parametrize("memory", ["99999999TiB", "2TiB", "1MiB", 10**400, "9" * 400 + "GB"])
def test_a_memory_out_of_bounds_is_refused_with_the_bounds(memory):
    with pytest.raises(SettingsError, match=r"memory.*8MiB.*1TiB"):
        Classifier({"text": "text"}, memory=memory)


def test_one_field_too_many_is_refused_with_the_limit():
    with pytest.raises(SettingsError, match=f"limit is {MAX_FIELDS}"):
        Classifier({f"field {k}": "number" for k in range(MAX_FIELDS + 1)})
