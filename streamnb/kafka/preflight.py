"""First contact with the cluster: waits for brokers that are down, and stops for what waiting cannot mend."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from streamnb.kafka import clients
from streamnb.kafka.lifetime import Lifetime
from streamnb.kafka.refusals import hung_up, passes, wrong_protocol
from streamnb.settings.kafka import KafkaSettings

HANG_UPS_FOR = 8.0  # seconds; a proxy in front of a broker that is starting hangs up too

Answer = TypeVar("Answer")


def first_contact(kafka: KafkaSettings, life: Lifetime, ask: Callable[[Any], Answer]) -> Answer:
    """Put a question to an admin client."""
    hanging_up_since: float | None = None

    def attempt() -> Answer:
        nonlocal hanging_up_since
        began = time.monotonic()
        try:
            with clients.admin(kafka) as admin:
                return ask(admin)
        except Exception as error:
            hanging_up_since = (hanging_up_since or began) if hung_up(error) else None
            if hanging_up_since and time.monotonic() > hanging_up_since + HANG_UPS_FOR:
                raise wrong_protocol() from None
            raise

    return life.retry(f"the brokers at {', '.join(kafka.brokers)}", lambda: life.call(attempt), passes)
