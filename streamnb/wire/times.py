"""When events happened, for a half-life by time."""

import math
import re
import time
from datetime import UTC, datetime

import numpy as np

from streamnb.kernels import Floats, Ints

SKEW = 300  # seconds by which a producer's clock may run ahead of ours
LATEST_SECONDS = 1e11  # the year 5138; as milliseconds, 1973
NUMBER = re.compile(r"(?!\d{8}$)\d+(\.\d*)?([eE][+-]?\d+)?")  # eight digits are a date


def seconds(value: object) -> float:
    """Seconds since 1970 from ISO 8601 (UTC unless it says otherwise), or from a count of s, ms, µs or ns."""
    if isinstance(value, str):
        text = value.strip().upper()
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
        return np.where(times > now + SKEW, np.where(latest > -math.inf, latest, now), times)
