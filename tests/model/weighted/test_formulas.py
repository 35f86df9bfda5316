"""The weighted method's evidence, worked out in plain numpy from docs/method.md and compared with the kernels'."""

import random
from itertools import pairwise

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.model.model import Model
from streamnb.model.weighted.fit import Fit
from tests.model.made_up import MIXED, messages, trained

# The rows of the weights. Fields are in order of name, with numbers last.
COLOUR, WORDS, PAIRS, STEMS, TRIPLES, AMOUNT, WHOLE_EVENT = range(7)
BUCKET_SHIFTS = (54, 52, 50, 48, 46, 44)  # the bits of a float that each bucket ignores


def features(event, view):
    words = event["text"].split()
    pairs = pairwise(["start", *words, "end"])
    views = {COLOUR: [event["colour"]], WORDS: words, PAIRS: pairs, STEMS: [word[:4] for word in words]}
    return set(views[view])


class Oracle:
    def __init__(self, events):
        self.events, self.labels = events, sorted({event["label"] for event in events})
        self.member = np.array([[event["label"] == label for label in self.labels] for event in events], float)
        self.sizes = self.member.sum(0)
        self.prior = (self.sizes + 0.5) / (self.sizes + 0.5).sum()
        self.amounts = np.array([event["amount"] for event in events], float)

    def probabilities(self, event, weights):
        scores = weights[WHOLE_EVENT, 0] * np.log(self.prior) + weights[AMOUNT] @ self.of_number(event["amount"])
        scores += sum(weights[view] @ self.of_features(event, view) for view in (COLOUR, WORDS, PAIRS, STEMS))
        odds = np.exp(scores - scores.max())
        return dict(zip(self.labels, odds / odds.sum(), strict=True))

    def of_features(self, event, view):
        """Soft, sharp, pure and length."""
        seen = [features(each, view) for each in self.events]
        per_event = np.array(list(map(len, seen)))
        usual = (per_event.sum() + 1) / (len(seen) + 1)
        length = np.log(usual * (self.sizes + 2) / (per_event @ self.member + 2 * usual)) * (view != COLOUR)
        terms = []
        for feature in features(event, view):
            counts = np.array([feature in each for each in seen]) @ self.member
            if counts.any():
                soft, sharp = np.log1p(counts / self.prior / 2), np.log1p(4 * counts / self.prior)
                purity = np.linalg.norm(counts - counts.sum() * self.prior) / (counts.sum() + 1)
                terms.append([soft, sharp, soft * purity, length])
        return np.sum(terms, 0) / np.sqrt(len(terms)) if terms else np.zeros((4, len(self.labels)))

    def of_number(self, number):
        """Nested, exact, bell and slope."""
        belief, bits = self.prior, np.float64(number).view(np.int64)
        for shift in BUCKET_SHIFTS:
            counts = (self.amounts.view(np.int64) >> shift == bits >> shift) @ self.member
            belief = (counts + 10 * belief) / (counts.sum() + 10)

        scaled = (self.amounts - self.amounts.mean()) / self.amounts.std()
        means = scaled @ self.member / self.sizes
        squares = scaled**2 @ self.member - self.sizes * means**2
        centres, variances = means * self.sizes / (self.sizes + 0.1), (squares + 0.5) / (self.sizes + 0.5)
        reach = 4 * np.sqrt(variances)
        z = np.clip((number - self.amounts.mean()) / self.amounts.std(), min(centres - reach), max(centres + reach))
        bell = -0.5 * np.log(variances) - 4.5 * np.log1p((z - centres) ** 2 / (8 * variances))
        slope = centres.clip(-4, 4) * np.clip(z, -4, 4) - centres.clip(-4, 4) ** 2 / 2
        return np.array([np.log(belief / self.prior + 0.01), np.log1p(counts / self.prior / 2), bell, slope])


def with_weights(classifier, weights):
    state, copy = classifier._model.state(), Classifier({"text": "text"})
    state.arrays.update(Fit(weights, np.zeros(len(MIXED))).save())  # the trained parts have no formula
    copy._model = Model.restore(state)
    return copy


@pytest.mark.parametrize("classes", [2, 7, 120])
def test_the_kernels_give_the_documented_evidence(classes):
    events = messages(400, classes)
    weights = np.random.default_rng(classes).uniform(0.05, 0.3, (WHOLE_EVENT + 1, 4))
    classifier, oracle = with_weights(trained(MIXED, events), weights), Oracle(events)
    far_out = [event | {"amount": amount} for event, amount in zip(events, [-500.0, 1e6], strict=False)]
    for event in [*messages(12, classes, seed=1), *random.Random(0).sample(events, 4), *far_out]:
        expected = oracle.probabilities(event, weights)
        assert classifier.predict(event, top=0).probabilities == pytest.approx(expected, rel=2e-3)
