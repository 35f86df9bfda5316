"""Values as producers write them, and the one text that all their spellings share."""

import json
import reprlib
import unicodedata
from decimal import Decimal
from numbers import Integral, Real


def spell(value: object) -> str:
    """The text of a label or category value: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, str):
        return value.strip()
    if type(value).__name__ == "bool":  # numpy's as well as Python's
        return "true" if value else "false"
    if isinstance(value, int | Integral):
        return str(int(value))
    if isinstance(value, Real | Decimal):
        return str(int(float(value))) if float(value).is_integer() else repr(float(value))
    raise ValueError("should be text, a number, true or false")


def is_missing(value: object) -> bool:
    """Null, blank text, or the NaN that data frames put in a gap."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (not isinstance(value, int) and isinstance(value, Real) and value != value)


def fold(text: str) -> str:
    """The form that all spellings of one value share."""
    return unicodedata.normalize("NFKC", text).casefold()


def quoted(value: object) -> str:
    """A short, printable form of a user's value, for an error message."""
    return json.dumps(value[:60], ensure_ascii=False) if isinstance(value, str) else reprlib.repr(value)


def shown(value: object, length: int = 60) -> str:
    """The start of a user's value, unquoted. `str` alone would fail on one that is nested deeply."""
    try:
        return str(value)[:length]
    except RecursionError:
        return quoted(value)
