"""Dates as people and their programs write them, such as "1 Mar 2024". dateutil reads them, and may guess nothing.

Left alone, it would fill gaps from today's date and the machine's zone, and replicas would disagree.
"""

import re
from datetime import datetime
from functools import lru_cache

from dateutil import parser

from streamnb.settings.events import DateOrder

MAX_LENGTH = 100
DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([-/. ])(\d\d?)\2(?:\d{4}|\d\d)(?![\d:])")  # in either order
YEAR_FIRST = re.compile(r"(?<!\d)\d{4}[-/. ]+\d\d?[-/. ]+\d")
YEAR_OR_MONTH_NAME = re.compile(r"\d{4}|[A-Z]{3}")  # with neither, 1.2.3 is more likely a version
# The words around an offset: JavaScript writes "GMT+0100 (Central European Standard Time)", and Go "+0100 CET".
# dateutil would take GMT+0100 for an hour behind.
ZONE_WORDS = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|\([^()]*\)$|(?<= [+-]\d{4}) [A-Z]{3,5}$")
# A date that comes out the same under both of these has taken nothing from them.
DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


class NotATime(ValueError):
    """`why` continues a sentence that has quoted the value."""

    why = "which is not a time that streamnb reads"
    remedy = "Write it as 2024-05-31T14:00:00Z, or as seconds or milliseconds since 1970."

    def __str__(self) -> str:
        return f"{self.why}, so it gives no time"


class AmbiguousDate(NotATime):
    why = "in which either the day or the month could come first"
    remedy = 'Set [event] date_order to "dmy" or "mdy", or write it as 2024-05-31.'


class OtherDateOrder(NotATime):
    why = "which is no date in the order that [event] date_order gives"
    remedy = "Write all dates in one order, or as 2024-05-31."


class AmbiguousZone(NotATime):
    why = "whose zone has a name that means different offsets in different places"
    remedy = "Write the zone as an offset, such as -0500."


class _FixedCentury(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """As in POSIX, a year of two digits lies between 1969 and 2068."""
        if year >= 100 or century_specified:
            return year
        return year + (1900 if year >= 69 else 2000)


_PARSER = parser.parser(_FixedCentury())


@lru_cache(4096)
def read_date(text: str, order: DateOrder | None) -> datetime:
    """A whole date, with or without a time of day. It is UTC unless it says otherwise. Raises NotATime."""
    if len(text) > MAX_LENGTH:
        raise NotATime
    text = ZONE_WORDS.sub(" ", text.upper())
    if numbers := day_and_month(text):
        return _read_numeric(text, numbers, order)
    if not YEAR_OR_MONTH_NAME.search(text):
        raise NotATime
    moment = _parse(text, DEFAULTS[0], day_first=False)
    if moment != _parse(text, DEFAULTS[1], day_first=not YEAR_FIRST.search(text)):
        raise NotATime
    return moment


def day_and_month(text: str) -> tuple[int, int] | None:
    """The two numbers before the year, as they are written, if it is a date such as 01/02/2024."""
    return (int(found[1]), int(found[3])) if (found := DAY_AND_MONTH.search(text)) else None


def is_ambiguous(text: str) -> bool:
    """Whether it is another date if its day and its month change places."""
    numbers = day_and_month(text)
    return numbers is not None and 1 <= min(numbers) < max(numbers) <= 12


def _read_numeric(text: str, numbers: tuple[int, int], order: DateOrder | None) -> datetime:
    moment = _parse(text, DEFAULTS[0], day_first=order == "dmy")
    if order is None and is_ambiguous(text):
        raise AmbiguousDate
    if order and moment.month != numbers[order.index("m")]:
        raise OtherDateOrder
    return moment


def _parse(text: str, default: datetime, *, day_first: bool) -> datetime:
    try:
        moment = _PARSER.parse(text, default, dayfirst=day_first, tzinfos=_offset)
        moment.utcoffset()  # fails for an offset of a day or more
        return moment
    except NotATime:
        raise
    except (ValueError, ArithmeticError):
        raise NotATime from None


def _offset(zone_name: str | None, seconds: int | None) -> int:
    if zone_name and seconds is None:
        raise AmbiguousZone
    return seconds or 0
