"""Every wait of a running process goes through here, so that it stays alive to monitoring and stops when told."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import TypeVar

import structlog
from kafka.errors import KafkaError, KafkaTimeoutError

from streamnb.kafka.errors import is_retriable
from streamnb.stats import Stats

TICK = 0.25  # seconds; the longest that anything sleeps
GRACE = 3.0  # how long work under way may still take once a stop was asked for
LAST_CALL = 13  # seconds after a signal at which the process ends, whatever it is doing

Returned = TypeVar("Returned")
log = structlog.get_logger()


class Stopped(Exception):
    """A stop was asked for, and what the process was waiting for has not come in time."""


class Lifecycle:
    def __init__(self, stats: Stats | None = None) -> None:
        self.stats = stats or Stats()
        self.wake_up = threading.Event()  # set by the clients' threads when the loop has something to do
        self._stop_asked: float | None = None
        self._warned: dict[str, float] = {}

    @property
    def stopping(self) -> bool:
        return self._stop_asked is not None

    def stop(self) -> None:
        """Takes no lock, because a signal handler may interrupt the holder of any."""
        self._stop_asked = self._stop_asked or time.monotonic()

    def stop_on_signals(self) -> None:
        def asked(*_: object) -> None:
            if not self.stopping:
                signal.alarm(LAST_CALL)
            self.stop()

        signal.signal(signal.SIGALRM, _give_up)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, asked)

    def wait_for_work(self) -> None:
        """Sleep until there is news, or for a tick."""
        self.wake_up.wait(TICK)
        self.wake_up.clear()
        self.stats.beat = time.monotonic()

    def wait(self, done: Callable[[float], object], deadline: float) -> None:
        """Call `done`, which may block for the seconds it is given, until it is true."""
        while not done(TICK):
            self.check_stop()
            if time.monotonic() > deadline:
                raise KafkaTimeoutError("no answer from the brokers in time")

    def call(self, blocking: Callable[[], Returned], timeout: float = 60) -> Returned:
        """Make a call that cannot be interrupted, or may never return, on a thread that can be left behind."""
        future = futures.Future[Returned]()

        def run() -> None:
            try:
                future.set_result(blocking())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        self.wait(lambda seconds: futures.wait([future], seconds).done, time.monotonic() + timeout)
        return future.result()

    def retry(
        self, waiting_for: str, attempt: Callable[[], Returned], passing: Callable[[Exception], bool]
    ) -> Returned:
        """Try until it works, for as long as the errors are of a passing kind."""
        pause = TICK
        while True:
            try:
                return attempt()
            except Exception as error:
                if not passing(error):
                    raise
                self.mark_unready(waiting_for, error)
            for _ in range(round(pause / TICK)):
                self.check_stop()
                time.sleep(TICK)
            pause = min(2 * pause, 2.0)

    def retry_brokers(self, blocking: Callable[[], Returned]) -> Returned:
        """Ask the brokers something, through any outage."""
        return self.retry("the brokers", lambda: self.call(blocking), is_retriable)

    def close_client(self, close: Callable[[], object]) -> None:
        """Close a client politely, unless that takes long."""
        with suppress(Stopped, KafkaError):
            self.call(close, timeout=1.5)

    def mark_unready(self, waiting_for: str, cause: object) -> None:
        """Show that the process is not serving, and log why, though not more than once in ten seconds."""
        self.stats.waiting_for = waiting_for
        if time.monotonic() > self._warned.get(waiting_for, -60) + 10:
            self._warned[waiting_for] = time.monotonic()
            log.warning(f"waiting for {waiting_for}", cause=" ".join(str(cause).split()))

    def check_stop(self) -> None:
        """Call this in any long wait or task. It shows that the process is alive, and raises once it must stop."""
        self.stats.beat = time.monotonic()
        if self._stop_asked and time.monotonic() > self._stop_asked + GRACE:
            raise Stopped


def _give_up(*_: object) -> None:
    """End as in a crash, which loses nothing. An exception could unwind into storing a half-taught model."""
    try:
        log.error("Stopping in the middle of a turn, held up by something like an extractor or the schema registry")
    finally:
        os._exit(1)
