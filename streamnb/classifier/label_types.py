"""Gives labels back in the types that they were learned with. To the model, False is the text "false"."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from operator import countOf
from typing import Any, Self, TypeVar

import numpy as np

from streamnb.limits import MAX_CLASSES
from streamnb.model.state import State
from streamnb.values import fold, is_missing, spell

SNAPSHOT_KEY = "label_types"

Item = TypeVar("Item")


class LabelTypes:
    """`given` has, by its folded text, the first label of each class that came as anything but plain text.

    Threads share it without a lock, since each change is one step.
    """

    __slots__ = ("_last", "given")

    def __init__(self, given: dict[str, Any] | None = None) -> None:
        self.given = dict(given or {})
        self._last: tuple[Sequence[str], int, Any] = (), 0, ()  # names, the size of `given` then, and their labels

    @classmethod
    def restore(cls, saved: State) -> Self:
        return cls(saved.meta.get(SNAPSHOT_KEY))

    def added_to(self, saved: State) -> State:
        plain = {text: _as_json(label) for text, label in self.given.copy().items() if not isinstance(label, str)}
        return State(saved.meta | {SNAPSHOT_KEY: plain}, saved.arrays) if plain else saved

    def note(self, labels: list[Any], classes: list[str]) -> None:
        """Call this before the labels are learned. `classes` are those that the model has."""
        if countOf(map(type, labels), str) == len(labels):
            return
        if len(self.given) > 2 * MAX_CLASSES:  # the labels of refused events would pile up
            self.given = {text: self.given[text] for text in map(fold, classes) if text in self.given}
        for label in _distinct(labels):
            if type(label) not in (str, np.str_) and not is_missing(label):
                with suppress(ValueError):  # the model says what is wrong with it
                    self.given.setdefault(fold(spell(label)), label.item() if isinstance(label, np.generic) else label)

    def of(self, names: list[str]) -> list[Any]:
        """The labels of these classes. The model replaces its list of names whenever they change."""
        if not (given := self.given):
            return names
        labels: list[Any]
        last_names, size, labels = self._last
        if names is not last_names or size != len(given):
            size, labels = len(given), _typed(names, given)
            self._last = names, size, labels
        return labels

    def by_label(self, by_name: dict[str, Item]) -> dict[Any, Item]:
        return dict(zip(self.of(list(by_name)), by_name.values(), strict=True))


def _typed(names: list[str], given: dict[str, Any]) -> list[Any]:
    """Two classes such as 1 and True would be one key of a dictionary, so those stay text."""
    labels = [given.get(fold(name), name) for name in names]
    equals = Counter(labels)
    return [label if equals[label] == 1 else name for label, name in zip(labels, names, strict=True)]


def _distinct(labels: list[Any]) -> list[Any]:
    """With their types, since 1 and True are equal."""
    try:
        return [label for _, label in dict.fromkeys(zip(map(type, labels), labels, strict=True))]
    except TypeError:  # such as a list, which cannot be a key
        return labels


def _as_json(label: Any) -> bool | int | float:
    if isinstance(label, bool):
        return label
    return int(label) if isinstance(label, Integral) else float(label)
