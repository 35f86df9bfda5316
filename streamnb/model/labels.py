"""The classes a model knows, and the many ways producers spell each."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.jit.decorators import Ints
from streamnb.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from streamnb.settings.model import ModelSpec
from streamnb.values import fold, is_missing, quoted, spell

MOST_SPELLINGS = 16  # counted for one class
PLAIN = frozenset({str, type(None)})


class Labels:
    def __init__(self, spec: ModelSpec) -> None:
        self.names: list[str] = []  # as written out. The list is replaced, never changed, so outcomes can share it
        self.spellings: list[Counter[str]] = []
        self.numbers: dict[str, int] = {}  # by folded name
        self._declared = {fold(label): label for label in spec.labels or ()}
        self._thresholds = {fold(label): threshold for label, threshold in spec.thresholds.items()}

    def encode(self, values: Sequence[Any], spellings: dict[str, int], problems: dict[int, Problem]) -> Ints:
        """Each value's index among a batch's spellings, which are added to. No label, or a refused one, is 0."""
        codes, refused = _distinct_texts(values), {}
        if codes is None:
            values = [_spelled(value, row, problems) for row, value in enumerate(values)]
            codes = dict.fromkeys(values, 0)
        for value in codes:
            if spelling := (value or "").strip():
                if problem := self.objection(spelling):
                    refused[value] = problem
                else:
                    codes[value] = spellings.setdefault(spelling, len(spellings))
        if refused:
            problems |= {row: refused[value] for row, value in enumerate(values) if value in refused}
        return np.fromiter(map(codes.__getitem__, values), np.int64, len(values))

    def objection(self, spelling: str) -> Problem | None:
        if len(spelling) > MAX_LABEL_LENGTH:
            problem = f"The label {quoted(spelling)} is longer than {MAX_LABEL_LENGTH} characters."
            return Problem(Cause.PAST_LIMIT, problem, "Check that [event] label names the right field.")
        if self._declared and fold(spelling) not in self._declared:
            return Problem(
                Cause.UNDECLARED_LABEL, f"The label {quoted(spelling)} is not declared.", "Add it to [model] labels."
            )
        return None

    def number(self, spelling: str) -> int:
        return self.numbers.get(fold(spelling), -1)

    def threshold(self, spelling: str) -> float:
        return self._thresholds.get(fold(spelling), math.inf)

    def add(self, spelling: str, number: int) -> None:
        """Name a new class. Its number is the next one, or that of a class whose place it takes."""
        if number < len(self.names):
            del self.numbers[fold(self.names[number])]
        self.numbers[fold(spelling)] = number
        self.names = [*self.names[:number], self._declared.get(fold(spelling), spelling), *self.names[number + 1 :]]
        self.spellings[number : number + 1] = [Counter({spelling: 0})]

    def tally(self, number: int, spelling: str, change: int) -> None:
        """Count a spelling. Unless the label is declared, the most frequent one is written out."""
        counts = self.spellings[number]
        if spelling in counts or len(counts) < MOST_SPELLINGS:
            counts[spelling] += change
        if len(counts) > 1 and not self._declared:
            name = max(counts, key=lambda known: (counts[known], known))
            if name != self.names[number]:
                self.names = [*self.names[:number], name, *self.names[number + 1 :]]


def one_class_too_many(spelling: str) -> Problem:
    problem = f"The label {quoted(spelling)} would be one more than the limit of {MAX_CLASSES:,} classes."
    return Problem(Cause.PAST_LIMIT, problem, "Check that [event] label names the right field.")


def _distinct_texts(values: Sequence[Any]) -> dict[Any, int] | None:
    """None unless each value is text or None. Others must be spelled first, or 1 and true would be one key."""
    try:
        distinct = dict.fromkeys(values, 0)
    except TypeError:
        return None
    return distinct if PLAIN.issuperset(map(type, distinct)) else None


def _spelled(value: Any, row: int, problems: dict[int, Problem]) -> str | None:
    try:
        return None if is_missing(value) else spell(value)
    except ValueError as error:
        problems[row] = Problem(
            Cause.WRONG_TYPE, f"The label {quoted(value)} {error}.", "Give each event one plain label."
        )
        return None
