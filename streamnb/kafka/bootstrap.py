"""The first request to the cluster. It waits for brokers that are down, but not for a wrong protocol or password."""

import time
from collections.abc import Callable
from typing import Any

from streamnb.kafka import clients
from streamnb.kafka.errors import hung_up, is_retriable, wrong_protocol
from streamnb.kafka.waiting import call_with_timeout
from streamnb.runtime.lifecycle import Lifecycle, T
from streamnb.settings.kafka import KafkaSettings

# A broker closes the connections of a client with the wrong protocol, but so does a proxy while its broker starts.
WRONG_PROTOCOL_AFTER = 8.0  # seconds


def bootstrap(kafka: KafkaSettings, lifecycle: Lifecycle, ask: Callable[[Any], T]) -> T:
    """Call `ask` with an admin client, until it succeeds."""
    hanging_up_since: float | None = None

    def attempt() -> T:
        nonlocal hanging_up_since
        began = time.monotonic()
        try:
            with clients.admin(kafka) as admin:
                return ask(admin)
        except Exception as error:
            hanging_up_since = (hanging_up_since or began) if hung_up(error) else None
            if hanging_up_since and time.monotonic() > hanging_up_since + WRONG_PROTOCOL_AFTER:
                raise wrong_protocol() from None
            raise

    return lifecycle.retry(
        f"the brokers at {', '.join(kafka.brokers)}", lambda: call_with_timeout(lifecycle, attempt), is_retriable
    )
