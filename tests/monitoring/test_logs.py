import json
import logging
import sys

import pytest
import structlog

from streamnb.monitoring import logs
from streamnb.settings.monitoring import MonitoringSettings

library = logging.getLogger("a.library")


@pytest.fixture
def logged(capsys, monkeypatch):
    """Configures logging, and gives a function that reads what has been logged."""
    monkeypatch.setattr(logging.root, "handlers", [])
    level, config = logging.root.level, structlog.get_config()

    def configure(**settings):
        logs.configure_logging(MonitoringSettings(**settings))
        return lambda: capsys.readouterr().err.splitlines()

    yield configure
    logging.root.setLevel(level)
    logging.captureWarnings(False)
    structlog.configure(**config)


def test_off_a_terminal_our_logs_and_a_librarys_are_json_lines(logged):
    lines = logged()
    structlog.get_logger().info("Stored", label="two\nlines")
    library.warning("Lost node %d", 3)
    ours, theirs = map(json.loads, lines())
    assert ours == {"event": "Stored", "label": "two\nlines", "level": "info", "timestamp": ours["timestamp"]}
    assert (theirs["event"], theirs["level"], theirs["logger"]) == ("Lost node 3", "warning", "a.library")


@pytest.mark.parametrize(
    ("level", "shown"),
    [("debug", ["our debug", "our info", "their warning"]), ("info", ["our info", "their warning"]), ("error", [])],
)
def test_a_library_is_heard_only_from_warnings_up(logged, level, shown):
    lines = logged(log_level=level)
    structlog.get_logger().debug("our debug")
    structlog.get_logger().info("our info")
    library.info("their info")
    library.warning("their warning")
    assert [json.loads(line)["event"] for line in lines()] == shown


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_a_traceback_shows_no_variables_and_users_text_cannot_steer_a_terminal(logged, log_format):
    lines = logged(log_format=log_format)
    password = "hunter" + str(2)
    try:
        raise RuntimeError(len(password))
    except RuntimeError:
        structlog.get_logger().exception("Failed", label="\x1b[2Jgone")
    text = "\n".join(lines())
    assert "RuntimeError: 7" in text
    assert password not in text
    assert "\x1b" not in text


def test_a_log_that_cannot_be_written_does_not_stop_the_worker(logged, monkeypatch):
    attempts = []

    class FullDisk:
        def isatty(self):
            return False

        def write(self, text):
            attempts.append(text)
            raise OSError("No space left on device")

    monkeypatch.setattr(sys, "stderr", FullDisk())
    logged()
    structlog.get_logger().error("Lost")
    assert "Lost" in attempts[0]
