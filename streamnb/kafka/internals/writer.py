"""Sends whole batches through a transactional producer, and lets the caller set a deadline for each step."""

from collections.abc import Iterable
from typing import Any

from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from streamnb.kafka.batches.encode import EncodedBatch
from streamnb.runtime.lifecycle import Wait


class Writer:
    """A transactional producer's steps. Each starts the work and returns a way to wait for it."""

    def __init__(self, producer: Any) -> None:
        self.producer, self._transactions, self._sender = producer, producer._transaction_manager, producer._sender
        self._sender._can_split = lambda *_: False  # the halves of a split batch would never report back
        self.timeout: float = producer.config["transaction_timeout_ms"] / 1000

    @property
    def lost_a_connection(self) -> bool:
        return self._sender._client._manager.failure is not None

    @property
    def has_begun(self) -> bool:
        """Whether the coordinator has recorded the transaction's start."""
        return bool(self._transactions._transaction_started)

    def partitions(self, topic: str) -> int:
        return len(self.producer._metadata.partitions_for_topic(topic) or ())

    def initialise(self, topics: Iterable[str]) -> None:
        """Fences every earlier producer with this id, and has the broker settle its transaction."""
        self.producer.init_transactions()
        for topic in topics:
            self.producer.partitions_for(topic)
        self._sender._client._manager.failure = None

    def begin(self) -> None:
        self._raise_error()
        self.producer.begin_transaction()

    def send(self, partition: TopicPartition, encoded: EncodedBatch) -> Wait:
        """Queue a batch. It leaves with the next step, so that all partitions join the transaction in one request."""
        records = MemoryRecordsBuilder(2, self.producer.config["compression_attrs"], 0)
        builder, records._next_offset = records._builder, encoded.records
        builder._buffer, builder._num_records, builder._last_offset = (
            encoded.buffer,
            encoded.records,
            encoded.records - 1,
        )
        builder._first_timestamp, builder._max_timestamp = encoded.first_time, encoded.max_time
        batch, accumulator = ProducerBatch(partition, records), self.producer._accumulator
        self._raise_error()
        self._transactions.maybe_add_partition_to_transaction(partition)
        with accumulator._tp_lock(partition):
            accumulator._incomplete.add(batch)
            accumulator._batches[partition].append(batch)

        def wait(seconds: float) -> bool:
            done = batch.produce_future.wait(seconds)
            if done and (failure := batch.produce_future.value[2]):  # a failed batch's future succeeds too
                raise failure(0)
            return bool(done) or self._raise_error()

        return wait

    def send_offsets(self, offsets: dict[TopicPartition, OffsetAndMetadata], member: ConsumerGroupMetadata) -> Wait:
        self._raise_error()
        return self._start(self._transactions.send_offsets_to_transaction(offsets, member))

    def add_to_transaction(self, partitions: Iterable[TopicPartition], group: str) -> Wait:
        """Make the transaction's end reach these partitions, and the group's offsets."""
        for partition in partitions:
            self._transactions.maybe_add_partition_to_transaction(partition)
        return self.send_offsets({}, ConsumerGroupMetadata(group))

    def commit(self) -> Wait:
        self._raise_error()
        return self._start(self._transactions.begin_commit())

    def abort(self) -> Wait:
        self._raise_error()
        return self._start(self._transactions.begin_abort())

    def force_close(self) -> None:
        """Stop at once. The public `close` raises if a batch is still on its way."""
        self.producer._closed = True
        self.producer._unregister_cleanup()
        self._sender.force_close()

    def _start(self, result: Any) -> Wait:
        self._sender.wakeup()
        return lambda seconds: bool(result.wait(seconds * 1000)) or self._raise_error()

    def _raise_error(self) -> bool:
        """The client would wrap this error in a general one, or leave a step waiting for ever."""
        if self._transactions.has_error():
            raise self._transactions.last_error
        return False
