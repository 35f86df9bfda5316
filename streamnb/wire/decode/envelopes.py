"""Finds the event inside its envelope: Kafka Connect's, Debezium's, CloudEvents', or a producer's own."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import orjson

from streamnb.errors import BadEvent, Cause
from streamnb.wire.decode.values import Event, as_object

NO_ROW = ("d", "t", "m")  # Debezium's delete, truncate and message
KEYS_NAMED = 12


def open_envelope(envelope: Event, root: list[str]) -> tuple[Event | None, Event]:
    """The event at `root`, or None if the envelope tells of a deletion, and the object that held it."""
    inner = envelope
    for name in root:
        envelope = inner
        if name == "after" and envelope.get("op") in NO_ROW:
            return None, envelope
        if name not in envelope:
            return _elsewhere(envelope, name, root), envelope
        if envelope[name] is None:
            return None, envelope
        inner = as_object(envelope[name])
    return inner, envelope


def is_update(envelope: Event) -> bool:
    """Whether this is Debezium's report of a changed row."""
    return envelope.get("op") == "u"


def is_delete(envelope: Event) -> bool:
    return envelope.get("op") == "d"


def open_strings(events: Iterable[Event], path: list[str]) -> None:
    """Where a dotted field leads through a string of JSON, put the object in the string's place."""
    for event in events:
        for name in path:
            inner = event.get(name)
            if isinstance(inner, str):
                with suppress(BadEvent):
                    inner = event[name] = as_object(inner)
            if not isinstance(inner, dict):
                break
            event = inner


def describe_keys(event: Event) -> str:
    """A sentence that names the event's keys, which shows an unopened envelope or a misspelt field at a glance."""
    names = ", ".join(orjson.dumps(name[:40]).decode() for name in islice(event, KEYS_NAMED))
    more = f" and {len(event) - KEYS_NAMED} more" if len(event) > KEYS_NAMED else ""
    return f"Its keys are {names}{more}." if event else "It is empty."


def _elsewhere(envelope: Event, name: str, root: list[str]) -> Event:
    if name == "data" and isinstance(encoded := envelope.get("data_base64"), str):  # CloudEvents
        try:
            return as_object(base64.b64decode(encoded).decode())
        except ValueError:
            problem = "The CloudEvent's data_base64 holds no JSON object."
            raise BadEvent(Cause.MALFORMED, problem, "Send its data as JSON.") from None
    problem = f'The record has no "{name}" on the way to root "{".".join(root)}". {describe_keys(envelope)}'
    raise BadEvent(Cause.NO_FIELDS, problem, "Set [event] root to where the event sits.")
