"""Brings the caches of this replica's partitions up to the end of the changelog, which is the source of truth.

It does not matter why a cache is behind: a new disk, a crash after a commit, a commit whose reply was lost, or another
replica that had the partition for a while. After any rebalance or failed transaction, each is caught up the same way.
"""

import shutil
import time
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import Any

import structlog
from kafka import TopicPartition, errors

from streamnb.errors import StreamNBError
from streamnb.join import topics
from streamnb.join.decode import items
from streamnb.join.messages import decode_state
from streamnb.join.rules import JoinRules
from streamnb.join.state.cache import Checkpoint, StateCache
from streamnb.kafka import clients
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.errors import is_retriable
from streamnb.kafka.internals.reader import FetchReader
from streamnb.kafka.offsets import ends
from streamnb.kafka.waiting import close_client, retry_brokers
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings import join, kafka
from streamnb.settings.load import Settings

CHECKPOINT_EVERY = 2.0  # seconds
# Smaller than the worker's, because here each record of a fetch becomes several objects, and all live until the commit.
FETCHES = {"max_partition_fetch_bytes": 1 << 20, "fetch_max_bytes": 4 << 20}

log = structlog.get_logger()


class Changelog:
    def __init__(
        self, settings: Settings, lifecycle: Lifecycle, admin: Any, folder: Path, tombstone_retention: timedelta
    ) -> None:
        kafka_config, join_config = kafka.required(settings.kafka), join.required(settings.join)
        self.topic = topics.JoinNames.of(kafka_config.group).changelog
        self.caches: dict[int, StateCache] = {}
        self._lifecycle, self._admin, self._folder = lifecycle, admin, folder
        self._rules, self._partitions = JoinRules.of(join_config), join_config.partitions
        # A cache that is older may have missed a deletion, of which compaction has since left no trace.
        self._trusted_for = tombstone_retention.total_seconds() / 2
        small_fetches = kafka_config.model_copy(update={"client": FETCHES | kafka_config.client})
        self._consumer = retry_brokers(lifecycle, lambda: clients.consumer(small_fetches))
        self._reader = FetchReader(self._consumer, [self.topic], lifecycle.wake_up)
        self._topic_id: str | None = None
        self._behind: set[int] = set()
        self._targets: dict[int, Checkpoint] | None = None  # None until the consumer has been positioned
        self._checkpoint_at: dict[int, float] = {}

    @property
    def restoring(self) -> bool:
        return bool(self._behind)

    def on_assign(self, partitions: Collection[int], *, rolled_back: Collection[int]) -> None:
        """Call this once the group's committed offsets are known, for then no former owner can commit any more."""
        for partition in self.caches.keys() - set(partitions):
            self.caches.pop(partition).close()
        for partition in set(partitions) - self.caches.keys():
            self.caches[partition] = StateCache(self._folder / str(partition), self._rules, self._partitions)
        for partition in rolled_back:  # its cache holds what the changelog has since lost
            self.caches[partition].clear()
        for folder in self._folder.glob("*"):
            abandoned = folder.name.isdecimal() and int(folder.name) not in self.caches
            if abandoned and folder.stat().st_mtime < time.time() - self._trusted_for:
                shutil.rmtree(folder, ignore_errors=True)
        self._behind, self._targets = set(partitions), None

    def restore(self) -> set[int]:
        """Apply what has been fetched, and return the partitions that it has completed."""
        if not self._behind or (metadata := self._reader.metadata()) is None:
            return set()
        try:
            if self._targets is None:
                self._topic_id = metadata[self.topic].id
                self._targets = self._seek()
            for fetched in self._reader.take():
                self._apply(fetched, self._targets)
        except errors.KafkaError as error:
            if not is_retriable(error):
                raise
            self._lifecycle.mark_unready("the brokers", error)
            self._targets = None
            return set()
        done = self._behind - self._targets.keys()
        self._behind -= done
        if done:
            self._lifecycle.wake_up.set()
        return done

    def checkpoints(self, partitions: Collection[int]) -> dict[int, Checkpoint]:
        """The changelog's present ends, for the partitions that are due a checkpoint.

        Store one only once the coming transaction has committed, which proves that no other replica has been writing.
        """
        now = time.monotonic()
        due = [partition for partition in partitions if now >= self._checkpoint_at.get(partition, now)]
        self._checkpoint_at |= dict.fromkeys(due, now + CHECKPOINT_EVERY)
        return self._ends(due) if due else {}

    def close(self) -> None:
        for cache in self.caches.values():
            cache.close()
        close_client(self._lifecycle, self._consumer.close)

    def _ends(self, partitions: Collection[int]) -> dict[int, Checkpoint]:
        now, wanted = time.time(), [TopicPartition(self.topic, partition) for partition in partitions]
        found = retry_brokers(self._lifecycle, lambda: ends(self._admin, wanted))
        return {each.partition: Checkpoint(self._topic_id, end, now) for each, end in found.items()}

    def _seek(self) -> dict[int, Checkpoint]:
        """Seek to where each cache leaves off. Returns the ends that have yet to be reached."""
        targets, behind = self._ends(self._behind), [TopicPartition(self.topic, number) for number in self._behind]
        starts = retry_brokers(self._lifecycle, lambda: self._consumer.beginning_offsets(behind))
        self._consumer.assign(behind)
        for each in behind:
            cache, target, offset = self.caches[each.partition], targets[each.partition], starts[each]
            if (known := cache.read_checkpoint()) and known.can_catch_up_to(target, offset, self._trusted_for):
                offset = known.offset
            else:
                cache.clear()
                cache.apply({}, {}, target._replace(offset=offset))
            self._consumer.seek(each, offset)
            if offset < target.offset:
                log.info("Restoring from the changelog", partition=each.partition, first=offset, end=target.offset)
                self._consumer.resume(each)
            else:
                self._finish(each.partition, targets)
        return targets

    def _apply(self, fetched: Fetched, targets: dict[int, Checkpoint]) -> None:
        records = fetched.records
        if fetched.unreadable:
            raise damaged(records.topic)
        try:
            pairs = zip(items(records.keys), items(records.values), strict=True)
            changes = {id: None if value is None else decode_state(value) for id, value in pairs}
        except ValueError:
            raise damaged(records.topic) from None
        cache = self.caches[records.partition]
        # The checkpoint keeps its time, since the deletions that are still ahead are as old as they were.
        so_far = cache.read_checkpoint()
        cache.apply(changes, cache.get(changes), so_far and so_far._replace(offset=fetched.next_offset))
        if fetched.next_offset >= targets[records.partition].offset:
            self._finish(records.partition, targets)

    def _finish(self, partition: int, targets: dict[int, Checkpoint]) -> None:
        self.caches[partition].apply({}, {}, targets.pop(partition))
        self._consumer.pause(TopicPartition(self.topic, partition))


def damaged(topic: str) -> StreamNBError:
    return StreamNBError(
        f'The topic "{topic}" holds a record that this version of the join did not write.',
        "Run the newest version that has used it, and let nothing else write to it.",
    )
