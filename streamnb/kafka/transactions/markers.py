"""Makes sure that a transaction's markers are written before the next transaction begins.

Kafka 4 takes a partition with no leader for a deleted one, and calls a transaction complete without writing its marker
there. The records, or the group's offsets, then hang until the same producer's next marker decides them, rightly or
not. The producer is not told, and its metadata may be seconds old.

So each transaction is confirmed with the coordinators, while the next turn is fetched and answered. If that fails, or
nobody saw it succeed, a new producer waits for the leaders and ends an empty transaction just as the last one ended.
Where nothing hangs, its markers change nothing.
"""

import time
from collections.abc import Collection
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from kafka import TopicPartition, errors

from streamnb.kafka import apis, topics
from streamnb.kafka.internals.coordinator import Coordinator, Leader
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.waiting import result_of, wait_for
from streamnb.runtime.lifecycle import Lifecycle

log = structlog.get_logger()


class Markers:
    def __init__(self, transactional_id: str, group: str, outputs: Collection[str], lifecycle: Lifecycle) -> None:
        self.committed: bool | None = None  # how the last transaction ended, if that is known
        self._id, self._group, self._outputs, self._lifecycle = transactional_id, group, outputs, lifecycle
        self._can_describe = False  # a Kafka too old to describe transactions is too old to lose markers
        self._unconfirmed: set[TopicPartition] = set()  # the outputs where the last transaction may hang
        self._is_from_earlier_process = True  # then it may have written to any output
        self._leaders: dict[TopicPartition, Leader] = {}  # from before this producer's first transaction
        self._confirmation: futures.Future[None] | None = None

    def load_outcome(self, admin: Any, outputs: Collection[topics.Topic]) -> None:
        """Ask how the last transaction ended, and fail for as long as its markers could not be written again.

        This comes before the new producer is initialised, which aborts an open transaction and wipes the coordinator's
        record of how the last one ended. That record is all that a replica has if it dies while it waits.
        """
        self._can_describe, self._confirmation = apis.offers(admin, "DescribeTransactions"), None
        state = self._describe(admin)
        if state != "Empty":
            self.committed = None if state is None else state in ("PrepareCommit", "CompleteCommit")
        if self.committed is None:
            return
        if state in ("PrepareCommit", "PrepareAbort"):  # a leader that has died may not have been noticed yet
            raise errors.ConcurrentTransactionsError("the last transaction's markers are still being written")
        leaderless = {TopicPartition(topic.name, number) for topic in outputs for number in topic.leaderless}
        if awaited := self._unconfirmed_among(leaderless):
            raise errors.LeaderNotAvailableError(f"no leader for {_names(awaited)}, where a transaction may hang")
        try:
            topics.describe_group(admin, self._group)
        except errors.CoordinatorNotAvailableError:
            raise errors.LeaderNotAvailableError("the group's partition of __consumer_offsets has no leader") from None

    def rewrite(self, writer: Writer) -> None:
        """End an empty transaction as the last one ended, over the outputs and the group's offsets, and confirm it."""
        if not self._can_describe:
            return
        coordinator, deadline = Coordinator(writer.producer), time.monotonic() + writer.timeout
        self._leaders = result_of(
            self._lifecycle, coordinator.start(partial(coordinator.leaders, self._outputs)), deadline
        )
        if self.committed is not None:
            self._end_empty_transaction(writer, coordinator)
        self._unconfirmed, self._is_from_earlier_process = set(), False

    def note_write(self, partition: TopicPartition) -> None:
        self._unconfirmed.add(partition)

    def note_commit(self, writer: Writer, inputs: Collection[TopicPartition]) -> None:
        """Start to confirm it. `inputs` are the partitions whose offsets it held."""
        self.committed = True
        if self._can_describe:
            coordinator, written = Coordinator(writer.producer), set(self._unconfirmed)
            confirm = partial(self._confirm, coordinator, written, next(iter(inputs), None))
            self._confirmation = coordinator.start(confirm)

    def may_be_lost(self, writer: Writer, *, wait: bool) -> bool:
        """Whether the last commit's confirmation has failed. Without `wait`, one that is under way has not."""
        if (confirmation := self._confirmation) is None or not (wait or confirmation.done()):
            return False
        try:
            result_of(self._lifecycle, confirmation, time.monotonic() + writer.timeout)
        except errors.KafkaError as error:
            log.info("The last transaction's markers will be written again", cause=str(error))
            return True
        self._confirmation, self._unconfirmed = None, set()
        return False

    def _end_empty_transaction(self, writer: Writer, coordinator: Coordinator) -> None:
        every = {TopicPartition(topic, number) for topic in self._outputs for number in range(writer.partitions(topic))}
        unconfirmed = self._unconfirmed_among(every)
        writer.begin()
        added = writer.add_to_transaction(unconfirmed | self._leaders.keys(), self._group)
        wait_for(self._lifecycle, added, time.monotonic() + writer.timeout)
        deadline = time.monotonic() + writer.timeout
        wait_for(self._lifecycle, writer.commit() if self.committed else writer.abort(), deadline)
        result_of(self._lifecycle, coordinator.start(partial(self._confirm, coordinator, unconfirmed, None)), deadline)

    async def _confirm(
        self, coordinator: Coordinator, written: set[TopicPartition], consumed: TopicPartition | None
    ) -> None:
        """No marker was skipped if the transaction is complete, and its partitions have had their leaders throughout.

        The offsets' leader epoch cannot be seen, but an offset that is no longer pending has had its marker.
        """
        now = await coordinator.leaders_once_complete({p.topic for p in written}, self._group, consumed)
        if changed := {p for p in written if p not in now or now[p] != self._leaders.get(p)}:
            raise errors.LeaderNotAvailableError(f"the leader of {_names(changed)} changed as a transaction ended")

    def _describe(self, admin: Any) -> str | None:
        if self._can_describe:
            with suppress(errors.TransactionalIdNotFoundError):
                return str(admin.describe_transactions([self._id])[self._id].state.value)
        return None

    def _unconfirmed_among(self, partitions: set[TopicPartition]) -> set[TopicPartition]:
        return partitions if self._is_from_earlier_process else partitions & self._unconfirmed


def _names(partitions: Collection[TopicPartition]) -> str:
    return ", ".join(map(topics.partition_name, sorted(partitions)))
