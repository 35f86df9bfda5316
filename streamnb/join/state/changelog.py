"""Brings the caches of this replica's partitions up to the end of the changelog, which is the truth.

It does not matter why one is behind: a new disk, a crash after a commit, a commit whose reply was lost, or a sibling
that had the partition for a while. After any rebalance or failed transaction, each is brought forward the same way.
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
from streamnb.join.messages import decode_entry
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
        self,
        settings: Settings,
        lifecycle: Lifecycle,
        admin: Any,
        rules: JoinRules,
        folder: Path,
        tombstones_last: timedelta,
    ) -> None:
        theirs = kafka.required(settings.kafka)
        self.topic = topics.Names.of(theirs.group).changelog
        self.stores: dict[int, StateCache] = {}
        self._lifecycle, self._admin, self._rules, self._folder = lifecycle, admin, rules, folder
        self._partitions = join.required(settings.join).partitions
        # A cache that is older may have missed a deletion, of which compaction has since left no trace.
        self._trusted_for = tombstones_last.total_seconds() / 2
        self._consumer = retry_brokers(
            lifecycle, lambda: clients.consumer(theirs.model_copy(update={"client": FETCHES | theirs.client}))
        )
        self._reader = FetchReader(self._consumer, [self.topic], lifecycle.wake_up)
        self._topic_id: str | None = None
        self._behind: set[int] = set()
        self._goals: dict[int, Checkpoint] | None = None  # None until the consumer has been placed
        self._checkpoint_at: dict[int, float] = {}

    @property
    def restoring(self) -> bool:
        return bool(self._behind)

    def on_assign(self, partitions: Collection[int], *, rolled_back: Collection[int]) -> None:
        """Call this once the group's committed offsets are known, for then no former owner can commit any more."""
        for partition in self.stores.keys() - set(partitions):
            self.stores.pop(partition).close()
        for partition in set(partitions) - self.stores.keys():
            self.stores[partition] = StateCache(self._folder / str(partition), self._rules, self._partitions)
        for partition in rolled_back:  # its cache holds what the changelog has since lost
            self.stores[partition].clear()
        for folder in self._folder.glob("*"):
            abandoned = folder.name.isdecimal() and int(folder.name) not in self.stores
            if abandoned and folder.stat().st_mtime < time.time() - self._trusted_for:
                shutil.rmtree(folder, ignore_errors=True)
        self._behind, self._goals = set(partitions), None

    def restore(self) -> set[int]:
        """Do some of the work, and return the partitions that it has completed."""
        if not self._behind or (metadata := self._reader.metadata()) is None:
            return set()
        try:
            if self._goals is None:
                self._topic_id = metadata[self.topic].id
                self._goals = self._place()
            for fetched in self._reader.take():
                self._apply(fetched, self._goals)
        except errors.KafkaError as error:
            if not is_retriable(error):
                raise
            self._lifecycle.mark_unready("the brokers", error)
            self._goals = None
            return set()
        done = self._behind - self._goals.keys()
        self._behind -= done
        if done:
            self._lifecycle.wake_up.set()
        return done

    def checkpoints(self, partitions: Collection[int]) -> dict[int, Checkpoint]:
        """Now and then, where the changelog ends. A cache is sure to hold that much once the coming transaction has
        committed, since only that proves that no sibling has been writing."""
        now = time.monotonic()
        due = [partition for partition in partitions if now >= self._checkpoint_at.get(partition, now)]
        self._checkpoint_at |= dict.fromkeys(due, now + CHECKPOINT_EVERY)
        return self._ends(due) if due else {}

    def close(self) -> None:
        for store in self.stores.values():
            store.close()
        close_client(self._lifecycle, self._consumer.close)

    def _ends(self, partitions: Collection[int]) -> dict[int, Checkpoint]:
        now, wanted = time.time(), [TopicPartition(self.topic, partition) for partition in partitions]
        found = retry_brokers(self._lifecycle, lambda: ends(self._admin, wanted))
        return {place.partition: Checkpoint(self._topic_id, end, now) for place, end in found.items()}

    def _place(self) -> dict[int, Checkpoint]:
        """Seek to where each cache leaves off. Returns the ends that have yet to be reached."""
        goals, places = self._ends(self._behind), [TopicPartition(self.topic, number) for number in self._behind]
        starts = retry_brokers(self._lifecycle, lambda: self._consumer.beginning_offsets(places))
        self._consumer.assign(places)
        for place in places:
            store, goal, offset = self.stores[place.partition], goals[place.partition], starts[place]
            if (known := store.checkpoint) and known.leads_to(goal, offset, self._trusted_for):
                offset = known.offset
            else:
                store.clear()
                store.apply({}, {}, goal._replace(offset=offset))
            self._consumer.seek(place, offset)
            if offset < goal.offset:
                log.info("Restoring from the changelog", partition=place.partition, first=offset, end=goal.offset)
                self._consumer.resume(place)
            else:
                self._finish(place.partition, goals)
        return goals

    def _apply(self, fetched: Fetched, goals: dict[int, Checkpoint]) -> None:
        records = fetched.records
        if fetched.unreadable:
            raise damaged(records.topic)
        try:
            pairs = zip(items(records.keys), items(records.values), strict=True)
            changes = {id: None if value is None else decode_entry(value) for id, value in pairs}
        except ValueError:
            raise damaged(records.topic) from None
        store = self.stores[records.partition]
        so_far = store.checkpoint  # its time stays, since the deletions that are still ahead are as old as they were
        store.apply(changes, store.get(changes), so_far and so_far._replace(offset=fetched.next_offset))
        if fetched.next_offset >= goals[records.partition].offset:
            self._finish(records.partition, goals)

    def _finish(self, partition: int, goals: dict[int, Checkpoint]) -> None:
        self.stores[partition].apply({}, {}, goals.pop(partition))
        self._consumer.pause(TopicPartition(self.topic, partition))


def damaged(topic: str) -> StreamNBError:
    return StreamNBError(
        f'The topic "{topic}" holds a record that this version of the join did not write.',
        "Run the newest version that has used it, and let nothing else write to it.",
    )
