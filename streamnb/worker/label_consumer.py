"""Reads every partition of the labelled topics, from where the model's counts end, and refuses any gap."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from typing import Any

import structlog
from kafka import TopicPartition, errors

from streamnb.kafka import clients
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.errors import Gap, is_retriable
from streamnb.kafka.internals.reader import FetchReader, TopicMetadata
from streamnb.kafka.topics import describe, partition_name
from streamnb.kafka.waiting import close_client, retry_brokers
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings
from streamnb.snapshots.progress import Generation, Progress
from streamnb.worker.pending_dead_letters import PendingDeadLetters

log = structlog.get_logger()


def needs_whole_history(progress: Progress, generation: Generation, *, first_start: bool = False) -> bool:
    """Only a first start, or a model whose history came from files, may begin with whatever the topics retain."""
    return not (first_start or progress.offsets or generation.replayed)


def read_compacted_topics(
    kafka: KafkaSettings, lifecycle: Lifecycle, progress: Progress, *, whole_history: bool
) -> None:
    """Raises the Gap that a worker would meet in them. Only reading them shows what compaction has removed."""

    def compacted() -> tuple[str, ...]:
        with clients.admin(kafka) as admin:
            return tuple(name for name, topic in describe(admin, kafka.labelled).items() if topic.is_compacted)

    if names := retry_brokers(lifecycle, compacted):
        only = kafka.model_copy(update={"labelled": names})
        with closing(
            LabelConsumer(only, lifecycle, progress, whole_history=whole_history, accept_gap=False)
        ) as label_consumer:
            while not label_consumer.caught_up:
                deque(label_consumer.poll(), maxlen=0)
                lifecycle.wait_for_work()
                lifecycle.check_stop()


class LabelConsumer:
    """`progress` covers exactly the fetches whose handling is over: the loop asked for the next, or ran out of them.

    With `whole_history`, a topic that the progress does not name must still hold its first offset. Otherwise it is
    read from `progress.since`, or from whatever is retained.
    """

    def __init__(
        self, kafka: KafkaSettings, lifecycle: Lifecycle, progress: Progress, *, whole_history: bool, accept_gap: bool
    ) -> None:
        self.progress, self.pending_dead_letters = deepcopy(progress), PendingDeadLetters()
        self._lifecycle, self._whole_history, self._accept_gap = lifecycle, whole_history, accept_gap
        self._consumer = retry_brokers(lifecycle, lambda: clients.consumer(kafka))
        self._reader = FetchReader(self._consumer, kafka.labelled, lifecycle.wake_up)
        self._metadata: dict[str, TopicMetadata] | None = None
        self._partitions: list[TopicPartition] = []
        self._goals: dict[TopicPartition, int] = {}
        self._caught_up = False

    @property
    def placed(self) -> bool:
        """Whether the progress has been checked against the log. Until then it must not be stored."""
        return self._metadata is not None

    @property
    def caught_up(self) -> bool:
        """Whether the ends that the partitions had at first have been reached. A flood of labels cannot move them."""
        if self.placed and not self._caught_up:
            self._goals = self._reader.ends | self._goals
            self._caught_up = all(p in self._goals and self.offset(p) >= self._goals[p] for p in self._partitions)
        return self._caught_up

    @property
    def lag(self) -> int:
        return sum(max(end - self.offset(partition), 0) for partition, end in self._reader.ends.items())

    @property
    def outage(self) -> str | None:
        return self._reader.outage

    def offset(self, partition: TopicPartition) -> int:
        return self.progress.offset(*partition)

    def place(self) -> bool:
        """Take in any change to the topics. False while they are not all known."""
        metadata = self._reader.metadata()
        if metadata is not None and metadata != self._metadata:
            self._place(metadata)
        return metadata is not None

    def poll(self) -> Iterator[Fetched]:
        for fetched in self._take():
            if fetched.compacted:
                self._check_compaction(fetched)
            yield fetched
            self.progress.offsets[fetched.records.topic][fetched.records.partition] = fetched.next_offset

    def close(self) -> None:
        close_client(self._lifecycle, self._consumer.close)

    def _take(self) -> list[Fetched]:
        if not self.place():
            return []
        metadata = self._metadata or {}
        try:
            return self._reader.take()
        except errors.OffsetOutOfRangeError as error:
            self._place(metadata, out_of_range=error.args[0])
        except errors.LogTruncationError as error:
            self._place(metadata, diverged=error.divergent_offsets)
        except errors.KafkaError as error:
            if not is_retriable(error):
                raise
            self._lifecycle.mark_unready("the brokers", error)
            self._place(metadata)
        return []

    def _place(self, metadata: dict[str, TopicMetadata], out_of_range: Any = (), diverged: Any = ()) -> None:
        """Seek every partition to where the counts end, having checked that the log goes on from there."""
        self._metadata = None
        partitions = [TopicPartition(topic, n) for topic, shape in metadata.items() for n in range(shape.partitions)]
        starts = retry_brokers(self._lifecycle, lambda: self._starts(partitions))
        for topic, shape in metadata.items():
            self._meet(topic, shape, {p: start for p, start in starts.items() if p.topic == topic})
        for partition in partitions:
            where, offset = partition_name(partition), self.offset(partition)
            if offset < starts[partition]:
                self._gap(f"Offsets {offset} to {starts[partition] - 1} of {where} are gone, and no snapshot has them.")
                offset = starts[partition]
            elif partition in diverged or partition in out_of_range:
                offset = self._lost_tail(partition, where, diverged and diverged.get(partition))
            if offset != self.offset(partition) or partition not in self._partitions:
                self.pending_dead_letters.begin(partition, offset)
            self.progress.offsets[partition.topic][partition.partition] = offset
        self._partitions = partitions
        if partitions:
            self._consumer.assign(partitions)
        for partition in partitions:
            self._consumer.seek(partition, self.offset(partition))
        self._metadata = metadata

    def _starts(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        self._reader.metadata()  # raises if a topic has gone, or this would be asked for ever
        return dict(self._consumer.beginning_offsets(partitions))

    def _meet(self, topic: str, shape: TopicMetadata, starts: dict[TopicPartition, int]) -> None:
        """Give a topic that is new to the model its first offsets."""
        known_id, offsets = self.progress.topic_ids.get(topic), self.progress.offsets
        # Without ids, having fewer partitions is the only sign. With them it means a broker whose news is late.
        has_shrunk = len(offsets.get(topic, ())) > shape.partitions
        is_another = shape.id != known_id if shape.id and known_id else has_shrunk
        if is_another:
            self._gap(f"The topic {topic} is not the one that the model has been counting: it was created again.")
            offsets[topic] = {partition.partition: start for partition, start in starts.items()}
            self._accept_compaction(list(starts))
            self._partitions = [partition for partition in self._partitions if partition.topic != topic]
            self._reader.ends.clear()
            self._goals.clear()
        elif topic not in offsets:
            if self.progress.since is not None:
                starts = self._offsets_at(self.progress.since, starts)
            offsets[topic] = {p.partition: 0 if self._whole_history else start for p, start in starts.items()}
            if not self._whole_history:
                self._accept_compaction(list(starts))
        if shape.id:
            self.progress.topic_ids[topic] = shape.id

    def _check_compaction(self, fetched: Fetched) -> None:
        """A replica that read this partition sooner has learned what compaction has since removed."""
        partition = TopicPartition(fetched.records.topic, fetched.records.partition)
        first = self.offset(partition)
        if first >= self.progress.first_ends.get(partition.topic, {}).get(partition.partition, 0):
            self._gap(
                f"Compaction has removed {fetched.compacted:,} of the offsets {first} to {fetched.next_offset - 1} of "
                f"{partition_name(partition)}, and no snapshot has them."
            )
            self._accept_compaction([partition])

    def _accept_compaction(self, partitions: list[TopicPartition]) -> None:
        """Take the partitions as they are now."""
        for (topic, number), end in retry_brokers(
            self._lifecycle, lambda: self._consumer.end_offsets(partitions)
        ).items():
            self.progress.first_ends.setdefault(topic, {})[number] = end

    def _offsets_at(self, since: float, starts: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
        # The ends come first, so that a record which arrives between the two questions is not passed over.
        ends = retry_brokers(self._lifecycle, lambda: self._consumer.end_offsets(list(starts)))
        times = dict.fromkeys(starts, max(round(since * 1000), 0))
        found = retry_brokers(self._lifecycle, lambda: self._consumer.offsets_for_times(times))
        offsets = {p: min(found[p].offset, ends[p]) if found[p] else ends[p] for p in starts}
        if unsure := [partition_name(p) for p in starts if offsets[p] == starts[p] > 0]:
            log.warning("Nothing from before --until is retained, so later labels may be gone too", partitions=unsure)
        return offsets

    def _lost_tail(self, partition: TopicPartition, where: str, divergence: Any) -> int:
        ends = retry_brokers(self._lifecycle, lambda: self._consumer.end_offsets([partition]))
        end = divergence.offset if divergence else ends[partition]
        if end >= self.offset(partition):
            return self.offset(partition)
        self._gap(
            f"{where} has lost its offsets from {end} on, but the model has counted up to {self.offset(partition)}."
        )
        return int(end)

    def _gap(self, problem: str) -> None:
        if not self._accept_gap:
            raise Gap(
                problem,
                "Restore a snapshot that fits the topic, or run `streamnb run --accept-gap` to go on regardless.",
            )
        log.warning("Accepting a gap in the labelled events", gap=problem)
