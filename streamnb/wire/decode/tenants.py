"""Reads whose each event is."""

from typing import Any

from streamnb.errors import Cause, Problem
from streamnb.limits import MAX_TENANT_LENGTH
from streamnb.values import quoted, spell_id


def tenant_names(values: list[Any], place: str) -> tuple[list[str], dict[int, Problem]]:
    """Each event's tenant as text, and by event the problems of those that have none. 17 and " 17" are one tenant."""
    try:
        names = list(map(str.strip, values))
    except TypeError:
        names = ["" if isinstance(value, dict | list) else spell_id(value) for value in values]
    if all(names) and max(map(len, names), default=0) <= MAX_TENANT_LENGTH:
        return names, {}
    bad = (event for event, name in enumerate(names) if not 0 < len(name) <= MAX_TENANT_LENGTH)
    return names, {event: _problem(values[event], names[event], place) for event in bad}


def _problem(value: object, name: str, place: str) -> Problem:
    remedy = "Check that [event] tenant names the right field."
    if name:
        return Problem(
            Cause.PAST_LIMIT, f"The tenant {quoted(name)} is over {MAX_TENANT_LENGTH} characters long.", remedy
        )
    if isinstance(value, dict | list):
        return Problem(Cause.WRONG_TYPE, f'The tenant in "{place}" is {quoted(value)}, and not a plain value.', remedy)
    return Problem(Cause.NO_TENANT, f'The event has no tenant in "{place}".', "Give it one, or check [event] tenant.")
