"""The learners that are scored test-then-train, on streamnb's features. Their settings follow the kind of stream."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import forest, linear_model, naive_bayes, optim
from scipy.special import softmax
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB

from benchmarks.peers import river, vowpal
from benchmarks.peers.features import Features
from benchmarks.peers.peer import Peer
from benchmarks.plan import LAST_LABEL, RIVER, SCIKIT, VOWPAL
from benchmarks.streams import Event, Stream

SMOOTHING = 0.1
TEXT, LONG_TEXT, TABLE, DRIFTING = KINDS = "text", "long text", "table", "drifting"
LONG = 500  # characters in the mean event. So many features add up to too large a step at the usual learning rates


class LastLabel(Peer):
    """Answers with the previous event's label, which is hard to beat where labels come in runs."""

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        self._last = self.classes.index(labels[-1])

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        return np.eye(len(self.classes))[[self._last] * len(events)]


class VowpalLogistic(vowpal.Logistic):
    """Its namespaces are t for tokens, n for scaled numbers, and c for the coarse tokens that `-q cc` pairs."""

    most_bits = 26

    def __init__(self, stream: Stream, options: str, ngrams: bool = False) -> None:
        super().__init__(stream, options)
        self._features = Features(stream, ngrams)

    def _line(self, event: Event) -> str:
        tokens, coarse = (
            " ".join(token.translate(vowpal.RESERVED) for token in read(event))
            for read in (self._features.tokens, self._features.coarse)
        )
        numbers = " ".join(f"{name}:{number:.4g}" for name, number in self._features.scaled(event).items())
        return f"|t {tokens} |n {numbers} |c {coarse}"


class RiverSoftmax(river.OneByOne):
    def __init__(self, stream: Stream, optimizer: Callable[[], Any]) -> None:
        super().__init__(stream, lambda _: linear_model.SoftmaxRegression(optimizer()))
        self._weights = Features(stream).weights

    def _features(self, event: Event) -> dict[str, Any]:
        return self._weights(event)


class RiverNaiveBayes(river.OneByOne):
    """Like streamnb, it ignores features that it has not learned. They would favour the class with the least text."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, lambda _: naive_bayes.MultinomialNB(SMOOTHING))
        self._tokens = Features(stream).tokens

    def predict(self, event: Event) -> dict[str, float]:
        known = {token: 1 for token in self._tokens(event) if token in self._model.feature_counts}
        return self._model.predict_proba_one(known)

    def _features(self, event: Event) -> dict[str, Any]:
        return dict.fromkeys(self._tokens(event), 1)


def river_forest(stream: Stream) -> Peer:
    """Trees choose their own splits, so it reads the fields as they are."""
    return river.OneByOne(stream, lambda categories: forest.ARFClassifier(nominal_attributes=categories, seed=1))


class ScikitLogistic(Peer):
    def __init__(self, stream: Stream, rate: float) -> None:
        super().__init__(stream)
        self._features, self._hasher = Features(stream), _hasher(stream)
        self._model = SGDClassifier("log_loss", alpha=1e-6, learning_rate="constant", eta0=rate, shuffle=False)

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        self._model.partial_fit(self._hasher.transform(map(self._features.weights, events)), labels, self.classes)

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        return self._model.predict_proba(self._hasher.transform(map(self._features.weights, events)))


class ScikitNaiveBayes(Peer):
    """It too ignores features that it has not learned."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._features, self._hasher = Features(stream), _hasher(stream)
        self._model = MultinomialNB(alpha=SMOOTHING)

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        self._model.partial_fit(self._counts(events), labels, self.classes)

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        known = self._counts(events).multiply(self._model.feature_count_.any(axis=0)).tocsr()
        return softmax(self._model.predict_joint_log_proba(known), axis=1)

    def _counts(self, events: list[Event]) -> Any:
        return self._hasher.transform(dict.fromkeys(self._features.tokens(event), 1) for event in events)


def _hasher(stream: Stream) -> FeatureHasher:
    """The models' tables are dense, with a row for each class."""
    columns = 2**18 if stream.fields_of("text") and len(stream.classes) < 10 else 2**16
    return FeatureHasher(columns, alternate_sign=False)


LEARNERS: dict[str, dict[str, list[Callable[[Stream], Peer]]]] = {
    VOWPAL: {
        TEXT: [partial(VowpalLogistic, options="-l 2", ngrams=ngrams) for ngrams in (False, True)],
        LONG_TEXT: [partial(VowpalLogistic, options="-l 1", ngrams=ngrams) for ngrams in (False, True)],
        TABLE: [partial(VowpalLogistic, options="--coin -q cc")],
        DRIFTING: [partial(VowpalLogistic, options="--sgd --power_t 0 -l 0.1")],
    },
    RIVER: {
        TEXT: [partial(RiverSoftmax, optimizer=partial(optim.AdaGrad, 0.1)), RiverNaiveBayes],
        LONG_TEXT: [partial(RiverSoftmax, optimizer=partial(optim.AdaGrad, 0.015))],
        TABLE: [partial(RiverSoftmax, optimizer=partial(optim.AdaGrad, 0.05)), river_forest],
        DRIFTING: [partial(RiverSoftmax, optimizer=partial(optim.SGD, 0.05))],
    },
    SCIKIT: {
        TEXT: [partial(ScikitLogistic, rate=0.1), ScikitNaiveBayes],
        LONG_TEXT: [partial(ScikitLogistic, rate=0.01)],
        TABLE: [partial(ScikitLogistic, rate=0.01), ScikitNaiveBayes],
        DRIFTING: [partial(ScikitLogistic, rate=0.1)],
    },
    LAST_LABEL: {kind: [LastLabel] for kind in KINDS},
}


def kind_of(stream: Stream) -> str:
    """Where streamnb is told to forget, the peers are too: they get a learning rate that does not decay."""
    if "half_life" in stream.model:
        return DRIFTING
    if not (texts := stream.fields_of("text")):
        return TABLE
    characters = sum(len(event.get(name, "")) for event in stream.events for name in texts)
    return LONG_TEXT if characters > LONG * len(stream.events) else TEXT
