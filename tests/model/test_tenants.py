"""A model for each tenant."""

import random
import threading

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.model.batch import Ask
from streamnb.model.compatibility import Mismatch
from streamnb.model.model import Model
from streamnb.model.state import FIELDS
from streamnb.model.tenants import tenants
from streamnb.model.tenants.saved import SavedTenants, one_tenant, tenant_hash, without_tenants
from streamnb.model.tenants.tenants import Tenants
from streamnb.settings.model import ModelSpec
from tests.model.made_up import MIXED, TEXT, batch_of, counts, messages, trained


def group(fields=TEXT, forgotten=(), **settings):
    return Tenants(FIELDS.validate_python(fields), ModelSpec(**settings), forgotten)


def of(tenant, events):
    return [event | {"tenant": tenant} for event in events]


def unlabelled(events):
    return [event | {"label": None} for event in events]


def process(estimator, events, **options):
    labels, previous, ids, given = (
        [event.get(key) for event in events] for key in ("label", "previous_label", "id", "prediction")
    )
    names = [event["tenant"] for event in events] if isinstance(estimator, Tenants) else None
    return estimator.process(
        batch_of(events, labels, previous, ids)._replace(tenants=names, predictions=given), **options
    )


def answers(estimator, events, **options):
    outcome = process(estimator, events, top=0, **options)
    rows = zip(outcome.ranked["label"].tolist(), outcome.ranked["probability"].tolist(), strict=True)
    return [{outcome.labels[c]: p for c, p in zip(*row, strict=True) if c >= 0} for row in rows]


def as_classifier(state, tenant):
    classifier = Classifier(TEXT)
    classifier._model = Model.restore(one_tenant(state, tenant))
    return classifier


