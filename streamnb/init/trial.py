"""Finds out whether an identifier helps, by learning most of the sample with it and without, and scoring the rest."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from streamnb.classifier import BadEvents, Classifier, Prediction
from streamnb.init.columns import SampledColumn

LEAST_EVENTS = 100
LEARNED_SHARE = 2 / 3
LEAST_SAVING, LEAST_GAIN = 0.01, 3.0  # of the log loss, and in log-likelihood; chance alone seldom gives as much
LEAST_PROBABILITY = 1e-6
CONSTANT = "constant"  # a field that every event has, so that there is a model even with no other


class Trial:
    """`kinds` has the fields that are kept in any case."""

    def __init__(self, columns: Mapping[str, SampledColumn], kinds: dict[str, str], labels: Mapping[int, str]) -> None:
        self._columns, self._kinds, self._labels = columns, kinds, labels
        # The latest events are scored, as they would be in use. Those of a file sorted by label are shuffled first.
        rows = sorted(labels)
        if sum(labels[row] != labels[following] for row, following in pairwise(rows)) < 2 * len(set(labels.values())):
            random.Random(0).shuffle(rows)
        cut = round(len(rows) * LEARNED_SHARE)
        self._learned, self._scored = rows[:cut], rows[cut:]
        self._loss_without = self._log_loss(kinds)

    def saving(self, identifier: str) -> float:
        """The share of the log loss that it saves as a category, or zero if that is too little to be sure of."""
        gain = self._loss_without - self._log_loss(self._kinds | {identifier: "category"})
        return gain / self._loss_without if gain >= max(LEAST_SAVING * self._loss_without, LEAST_GAIN) else 0.0

    def _log_loss(self, kinds: dict[str, str]) -> float:
        """Summed over the scored events. Fields are renamed, so that none is taken for the event's id or label."""
        fields = {f"field {number}": name for number, name in enumerate(kinds)}
        classifier = Classifier({field: kinds[name] for field, name in fields.items()} or {CONSTANT: "category"})

        def events(rows: list[int]) -> list[dict[str, Any]]:
            return [
                {CONSTANT: 1} | {field: self._value(name, kinds, row) for field, name in fields.items()} for row in rows
            ]

        with suppress(BadEvents):
            classifier.learn_many(events(self._learned), [self._labels[row] for row in self._learned])
        try:
            predictions: Sequence[Prediction | None] = classifier.predict_many(events(self._scored), top=0)
        except BadEvents as bad:
            predictions = bad.predictions
        pairs = zip(self._scored, predictions, strict=True)
        chances = (each.probabilities.get(self._labels[row], 0) for row, each in pairs if each)
        return -sum(math.log(max(chance, LEAST_PROBABILITY)) for chance in chances)

    def _value(self, name: str, kinds: dict[str, str], row: int) -> Any:
        """A table's numbers that Python cannot read, such as "1.234,5", count as missing here."""
        value = self._columns[name].values.get(row)
        if kinds[name] == "number" and isinstance(value, str):
            with suppress(ValueError):
                return float(value)
            return None
        return value


def can_be_tried(identifier: SampledColumn, labels: Mapping[int, str]) -> bool:
    """Whether enough labelled events share a value for it to teach anything."""
    sightings = Counter(text for row, text in identifier.texts.items() if row in labels)
    return len(labels) >= LEAST_EVENTS and sightings.total() - len(sightings) >= LEAST_EVENTS / 10
