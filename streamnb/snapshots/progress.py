"""Where a model's counts came from: how far the labelled topics were read, and what was left out on purpose."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from streamnb.records import Records


@dataclass(frozen=True, slots=True)
class Progress:
    """How much of the labelled topics a model has counted.

    A partition with no offset is read from `since`, or else from its start.
    """

    offsets: dict[str, dict[int, int]] = field(default_factory=dict)  # by topic and partition: the next one to read
    topic_ids: dict[str, str] = field(default_factory=dict)  # a re-created topic has a new id
    since: float | None = None  # seconds since 1970, from `replay --until`
    latest_times: dict[str, dict[int, float]] = field(default_factory=dict)  # of labels, with a half-life by time
    # The ends that partitions had when they were first read. What compaction had removed by then is no gap.
    first_ends: dict[str, dict[int, int]] = field(default_factory=dict)

    def offset(self, topic: str, partition: int) -> int:
        return self.offsets.get(topic, {}).get(partition, 0)

    def counted_none_of(self, topics: Collection[str]) -> bool:
        """Whether there are topics on both sides, and none in common."""
        return bool(self.offsets and topics) and self.offsets.keys().isdisjoint(topics)

    def distance_from(self, earlier: "Progress") -> int:
        """How many offsets have been read since then."""
        return sum(
            max(offset - earlier.offset(topic, partition), 0)
            for topic, partitions in self.offsets.items()
            for partition, offset in partitions.items()
        )


@dataclass(frozen=True, slots=True)
class Skip:
    """Offsets `first` to `last`, both included, whose labels are not to be learned."""

    topic: str
    partition: int
    first: int
    last: int
    topic_id: str | None = None

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.first}-{self.last}"

    def applies_to(self, topic: str, progress: Progress) -> bool:
        """The same offsets of a re-created topic are other events."""
        current = progress.topic_ids.get(topic)
        return topic == self.topic and (not current or not self.topic_id or current == self.topic_id)

    def is_ahead_of(self, progress: Progress) -> bool:
        return not self.applies_to(self.topic, progress) or progress.offset(self.topic, self.partition) <= self.first


@dataclass(frozen=True, slots=True)
class Generation:
    """A series of snapshots, each of which continues the one before.

    A higher number outranks any progress in a lower one, so no replica can undo it.
    """

    number: int = 0
    opened_by: Literal["first start", "replay", "rollback", "rebuild"] = "first start"
    skipped: tuple[Skip, ...] = ()
    replayed: bool = False  # holds events from files, which cannot be recounted from the labelled topics
    rebuilt_for: str | None = None  # the settings under which `run --rebuild` has nothing left to do
    forgotten: tuple[int, ...] = ()  # the hashes of the tenants whose labels are not to be learned

    def unskipped(self, records: Records, progress: Progress) -> Records:
        """The records to learn from."""
        for skip in self.skipped:
            if skip.partition == records.partition and skip.applies_to(records.topic, progress):
                records = records.take((records.offsets < skip.first) | (records.offsets > skip.last))
        return records
