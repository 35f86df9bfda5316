"""All that streamnb asks of kafka-python beyond its public API, which costs ten times as much for each record.

The client still does connections, groups, retries, sequence numbers and transactions. This module hands it whole
batches, takes whole fetches from it, and gives a deadline to the calls that have none.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from kafka import ConsumerGroupMetadata, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol.frame import KafkaBytes
from kafka.record.memory_records import MemoryRecordsBuilder

from streamnb.kafka.frames import Frame, FrameReader
from streamnb.kafka.packing import Packed
from streamnb.kafka.refusals import MissingTopics, refusal
from streamnb.kafka.unpacking import ENOUGH_BYTES, Fetched, unpack

Wait = Callable[[float], bool]  # blocks for up to so many seconds; says whether the work is done, or raises its error

# The client logs each retry as an error, and whole requests, passwords included, when debugging.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)


class Layout(NamedTuple):
    id: str | None  # new when the topic is created again; brokers before 2.8 have none
    partitions: int


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Remembers why a connection failed, which the client only logs, and reads replies without copying them."""

    failure: BaseException | None = None

    def get_connection(self, node_id: Any, **options: Any) -> Any:
        if self.cluster.is_bootstrap(node_id):
            self.raise_refusal()  # or the client would try the same password until its time is up
        is_new = node_id not in self._conns
        try:
            connection = super().get_connection(node_id, **options)
        except errors.UnknownBrokerIdError:  # the client would never fetch from that broker again
            self.cluster.request_update()
            raise errors.NodeNotReadyError(node_id) from None
        if is_new:
            connection.close_future.add_errback(lambda error: setattr(self, "failure", error))
        return connection

    def raise_refusal(self) -> None:
        if refused := refusal(self.failure):
            raise refused

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        frames = FrameReader(transport._sock, self.config["receive_message_max_bytes"])

        def receive() -> tuple[list[Any], Exception | None]:
            parser = transport._protocol.parser
            parser.receive_bytes = list  # what it is about to be given is parsed already
            try:
                # Some short replies are decoded in ways that need the client's own buffer.
                files = (KafkaBytes(reply) if len(reply) < 1 << 15 else Frame(reply) for reply in frames.read())
                return [parser._process_response(file) for file in files], None
            except OSError as error:
                lost = errors.KafkaConnectionError(error)
                lost.__cause__ = error
                return [], lost
            except errors.KafkaProtocolError as error:
                return [], error

        transport._sock_recv = receive
        return transport


def construct(kind: Any, options: dict[str, Any]) -> Any:
    """A consumer, producer or admin client that has reached the cluster. If it cannot, the error says why."""
    networks = []

    def network(**config: Any) -> Any:
        selector = NetworkSelector(**config)
        networks.append(KafkaNetClient(selector, Connections(selector, **config)))
        return networks[0]

    try:
        made = kind(**options, kafka_client=network)
    except BaseException as error:
        for client in networks:
            client._net.stop()  # a constructor that fails leaves its thread running
            client.close()
            if isinstance(error, errors.KafkaTimeoutError) and client._manager.failure:
                raise errors.KafkaConnectionError(*client._manager.failure.args) from client._manager.failure
        raise
    if kind is KafkaConsumer:
        _list_every_offset_or_none(made._fetcher)
    return made


def _list_every_offset_or_none(fetcher: Any) -> None:
    """The client passes over a partition that has no leader, then fails on it, or says that it holds no such time."""
    by_leader = fetcher._group_list_offset_requests

    def all_by_leader(times: dict[TopicPartition, int]) -> Any:
        grouped = by_leader(times)
        return grouped if sum(map(len, grouped.values())) == len(times) else {}  # with none, it waits and asks again

    fetcher._group_list_offset_requests = all_by_leader


def broker_version(client: Any) -> tuple[int, ...]:
    return tuple(client._manager.broker_version)


