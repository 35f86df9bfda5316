"""The classes a model knows, and the many ways producers spell each."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from streamnb.arrays import Ints
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.features.hashing import seed
from streamnb.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from streamnb.model.batch import NO_CLASS
from streamnb.settings.model import ModelSpec
from streamnb.values import fold, is_missing, quoted, spell

MAX_SPELLINGS = 16  # counted for one class
PLAIN = frozenset({str, type(None)})


class Labels:
    __slots__ = ("_declared", "_numbers", "_thresholds", "aliases", "names", "spellings")

    def __init__(self, spec: ModelSpec) -> None:
        self.names: list[str] = []  # as written out. The list is replaced, never changed, so outcomes can share it
        self.spellings: list[Counter[str]] = []
        self._numbers: dict[str, int] = {}  # by folded name
        self.aliases = spec.new_names
        self._declared = {fold(label): label for label in spec.labels or ()}
        self._thresholds = {fold(label): threshold for label, threshold in spec.thresholds.items()}

    def checked(self, label: object) -> str | None:
        """A label's text, or None for no label. Raises BadEvent for one that no event may have."""
        if is_missing(label):
            return None
        try:
            text = spell(label)
        except ValueError as error:
            problem = f"The label {quoted(label)} {error}."
            raise BadEvent(
                Cause.WRONG_TYPE, problem, "Give a plain label, or with multilabel a list of them."
            ) from None
        if len(text) > MAX_LABEL_LENGTH:
            problem = f"The label {quoted(text)} is longer than {MAX_LABEL_LENGTH} characters."
            raise BadEvent(Cause.PAST_LIMIT, problem, "Check that [event] label names the right field.")
        if self.aliases:
            text = self.aliases.get(fold(text), text)
        if self._declared and fold(text) not in self._declared:
            problem = f"The label {quoted(text)} is not declared."
            raise BadEvent(Cause.UNDECLARED_LABEL, problem, "Add it to [model] labels.")
        return text

    def encode(self, labels: Sequence[Any], indexes: dict[str, int]) -> tuple[Ints, dict[int, Problem]]:
        """Each label's index among a batch's spellings, which are added to, and the problems of those refused.

        No label, or a refused one, has the index 0. Each distinct label is checked once.
        """
        keys, distinct = _distinct(labels)
        index_of, refused = dict.fromkeys(distinct, 0), {}
        for key, label in distinct.items():
            try:
                if text := self.checked(label):
                    index_of[key] = indexes.setdefault(text, len(indexes))
            except BadEvent as error:
                refused[key] = Problem.of(error)
        problems = {event: refused[key] for event, key in enumerate(keys) if key in refused} if refused else {}
        return np.fromiter(map(index_of.__getitem__, keys), np.int64, len(keys)), problems

    def number(self, spelling: str) -> int:
        return self._numbers.get(fold(spelling), NO_CLASS)

    def most_new_classes(self, spellings: Sequence[str]) -> int:
        return len(spellings)

    def threshold(self, spelling: str) -> float:
        return self._thresholds.get(fold(spelling), math.inf)

    def add(self, spelling: str, number: int) -> None:
        """Name a new class. Its number is the next one, or that of a class whose place it takes."""
        if number < len(self.names):
            del self._numbers[fold(self.names[number])]
        self._numbers[fold(spelling)] = number
        self.names = [*self.names[:number], self._declared.get(fold(spelling), spelling), *self.names[number + 1 :]]
        self.spellings[number : number + 1] = [Counter({spelling: 0})]

    def restore_class(self, number: int, spellings: dict[str, int]) -> None:
        self.add(first := next(iter(spellings)), number)
        self.spellings[number] = Counter(spellings)
        self.count_class_spelling(number, first, 0)

    def count_spelling(self, number: int, spelling: str, events: int) -> None:
        self.count_class_spelling(number, spelling, events)

    def count_class_spelling(self, number: int, spelling: str, events: int) -> None:
        """Unless the label is declared, the most frequent spelling is the one that is written out."""
        counts = self.spellings[number]
        if spelling in counts or len(counts) < MAX_SPELLINGS:
            counts[spelling] += events
        if len(counts) > 1 and not self._declared:
            name = max(counts, key=lambda known: (counts[known], known))
            if name != self.names[number]:
                self.names = [*self.names[:number], name, *self.names[number + 1 :]]


@lru_cache(1 << 14)
def class_hash(name: str) -> int:
    """Replicas number their classes differently, so what they must agree on names a class by this."""
    return seed(fold(name))


def one_class_too_many(spelling: str) -> Problem:
    problem = f"The label {quoted(spelling)} would be one more than the limit of {MAX_CLASSES:,} classes."
    return Problem(Cause.PAST_LIMIT, problem, "Check that [event] label names the right field.")


def _distinct(labels: Sequence[Any]) -> tuple[Sequence[Any], dict[Any, Any]]:
    """A dictionary key for each label, and the label of each distinct key. 1 and true must not share one."""
    try:
        distinct = dict.fromkeys(labels)
        if PLAIN.issuperset(map(type, distinct)):
            return labels, {label: label for label in distinct}
        keys: list[Any] = list(zip(map(type, labels), labels, strict=True))
    except TypeError:  # such as a list, which cannot be a key
        keys = list(range(len(labels)))
    return keys, dict(zip(keys, labels, strict=True))
