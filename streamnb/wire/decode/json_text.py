"""Reads one JSON text, and says in an event's terms what is wrong with it."""

import orjson

from streamnb import exact_json
from streamnb.errors import BadEvent, Cause

MAX_DEPTH = 1024  # orjson's own limit


def parse_json(text: bytes | str) -> object:
    try:
        return exact_json.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            problem = f"The event is nested more than {MAX_DEPTH} levels deep."
            raise BadEvent(Cause.PAST_LIMIT, problem, "Send a flatter event.") from None
        if "UTF-8" in error.msg:
            raise BadEvent(Cause.MALFORMED, "The event is not UTF-8 text.", "Write it as JSON in UTF-8.") from None
        problem = f"The event is not JSON: {error.msg}, at character {error.pos + 1}."
        raise BadEvent(Cause.MALFORMED, problem, "Send one whole JSON object for each event.") from None