class Reader:
    """Takes whole fetches from a consumer, without ever blocking on the brokers. `news` is set when one arrives."""

    def __init__(self, consumer: Any, topics: Collection[str], news: threading.Event) -> None:
        self.consumer, self._topics, self._news = consumer, topics, news
        self._fetcher, self._cluster, self._states = consumer._fetcher, consumer._cluster, consumer._subscription
        self._max_wait_ms = self._fetcher.config["fetch_max_wait_ms"]
        self._complete_at = self._answered_at = time.monotonic()
        self._due = 0.0
        self.ends: dict[TopicPartition, int] = {}  # each partition's last stable offset, once it has been fetched
        self._cluster.set_topics(list(topics))
        self._cluster.request_update().add_both(lambda _: news.set())

    @property
    def outage(self) -> str | None:
        """With the brokers down the client raises nothing, so silence is the only sign."""
        heard = max(self._answered_at, self._cluster._last_successful_refresh_ms / 1000)
        patience = 5 + self._max_wait_ms / 1000
        if not self._states.fetchable_partitions():
            patience += self._cluster.config["metadata_max_age_ms"] / 1000
        return str(self.consumer._manager.failure or "no reply") if time.monotonic() > heard + patience else None

    def layouts(self) -> dict[str, Layout] | None:
        """The topics as the client last heard of them, or None until it knows them all."""
        self.consumer._manager.raise_refusal()
        with self._cluster._lock:
            found = {
                topic: (self._cluster.topic_id(topic), self._cluster._partitions.get(topic)) for topic in self._topics
            }
        if self._cluster.unauthorized_topics:
            raise errors.TopicAuthorizationFailedError(self._cluster.unauthorized_topics)
        if missing := [topic for topic, (_, partitions) in found.items() if not partitions]:
            if self._cluster._last_successful_refresh_ms / 1000 > self._complete_at + 5:
                raise MissingTopics(missing)
            return None
        self._complete_at = time.monotonic()
        return {topic: Layout(id and str(id), len(partitions)) for topic, (id, partitions) in found.items()}

    def take(self) -> list[Fetched]:
        """What has arrived. With a backlog, the next fetch is on its way before this returns.

        Without one, it is left to the next call. Sent now, it would come back at once with a record or two, and all
        that came in the meantime would wait for a further turn.

        After an error, seek every partition: positions may have moved past records that were not returned.
        """
        arrived, taken, size, behind = self._fetcher._completed_fetches, [], 0, False
        while arrived and size < ENOUGH_BYTES:
            if fetched := self._unpack(fetch := arrived.popleft()):
                taken.append(fetched)
                size += len(fetched.records.values.data)
                behind |= fetched.next_offset < self.ends[fetch.topic_partition]
        if arrived or (taken and not behind):
            self._news.set()
        elif time.monotonic() >= self._due:
            self._fetch()
        return taken

    def _unpack(self, fetch: Any) -> Fetched | None:
        partition, reply = fetch.topic_partition, fetch.partition_data
        reply.records = reply.records or b""
        if reply.error_code:
            self._due = time.monotonic() + 0.05  # such a reply comes at once, and asking again at once would spin
        unread = self._fetcher._parse_fetched_data(fetch)  # it deals with errors, and with a seek in the meantime
        if unread is None:
            return None
        unread.drain()  # or it would hold the fetch, in a cycle of references, until a garbage collection
        self.ends[partition] = reply.last_stable_offset if reply.last_stable_offset >= 0 else reply.high_watermark
        if not reply.records:
            return None
        aborted = [(aborted.first_offset, aborted.producer_id) for aborted in reply.aborted_transactions or ()]
        fetched = unpack(partition.topic, partition.partition, fetch.fetched_offset, reply.records, aborted)
        self._states.assignment[partition].position = OffsetAndMetadata(fetched.next_offset, "", fetched.leader_epoch)
        self._states.move_partition_to_end(partition)  # so that a full partition cannot crowd out the others
        return fetched

    def _fetch(self) -> None:
        self._due = time.monotonic() + 0.2  # unless a reply comes sooner
        self._fetcher.maybe_validate_positions()
        self._fetcher.validate_offsets_if_needed()
        heard_all = self.ends.keys() >= set(self._states.fetchable_partitions())
        self._fetcher.config["fetch_max_wait_ms"] = self._max_wait_ms if heard_all else 20
        for future in self._fetcher.send_fetches():
            future.add_callback(self._note_reply)

    def _note_reply(self, _: object) -> None:
        self._answered_at, self._due = time.monotonic(), 0.0
        self._news.set()


class Membership:
    """A consumer's place in its group. It joins in the background: `poll` discards a join that outlasts it."""

    def __init__(self, consumer: Any, news: threading.Event) -> None:
        self._consumer, self._coordinator, self._news = consumer, consumer._coordinator, news
        self._joining: Any = None
        # A named member does not say goodbye, and its partitions would wait until its session timed out.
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
            self._joining.add_callback(lambda _: self._news.set())
            return None
        if not self._coordinator._heartbeat_enabled and self._coordinator.stable():
            raise errors.FencedInstanceIdError  # the heartbeat stops in silence
        generation = self._consumer.group_metadata()
        return generation if generation.generation_id >= 0 else None  # brokers fence no commit from generation -1

    def committed(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        """Always a new question: the public call may answer with the reply to an earlier one that timed out."""
        if not self._coordinator.ensure_coordinator_ready(timeout_ms=2000):
            raise errors.CoordinatorNotAvailableError
        return dict(self._consumer._net.run(self._coordinator._send_offset_fetch_request, list(partitions)))


class Writer:
    """A transactional producer's steps. Each starts the work and returns a way to wait for it."""

    def __init__(self, producer: Any) -> None:
        self.producer, self._transactions, self._sender = producer, producer._transaction_manager, producer._sender
        self._sender._can_split = lambda *_: False  # the halves of a split batch would never report back

    @property
    def lost_a_connection(self) -> bool:
        return self._sender._client._manager.failure is not None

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

    def send(self, partition: TopicPartition, packed: Packed) -> Wait:
        """Queue a batch. It leaves with the next step, so that all partitions join the transaction in one request."""
        records = MemoryRecordsBuilder(2, self.producer.config["compression_attrs"], 0)
        builder, records._next_offset = records._builder, packed.records
        builder._buffer, builder._num_records, builder._last_offset = packed.buffer, packed.records, packed.records - 1
        builder._first_timestamp, builder._max_timestamp = packed.first_time, packed.max_time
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

    def commit(self) -> Wait:
        self._raise_error()
        return self._start(self._transactions.begin_commit())

    def abandon(self) -> None:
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
