"""Gives every wait for the brokers a deadline, since many of the client's calls have none.

A missed deadline raises the client's own KafkaTimeoutError, so that callers handle it like any other retriable error.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from kafka.errors import KafkaError, KafkaTimeoutError

from streamnb.kafka.errors import is_retriable
from streamnb.runtime.lifecycle import Lifecycle, Stopped, T, Wait, completion_of, in_background


def wait_for(lifecycle: Lifecycle, done: Wait, deadline: float) -> None:
    if not lifecycle.wait(done, deadline):
        raise KafkaTimeoutError("no answer from the brokers in time")


def result_of(lifecycle: Lifecycle, future: Future[T], deadline: float) -> T:
    wait_for(lifecycle, completion_of(future), deadline)
    return future.result()


def call_with_timeout(lifecycle: Lifecycle, blocking: Callable[[], T], timeout: float = 60) -> T:
    return result_of(lifecycle, in_background(blocking), time.monotonic() + timeout)


def retry_brokers(lifecycle: Lifecycle, blocking: Callable[[], T]) -> T:
    """Ask the brokers something, and keep asking through any outage."""
    return lifecycle.retry("the brokers", lambda: call_with_timeout(lifecycle, blocking), is_retriable)


def close_client(lifecycle: Lifecycle, close: Callable[[], object]) -> None:
    """Close a client cleanly, unless that takes long."""
    with suppress(Stopped, KafkaError):
        call_with_timeout(lifecycle, close, timeout=1.5)