@pytest.mark.parametrize("settings", [{}, {"method": "textbook"}, {"half_life": 50}, {"multilabel": True}])
def test_each_tenant_is_answered_as_if_it_were_alone_though_their_ids_are_the_same(settings):
    streams = {f"t{classes}": messages(150, classes) for classes in (2, 3, 70)}
    mixed = [event for name, events in streams.items() for event in of(name, events)]
    mixed.sort(key=lambda event: (int(event["id"][3:]) // 3, event["tenant"]))
    many = group(MIXED, **settings)
    together = [answer for at in range(0, 450, 100) for answer in answers(many, mixed[at : at + 100], ask=Ask.ALL)]
    for name, events in streams.items():
        alone = answers(Model(many.fields, many.spec), events, ask=Ask.ALL)
        assert [answer for answer, event in zip(together, mixed, strict=True) if event["tenant"] == name] == alone
    assert many.learned == 450


def test_asking_about_a_new_tenant_or_sending_it_a_bad_event_makes_no_model():
    many = group()
    process(many, of("a", messages(50)))
    assert answers(many, [{"tenant": "b", "text": "hi"}, {"tenant": "c", "label": "x"}]) == [{}]
    assert (len(many), many.learned) == (1, 50)


def test_past_the_limit_a_new_tenant_is_refused_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(tenants, "MAX_TENANTS", 3)
    many, events = group(), [{"tenant": name, "text": "hi", "label": "x"} for name in "abcda"]
    learning, checking = process(many, events), process(many, events, learn=False)
    assert list(learning.problems) == list(checking.problems) == [3]
    assert "limit of 3" in learning.problems[3].problem
    assert many.largest(5) == {"a": 2, "b": 1, "c": 1}


def test_a_tenant_that_floods_loses_only_its_own_features():
    many, quiet = group(memory="8MiB"), {f"t{n}": messages(100, seed=n) for n in range(30)}
    process(many, [event for name, events in quiet.items() for event in of(name, events)])
    for start in range(0, 60_000, 3000):
        process(many, [{"tenant": "loud", "text": f"u{k} v{k}", "label": k % 2} for k in range(start, start + 3000)])
        assert many.memory_bytes <= 8 << 20
    state = many.state()
    assert as_classifier(state, "loud").summary(0).evicted > 0
    assert all(counts(as_classifier(state, name)) == counts(trained(TEXT, events)) for name, events in quiet.items())


def test_idle_tenants_are_packed_to_stay_within_memory_and_lose_nothing():
    tight, roomy, rng = group(memory="8MiB"), group(), random.Random(0)
    events = [event | {"tenant": f"t{rng.randrange(450)}", "text": event["text"][:13]} for event in messages(2000)]
    for start in range(0, len(events), 50):
        part = events[start : start + 50]
        process(tight, part), process(roomy, part)
    assert len(list(tight._registry.resident_models())) < len(tight)
    assert answers(tight, unlabelled(events[:100])) == answers(roomy, unlabelled(events[:100]))


def test_a_state_is_of_its_moment_though_it_is_packed_later():
    many = group()
    process(many, [*of("a", messages(30)), *of("b", messages(40))])
    finish = many.state_later(lambda: None)
    process(many, [*of("a", messages(30, seed=1)), *of("c", messages(5))])
    state = finish()
    assert (SavedTenants.of(state).names, state.meta["learned"]) == (["a", "b"], 70)
    assert counts(as_classifier(state, "a")) == counts(trained(TEXT, messages(30)))


def test_a_restore_unpacks_only_the_tenants_that_are_asked_about():
    many, asked = group(), of("t3", unlabelled(messages(5, seed=99)))
    process(many, [event for n in range(10) for event in of(f"t{n}", messages(40, seed=n))])
    restored = Tenants.restore(many.state(), many.fields, many.spec)
    assert answers(restored, asked) == answers(many, asked)
    assert len(list(restored._registry.resident_models())) == 2  # with the empty one
    assert (restored.learned, restored.features) == (many.learned, many.features)


def test_a_restore_follows_a_change_of_fields_and_of_aliases_but_not_of_tenancy():
    many = group(MIXED)
    process(many, of("a", messages(60, classes=3)))
    changed = Tenants.restore(many.state(), FIELDS.validate_python(TEXT), ModelSpec(aliases={"c2": "c1"}))
    expected = trained(TEXT, messages(60, classes=3), aliases={"c2": "c1"})
    assert counts(as_classifier(changed.state(), "a")) == counts(expected)
    with pytest.raises(Mismatch, match=r"\[event\] tenant"):
        Model.restore(many.state(), many.fields, many.spec)
    with pytest.raises(Mismatch, match=r"\[event\] tenant"):
        Tenants.restore(expected._model.state(), many.fields, many.spec)


def test_no_figure_of_quality_crosses_between_tenants():
    many = group()
    right, wrong = (
        [event | {"prediction": given or event["label"]} for event in messages(100)] for given in (None, "c0")
    )
    process(many, [*of("a", right), *of("b", wrong)])
    share = np.mean([event["label"] == "c0" for event in wrong])
    assert [many.quality_of(name).served.accuracy for name in "ab"] == [1, pytest.approx(share)]
    assert (many.quality().served.events, many.quality().served.classes) == (200, {})
    assert Model.restore(one_tenant(many.state(), "b")).quality().served.accuracy == pytest.approx(share)


def test_a_forgotten_tenant_leaves_nothing_and_is_not_learned_again():
    many, secret = (
        group(),
        {"tenant": "gone", "id": 1, "text": "quixotl", "label": "zanzibar", "prediction": "zanzibar"},
    )
    process(many, [secret, *of("a", messages(20))])
    state = without_tenants(many.state(), [tenant_hash("gone")])
    assert b"quixotl" not in b"".join(array.tobytes() for array in state.arrays.values())
    assert "gone" not in str(state.meta)
    restored = Tenants.restore(state, many.fields, many.spec, [tenant_hash("gone")])
    assert not process(restored, [secret]).problems
    assert (restored.largest(5), restored.quality().served.events) == ({"a": 20}, 0)


def test_refits_take_their_turns_on_another_thread_while_tenants_are_answered():
    many = group()
    assert many.refit_in_background(lambda: None) is None
    events = [event for n in range(100) for event in of(f"t{n}", messages(20, seed=n))]
    process(many, events)
    batches = 0
    while refit := many.refit_in_background(lambda: None):
        (thread := threading.Thread(target=refit)).start()
        assert len(answers(many, unlabelled(events[::20]))) == 100
        thread.join()
        batches += 1
    assert batches == 2
    asked = unlabelled(events[-20:])
    alone = answers(trained(TEXT, events[-20:])._model, asked)
    assert answers(many, asked) == [pytest.approx(answer, abs=1e-6) for answer in alone]
