"""Labels and category values are text, however a producer wrote them."""

import unicodedata
from numbers import Integral, Real


def spell(value: object) -> str:
    """The text of a label or category value: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return str(int(float(value))) if float(value).is_integer() else repr(float(value))
    raise ValueError("should be text, a number, true or false")


def fold(text: str) -> str:
    """The form that all spellings of one value share."""
    return unicodedata.normalize("NFKC", text).casefold()
