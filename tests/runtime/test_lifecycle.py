import subprocess
import sys
import time

import pytest

from streamnb.runtime.lifecycle import Lifecycle
from streamnb.stats import Stats

STUCK = """
import signal, time
from streamnb.runtime import lifecycle
lifecycle.FORCED_EXIT_AFTER = 1
lifecycle.Lifecycle().stop_on_signals()
try:
    while True:
        signal.raise_signal(signal.SIGTERM)
        time.sleep(0.2)
finally:
    print("unwound")
"""


def test_a_turn_that_never_ends_cannot_outlast_sigterm_however_often_it_is_sent():
    ended = subprocess.run([sys.executable, "-uc", STUCK], capture_output=True, text=True, timeout=60)

    assert "Stopping in the middle of a turn" in ended.stdout
    assert "unwound" not in ended.stdout
    assert ended.returncode == 1


def test_an_outage_keeps_its_cause_and_is_timed_from_when_serving_stopped():
    lifecycle = Lifecycle(stats := Stats(waiting_for=None, waiting_since=0))
    lifecycle.mark_unready("the brokers", "Connection\n refused")
    began = stats.waiting_since
    lifecycle.mark_waiting("the brokers")
    assert (stats.waiting_cause, began) == ("Connection refused", pytest.approx(time.monotonic(), abs=60))

    lifecycle.mark_waiting("the group")
    assert (stats.waiting_for, stats.waiting_cause, stats.waiting_since) == ("the group", None, began)
