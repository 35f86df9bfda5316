"""When events happened, for a half-life by time and for telling the newer of two labels."""

import math
import re
from datetime import UTC, datetime

SKEW = 300  # seconds by which a producer's clock may run ahead of ours
LATEST_SECONDS = 1e11  # the year 5138; as milliseconds, 1973
EPOCH, NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
NUMBER = re.compile(r"\d+(\.\d*)?([eE][+-]?\d+)?")
# 20240531, 202405311400 or 20240531140000. As counts they would fall in the 1970s, or centuries from now.
DIGITS_OF_A_DATE = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")


def seconds(value: object) -> float:
    """Seconds since 1970 from ISO 8601 (UTC unless it says otherwise), or from a count of s, ms, µs or ns."""
    if isinstance(value, str) or (type(value) is int and _has_the_length_of_a_date(value)):
        text = str(value).strip().upper()
        if text.isdigit() and (digits := DIGITS_OF_A_DATE.fullmatch(text)):
            text = f"{digits[1]}T{digits[2] or '00'}"
        if ":" in text or not NUMBER.fullmatch(text):
            moment = datetime.fromisoformat(text.removesuffix(" UTC").replace("/", "-"))
            return (moment - (EPOCH if moment.tzinfo else NAIVE_EPOCH)).total_seconds()
        value = float(text)
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not math.isfinite(value):
        raise ValueError("not a time")
    while abs(value) > LATEST_SECONDS:
        value /= 1000
    return value


def _has_the_length_of_a_date(number: int) -> bool:
    return 10**7 <= number < 10**8 or 10**11 <= number < 10**12 or 10**13 <= number < 10**14
