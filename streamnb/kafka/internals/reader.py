"""Takes a consumer's fetch responses as raw bytes, since the client's `poll` would build objects for each record."""

import threading
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition, errors

from streamnb.kafka import apis
from streamnb.kafka.batches.decode import ENOUGH_BYTES, Fetched, decode_fetch
from streamnb.kafka.errors import MissingTopics

# A turn is limited because all its answers are held in memory. Each partition's share is limited too, because answers
# that are spread over several partitions are sent in fewer requests.
ENOUGH_RECORDS, ENOUGH_OF_A_PARTITION = 60_000, 20_000
MIN_FETCH = 64 << 10  # bytes


class TopicMetadata(NamedTuple):
    id: str | None  # new when the topic is created again; brokers before 2.8 have none
    partitions: int


def all_partitions(topics: dict[str, TopicMetadata]) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for topic, metadata in topics.items() for n in range(metadata.partitions)]


class FetchReader:
    """Takes whole fetches from a consumer, without ever blocking on the brokers. `wake_up` is set on each reply."""

    def __init__(self, consumer: Any, topics: Collection[str], wake_up: threading.Event) -> None:
        self.consumer, self._topics, self._wake_up = consumer, topics, wake_up
        self._fetcher, self._cluster, self._states = consumer._fetcher, consumer._cluster, consumer._subscription
        self._max_wait_ms = self._fetcher.config["fetch_max_wait_ms"]
        self._max_bytes = self._fetcher.config["fetch_max_bytes"]
        self._max_partition_bytes = self._fetcher.config["max_partition_fetch_bytes"]
        self._complete_at = self._answered_at = time.monotonic()
        self._fetch_at = 0.0
        # After a change of leader, the client fetches from a position with an epoch only once it has validated it.
        self._can_validate = apis.offers(consumer, "OffsetForLeaderEpoch", 3)
        self._check_markers = apis.checksums_markers(consumer)
        self.ends: dict[TopicPartition, int] = {}  # each partition's last stable offset, once it has been fetched
        self._cluster.set_topics(list(topics))
        self._cluster.request_update().add_both(lambda _: wake_up.set())

    @property
    def outage(self) -> str | None:
        """With the brokers down the client raises nothing, so silence is the only sign."""
        heard = max(self._answered_at, self._cluster._last_successful_refresh_ms / 1000)
        timeout = 5 + self._max_wait_ms / 1000
        if not self._states.fetchable_partitions():
            timeout += self._cluster.config["metadata_max_age_ms"] / 1000
        return str(self.consumer._manager.failure or "no reply") if time.monotonic() > heard + timeout else None

    def metadata(self) -> dict[str, TopicMetadata] | None:
        """The topics as the client last heard of them, or None until it knows them all."""
        self.consumer._manager.raise_fatal_error()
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
        return {topic: TopicMetadata(id and str(id), len(partitions)) for topic, (id, partitions) in found.items()}

    def take(self) -> list[Fetched]:
        """What has arrived. With a backlog, the next fetch is on its way before this returns.

        Without one, it is left to the next call. Sent now, it would come back at once with a record or two, and all
        that came in the meantime would wait for a further turn.

        After an error, seek every partition: positions may have moved past records that were not returned.
        """
        arrived, taken, size, count, behind = self._fetcher._completed_fetches, [], 0, 0, False
        while arrived and size < ENOUGH_BYTES and count < ENOUGH_RECORDS:
            if fetched := self._decode(fetch := arrived.popleft()):
                taken.append(fetched)
                size, count = size + len(fetched.records.values.data), count + len(fetched.records)
                behind |= fetched.next_offset < self.ends[fetch.topic_partition]
        if arrived or (taken and not behind):
            self._wake_up.set()
        elif time.monotonic() >= self._fetch_at:
            self._fetch()
        return taken

    def _decode(self, fetch: Any) -> Fetched | None:
        partition, reply = fetch.topic_partition, fetch.partition_data
        reply.records = reply.records or b""
        if reply.error_code:
            self._fetch_at = time.monotonic() + 0.05  # such a reply comes at once, and asking again at once would spin
        unread = self._fetcher._parse_fetched_data(fetch)  # it deals with errors, and with a seek in the meantime
        if unread is None:
            return None
        unread.drain()  # or it would hold the fetch, in a cycle of references, until a garbage collection
        self.ends[partition] = reply.last_stable_offset if reply.last_stable_offset >= 0 else reply.high_watermark
        if not reply.records:
            return None
        aborted = [(aborted.first_offset, aborted.producer_id) for aborted in reply.aborted_transactions or ()]
        fetched = decode_fetch(
            partition.topic,
            partition.partition,
            fetch.fetched_offset,
            reply.records,
            aborted,
            check_markers=self._check_markers,
        )
        epoch = fetched.leader_epoch if self._can_validate else -1
        self._states.assignment[partition].position = OffsetAndMetadata(fetched.next_offset, "", epoch)
        self._states.move_partition_to_end(partition)  # so that a full partition cannot crowd out the others
        enough = ENOUGH_OF_A_PARTITION * len(reply.records) // max(len(fetched.records), 1)
        self._fetcher.config["max_partition_fetch_bytes"] = min(enough, self._max_partition_bytes)
        return fetched

    def _fetch(self) -> None:
        self._fetch_at = time.monotonic() + 0.2  # unless a reply comes sooner
        self._fetcher.maybe_validate_positions()
        self._fetcher.validate_offsets_if_needed()
        heard_all = self.ends.keys() >= set(self._states.fetchable_partitions())
        self._fetcher.config["fetch_max_wait_ms"] = self._max_wait_ms if heard_all else 20
        for future in self._fetcher.send_fetches():
            future.add_callback(self._note_reply)
            future.add_both(self._adapt_fetch_size, time.monotonic())

    def _adapt_fetch_size(self, asked_at: float, _: object) -> None:
        """On a slow link a full reply would outlast the request's timeout, and be asked for again for ever."""
        config = self._fetcher.config
        spent = (time.monotonic() - asked_at) * 1000 / config["request_timeout_ms"]
        factor = 1 / 4 if spent > 3 / 4 else 2 if spent < 1 / 4 else 1
        config["fetch_max_bytes"] = min(max(int(config["fetch_max_bytes"] * factor), MIN_FETCH), self._max_bytes)

    def _note_reply(self, _: object) -> None:
        self._answered_at, self._fetch_at = time.monotonic(), 0.0
        self._wake_up.set()
