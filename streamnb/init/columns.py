"""Sample events as columns: all the values of each dotted name, and what they look like."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson

from streamnb.errors import BadEvent
from streamnb.extended_json import unwrapped
from streamnb.files.numbers import MISSING, decimal_marks
from streamnb.init.dates import are_dates
from streamnb.values import fold, spell
from streamnb.wire.decode.values import Event, as_object

MAX_COLUMNS = 1000  # an object keyed by ids would give a column for each
MAX_DEPTH = 8
MOSTLY = 0.95

# Keys that only say what type of value they hold: Avro's JSON for a union, DynamoDB, Firestore, Protobuf's wrappers,
# and Go's nullable types.
TYPE_WRAPPER = re.compile(
    r"string|int|long|float|double|boolean|S|N|BOOL|(string|integer|double|boolean|timestamp)Value|value"
    r"|String|Int64|Float64|Bool"
)
NUMBER_LIST = re.compile(r"\[\s*-?\d+\.\d")  # a vector, as a table's cell holds it
TIME_WORDS = {"at", "time", "timestamp", "ts", "date", "datetime", "created", "updated", "modified", "epoch"}


@dataclass
class SampledColumn:
    """One name's values, by the event they came from. A missing value has no entry."""

    name: str
    values: dict[int, Any] = field(default_factory=dict)
    empty_lists: list[int] = field(default_factory=list)  # the events that have one here
    is_cells: bool = False  # a table's cells may group digits or say NA, which JSON's numbers may not

    @cached_property
    def unwrapped_name(self) -> str:
        """Such as "label" for "label.string"."""
        steps = self.name.split(".")
        while len(steps) > 1 and TYPE_WRAPPER.fullmatch(steps[-1]):
            steps.pop()
        return ".".join(steps)

    @cached_property
    def words(self) -> list[str]:
        """The words of the last part of the name that says something."""
        return words_of(self.unwrapped_name.rpartition(".")[2])

    @cached_property
    def texts(self) -> dict[int, str]:
        """The plain values, in the form that all their spellings share."""
        return {row: fold(spell(value)) for row, value in self.values.items() if not isinstance(value, list | dict)}

    @cached_property
    def distinct(self) -> int:
        return len(set(self.texts.values()))

    @cached_property
    def numbers(self) -> list[str]:
        """The values, if they are numbers, give or take a few mistakes. Leading zeros make a code, not a number."""
        given = [text for text in self.texts.values() if text not in MISSING]
        numbers = [text for text in given if decimal_marks(text)]
        mistakes = max((1 - MOSTLY) * len(given), len(set(numbers)) > 3)
        if len(given) - len(numbers) > mistakes or any(re.match(r"0\d", text) for text in numbers):
            return []
        return numbers

    @cached_property
    def is_time(self) -> bool:
        listed = (item for value in self.values.values() if isinstance(value, list) for item in value)
        texts = [*self.texts.values(), *(fold(item) for item in listed if isinstance(item, str))]
        if are_dates([text for text in texts if text not in MISSING], MOSTLY):
            return True
        if self.numbers and self.words[-1] in ("at", "date", "datetime", "timestamp"):
            return True
        # From 2001 to 2033, in seconds or anything finer.
        is_epoch = self.numbers and all(re.fullmatch(r"1\d{9}(\d{3}){0,3}(\.\d+)?", text) for text in self.numbers)
        return bool(is_epoch and (TIME_WORDS.intersection(self.words) or len({text[:2] for text in self.numbers}) < 3))


def words_of(name: str) -> list[str]:
    """Whether it is in snake_case or camelCase."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def columns_of(events: list[Event]) -> dict[str, SampledColumn]:
    """In the order in which the names first appear."""
    columns: dict[str, SampledColumn] = {}
    for row, event in enumerate(events):
        for name, value in _leaves(event, "", MAX_DEPTH):
            if name not in columns and len(columns) < MAX_COLUMNS:
                columns[name] = SampledColumn(name)
            if name in columns and value not in (None, []) and not (isinstance(value, str) and not value.strip()):
                columns[name].values[row] = value
            elif name in columns and value == []:
                columns[name].empty_lists.append(row)
    return columns


def _leaves(event: Event, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, written in event.items():
        if not key or (prefix and "." in key):
            continue  # no dotted name reaches it
        value: Any = unwrapped(written)
        if isinstance(value, str) and value.startswith("{"):
            with suppress(BadEvent):
                value = as_object(value)
        if isinstance(value, str) and NUMBER_LIST.match(value):
            with suppress(orjson.JSONDecodeError):
                value = orjson.loads(value)
        if isinstance(value, dict) and depth and "." not in key:
            yield from _leaves(value, f"{prefix}{key}.", depth - 1)
        else:
            yield prefix + key, value
