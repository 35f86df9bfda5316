"""JSON as producers write it, with whole numbers that stay exact.

orjson rounds those of more than 64 bits as it reads, and cannot write them. It also refuses two things that common
writers produce: Python's NaN and Infinity, and the half of a surrogate pair that is left where JavaScript cuts a text.
"""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

LONG_INTEGER = 20  # characters, with the sign. Every shorter whole number fits 64 bits
_MAYBE_LONG = re.compile(rf"[:,\[\s][-0-9][0-9]{{{LONG_INTEGER - 1}}}".encode())

# Each of these steps over what must stay as it is, and has what must be replaced as its one group.
_NOT_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)', re.DOTALL)
_LONE_SURROGATE = re.compile(rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")


def loads(text: bytes | str) -> Any:
    """A number that is not finite is read as null, and a lone surrogate as U+FFFD. Raises orjson's errors."""
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        value = orjson.loads(data := _mended(data))
    if _MAYBE_LONG.search(b" " + data):
        try:
            return json.loads(data)
        except RecursionError:
            raise orjson.JSONDecodeError("recursion limit exceeded", "", 0) from None
    return value


def _mended(data: bytes) -> bytes:
    data = _NOT_FINITE.sub(lambda found: b"null" if found[1] else found[0], data)
    return _LONE_SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)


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
