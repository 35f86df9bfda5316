"""Tests wait for a condition and never for a length of time, so that a slow machine only makes them slower."""

import time


def eventually(condition, timeout=60, what="", ignoring=()):
    """The condition's first true value. `what`, or what it returns, explains a failure."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        try:
            if value := condition():
                return value
        except ignoring:
            if time.monotonic() > deadline:
                raise
        else:
            assert time.monotonic() < deadline, f"Not true after {timeout} s. {what() if callable(what) else what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
