"""Commits a turn's output together with the offsets it came from, or else undoes the turn.

On any doubt the producer is thrown away and the group goes back to its committed offsets. A new producer under the
same id makes the broker settle what the old one left open, so it never matters whether a lost commit took effect.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

import structlog
from kafka import TopicPartition, errors

from streamnb.errors import StreamNBError
from streamnb.kafka import clients, topics
from streamnb.kafka.batches.encode import OVERHEAD, encode_batches
from streamnb.kafka.errors import is_retriable
from streamnb.kafka.group import Group, Turn
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.transactions.batch_size import BatchSize
from streamnb.kafka.transactions.markers import Markers
from streamnb.kafka.waiting import retry_brokers, wait_for
from streamnb.runtime.lifecycle import Lifecycle, Wait
from streamnb.settings.kafka import KafkaSettings

QUIET_COMMITS_EVERY = 0.5  # seconds; offsets with no output are in no hurry
HELD_TOO_LONG = 5  # seconds; sooner, a transaction that holds the offsets may just be finishing
MAX_BATCH_LIMIT, MIN_BATCH_LIMIT = 16 << 20, 1 << 10  # bytes

log = structlog.get_logger()


class Transactions:
    def __init__(
        self,
        kafka: KafkaSettings,
        lifecycle: Lifecycle,
        replica: str,
        group: Group,
        outputs: Collection[str],
        *,
        max_records: int | None = None,
    ) -> None:
        self._kafka, self._lifecycle, self._group, self._outputs = kafka, lifecycle, group, outputs
        self._id = transactional_id(kafka, replica)
        self._limits: dict[str, int] = {}
        self._ceiling = MAX_BATCH_LIMIT  # lowered when a topic refuses what it seemed to allow
        self._largest_batch, self._committed_at, self._opened_at = 0, 0.0, 0.0
        self._batch_size = BatchSize(group, max_records)
        self._markers = Markers(self._id, kafka.group, outputs, lifecycle)
        self._writer = retry_brokers(lifecycle, self._open)

    def max_bytes(self, topic: str) -> int:
        """The most bytes of key, value and headers that one record may have."""
        return self._limits[topic] - OVERHEAD

    def partitions(self, topic: str) -> int:
        return self._writer.partitions(topic)

    @contextmanager
    def around(self, turn: Turn) -> Iterator[Turn]:
        """Commit the turn's output and offsets after the body. If that fails, the group reads the turn again.

        The transaction begins only after the body, so however long that takes, it holds up no reader.
        """
        self._batch_size.trim(turn)
        yield turn
        is_due = self._is_due(turn)
        if self._markers.may_be_lost(self._writer, wait=is_due) or self._is_in_doubt():
            self._replace_writer()
            if not self._markers.committed:  # the last transaction may be aborted now, though its commit returned
                self._group.rewind()
                return
        if not is_due:
            return
        began = time.monotonic()
        try:
            self._commit(turn, deadline=began + self._writer.timeout)
        except errors.KafkaError as error:
            self._batch_size.note_failure(turn, (time.monotonic() - began) / self._writer.timeout)
            self._undo(error)
            return
        self._markers.note_commit(self._writer, self._group.uncommitted)
        self._group.note_commit()
        self._committed_at = time.monotonic()
        self._batch_size.note_commit(turn, (self._committed_at - began) / self._writer.timeout)
        self._lifecycle.stats.commits += 1
        for action in turn.after_commit:
            action()

    def close(self) -> None:
        self._writer.force_close()

    def _is_due(self, turn: Turn) -> bool:
        """Whether to commit now. A quiet turn, which only moves offsets, leaves them to a later one."""
        if not self._group.uncommitted and not turn.outputs:
            return False
        is_quiet = not (turn.outputs or turn.rewound or turn.after_commit)
        return not is_quiet or time.monotonic() >= self._committed_at + QUIET_COMMITS_EVERY

    def _is_in_doubt(self) -> bool:
        """After a lost connection, a request that was sent twice may still land, and markers may have been lost."""
        held = min(self._group.offsets_held_for, time.monotonic() - self._opened_at)
        return self._writer.lost_a_connection or held > HELD_TOO_LONG

    def _commit(self, turn: Turn, deadline: float) -> None:
        self._writer.begin()
        steps = [*self._send(turn), self._writer.send_offsets(self._group.uncommitted, self._group.member)]
        for done in steps:  # a failed send does not always fail the transaction, so each is checked
            wait_for(self._lifecycle, partial(self._while_connected, done), deadline)
        wait_for(self._lifecycle, self._writer.commit(), deadline)

    def _while_connected(self, done: Wait, seconds: float) -> bool:
        """Give up if the connection is lost before the transaction has begun.

        If it began once the broker was back, its markers would also decide whatever the last one left hanging.
        """
        if not (is_done := done(seconds)) and self._writer.lost_a_connection and not self._writer.has_begun:
            raise errors.KafkaConnectionError("the connection to a broker was lost")
        return is_done

    def _send(self, turn: Turn) -> Iterator[Wait]:
        self._largest_batch = 0
        for topic, partition, records in turn.outputs:
            if not (partitions := self.partitions(topic)):
                raise errors.UnknownTopicOrPartitionError(topic)
            self._markers.note_write(target := TopicPartition(topic, partition % partitions))
            for batch in encode_batches(records, self._limits[topic]):
                self._largest_batch = max(self._largest_batch, len(batch.buffer))
                yield self._writer.send(target, batch)

    def _undo(self, error: Exception) -> None:
        self._lifecycle.stats.aborts += 1
        if not is_retriable(error):
            raise error
        log.warning("A transaction failed, so its events will be read again", cause=str(error))
        if isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError):
            self._ceiling = self._largest_batch * 3 // 4
        self._group.rewind()
        self._replace_writer()

    def _replace_writer(self) -> None:
        self._writer.force_close()
        self._writer = retry_brokers(self._lifecycle, self._open)

    def _open(self) -> Writer:
        with clients.admin(self._kafka) as admin:
            described = topics.require(admin, write=self._outputs)
            self._markers.load_outcome(admin, described.values())
        self._limits = {name: min(topic.max_bytes, self._ceiling) for name, topic in described.items()}
        for name, limit in self._limits.items():
            if limit < MIN_BATCH_LIMIT:
                raise StreamNBError(f'The topic "{name}" takes only tiny records.', "Raise its max.message.bytes.")
        writer = Writer(clients.producer(self._kafka, transactional_id=self._id))
        try:
            writer.initialise(self._outputs)
            self._markers.rewrite(writer)
        except BaseException:
            writer.force_close()
            raise
        self._opened_at = time.monotonic()
        return writer


def transactional_id(kafka: KafkaSettings, replica: str) -> str:
    return f"{kafka.group}.{replica}"
