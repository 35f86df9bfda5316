"""What `run` and `join` both do around their loops: claim a name, prepare to serve, and report readiness."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from streamnb.kafka.errors import translate_errors
from streamnb.runtime.identity import replica_name
from streamnb.runtime.lifecycle import Lifecycle, Stopped, T
from streamnb.service.warm_up import warm_up
from streamnb.settings.kafka import KafkaSettings
from streamnb.settings.load import Settings
from streamnb.wire.decode.registry import RegistryUnavailable

log = structlog.get_logger()


@contextmanager
def running_replica(kafka: KafkaSettings) -> Iterator[str]:
    """Yields the replica's name. A requested stop ends the body quietly, and the client's errors get a remedy."""
    with translate_errors(), suppress(Stopped), replica_name(kafka.group, kafka.replica) as replica:
        log.info("Starting", group=kafka.group, replica=replica)
        yield replica
    log.info("Stopped")


def prepare_to_serve(settings: Settings, lifecycle: Lifecycle, *, with_model: bool) -> None:
    """Call this before joining the group, so that no partition waits while kernels are compiled or loaded."""
    lifecycle.call(lambda: warm_up(settings, with_model=with_model))
    gc.freeze()  # or each full collection would walk the compiler's objects, for tens of milliseconds


def report_readiness(lifecycle: Lifecycle, outage: str | None, waiting_for: str | None, **details: object) -> None:
    """Call this every turn. The process is ready if there is no broker outage and it waits for nothing else.

    The details are logged each time it becomes ready.
    """
    if outage:
        lifecycle.mark_unready("the brokers", outage)
        return
    was_waiting_for = lifecycle.stats.waiting_for
    lifecycle.mark_waiting(waiting_for)
    if was_waiting_for and not waiting_for:
        log.info("Serving", **details)


def retry_registry(lifecycle: Lifecycle, decode: Callable[[], T]) -> T:
    """An outage of the schema registry is no fault of the events, so it is waited out and makes no dead letters."""
    return lifecycle.retry("the schema registry", decode, lambda error: isinstance(error, RegistryUnavailable))
