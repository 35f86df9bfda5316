"""Values as producers write them, and the one text that all their spellings share."""

import json
import math
import reprlib
import unicodedata
from decimal import Decimal
from numbers import Integral, Real

from streamnb import exact_json

# The types, by name, of pandas' NA and NaT. Importing pandas for them would take longer than most programs run.
PANDAS_GAPS = ("NAType", "NaTType")


def spell(value: object) -> str:
    """The text of a label or category value: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, str):
        return value.strip()
    if type(value).__name__ == "bool":  # numpy's as well as Python's
        return "true" if value else "false"
    if isinstance(value, int | Integral):
        return str(int(value))
    if isinstance(value, Decimal) and math.isfinite(value) and float(value):  # a float may lack the digits for it
        if value == int(value):
            return str(int(value))
        if value != Decimal(repr(float(value))):
            return f"{value:f}".rstrip("0")
    if isinstance(value, Real | Decimal):
        return str(int(float(value))) if float(value).is_integer() else repr(float(value))
    raise ValueError("should be text, a number, true or false")


def spell_id(id: object) -> str:
    """The text that all spellings of one id share, or "" for no id.

    17, 17.0 and " 17" are one id, and so are two objects with the same fields in another order. Letter case matters.
    """
    if id is None:
        return ""
    try:
        if type(id) is int:  # the commonest kind, after text
            return str(id)
        if isinstance(id, dict | list):
            return exact_json.dumps(id, sort_keys=True).decode() if id else ""
        if is_missing(id):
            return ""
        return spell(id) if isinstance(id, str | Real | Decimal) else str(id)
    except (TypeError, ValueError, RecursionError):  # too deep or too long to write
        return ""


def is_missing(value: object) -> bool:
    """Null, blank text, or what data frames put in a gap: NaN, NA or NaT."""
    if isinstance(value, str):
        return not value.strip()
    if value is None:
        return True
    if isinstance(value, int):
        return False
    kind = type(value).__name__
    if kind == "datetime64" or isinstance(value, Real):
        return bool(value != value)
    return kind in PANDAS_GAPS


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
