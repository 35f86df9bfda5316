"""Adds to finished predictions the fields of their events that [output] include asks for."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import orjson

from streamnb import exact_json
from streamnb.records import Column
from streamnb.wire.decode.envelopes import open_strings
from streamnb.wire.decode.values import Event

KEY, END = b',"event":', b"}\n"


class IncludedFields:
    def __init__(self, include: Literal["all"] | Sequence[str]) -> None:
        self._is_whole = include == "all"
        self._paths = {} if self._is_whole else {name: name.split(".") for name in include}

    def write(self, events: list[Event]) -> list[bytes]:
        """Each event's chosen fields, as JSON."""
        if not self._is_whole:
            for steps in self._paths.values():
                if len(steps) > 1:
                    open_strings(events, steps[:-1])
            events = list(map(self._chosen, events))
        try:
            return list(map(orjson.dumps, events))
        except orjson.JSONEncodeError:
            return list(map(_exact_or_null, events))

    def _chosen(self, event: Event) -> Event:
        """As for a declared field, a key that itself holds the dots wins."""
        chosen: Event = {}
        for name, steps in self._paths.items():
            if name in event:
                chosen[name] = event[name]
            elif len(steps) > 1:
                _copy_nested(event, steps, chosen)
        return chosen


def with_events(predictions: Column, events: list[bytes]) -> Column:
    """The predictions, each with its event as its last key. As in theirs, a newline follows each in the data."""
    data = predictions.data.tobytes()
    open_ends = (predictions.ends - 1).tolist()  # before the closing brace
    lines = [
        data[start:end] + KEY + event + END
        for start, end, event in zip(predictions.starts.tolist(), open_ends, events, strict=True)
    ]
    bounds = np.cumsum([0, *map(len, lines)])
    return Column(np.frombuffer(b"".join(lines), np.uint8), bounds[:-1], bounds[1:] - 1)


def _copy_nested(event: Event, steps: list[str], chosen: Event) -> None:
    """Copy one value with the objects that lead to it, or nothing if it is absent."""
    value: object = event
    for step in steps:
        if not isinstance(value, dict) or step not in value:
            return
        value = value[step]
    for step in steps[:-1]:
        chosen = chosen.setdefault(step, {})
    chosen[steps[-1]] = value


def _exact_or_null(event: Event) -> bytes:
    try:
        return exact_json.dumps(event)
    except orjson.JSONEncodeError:  # orjson reads deeper than it writes; the source still identifies such an event
        return b"null"
