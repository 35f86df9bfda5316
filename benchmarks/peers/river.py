"""River's classifiers, an event at a time, and in mini-batches where it has them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from river import feature_extraction, naive_bayes, tree

from benchmarks.peers.peer import Peer, top_of
from benchmarks.streams import Event, Stream

WORTH_A_FRAME = 100  # events


class OneByOne(Peer):
    def __init__(self, stream: Stream, build: Callable[[list[str]], Any]) -> None:
        """`build` makes the model from the names of the category fields."""
        super().__init__(stream)
        self._model, self._columns = build(self.categories), list(stream.fields)

    def learn(self, event: Event, label: str) -> None:
        self._model.learn_one(self._features(event), label)

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        for event, label in zip(events, labels, strict=True):
            self._model.learn_one(self._features(event), label)

    def predict(self, event: Event) -> dict[str, float]:
        return self._model.predict_proba_one(self._features(event))  # type: ignore[no-any-return]

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        return np.array([[answer.get(name, 0) for name in self.classes] for answer in map(self.predict, events)])

    def likeliest(self, events: list[Event]) -> list[dict[str, float]]:
        return [top_of(self.predict(event)) for event in events]

    def _features(self, event: Event) -> dict[str, Any]:
        if self.texts:
            return Counter(self.words(event))  # quicker than BagOfWords in a pipeline
        return {name: event[name] for name in self._columns if name in event}


class MiniBatches(OneByOne):
    """Text through pandas, which predicts many events ten times as fast or more."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, multinomial)
        self._bag = feature_extraction.BagOfWords(strip_accents=False, tokenizer=self.word.findall)

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        if len(events) < WORTH_A_FRAME:
            super().learn_many(events, labels)
        else:
            self._model.learn_many(self._frame(events), pd.Series(labels))

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        probabilities = self._model.predict_proba_many(self._frame(events))
        return np.asarray(probabilities.reindex(columns=self.classes, fill_value=0))

    def likeliest(self, events: list[Event]) -> list[dict[str, float]]:
        return super().likeliest(events) if len(events) < WORTH_A_FRAME else Peer.likeliest(self, events)

    def _frame(self, events: list[Event]) -> Any:
        return self._bag.transform_many(pd.Series(list(map(self.text, events))))


def multinomial(_: list[str]) -> Any:
    return naive_bayes.MultinomialNB(alpha=0.1)


def mixed_naive_bayes(categories: list[Any]) -> Any:
    """River has no Naive Bayes over numbers and categories together, but a tree that never splits is one."""
    return tree.HoeffdingTreeClassifier(grace_period=10**12, leaf_prediction="nb", nominal_attributes=categories)


def fastest(stream: Stream) -> OneByOne:
    return MiniBatches(stream) if "text" in stream.fields.values() else OneByOne(stream, mixed_naive_bayes)
