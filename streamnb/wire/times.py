"""When events happened, for a half-life by time."""

import math
import re
import time
from datetime import UTC, datetime

import numpy as np

from streamnb.kernels import Floats, Ints

SKEW = 300  # seconds by which a producer's clock may run ahead of ours
LATEST_SECONDS = 1e11  # the year 5138; as milliseconds, 1973
NUMBER = re.compile(r"\d+(\.\d*)?([eE][+-]?\d+)?")
# 20240531, 202405311400 or 20240531140000. As counts they would fall in the 1970s, or centuries from now.
DIGITS_OF_A_DATE = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")


def seconds(value: object) -> float:
    """Seconds since 1970 from ISO 8601 (UTC unless it says otherwise), or from a count of s, ms, µs or ns."""
    if isinstance(value, str) or (type(value) is int and DIGITS_OF_A_DATE.fullmatch(str(value))):
        text = str(value).strip().upper()
        if digits := DIGITS_OF_A_DATE.fullmatch(text):
            text = f"{digits[1]}T{digits[2] or '00'}"
        if not NUMBER.fullmatch(text):
            moment = datetime.fromisoformat(text.removesuffix(" UTC").replace("/", "-"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        value = float(text)
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("not a time")
    while abs(value) > LATEST_SECONDS:
        value /= 1000
    return value


class Horizon:
    """Keeps a time from the future from ageing all that the model knows."""

    def __init__(self) -> None:
        self._latest = -math.inf

    def cap(self, times: Floats, timestamps: Ints) -> Floats:
        """No event is later than its record, on which all replicas agree. NaN takes the record's time, if any."""
        times = np.where(timestamps >= 0, np.fmin(times, timestamps / 1000), times)
        now = time.time()
        # Not `now`: in a file of last year's history, that would be as bad as the future.
        latest = np.maximum.accumulate(np.where(times <= now + SKEW, times, -math.inf)).clip(self._latest)
        self._latest = latest.max(initial=self._latest)
        latest = np.where(latest > -math.inf, latest, np.where(timestamps >= 0, now, math.nan))
        return np.where(times > now + SKEW, latest, times)
