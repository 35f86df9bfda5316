"""Text that is unlike what was learned."""

import math
import random

import numpy as np
import pytest

from tests.model.made_up import TEXT, messages, trained


@pytest.fixture(scope="module")
def classifier():
    return trained(TEXT, messages(4000, classes=10, own=0.5))


def among_unknown_words(events, count):
    rng = random.Random(0)
    return [
        {"text": f"{event['text']} {' '.join(''.join(rng.choices('rstuvwxyz', k=6)) for _ in range(count))}"}
        for event in events
    ]


def sure_share(classifier, events):
    return np.mean([answer.confidence >= 0.9 for answer in classifier.predict_many(events)])


def test_a_few_known_words_among_many_unknown_ones_give_no_sure_answer_but_the_same_label(classifier):
    asked = messages(500, classes=10, seed=1, own=0.5)
    strangers = among_unknown_words(asked, 20)
    assert sure_share(classifier, asked) > 0.85
    assert sure_share(classifier, strangers) == 0
    same = np.equal(classifier.predict_many(strangers).labels, classifier.predict_many(asked).labels)
    assert same.mean() > 0.97


def test_a_text_that_repeats_itself_is_no_less_familiar(classifier):
    events = messages(200, classes=10, own=0.5)
    assert sure_share(classifier, [{"text": f"{event['text']} " * 20} for event in events]) > 0.85


def test_an_explanation_gives_the_share_of_doubt(classifier):
    [stranger] = among_unknown_words(messages(1, classes=10, own=0.5), 20)
    answer = classifier.predict(stranger, explain=1000)
    first, second, *_ = answer.probabilities.values()
    assert answer.because[-2][:2] == (None, "unfamiliar text")
    assert sum(because.weight for because in answer.because) == pytest.approx(math.log(first / second), abs=1e-3)
