"""Labelled streams to measure on, and the ways a benchmark stretches one."""

import gzip
import string
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import orjson

Event = dict[str, Any]
HISTORY = 0.72  # the share that is learned beforehand: about 4,000 of the 5,574 messages in sms
MOST_ASKED = 3000


@dataclass(frozen=True)
class Stream:
    fields: dict[str, Any]  # streamnb's [fields]; peers know "text", "category" and "number"
    events: list[Event]  # each has an "id" and a "label"
    model: dict[str, Any] = field(default_factory=dict)  # streamnb's [model] settings
    event: dict[str, Any] = field(default_factory=dict)  # and its [event] settings

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        settings = tomllib.loads((folder / f"{name}.toml").read_text(encoding="utf-8"))
        with gzip.open(folder / f"{name}.jsonl.gz") as lines:
            events = [event | {"label": str(event["label"])} for event in map(orjson.loads, lines)]
        return cls(settings["fields"], events, settings.get("model", {}))

    @property
    def classes(self) -> list[str]:
        return sorted(set(labels(self.events)))

    def fields_of(self, kind: str) -> list[str]:
        return [name for name, declared in self.fields.items() if declared == kind]

    @property
    def history(self) -> list[Event]:
        return self.events[: int(len(self.events) * HISTORY)]

    @property
    def held_back(self) -> list[Event]:
        return self.events[int(len(self.events) * HISTORY) :]

    @property
    def last_quarter_start(self) -> int:
        return len(self.events) * 3 // 4

    @property
    def asked(self) -> list[Event]:
        """What a model that has stopped learning is scored on."""
        return self.events[self.last_quarter_start :][:MOST_ASKED]

    def traffic(self, count: int, label_every: int = 0) -> Iterator[bytes]:
        """The held-back events as JSON, repeated under the ids 0 to count - 1. Every so many keep their label."""
        bodies = [(_after_id(event, "label"), _after_id(event)) for event in self.held_back]
        for number, forms in zip(range(count), cycle(bodies)):
            yield b'{"id":"%d",%b' % (number, forms[is_labelled(number, label_every)])

    def in_dialects(self, count: int) -> Self:
        """The stream with `count` times the vocabulary: each event again with its alphabet rotated, so as long."""
        lower, upper = string.ascii_lowercase, string.ascii_uppercase
        dialects = [str.maketrans(lower + upper, lower[n:] + lower[:n] + upper[n:] + upper[:n]) for n in range(count)]
        texts = [name for name, kind in self.fields.items() if kind == "text"]
        events = [
            event | {"id": f"{event['id']}-{n}"} | {name: event[name].translate(dialect) for name in texts}
            for event in self.events
            for n, dialect in enumerate(dialects)
        ]
        return replace(self, events=events)

    def settings(self, **sections: dict[str, Any]) -> str:
        """A streamnb.toml for this stream."""
        lines = []
        for section, values in {"fields": self.fields, "model": self.model, "event": self.event, **sections}.items():
            lines += [f"[{section}]", *_assignments(values)]
        return "\n".join(lines) + "\n"


def labels(events: list[Event]) -> list[str]:
    return [event["label"] for event in events]


def is_labelled(number: Any, label_every: int) -> Any:
    """For one event's number in the traffic, or an array of them."""
    return number % label_every == 0 if label_every else number < 0


def _assignments(table: dict[str, Any]) -> Iterator[str]:
    """JSON spells strings, numbers and lists as TOML does, but not tables."""
    for key, value in table.items():
        spelled = (
            "{" + ", ".join(_assignments(value)) + "}" if isinstance(value, dict) else orjson.dumps(value).decode()
        )
        yield f'"{key}" = {spelled}'


def _after_id(event: Event, *left_out: str) -> bytes:
    return orjson.dumps({key: value for key, value in event.items() if key not in ("id", *left_out)})[1:]
