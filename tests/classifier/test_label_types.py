import copy
import pickle
from enum import IntEnum, StrEnum

import numpy as np
import pandas as pd
import pytest

from streamnb import BadEvents, Classifier
from streamnb.limits import MAX_CLASSES
from tests.model.made_up import MIXED, TEXT, messages, trained

EVENTS = [{"text": "apples"}, {"text": "pears"}]
Grade = IntEnum("Grade", "LOW HIGH")
Fruit = StrEnum("Fruit", "APPLE PEAR")


def taught(labels):
    classifier = Classifier(TEXT)
    classifier.learn_many(EVENTS, labels)
    return classifier


def typed(labels):
    return [(type(label), label) for label in labels]


@pytest.mark.parametrize(
    ("given", "answered", "saved"),
    [
        *[(same, same, same) for same in ([False, True], [0, 1], [0.5, 2.0], ["0", "false"], [7, "other"])],
        (np.array([False, True]), [False, True], [False, True]),
        (pd.Series([0, 1], dtype="Int8"), [0, 1], [0, 1]),
        (list(Grade), list(Grade), [1, 2]),
        (list(Fruit), list(Fruit), ["apple", "pear"]),
    ],
    ids=str,
)
def test_a_label_comes_back_in_the_type_that_it_was_given(given, answered, saved, tmp_path):
    classifier = taught(given)
    for each in (classifier, copy.deepcopy(classifier)):
        assert typed(each.predict_many(EVENTS).labels) == typed(answered)
        assert typed(each.predict(event).label for event in EVENTS) == typed(answered)
        assert typed(each.predict_many(EVENTS)[0].probabilities) == typed(answered)
        assert set(typed(each.summary().classes)) == set(typed(each.summary().telling)) == set(typed(answered))
    classifier.save(tmp_path / "model")
    assert typed(Classifier.load(tmp_path / "model").predict_many(EVENTS).labels) == typed(saved)


def test_a_class_takes_the_first_type_that_is_not_text():
    classifier = taught(["0", 1])
    assert typed(classifier.predict_many(EVENTS).labels) == typed(["0", 1])
    classifier.learn_many([EVENTS[0] | {"label": 0}, EVENTS[1] | {"label": 1.0}])
    assert typed(classifier.predict_many(EVENTS).labels) == typed([0, 1])


def test_refused_labels_neither_pile_up_nor_push_out_the_types_of_classes():
    classifier, count = Classifier(TEXT, labels=[0, 1]), 5 * MAX_CLASSES
    with pytest.raises(BadEvents):
        classifier.learn_many(EVENTS * (count // 2), range(count))
    assert typed(classifier.predict_many(EVENTS).labels) == typed([0, 1])
    assert len(classifier._label_types.given) < 3 * MAX_CLASSES


def test_a_pickled_classifier_answers_and_goes_on_learning_as_the_original_does():
    fields = MIXED | {"text": {"kind": "custom", "extractor": "shlex:split"}}
    original = trained(fields, messages(300), half_life=100)
    unpickled = pickle.loads(pickle.dumps(original))
    for classifier in (original, unpickled):
        classifier.learn_many(messages(400))
    assert unpickled.learned == original.learned
    assert unpickled.predict_many(messages(50, seed=1)).labels == original.predict_many(messages(50, seed=1)).labels
