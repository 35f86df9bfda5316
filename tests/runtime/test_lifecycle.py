import subprocess
import sys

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
