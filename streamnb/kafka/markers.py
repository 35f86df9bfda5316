"""Has the brokers write the end of a replica's last transaction a second time, in case they lost it.

Kafka 4 takes a partition with no leader for a deleted one, and calls a transaction complete without writing its marker
there. A lone broker can do so as it stops or starts. The records then hang, with the group's offsets, until the same
producer's next marker decides them, rightly or not. So a new producer first ends an empty transaction, over every
partition, just as the last one ended. Where nothing hangs, its markers change nothing.
"""

import time
from collections.abc import Collection
from typing import Any

from kafka import TopicPartition, errors

from streamnb.kafka import topics
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.lifetime import Lifetime

COMMITTED = ("PrepareCommit", "CompleteCommit")


class Markers:
    def __init__(self, transactional_id: str, group: str, outputs: Collection[str]) -> None:
        self.committed: bool | None = None  # how the last transaction ended, if that is known
        self._id, self._group, self._outputs = transactional_id, group, outputs
        self._missed: set[TopicPartition] = set()  # those that had no leader when a commit was last repeated

    def recall(self, admin: Any) -> None:
        """Ask before the new producer is initialised, which aborts an open transaction and wipes this record."""
        try:
            state = admin.describe_transactions([self._id])[self._id].state
        except (errors.TransactionalIdNotFoundError, errors.IncompatibleBrokerVersion):
            self.committed = None  # there was none, or the brokers are older than the fault
            return
        if state != "Empty":
            self.committed = state in COMMITTED
        topics.describe_group(admin, self._group)  # it fails while the group's offsets have no leader

    def repeat(self, writer: Writer, life: Lifetime) -> None:
        """An abort keeps away from the partitions that still wait for an earlier commit."""
        if self.committed is not False:
            self._missed = writer.leaderless(self._outputs)
        if self.committed is None:
            return
        writer.begin()
        every = {TopicPartition(topic, number) for topic in self._outputs for number in range(writer.partitions(topic))}
        life.wait(writer.enlist(every - self._missed, self._group), time.monotonic() + writer.timeout)
        life.wait(writer.commit() if self.committed else writer.abort(), time.monotonic() + writer.timeout)

    def are_due(self, writer: Writer) -> bool:
        """Whether an output has lost its leader since a commit was last repeated, or has one again."""
        return bool(self.committed) and writer.leaderless(self._outputs) != self._missed
