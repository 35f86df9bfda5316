"""scikit-learn's Naive Bayes in micro-batches, behind the quickest vectoriser that can meet new words."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.feature_extraction import FeatureHasher
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

from benchmarks.peers.peer import Peer
from benchmarks.streams import Event, Stream

MOST_VALUES = 64  # of a category; further ones share codes


class Text(Peer):
    """HashingVectorizer is this FeatureHasher behind a slower tokeniser."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        # The tables are dense, and each partial_fit takes the logarithm of all of them.
        columns = 2**16 if len(self.classes) < 10 else 2**14
        self._hasher = FeatureHasher(columns, input_type="string", alternate_sign=False)
        self._model = MultinomialNB(alpha=0.1)

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        self._model.partial_fit(self._counts(events), labels, self.classes)
        # In this order the product with a sparse matrix does not copy the table for every batch.
        self._model.feature_log_prob_ = np.asfortranarray(self._model.feature_log_prob_)

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        return _normalised(self._model.predict_joint_log_proba(self._counts(events)))

    def _counts(self, events: list[Event]) -> Any:
        return self._hasher.transform(self.words(event) for event in events)


class Columns(Peer):
    """CategoricalNB and GaussianNB, multiplied. Codes are looked up by hand, which beats the library's encoders."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._codes: dict[str, dict[Any, int]] = {name: defaultdict(count().__next__) for name in self.categories}
        self._parts: list[tuple[Any, Any]] = []
        if self.categories:
            self._parts.append((CategoricalNB(alpha=0.1, min_categories=MOST_VALUES), self._categories))
        if self.numbers:
            self._parts.append((GaussianNB(), self._numbers))
        self._log_prior = np.zeros(len(self.classes))

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        for model, columns in self._parts:
            model.partial_fit(columns(events), labels, self.classes)
            self._log_prior = np.log(np.maximum(model.class_count_, 1))

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        joint = sum(model.predict_joint_log_proba(columns(events)) for model, columns in self._parts)
        return _normalised(joint - (len(self._parts) - 1) * self._log_prior)  # each part has counted the prior

    def _categories(self, events: list[Event]) -> Any:
        columns = [[codes[event.get(name)] for event in events] for name, codes in self._codes.items()]
        return np.array(columns).T % MOST_VALUES

    def _numbers(self, events: list[Event]) -> Any:
        return np.array([[event.get(name) or 0 for event in events] for name in self.numbers], float).T


def _normalised(joint: Any) -> NDArray[np.float64]:
    """What predict_proba gives, in less time."""
    return np.asarray(softmax(joint, axis=1))


def fastest(stream: Stream) -> Peer:
    return Text(stream) if "text" in stream.fields.values() else Columns(stream)
