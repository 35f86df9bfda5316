"""Keeps a consumer in its group, without ever calling its `poll`."""

import threading
from collections.abc import Iterable
from typing import Any

from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition, errors


class Membership:
    """It joins in the background, since the client's poll drops a join that outlasts it."""

    def __init__(self, consumer: Any, wake_up: threading.Event) -> None:
        self._consumer, self._coordinator, self._wake_up = consumer, consumer._coordinator, wake_up
        self._joining: Any = None
        # A static member sends no LeaveGroup, so its partitions would wait until its session timed out.
        self._coordinator.is_dynamic_member = lambda: True

    def poll(self) -> ConsumerGroupMetadata | None:
        """The generation that the consumer's assignment belongs to, or None while it has none."""
        if self._joining is not None:
            if not self._joining.is_done:
                return None
            joined, self._joining = self._joining, None
            if joined.failed():
                raise joined.exception
        self._coordinator.poll_heartbeat()
        if self._coordinator.need_rejoin():
            self._coordinator.request_rejoin()  # or a join that broke off after assigning would count as done
            self._joining = self._consumer._manager.call_soon(self._coordinator.ensure_active_group_async, None)
            self._joining.add_callback(lambda _: self._wake_up.set())
            return None
        if not self._coordinator._heartbeat_enabled and self._coordinator.stable():
            raise errors.FencedInstanceIdError  # the client only stops its heartbeat, and raises nothing
        generation = self._consumer.group_metadata()
        return generation if generation.generation_id >= 0 else None  # brokers fence no commit from generation -1

    def committed(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        """Always a new request: the public call may answer with the reply to an earlier one that timed out."""
        if not self._coordinator.ensure_coordinator_ready(timeout_ms=2000):
            raise errors.CoordinatorNotAvailableError
        return dict(self._consumer._net.run(self._coordinator._send_offset_fetch_request, list(partitions)))
