"""Renaming and merging classes."""

import pytest

from streamnb import Classifier
from streamnb.errors import SettingsError
from streamnb.model.batch import Ask
from streamnb.model.compatibility import Mismatch
from tests.model.made_up import MIXED, TEXT, batch_of, chances, counts, messages, trained
from tests.model.test_memory import reopened

MERGE = {"C2": "c1", "c0": "first"}


@pytest.mark.parametrize("settings", [{}, {"method": "textbook"}, {"half_life": 200}])
def test_merging_what_was_learned_gives_the_counts_of_learning_with_the_alias(settings):
    events = [event | {"amount": event["amount"] + 1e9} for event in messages(400, classes=4)]
    merged = reopened(trained(MIXED, events, **settings), MIXED, aliases=MERGE, **settings)
    clean = trained(MIXED, events, aliases=MERGE, **settings)
    assert counts(merged) == pytest.approx(counts(clean))
    assert set(merged.summary().classes) == {"first", "c1", "c3"}
    assert abs(chances(merged, events, "c1") - chances(clean, events, "c1")).mean() < 0.02


def test_an_event_learned_under_the_old_name_is_known_and_can_be_retracted_whole():
    events = messages(90, classes=3)
    merged = reopened(reopened(trained(TEXT, events), TEXT, aliases=MERGE), TEXT, aliases=MERGE)
    merged.learn_many(events)
    assert merged.learned == 90
    for event in events[:60]:
        merged.learn(event, previous_label=event["label"])
    assert counts(merged) == counts(trained(TEXT, events[60:], aliases=MERGE))
    assert len(merged._model.state().arrays["sample.own"]) == 30


def test_served_answers_count_under_the_new_names():
    classifier, events = Classifier(TEXT), [{"text": "hi"}] * 3
    classifier._model.process(
        batch_of(events, ["c1", "c2", "c3"])._replace(predictions=["c2", "c1", "c3"]), ask=Ask.NONE
    )
    model = reopened(classifier, TEXT, aliases=MERGE)._model
    model.process(batch_of(events[:1], ["c1"])._replace(predictions=[{"label": "c2"}]), ask=Ask.NONE)
    assert (model.quality().served.events, model.quality().served.accuracy) == (4, 1)


def test_declared_labels_may_lose_the_old_name_but_a_merge_cannot_be_undone_without_a_recount():
    merged = reopened(
        trained(TEXT, messages(30, classes=3), labels=["c0", "c1", "c2"]), TEXT, aliases=MERGE, labels=["first", "c1"]
    )
    assert reopened(merged, TEXT, aliases={"c2": "x", "c1": "x", "c0": "first"}).summary().classes.keys() == {
        "first",
        "x",
    }
    with pytest.raises(Mismatch, match="aliases"):
        reopened(merged, TEXT)


def test_tags_are_merged_unless_an_event_has_both():
    events = [
        {"id": k, "text": f"word{k}", "label": label} for k, label in enumerate([["a", "c"], ["b"], ["b", "c"], []])
    ]
    merged = reopened(trained(TEXT, events, multilabel=True), TEXT, multilabel=True, aliases={"a": "b"})
    merged.learn(events[0], previous_label=["a", "c"])
    assert counts(merged) == counts(trained(TEXT, events[1:], multilabel=True))
    with pytest.raises(Mismatch, match="count twice"):
        reopened(trained(TEXT, events, multilabel=True), TEXT, multilabel=True, aliases={"b": "c"})


@pytest.mark.parametrize(
    "settings",
    [
        {"aliases": {"a": "b", "b": "c"}},
        {"aliases": {"a": "A"}},
        {"aliases": {"a": "b"}, "labels": ["a", "c"]},
        {"aliases": {"a": "b"}, "thresholds": {"a": 0.5}},
    ],
)
def test_aliases_that_contradict_the_settings_are_refused(settings):
    with pytest.raises(SettingsError, match="aliases"):
        Classifier(TEXT, **settings)
