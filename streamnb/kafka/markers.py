"""Has the brokers write the end of a replica's last transaction a second time, in case they lost it.

Kafka 4 takes a partition with no leader for a deleted one, and calls a transaction complete without writing its marker
there. A lone broker can do so as it stops or starts. The records then hang, with the group's offsets, until the same
producer's next marker decides them, rightly or not. So a new producer first ends an empty transaction, over every
partition, just as the last one ended. Where nothing hangs, its markers change nothing.
"""

from collections.abc import Collection
from typing import Any

from kafka import errors

from streamnb.kafka import topics
from streamnb.kafka.internals.writer import Writer

COMMITTED = ("PrepareCommit", "CompleteCommit")


class Markers:
    def __init__(self, transactional_id: str, group: str, outputs: Collection[str]) -> None:
        self._id, self._group, self._outputs = transactional_id, group, outputs
        self._committed: bool | None = None  # how the last transaction ended, if that is known
        self._lacked_a_leader = False

    def recall(self, admin: Any) -> None:
        """Ask before the new producer is initialised, which aborts an open transaction and wipes this record."""
        try:
            state = admin.describe_transactions([self._id])[self._id].state
        except (errors.TransactionalIdNotFoundError, errors.IncompatibleBrokerVersion):
            return  # there was none, or the brokers are older than the fault
        if state != "Empty":
            self._committed = state in COMMITTED
        topics.describe_group(admin, self._group)  # it fails while the group's offsets have no leader

    def repeat(self, writer: Writer) -> None:
        self._lacked_a_leader = not writer.sees_leaders(self._outputs)
        if self._committed is None:
            return
        writer.begin()
        end = writer.commit if self._committed else writer.abort
        if not (writer.enlist(self._outputs, self._group)(writer.timeout) and end()(writer.timeout)):
            raise errors.KafkaTimeoutError("no answer from the brokers in time")

    def note_commit(self) -> None:
        self._committed = True

    def are_due(self, writer: Writer) -> bool:
        """Whether an output has a leader again. Only a commit is repeated then: an abort could undo an earlier one."""
        if not writer.sees_leaders(self._outputs):
            self._lacked_a_leader = True
            return False
        return self._lacked_a_leader and bool(self._committed)
