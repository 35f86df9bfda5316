"""JSON whose whole numbers stay exact. orjson rounds those of more than 64 bits as it reads, and cannot write them."""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

LONG_INTEGER = 20  # characters, with the sign. Every shorter whole number fits 64 bits
_MAYBE_LONG = re.compile(rf"[:,\[\s][-0-9][0-9]{{{LONG_INTEGER - 1}}}".encode())


def loads(text: bytes | str) -> Any:
    """orjson always judges what is valid JSON, and raises its own errors."""
    value = orjson.loads(text)
    if _MAYBE_LONG.search(b" " + (text.encode() if isinstance(text, str) else text)):
        try:
            return json.loads(text)
        except RecursionError:
            raise orjson.JSONDecodeError("recursion limit exceeded", "", 0) from None
    return value


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    """Raises orjson.JSONEncodeError for a value that is nested too deeply."""
    option = orjson.OPT_SORT_KEYS if sort_keys else None
    try:
        return orjson.dumps(value, option=option)
    except orjson.JSONEncodeError:
        with suppress(RecursionError):
            return orjson.dumps(_with_written_integers(value), option=option)
        raise


def _with_written_integers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_written_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_written_integers, value))
    return orjson.Fragment(str(value)) if type(value) is int else value
