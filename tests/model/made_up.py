"""Seeded streams with a known structure, and ways to look at a classifier."""

import random

import numpy as np
from hypothesis import strategies as st

from streamnb import Classifier
from streamnb.features.sources import DictEvents
from streamnb.model.batch import Ask, Batch

TEXT = {"text": "text"}
AMOUNT = {"amount": "number"}
MIXED = {"text": "text", "colour": "category", "amount": "number"}


def messages(count, classes=2, seed=0, own=0.3):
    """Each class has words of its own, and all share a long tail of others."""
    rng = random.Random(seed)

    def word(label):
        pool, size = (f"k{label}", 30) if rng.random() < own else ("all", 3000)
        return "".join(random.Random(f"{pool}{int(size ** rng.random())}").choices("abcdefghijklmnop", k=6))

    events = []
    for index in range(count):
        label = rng.randrange(classes)
        text = " ".join(word(label) for _ in range(rng.randint(3, 9)))
        colour, amount = rng.choice(["red", "blue", f"shade{label % 5}"]), round(rng.gauss(label % 7, 2), 2)
        events.append(
            {"id": f"m{seed}-{index}", "text": text, "colour": colour, "amount": amount, "label": f"c{label}"}
        )
    return events


def batch_of(events, *labels_and_ids):
    return Batch(DictEvents(events), *labels_and_ids)


def trained(fields, events, **settings):
    classifier = Classifier(fields, **settings)
    classifier.learn_many(events)
    return classifier


def accuracy(classifier, events):
    return np.mean(
        [got == event["label"] for got, event in zip(classifier.predict_many(events).labels, events, strict=True)]
    )


def chances(classifier, events, label):
    return np.array([prediction.probabilities[label] for prediction in classifier.predict_many(events, top=0)])


def in_one_pass(classifier, events, ask=Ask.UNLABELLED):
    """Learn and predict as replay does."""
    batch = batch_of(events, [event.get("label") for event in events], None, [event.get("id") for event in events])
    outcome = classifier._model.process(batch, ask=ask, top=0)
    rows = zip(outcome.ranked["label"].tolist(), outcome.ranked["probability"].tolist(), strict=True)
    return [{outcome.labels[c]: p for c, p in zip(*row, strict=True) if c >= 0} for row in rows]


def counts(classifier):
    """Every sum that is not zero, decayed to the present, by a key that does not depend on the order of arrival."""
    state = classifier._model.state()
    arrays, scale = state.arrays, state.meta["clock"]["scale"]
    names = [next(iter(spellings)).casefold() for spellings in state.meta["spellings"]]
    keys = np.repeat(arrays["vocabulary.keys"], arrays["vocabulary.sizes"]).tolist()
    found = {
        (key, names[label]): count * scale
        for key, label, count in zip(keys, arrays["vocabulary.labels"], arrays["vocabulary.counts"], strict=True)
    }
    for label, name in enumerate(names):
        found["events", name] = arrays["classes.events"][label]
        found["weight", name] = arrays["classes.weight"][label] * scale
        for table in ("present", "mass"):
            found |= {(table, row, name): sums[label] * scale for row, sums in enumerate(arrays[f"totals.{table}"])}
        for row, sums in enumerate(arrays["totals.moments"]):
            found |= {("moment", row, power, name): sums[label, 2 * power] * scale for power in range(3)}
    return {key: float(value) for key, value in found.items() if abs(value) > 1e-10}


words = st.lists(
    st.sampled_from(["win", "Cash", "lunch", "noon", "été", "免费", "42", "!"]), min_size=1, max_size=6
).map(" ".join)
events = st.fixed_dictionaries(
    {"text": words, "label": st.sampled_from(["a", "b", "c"])},
    optional={
        "colour": st.sampled_from(["red", "Blue", 7, True, None]),
        "amount": st.floats(-1e3, 1e3).map(lambda x: round(x, 3)),
    },
)
streams = st.lists(events, min_size=1, max_size=40)
