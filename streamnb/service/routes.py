"""Chooses each prediction's topic by its class, as [kafka] routes and abstentions say."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from streamnb.arrays import Ints
from streamnb.engine import Winners
from streamnb.records import Records
from streamnb.settings.kafka import KafkaSettings
from streamnb.values import fold


class Routes:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._topics = kafka.prediction_topics
        # A topic goes by its place among these.
        self._default = self._topics.index(kafka.predictions)
        self._for_abstentions = self._topics.index(kafka.abstentions or kafka.predictions)
        self._by_label = {fold(label): self._topics.index(topic) for label, topic in kafka.routes.items()}
        self._topic_of = lru_cache(8192)(lambda label: self._by_label.get(fold(label), self._default))

    def split(self, predictions: Records, winners: list[Winners]) -> Iterator[tuple[str, Records]]:
        """Each topic that gets any of the predictions, and those, in their order."""
        if len(self._topics) == 1:
            yield self._topics[0], predictions
            return
        chosen = np.concatenate(list(map(self._choose, winners)))
        for number in np.unique(chosen).tolist():
            yield self._topics[number], predictions.take(chosen == number)

    def _choose(self, winners: Winners) -> Ints:
        by_class = np.array([*map(self._topic_of, winners.labels), self._for_abstentions])
        chosen: Ints = by_class[winners.numbers]  # NO_CLASS is -1, so it takes the last
        return chosen
