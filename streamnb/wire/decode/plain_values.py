"""What the readers of Avro and Protobuf share: the JSON form of values that JSON lacks, and a bound on their count."""

import base64
import math
from decimal import Decimal

from streamnb.errors import BadEvent, Cause

MAX_VALUES = 1 << 20  # in one event
MAX_DIGITS = 300  # of a decimal; JSON parsers refuse a number past a float's range
DECIMAL_BOUND = 10**MAX_DIGITS


def too_many_values() -> BadEvent:
    problem = f"The event claims over {MAX_VALUES:,} values, or far more than it has bytes."
    return BadEvent(Cause.PAST_LIMIT, problem, "Send shorter arrays and maps.")


def in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def finite_or_none(number: float) -> float | None:
    """JSON has no NaN or infinity, so they are missing values."""
    return number if math.isfinite(number) else None


def decimal(twos_complement: bytes, scale: int) -> int | float | str:
    """An int if it is whole, a float if that prints as the same digits, and else the digits as text."""
    unscaled = int.from_bytes(twos_complement, signed=True)
    if -MAX_DIGITS <= scale < 0:
        unscaled, scale = unscaled * 10**-scale, 0
    if abs(unscaled) >= DECIMAL_BOUND or abs(scale) > MAX_DIGITS:
        raise BadEvent(Cause.PAST_LIMIT, f"A decimal has more than {MAX_DIGITS} digits.", "Send it as a string.")
    whole, fraction = divmod(unscaled, 10**scale)
    if not fraction:
        return int(whole)
    exact = Decimal(f"{unscaled}e-{scale}")
    return number if Decimal(repr(number := float(exact))) == exact else f"{exact:f}".rstrip("0")
