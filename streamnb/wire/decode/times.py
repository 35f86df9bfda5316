"""When events happened, for a half-life by time and for telling the newer of two labels."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import itemgetter, sub
from typing import Any

import numpy as np

from streamnb.arrays import Floats
from streamnb.errors import Cause, Problem
from streamnb.settings.events import DateOrder
from streamnb.values import quoted
from streamnb.wire.decode.dates import NotATime, read_date

SKEW = 300  # seconds by which a producer's clock may run ahead of ours
LATEST_SECONDS = 1e11  # the year 5138; as milliseconds, 1973
USUAL_SECONDS = 3e8, 1e10  # 1979 to 2286. In any unit, no such count looks like the digits of a date
EPOCH, NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
NUMBER = re.compile(r"\d+(\.\d*)?([eE][+-]?\d+)?")
# 20240531, 202405311400 or 20240531140000. As counts they would fall in the 1970s, or centuries from now.
DIGITS_OF_A_DATE = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")


def seconds(value: object, order: DateOrder | None = None) -> float:
    """Seconds since 1970 from a date (UTC unless it says otherwise), or from a count of s, ms, µs or ns.

    Raises NotATime.
    """
    if isinstance(value, str) or (type(value) is int and DIGITS_OF_A_DATE.fullmatch(str(value))):
        text = str(value).strip().upper()
        if digits := DIGITS_OF_A_DATE.fullmatch(text):
            text = f"{digits[1]}T{digits[2] or '00'}"
        if not NUMBER.fullmatch(text):
            return seconds(_moment(text, order))
        value = float(text)
    if isinstance(value, datetime):
        return next(_since_1970([value]))
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
        raise NotATime
    count = float(value)
    while abs(count) > LATEST_SECONDS:
        count /= 1000
    return count


def all_seconds(values: list[Any], order: DateOrder | None = None) -> Floats:
    """The same for each value, with NaN for one that is no time.

    A call for each would cost half as much as learning its event. So a list that needs no tidying, being all plain
    ISO 8601 or all counts in one unit, is converted as a whole.
    """
    with suppress(ValueError, OverflowError, TypeError, LookupError):
        if isinstance(values[0], str) and set(map(itemgetter(4), values)) == {"-"}:
            return np.fromiter(_since_1970(list(map(datetime.fromisoformat, values))), np.float64, len(values))
        if {int, float}.issuperset(map(type, values)):
            counts = np.array(values, np.float64)
            while LATEST_SECONDS < counts.min() < math.inf:
                counts /= 1000
            if USUAL_SECONDS[0] <= counts.min() and counts.max() < USUAL_SECONDS[1]:
                return counts
    return np.fromiter(map(_seconds_or_nan, values, repeat(order)), np.float64, len(values))


def not_a_time(place: str | None, value: object, order: DateOrder | None) -> Problem:
    """Why a value that `all_seconds` could not read is no time."""
    why, remedy = NotATime.why, NotATime.remedy
    try:
        seconds(value, order)
    except NotATime as error:
        why, remedy = error.why, error.remedy
    return Problem(Cause.WRONG_TYPE, f'The time in "{place}" is {quoted(value)}, {why}.', remedy)


def _since_1970(moments: list[datetime]) -> Iterator[float]:
    """Raises TypeError unless all have a zone, or none."""
    return map(timedelta.total_seconds, map(sub, moments, repeat(EPOCH if moments[0].tzinfo else NAIVE_EPOCH)))


def _moment(text: str, order: DateOrder | None) -> datetime:
    """ISO 8601 is much the commonest, and is read a hundred times as fast as the rest."""
    try:
        return datetime.fromisoformat(text.removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        return read_date(text, order)


def _seconds_or_nan(value: object, order: DateOrder | None) -> float:
    try:
        return seconds(value, order)
    except ValueError:
        return math.nan
