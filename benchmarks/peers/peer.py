"""What the benchmarks ask of a Python peer, and the glue that a team would write around any of them."""

import heapq
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from benchmarks.plan import RIVER, SCIKIT, VOWPAL
from benchmarks.streams import Event, Stream, labels

TOP = 5
HAN = "\u3400-\u9fff"
MODULES = {SCIKIT: "scikit", RIVER: "river", VOWPAL: "vowpal"}


class Peer(ABC):
    """Unlike streamnb, a peer is told the classes and the script beforehand."""

    def __init__(self, stream: Stream) -> None:
        self.classes, self.learned = stream.classes, 0
        self.texts, self.categories, self.numbers = map(stream.fields_of, ("text", "category", "number"))
        chinese = re.search(f"[{HAN}]", "".join(map(self.text, stream.events[:10])))
        self.word = re.compile(rf"[{HAN}]|[^\W{HAN}]+" if chinese else r"\w+")

    @abstractmethod
    def learn_many(self, events: list[Event], labels: list[str]) -> None: ...

    @abstractmethod
    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        """A row for each event, with a probability for each of `classes`."""

    def text(self, event: Event) -> str:
        if len(self.texts) == 1:
            return str(event.get(self.texts[0], ""))
        return " ".join([event.get(name, "") for name in self.texts])

    def words(self, event: Event) -> list[str]:
        return self.word.findall(self.text(event).lower())

    def likeliest(self, events: list[Event]) -> list[dict[str, float]]:
        """For each event the TOP classes, likeliest first."""
        probabilities = self.predict_many(events)
        top = min(TOP, len(self.classes))
        chosen = np.argpartition(-probabilities, top - 1)[:, :top]
        chosen = np.take_along_axis(chosen, np.argsort(-np.take_along_axis(probabilities, chosen, 1)), 1)
        names = np.array(self.classes, object)[chosen].tolist()
        return list(map(dict, map(zip, names, np.take_along_axis(probabilities, chosen, 1).tolist())))

    def teach(self, events: list[Event]) -> None:
        if events:
            self.learn_many(events, labels(events))
            self.learned += len(events)

    def answer(self, events: list[Event], sources: list[dict[str, Any]]) -> Iterator[bytes]:
        """The records that streamnb would write."""
        for event, source, likeliest in zip(events, sources, self.likeliest(events) if events else (), strict=True):
            label = next(iter(likeliest))
            yield orjson.dumps(
                {
                    "id": event["id"],
                    "label": label,
                    "confidence": likeliest[label],
                    "probabilities": likeliest,
                    "learned": self.learned,
                    "source": source,
                }
            )


def top_of(probabilities: dict[str, float]) -> dict[str, float]:
    return dict(heapq.nlargest(TOP, probabilities.items(), key=itemgetter(1)))


def fastest(name: str, stream: Stream) -> Peer:
    """The named library at its quickest settings, having learned the stream's history. Only that one is imported."""
    peer: Peer = import_module(f"benchmarks.peers.{MODULES[name]}").fastest(stream)
    peer.teach(stream.history)
    return peer
