"""Tells which sample values are dates, and in which order their days and months come."""

import re
from collections.abc import Collection
from itertools import islice
from typing import Any, get_args

from streamnb.settings.events import DateOrder
from streamnb.wire.decode.dates import MAX_LENGTH, AmbiguousDate, AmbiguousZone, day_and_month
from streamnb.wire.decode.times import DIGITS_OF_A_DATE, NUMBER, seconds

LOOKED_AT = 200  # values; the library is too slow for a whole sample of every column
SERIAL_DAYS = 100_000  # a smaller time is a count of days, not of seconds

# What is plainly a date, though streamnb may not read it: in another language, with no year, or with an odd ending.
MONTH_NAME = r"[^\W\d]{3,10}\.?"
YEAR = r"(?:19|20)\d\d"
UNREAD_DATE = re.compile(
    rf"""
    (?:[^\W\d]{{2,13}}\.?,?\ )?  # the day of the week
    (?: {YEAR}\ ?[-/.年년]\ ?\d\d?\ ?[-/.月월]\ ?\d\d?[.日일]?
      | \d\d?\.?(?:[-/. ]|\ de\ )(?:\d\d?\.?|{MONTH_NAME})(?:[-/. ]|,\ |\ de\ ){YEAR}(?:\ г\.)?
      | (?:\d\d?/\d\d?/\d\d)
      | (?:\d\d?[-/ ]{MONTH_NAME}(?:[-/ ]\d\d)?|{MONTH_NAME}\ +\d\d?)(?=,?\ \d\d?:\d\d)
    )
    (?:[t ]\d.*|\D{{1,8}}\d\d?:\d\d.*)?  # the time of day
    """,
    re.VERBOSE,
)


def are_dates(texts: Collection[str], share: float) -> bool:
    """Whether more than this share of them are. They are in lower case."""
    looked_at = list(islice(texts, 0, None, len(texts) // LOOKED_AT + 1))
    too_many = len(looked_at) - int(share * len(looked_at))
    others = islice((text for text in looked_at if not _is_date(text)), too_many)
    return len(list(others)) < too_many


def possible_orders(times: Collection[Any]) -> list[DateOrder | None]:
    """The values of [event] date_order under which all can be read. It is None alone if they have no need of one."""
    has_order = any(isinstance(time, str) and day_and_month(time) for time in times)
    return [order for order in (get_args(DateOrder) if has_order else [None]) if _are_read(times, order)]


def _is_date(text: str) -> bool:
    if len(text) > MAX_LENGTH or (NUMBER.fullmatch(text) and not DIGITS_OF_A_DATE.fullmatch(text)):
        return False
    try:
        seconds(text)
    except (AmbiguousDate, AmbiguousZone):
        return True
    except ValueError:
        return bool(UNREAD_DATE.fullmatch(text))
    return True


def _are_read(times: Collection[Any], order: DateOrder | None) -> bool:
    try:
        return all(seconds(time, order) > SERIAL_DAYS for time in times)
    except ValueError:
        return False
