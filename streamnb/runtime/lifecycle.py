"""Every wait of a running process goes through here, so that it shows monitoring it is alive, and stops when told."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

import structlog

from streamnb.stats import Stats

TICK = 0.25  # seconds; the longest that anything sleeps
GRACE_PERIOD = 3.0  # seconds that work under way may still take once a stop was asked for
FORCED_EXIT_AFTER = 13  # seconds after a signal at which the process ends, whatever it is doing

T = TypeVar("T")
Wait = Callable[[float], bool]  # blocks for up to so many seconds; says whether the work is done, or raises its error

log = structlog.get_logger()


class Stopped(Exception):
    """A stop was asked for, and what the process was waiting for has not come within the grace period."""


class Lifecycle:
    def __init__(self, stats: Stats | None = None) -> None:
        self.stats = stats or Stats()
        self.wake_up = threading.Event()  # set by other threads when the loop has something to do
        self._stop_asked_at: float | None = None
        self._warned_at: dict[str, float] = {}

    @property
    def stopping(self) -> bool:
        return self._stop_asked_at is not None

    def stop(self) -> None:
        """Takes no lock, because a signal handler may interrupt a thread that holds it."""
        self._stop_asked_at = self._stop_asked_at or time.monotonic()

    def stop_on_signals(self) -> None:
        def on_signal(*_: object) -> None:
            if not self.stopping:
                signal.alarm(FORCED_EXIT_AFTER)
            self.stop()

        signal.signal(signal.SIGALRM, _force_exit)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, on_signal)

    def wait_for_work(self) -> None:
        """Sleep until `wake_up` is set, or for a tick."""
        self.wake_up.wait(TICK)
        self.wake_up.clear()
        self.stats.alive_at = time.monotonic()

    def wait(self, done: Wait, deadline: float = math.inf) -> bool:
        """Whether the work was done by the deadline, which is on the monotonic clock."""
        while not done(TICK):
            self.check_stop()
            if time.monotonic() > deadline:
                return False
        return True

    def call(self, blocking: Callable[[], T]) -> T:
        """Make a call that cannot be interrupted, for as long as it takes or until the process must stop."""
        future = in_background(blocking)
        self.wait(completion_of(future))
        return future.result()

    def retry(self, waiting_for: str, attempt: Callable[[], T], is_transient: Callable[[Exception], bool]) -> T:
        """Try until it works, with exponential backoff, for as long as the errors are transient."""
        pause = TICK
        while True:
            try:
                return attempt()
            except Exception as error:
                if not is_transient(error):
                    raise
                self.mark_unready(waiting_for, error)
            for _ in range(round(pause / TICK)):
                self.check_stop()
                time.sleep(TICK)
            pause = min(2 * pause, 2.0)

    def mark_waiting(self, waiting_for: str | None) -> None:
        """Show what keeps the process from serving, or None if it serves. Waits in a row are timed as one."""
        stats = self.stats
        if waiting_for != stats.waiting_for:
            if stats.waiting_for is None:
                stats.waiting_since = time.monotonic()
            stats.waiting_for, stats.waiting_cause = waiting_for, None

    def mark_unready(self, waiting_for: str, cause: object) -> None:
        """Show that the process is not serving, and log why, though not more than once in ten seconds."""
        self.mark_waiting(waiting_for)
        self.stats.waiting_cause = " ".join(str(cause).split())
        if time.monotonic() > self._warned_at.get(waiting_for, -60) + 10:
            self._warned_at[waiting_for] = time.monotonic()
            log.warning(f"waiting for {waiting_for}", cause=self.stats.waiting_cause)

    def check_stop(self) -> None:
        """Call this in any long wait or task. It shows that the process is alive, and raises once it must stop."""
        self.stats.alive_at = time.monotonic()
        if self._stop_asked_at and time.monotonic() > self._stop_asked_at + GRACE_PERIOD:
            raise Stopped


def in_background(blocking: Callable[[], T]) -> futures.Future[T]:
    """Start a call on a daemon thread, which can be left behind if the call never returns."""
    future = futures.Future[T]()

    def run() -> None:
        try:
            future.set_result(blocking())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def completion_of(future: futures.Future[T]) -> Wait:
    return lambda seconds: bool(futures.wait([future], seconds).done)


def _force_exit(*_: object) -> None:
    """End as in a crash, which loses nothing. An exception could unwind into storing a model in mid-update."""
    try:
        log.error("Stopping in the middle of a turn, held up by something like an extractor or the schema registry")
    finally:
        os._exit(1)
