"""Vowpal Wabbit's logistic regression, one class against all, fed its own text format."""

import numpy as np
import vowpalwabbit
from numpy.typing import NDArray

from benchmarks.peers.peer import Peer
from benchmarks.streams import Event, Stream

RESERVED = str.maketrans(" :|", "___")


class Logistic(Peer):
    most_bits = 24  # of a feature's hash

    def __init__(self, stream: Stream, options: str = "") -> None:
        super().__init__(stream)
        bits = min(18 + len(self.classes).bit_length(), self.most_bits)
        loss = f"--oaa {len(self.classes)} --probabilities --loss_function logistic"
        self._model = vowpalwabbit.Workspace(f"{loss} -b {bits} --quiet {options}")
        self._numbered = {name: number for number, name in enumerate(self.classes, 1)}
        # It is given each number's mean and spread, which a team would have to track.
        columns = {name: np.array([event[name] for event in stream.events if name in event]) for name in self.numbers}
        self._scales = [(name, float(column.mean()), float(column.std()) or 1) for name, column in columns.items()]

    def learn_many(self, events: list[Event], labels: list[str]) -> None:
        for event, label in zip(events, labels, strict=True):
            self._model.learn(f"{self._numbered[label]} {self._line(event)}")

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        return np.array([self._model.predict(self._line(event)) for event in events])

    def _line(self, event: Event) -> str:
        features = self.words(event) if self.texts else []
        features += [f"{name}={event.get(name)}".translate(RESERVED) for name in self.categories]
        features += [f"{name}:{(event[name] - mean) / sd:.4g}" for name, mean, sd in self._scales if name in event]
        return "| " + " ".join(features)


def fastest(stream: Stream) -> Peer:
    return Logistic(stream)
