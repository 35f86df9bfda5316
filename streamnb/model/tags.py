"""Labels that are sets of tags. A batch spells each set as one text, so that it can be handled as a class's name is."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import orjson

from streamnb.arrays import Ints
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.limits import MAX_TAG_SETS, MAX_TAGS
from streamnb.model.batch import NO_CLASS
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.labels import Labels, class_hash
from streamnb.settings.model import ModelSpec
from streamnb.values import fold, is_missing, quoted

MARK = "\x1f"  # before each tag in a set's text, and at its end. So even the empty set has a text
NO_TAGS_HASH = 0x9E3779B97F4A7C15
LIST = re.compile(r"(?s)\[[^\[\]]*\]|\[\".*\"\]|\{.*\}|\(['\"].*\)|set\(\)")
ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
REMEMBERED = 1 << 16  # spellings of sets
TOO_MANY_SETS = Problem(
    Cause.PAST_LIMIT,
    f"The event's tags would be one more than the limit of {MAX_TAG_SETS:,} different sets of tags.",
    "Check that [event] label names the right field.",
)


def tags_in(text: str) -> list[str]:
    return text.split(MARK)[1:-1]


def set_hash(tags: Iterable[str]) -> int:
    return (NO_TAGS_HASH + sum(map(class_hash, tags))) % 2**64


def listed_tags(label: Any) -> list[Any]:
    """A table's cell or a header has a list as text: as JSON, as Python prints it, or parted by , ; or |."""
    if isinstance(label, list | tuple | set | frozenset | np.ndarray):
        return list(label)
    if not isinstance(label, str):
        return [label]
    if LIST.fullmatch(text := label.strip()):
        with suppress(orjson.JSONDecodeError):
            if isinstance(parsed := orjson.loads(text), list):
                return parsed
        return [next(filter(None, item), "") for item in ITEM.findall(text.removeprefix("set")[1:-1])]
    return re.split(r"[,;|]", text)


class TagLabels(Labels):
    """Its classes are the tags. `number` and `count_spelling` are of sets, which are numbered apart from those."""

    __slots__ = ("_checked", "_sets", "_spelled", "sets")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.sets = 0
        self._sets: dict[tuple[int, ...], int] = {}  # by their classes
        self._checked: dict[str, str] = {}  # each text, by the list of strings that it came as
        self._spelled: dict[str, int] = {}  # each set's number, by the texts whose spellings have been noted

    def checked(self, label: object) -> str | None:
        if not isinstance(label, np.ndarray) and is_missing(label):
            return None
        tags = {fold(text): text for text in map(partial(Labels.checked, self), listed_tags(label)) if text}
        if len(tags) > MAX_TAGS:
            problem = f"The event has {len(tags):,} tags, and may have {MAX_TAGS}."
            raise BadEvent(Cause.PAST_LIMIT, problem, "Check that [event] label names the right field.")
        if any(MARK in tag for tag in tags):
            raise BadEvent(Cause.WRONG_TYPE, f"The label {quoted(label)} holds a control character.", "Remove it.")
        return MARK.join(["", *(tags[key] for key in sorted(tags)), ""])

    def encode(self, labels: Sequence[Any], indexes: dict[str, int]) -> tuple[Ints, dict[int, Problem]]:
        found, problems = np.zeros(len(labels), np.int64), {}
        for event, label in enumerate(labels):
            try:
                if label is not None and (text := self._text_of(label)):
                    found[event] = indexes.setdefault(text, len(indexes))
            except BadEvent as error:
                problems[event] = Problem.of(error)
        return found, problems

    def number(self, spelling: str) -> int:
        if (number := self._spelled.get(spelling)) is not None:
            return number
        return self._sets.get(self.classes_in(spelling), NO_CLASS) if spelling else NO_CLASS

    def classes_in(self, spelling: str) -> tuple[int, ...]:
        """In order. A tag that is new has NO_CLASS."""
        return tuple(sorted([EVERY_EVENT, *map(super().number, tags_in(spelling))]))

    def new_classes(self, spelling: str) -> list[str]:
        """The names of the classes that a set needs. EVERY_EVENT has an empty name."""
        return [name for name in ["", *tags_in(spelling)] if Labels.number(self, name) == NO_CLASS]

    def most_new_classes(self, spellings: Sequence[str]) -> int:
        unknown = [spelling for spelling in spellings if spelling not in self._spelled]
        return len({fold(name) for spelling in unknown for name in self.new_classes(spelling)})

    def add_set(self, classes: tuple[int, ...]) -> int:
        self._sets.setdefault(classes, self.sets)  # an alias can make two sets the same
        self.sets += 1
        return self.sets - 1

    def count_spelling(self, number: int, spelling: str, events: int) -> None:
        """Counting would be slow, so of a tag's spellings the last in order is written out. That prefers lower case."""
        if spelling not in self._spelled:
            _remember(self._spelled, spelling, number)
            for tag in tags_in(spelling):
                self.count_class_spelling(Labels.number(self, tag), tag, 0)

    def _text_of(self, label: Any) -> str | None:
        if type(label) is not list:
            return self.checked(label)
        try:
            key = f"{len(label)}{MARK.join(label)}"
        except TypeError:
            return self.checked(label)
        if (text := self._checked.get(key)) is None:
            _remember(self._checked, key, text := self.checked(label) or "")
        return text


def _remember(known: dict[str, Any], key: str, value: object) -> None:
    if len(known) >= REMEMBERED:
        known.clear()
    known[key] = value


def labels_for(spec: ModelSpec) -> Labels:
    return TagLabels(spec) if spec.multilabel else Labels(spec)
