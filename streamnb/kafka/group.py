"""This replica's share of the consumer group's partitions, read only from committed offsets onward.

A position is trusted only while every turn since the assignment has been committed. After a rebalance or a failed
transaction, every partition goes back to its committed offset.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import structlog
from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import MemberToRemove

from streamnb.kafka import apis, clients
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.errors import Gap, is_retriable
from streamnb.kafka.internals.membership import Membership
from streamnb.kafka.internals.reader import FetchReader, TopicMetadata
from streamnb.kafka.topics import partition_name
from streamnb.kafka.waiting import call_with_timeout, close_client, retry_brokers
from streamnb.records import Records
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings

HANGING_AFTER = 30  # seconds
HANGING = (
    "A transaction still holds the group's offsets, and going on could answer events twice. "
    "If this lasts, the broker has left it hanging: see docs/failures.md."
)

log = structlog.get_logger()


@dataclass(slots=True)
class Turn:
    """What one poll brought, and what is to be committed with its offsets."""

    fetched: list[Fetched] = field(default_factory=list)
    rewound: bool = False  # the positions were just set anew, so anything kept from earlier turns may be stale
    undone: set[TopicPartition] = field(default_factory=set)  # those set back behind what this replica had committed
    outputs: list[tuple[str, int, Records]] = field(default_factory=list)
    after_commit: list[Callable[[], None]] = field(default_factory=list)

    def send(self, topic: str, records: Records, partition: int | None = None) -> None:
        """By default to the partition with the source's number, wrapping around, so that a key's order is kept."""
        if len(records):
            self.outputs.append((topic, records.partition if partition is None else partition, records))


class Group:
    """Topics in `latest` are read from their end when the group is new to them. Those in `lossless` may have no gap.

    `resume` is asked first about any partition that has no committed offset.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        lifecycle: Lifecycle,
        replica: str,
        topics: Collection[str],
        *,
        latest: Collection[str] = (),
        lossless: Collection[str] = (),
        resume: Callable[..., dict[TopicPartition, int]] | None = None,
    ) -> None:
        self.member: ConsumerGroupMetadata | None = None  # the generation that the positions belong to
        self.positions: dict[TopicPartition, int] = {}
        self._uncommitted: dict[TopicPartition, int] = {}
        self._reached: dict[TopicPartition, int] = {}  # by this replica's commits
        self._metadata: dict[str, TopicMetadata] = {}
        self._tails: dict[tuple[TopicPartition, int], int] = {}  # where to read instead of a lost committed offset
        self._kafka, self._lifecycle, self._replica = kafka, lifecycle, replica
        self._held_since, self._resume = math.inf, resume
        self._latest, self._lossless, self._joined = set(latest), lossless, False
        self._consumer = retry_brokers(
            lifecycle, lambda: clients.consumer(kafka, group_id=kafka.group, group_instance_id=replica)
        )
        self._consumer.subscribe(list(topics))
        self._reader, self._membership = (
            FetchReader(self._consumer, topics, lifecycle.wake_up),
            Membership(self._consumer, lifecycle.wake_up),
        )

    @property
    def uncommitted(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """Each offset is marked with its topic's id, since it means nothing in a later topic of the same name."""
        return {p: OffsetAndMetadata(at, self._mark(p.topic), -1) for p, at in self._uncommitted.items()}

    @property
    def outage(self) -> str | None:
        return self._reader.outage

    @property
    def offsets_held_for(self) -> float:
        """The seconds for which an unfinished transaction has kept this replica from taking up its partitions."""
        return max(time.monotonic() - self._held_since, 0)

    def lag(self, topics: Collection[str]) -> int:
        ends = self._reader.ends
        return sum(max(ends.get(p, 0) - at, 0) for p, at in self.positions.items() if p.topic in topics)

    def poll(self) -> Turn:
        """Never waits for records. The first call begins to join the group."""
        try:
            turn = self._poll()
        except errors.KafkaError as error:
            if not is_retriable(error):
                raise
            self.rewind()
            if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
                self._check_tails(error)
            elif not isinstance(error, errors.UnstableOffsetCommitError):
                self._lifecycle.mark_unready("the group", error)
            elif self.offsets_held_for > HANGING_AFTER:
                self._lifecycle.mark_unready("the group's offsets", HANGING)
            else:
                self._held_since = min(self._held_since, time.monotonic())
            return Turn()
        if self.member:
            self._held_since = math.inf
        return turn

    def pause(self, partition: TopicPartition, offset: int) -> None:
        """Stop fetching a partition, and count it as read up to `offset`."""
        self._consumer.pause(partition)
        if offset > self.positions[partition]:
            self._advance(partition, offset)

    def seek(self, partition: TopicPartition, offset: int) -> None:
        """Take back the part of this turn's reading that lies from `offset` on."""
        self._advance(partition, offset)
        self._consumer.seek(partition, offset)

    def resume(self, partition: TopicPartition) -> None:
        if partition in self._consumer.paused():
            self._consumer.seek(partition, self.positions[partition])
            self._consumer.resume(partition)

    def note_commit(self) -> None:
        self._tails = {lost: end for lost, end in self._tails.items() if lost[0] not in self._uncommitted}
        self._reached |= self._uncommitted
        self._uncommitted.clear()

    def rewind(self) -> None:
        self.member, self.positions, self._uncommitted = None, {}, {}

    def close(self) -> None:
        close_client(self._lifecycle, lambda: self._consumer.close(timeout_ms=1000))

    def _poll(self) -> Turn:
        metadata = self._reader.metadata()
        if metadata is None:
            return Turn()
        for topic, known in self._metadata.items():
            if metadata[topic].id != known.id:
                log.warning("An input topic was created again, and is read from its start", topic=topic)
                self._latest.discard(topic)
                self.rewind()
        self._metadata = metadata
        if not self._joined:
            call_with_timeout(self._lifecycle, self._evict_former_self)
            self._joined = True
        member = self._membership.poll()
        if member is None or member != self.member:
            self.rewind()
            if member is None or not self._on_assign(member):
                return Turn()
            undone = {p for p, at in self.positions.items() if at < self._reached.pop(p, 0)}
            return Turn(rewound=True, undone=undone)
        fetched = self._reader.take()
        for part in fetched:
            self._advance(TopicPartition(part.records.topic, part.records.partition), part.next_offset)
        return Turn(fetched)

    def _evict_former_self(self) -> None:
        """Stepping into its place instead would keep its assignment, whatever topics and partitions have come since."""
        with clients.admin(self._kafka) as admin:
            if apis.offers(admin, "LeaveGroup", 3):
                admin.remove_group_members(self._kafka.group, [MemberToRemove(group_instance_id=self._replica)])

    def _on_assign(self, member: ConsumerGroupMetadata) -> bool:
        owned = sorted(self._consumer.assignment())
        offsets = self._committed(owned)
        resumed = self._resumed([partition for partition in owned if partition not in offsets])
        for topic in sorted({p.topic for p in owned if p not in offsets and p not in resumed} & self._latest):
            if not self._begin_at_the_end(topic, owned):
                self.rewind()  # an earlier topic's ends cannot be committed without a generation
                return False
            offsets = self._committed(owned) | self._uncommitted
        self._uncommitted |= resumed
        offsets |= resumed
        starts = call_with_timeout(self._lifecycle, lambda: self._consumer.beginning_offsets(owned)) if owned else {}
        for partition in owned:
            start = starts[partition]
            if (offset := offsets.get(partition, start)) < start:
                where = partition_name(partition)
                self._gap(partition, f"Offsets {offset} to {start - 1} of {where} expired before they were answered.")
            self.positions[partition] = max(offset, start)
            if offsets.get(partition, -1) < start or any(partition == lost for lost, _ in self._tails):
                self._uncommitted[partition] = self.positions[partition]
            self._consumer.seek(partition, self.positions[partition])
        self.member = member
        self._lifecycle.wake_up.set()
        log.info("Reading partitions", offsets={partition_name(p): at for p, at in self.positions.items()})
        return True

    def _resumed(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        if not (partitions and self._resume):
            return {}
        every = [TopicPartition(topic, n) for topic, shape in self._metadata.items() for n in range(shape.partitions)]
        marks = {topic: self._mark(topic) for topic in self._metadata}
        return self._resume(partitions, marks, lambda: bool(self._committed(every)), self._membership.poll)

    def _begin_at_the_end(self, topic: str, owned: list[TopicPartition]) -> bool:
        """A new group starts at the ends, but a new partition at its beginning. So that the two can be told apart,
        the owner of partition 0 commits every end at once, and the others wait for that."""
        partitions = [TopicPartition(topic, number) for number in range(self._metadata[topic].partitions)]
        if partitions[0] not in owned:
            return bool(self._committed(partitions[:1]))
        if not (self._committed(partitions[:1]) or self._committed(partitions)):
            self._uncommitted |= call_with_timeout(self._lifecycle, lambda: self._consumer.end_offsets(partitions))
        return True

    def _committed(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        found = call_with_timeout(self._lifecycle, lambda: self._membership.committed(partitions)) if partitions else {}
        stale = {
            p for p, at in found.items() if at.metadata.startswith("topic ") and at.metadata != self._mark(p.topic)
        }
        return {p: self._tails.get((p, at.offset), at.offset) for p, at in found.items() if p not in stale}

    def _check_tails(self, error: Any) -> None:
        """A log that has lost its tail may end before the committed offset, to which a rewind would only return."""
        diverged = getattr(error, "divergent_offsets", {})
        partitions = list(diverged or error.args[0])
        ends = retry_brokers(self._lifecycle, lambda: self._consumer.end_offsets(partitions))
        ends |= {partition: at.offset for partition, at in diverged.items() if at}
        for partition, offset in retry_brokers(self._lifecycle, lambda: self._committed(partitions)).items():
            if offset > ends[partition]:
                where, end = partition_name(partition), ends[partition]
                self._gap(partition, f"{where} has lost its offsets from {end} on, but {offset} is committed.")
                self._tails[partition, offset] = ends[partition]

    def _gap(self, partition: TopicPartition, problem: str) -> None:
        if partition.topic in self._lossless:
            raise Gap(problem, "Start again with --accept-gap to go on with the events that remain.")
        log.warning("Going on after a gap", gap=problem)

    def _advance(self, partition: TopicPartition, offset: int) -> None:
        if offset != self.positions[partition]:
            self.positions[partition] = self._uncommitted[partition] = offset

    def _mark(self, topic: str) -> str:
        return f"topic {id}" if (id := self._metadata[topic].id) else ""
