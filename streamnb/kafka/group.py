"""This replica's share of the consumer group's partitions, read only from committed offsets onward.

A position is trusted only while every turn since the assignment has been committed. After a rebalance or a failed
transaction, every partition goes back to its committed offset.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import structlog
from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import MemberToRemove

from streamnb.kafka import apis, clients
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.errors import Gap, is_retriable
from streamnb.kafka.internals.membership import Membership
from streamnb.kafka.internals.reader import FetchReader, TopicMetadata, all_partitions
from streamnb.kafka.offsets import Offsets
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
    """One pass of a loop: what a poll brought, and the output to commit in one transaction with its offsets."""

    fetched: list[Fetched] = field(default_factory=list)
    rewound: bool = False  # the positions were just set anew, so anything kept from earlier turns may be stale
    # Partitions whose committed offset is now behind one that this replica had committed.
    rolled_back: set[TopicPartition] = field(default_factory=set)
    outputs: list[tuple[str, int, Records]] = field(default_factory=list)
    after_commit: list[Callable[[], None]] = field(default_factory=list)

    def send(self, topic: str, records: Records, partition: int | None = None) -> None:
        """By default to the partition with the source's number, wrapping around, so that a key's order is kept."""
        if len(records):
            self.outputs.append((topic, records.partition if partition is None else partition, records))


class ResumeRequest(NamedTuple):
    """Asks where to go on in assigned partitions that have no committed offset."""

    partitions: list[TopicPartition]
    topic_tags: dict[str, str]  # the metadata that an offset in each topic is committed with; it names the topic's id
    group_has_offsets: Callable[[], bool]  # asks the brokers whether any other partition has one
    keep_alive: Callable[[], object]  # call it often during a long search, to stay in the group


class Subscription(NamedTuple):
    topics: Collection[str]
    latest: Collection[str] = ()  # the topics to read from their end when the group is new to them
    lossless: Collection[str] = ()  # the topics in which a gap is an error, and not just a warning
    resume: Callable[[ResumeRequest], Offsets] | None = None  # a partition that it leaves out is taken to be new


class Group:
    def __init__(self, kafka: KafkaSettings, lifecycle: Lifecycle, replica: str, subscription: Subscription) -> None:
        self.member: ConsumerGroupMetadata | None = None  # the generation that the positions belong to
        self.positions: Offsets = {}
        self._kafka, self._lifecycle, self._replica, self._subscription = kafka, lifecycle, replica, subscription
        self._uncommitted: Offsets = {}
        self._committed_here: Offsets = {}  # by this replica
        self._metadata: dict[str, TopicMetadata] = {}
        # For a committed offset that a truncated log no longer reaches, the offset to read from instead.
        self._truncated: dict[tuple[TopicPartition, int], int] = {}
        self._latest, self._joined, self._held_since = set(subscription.latest), False, math.inf
        self._consumer = retry_brokers(
            lifecycle, lambda: clients.consumer(kafka, group_id=kafka.group, group_instance_id=replica)
        )
        self._consumer.subscribe(list(subscription.topics))
        self._reader = FetchReader(self._consumer, subscription.topics, lifecycle.wake_up)
        self._membership = Membership(self._consumer, lifecycle.wake_up)

    @property
    def uncommitted(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """Each offset is tagged with its topic's id, since it means nothing in a later topic of the same name."""
        return {p: OffsetAndMetadata(at, self._topic_tag(p.topic), -1) for p, at in self._uncommitted.items()}

    @property
    def outage(self) -> str | None:
        return self._reader.outage

    @property
    def offsets_held_for(self) -> float:
        """The seconds for which an unfinished transaction has kept this replica from reading the group's offsets."""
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
                self._check_truncation(error)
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
        """Leave this turn's records from `offset` on uncommitted, and fetch them again."""
        self._advance(partition, offset)
        self._consumer.seek(partition, offset)

    def resume(self, partition: TopicPartition) -> None:
        if partition in self._consumer.paused():
            self._consumer.seek(partition, self.positions[partition])
            self._consumer.resume(partition)

    def note_commit(self) -> None:
        self._truncated = {(p, at): end for (p, at), end in self._truncated.items() if p not in self._uncommitted}
        self._committed_here |= self._uncommitted
        self._uncommitted.clear()

    def rewind(self) -> None:
        """Forget the positions. The next poll seeks every partition to its committed offset."""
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
            call_with_timeout(self._lifecycle, self._remove_previous_instance)
            self._joined = True
        member = self._membership.poll()
        if member is None or member != self.member:
            self.rewind()
            if member is None or not self._on_assign(member):
                return Turn()
            rolled_back = {p for p, at in self.positions.items() if at < self._committed_here.pop(p, 0)}
            return Turn(rewound=True, rolled_back=rolled_back)
        fetched = self._reader.take()
        for part in fetched:
            self._advance(TopicPartition(part.records.topic, part.records.partition), part.next_offset)
        return Turn(fetched)

    def _remove_previous_instance(self) -> None:
        """A static member that simply rejoined would keep its old assignment, and miss any topic added since."""
        with clients.admin(self._kafka) as admin:
            if apis.offers(admin, "LeaveGroup", 3):
                admin.remove_group_members(self._kafka.group, [MemberToRemove(group_instance_id=self._replica)])

    def _on_assign(self, member: ConsumerGroupMetadata) -> bool:
        """Seek each assigned partition to where the group left off. False if that is not known yet."""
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
            if offsets.get(partition, -1) < start or any(partition == truncated for truncated, _ in self._truncated):
                self._uncommitted[partition] = self.positions[partition]
            self._consumer.seek(partition, self.positions[partition])
        self.member = member
        self._lifecycle.wake_up.set()
        log.info("Reading partitions", offsets={partition_name(p): at for p, at in self.positions.items()})
        return True

    def _resumed(self, partitions: list[TopicPartition]) -> Offsets:
        if not (partitions and self._subscription.resume):
            return {}
        tags, every = {topic: self._topic_tag(topic) for topic in self._metadata}, all_partitions(self._metadata)
        request = ResumeRequest(partitions, tags, lambda: bool(self._committed(every)), self._membership.poll)
        return self._subscription.resume(request)

    def _begin_at_the_end(self, topic: str, owned: list[TopicPartition]) -> bool:
        """A new group starts at the ends, but a new partition at its beginning. So that the two can be told apart,
        the owner of partition 0 commits every end at once. For the others, this is false until it has."""
        partitions = [TopicPartition(topic, number) for number in range(self._metadata[topic].partitions)]
        if partitions[0] not in owned:
            return bool(self._committed(partitions[:1]))
        if not (self._committed(partitions[:1]) or self._committed(partitions)):
            self._uncommitted |= call_with_timeout(self._lifecycle, lambda: self._consumer.end_offsets(partitions))
        return True

    def _committed(self, partitions: list[TopicPartition]) -> Offsets:
        """Leaves out any offset that was committed in an earlier topic of the same name."""
        found = call_with_timeout(self._lifecycle, lambda: self._membership.committed(partitions)) if partitions else {}
        return {
            partition: self._truncated.get((partition, at.offset), at.offset)
            for partition, at in found.items()
            if not at.metadata.startswith("topic ") or at.metadata == self._topic_tag(partition.topic)
        }

    def _check_truncation(self, error: Any) -> None:
        """A log that has lost its tail may end before the committed offset, so seeking there would only fail again."""
        diverged = getattr(error, "divergent_offsets", {})
        partitions = list(diverged or error.args[0])
        ends = retry_brokers(self._lifecycle, lambda: self._consumer.end_offsets(partitions))
        ends |= {partition: at.offset for partition, at in diverged.items() if at}
        for partition, offset in retry_brokers(self._lifecycle, lambda: self._committed(partitions)).items():
            if offset > ends[partition]:
                where, end = partition_name(partition), ends[partition]
                self._gap(partition, f"{where} has lost its offsets from {end} on, but {offset} is committed.")
                self._truncated[partition, offset] = ends[partition]

    def _gap(self, partition: TopicPartition, problem: str) -> None:
        gap = Gap(problem, "Start again with --accept-gap to go on with the events that remain.")
        gap.raise_unless(accepted=partition.topic not in self._subscription.lossless)

    def _advance(self, partition: TopicPartition, offset: int) -> None:
        if offset != self.positions[partition]:
            self.positions[partition] = self._uncommitted[partition] = offset

    def _topic_tag(self, topic: str) -> str:
        return f"topic {id}" if (id := self._metadata[topic].id) else ""
