"""Reads every partition of the labelled topics, from where the model's counts end, and refuses any gap."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing
from copy import deepcopy

import structlog
from kafka import OffsetAndMetadata, TopicPartition, errors

from streamnb.kafka import clients
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.errors import Gap, is_retriable
from streamnb.kafka.internals.reader import FetchReader, TopicMetadata, all_partitions
from streamnb.kafka.offsets import Offsets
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
        with closing(LabelConsumer(only, lifecycle, progress, whole_history=whole_history, accept_gap=False)) as labels:
            while not labels.caught_up:
                labels.consume(lambda fetched: None)
                lifecycle.wait_for_work()
                lifecycle.check_stop()


class LabelConsumer:
    """It belongs to no group and commits nothing: its offsets are in `progress`, which is stored with the model.

    With `whole_history`, a topic that the progress does not name must still hold its first offset. Otherwise it is
    read from `progress.since`, or from whatever is retained. One call of `consume` hands over at most `max_records`.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        lifecycle: Lifecycle,
        progress: Progress,
        *,
        whole_history: bool,
        accept_gap: bool,
        max_records: int | None = None,
    ) -> None:
        self.progress, self.pending_dead_letters = deepcopy(progress), PendingDeadLetters()
        self.caught_up = False  # once true, it stays so
        self._lifecycle, self._whole_history, self._accept_gap = lifecycle, whole_history, accept_gap
        self._consumer = retry_brokers(lifecycle, lambda: clients.consumer(kafka))
        self._reader = FetchReader(self._consumer, kafka.labelled, lifecycle.wake_up)
        self._metadata: dict[str, TopicMetadata] | None = None
        self._partitions: list[TopicPartition] = []
        self._catch_up_to: Offsets = {}
        self._max_records, self._waiting = max_records, deque[Fetched]()

    @property
    def validated(self) -> bool:
        """Whether the progress has been checked against the log. Until then it must not be stored."""
        return self._metadata is not None

    @property
    def lag(self) -> int:
        return sum(max(end - self.offset(partition), 0) for partition, end in self._reader.ends.items())

    @property
    def outage(self) -> str | None:
        return self._reader.outage

    def offset(self, partition: TopicPartition) -> int:
        return self.progress.offset(*partition)

    def consume(self, handle: Callable[[Fetched], None]) -> None:
        """Hand over each fetch that has arrived. Its offset advances when `handle` returns, and not if it raises."""
        for fetched in self._take():
            if fetched.compacted:
                self._check_compaction(fetched)
            handle(fetched)
            self.progress.offsets[fetched.records.topic][fetched.records.partition] = fetched.next_offset
        if self.validated and not self.caught_up:
            # Each partition's end counts as it was first seen, or a flood of labels could keep it out of reach.
            self._catch_up_to = self._reader.ends | self._catch_up_to
            self.caught_up = self._has_reached(self._catch_up_to)

    def refresh_topics(self) -> bool:
        """Take in any change to the topics, and validate the progress against it. False until they are all known."""
        metadata = self._reader.metadata()
        if metadata is not None and metadata != self._metadata:
            self._validate_and_seek(metadata)
        return metadata is not None

    def close(self) -> None:
        close_client(self._lifecycle, self._consumer.close)

    def _has_reached(self, ends: Offsets) -> bool:
        return all(partition in ends and self.offset(partition) >= ends[partition] for partition in self._partitions)

    def _take(self) -> list[Fetched]:
        if not self.refresh_topics():
            return []
        metadata = self._metadata or {}
        try:
            return self._reader.take() if self._max_records is None else self._take_some(self._max_records)
        except errors.OffsetOutOfRangeError as error:
            self._validate_and_seek(metadata, truncated=dict.fromkeys(error.args[0]))
        except errors.LogTruncationError as error:
            self._validate_and_seek(metadata, truncated=error.divergent_offsets)
        except errors.KafkaError as error:
            if not is_retriable(error):
                raise
            self._lifecycle.mark_unready("the brokers", error)
            self._validate_and_seek(metadata)
        return []

    def _take_some(self, count: int) -> list[Fetched]:
        if not self._waiting:
            self._waiting.extend(self._reader.take())
        taken = []
        while self._waiting and count > 0:
            fetched = self._waiting.popleft()
            if len(fetched.records) > count:
                fetched, rest = fetched.split(count)
                self._waiting.appendleft(rest)
            taken.append(fetched)
            count -= len(fetched.records)
        if self._waiting:
            self._lifecycle.wake_up.set()
        return taken

    def _validate_and_seek(
        self,
        metadata: dict[str, TopicMetadata],
        truncated: Mapping[TopicPartition, OffsetAndMetadata | None] | None = None,
    ) -> None:
        """Seek every partition to where the counts end, having checked that the log goes on from there.

        `truncated` has the partitions whose log may have lost its tail, each with the offset where it did, if known.
        """
        self._metadata = None
        self._waiting.clear()
        partitions = all_partitions(metadata)
        starts = retry_brokers(self._lifecycle, lambda: self._starts(partitions))
        for topic, about in metadata.items():
            self._check_topic(topic, about, {p: start for p, start in starts.items() if p.topic == topic})
        for partition in partitions:
            where, offset = partition_name(partition), self.offset(partition)
            if offset < starts[partition]:
                self._gap(f"Offsets {offset} to {starts[partition] - 1} of {where} are gone, and no snapshot has them.")
                offset = starts[partition]
            elif truncated and partition in truncated:
                offset = self._offset_after_truncation(partition, truncated[partition])
            if offset != self.offset(partition) or partition not in self._partitions:
                self.pending_dead_letters.begin(partition, offset)
            self.progress.offsets[partition.topic][partition.partition] = offset
        self._partitions = partitions
        if partitions:
            self._consumer.assign(partitions)
        for partition in partitions:
            self._consumer.seek(partition, self.offset(partition))
        self._metadata = metadata

    def _starts(self, partitions: list[TopicPartition]) -> Offsets:
        self._reader.metadata()  # raises if a topic has gone, or this would be asked for ever
        return dict(self._consumer.beginning_offsets(partitions))

    def _check_topic(self, topic: str, metadata: TopicMetadata, starts: Offsets) -> None:
        """Give a topic its first offsets if it is new to the model, or has been deleted and created again."""
        known_id, offsets = self.progress.topic_ids.get(topic), self.progress.offsets
        # Without topic ids, fewer partitions is the only sign of a new topic. With them, it only means stale metadata.
        has_shrunk = len(offsets.get(topic, ())) > metadata.partitions
        was_recreated = metadata.id != known_id if metadata.id and known_id else has_shrunk
        if was_recreated:
            self._gap(f"The topic {topic} is not the one that the model has been counting: it was created again.")
            offsets[topic] = {partition.partition: start for partition, start in starts.items()}
            self._accept_compaction(list(starts))
            self._partitions = [partition for partition in self._partitions if partition.topic != topic]
            self._reader.ends.clear()
            self._catch_up_to.clear()
        elif topic not in offsets:
            if self.progress.since is not None:
                starts = self._offsets_at(self.progress.since, starts)
            offsets[topic] = {p.partition: 0 if self._whole_history else start for p, start in starts.items()}
            if not self._whole_history:
                self._accept_compaction(list(starts))
        if metadata.id:
            self.progress.topic_ids[topic] = metadata.id

    def _check_compaction(self, fetched: Fetched) -> None:
        """Removed records are a gap, since a replica that read this partition sooner has learned them."""
        partition = TopicPartition(fetched.records.topic, fetched.records.partition)
        first = self.offset(partition)
        if first >= self.progress.first_ends.get(partition.topic, {}).get(partition.partition, 0):
            self._gap(
                f"Compaction has removed {fetched.compacted:,} of the offsets {first} to {fetched.next_offset - 1} of "
                f"{partition_name(partition)}, and no snapshot has them."
            )
            self._accept_compaction([partition])

    def _accept_compaction(self, partitions: list[TopicPartition]) -> None:
        """From now on, records that are missing below these partitions' present ends are no gap."""
        for (topic, number), end in self._ends(partitions).items():
            self.progress.first_ends.setdefault(topic, {})[number] = end

    def _offsets_at(self, since: float, starts: Offsets) -> Offsets:
        # The ends are asked for first, so that a record which arrives between the two requests is not skipped.
        ends = self._ends(list(starts))
        times = dict.fromkeys(starts, max(round(since * 1000), 0))
        found = retry_brokers(self._lifecycle, lambda: self._consumer.offsets_for_times(times))
        offsets = {p: min(found[p].offset, ends[p]) if found[p] else ends[p] for p in starts}
        if unsure := [partition_name(p) for p in starts if offsets[p] == starts[p] > 0]:
            log.warning("Nothing from before --until is retained, so later labels may be gone too", partitions=unsure)
        return offsets

    def _offset_after_truncation(self, partition: TopicPartition, divergence: OffsetAndMetadata | None) -> int:
        ends, counted = self._ends([partition]), self.offset(partition)
        end: int = divergence.offset if divergence else ends[partition]
        if end < counted:
            where = partition_name(partition)
            self._gap(f"{where} has lost its offsets from {end} on, but the model has counted up to {counted}.")
        return min(end, counted)

    def _ends(self, partitions: list[TopicPartition]) -> Offsets:
        return dict(retry_brokers(self._lifecycle, lambda: self._consumer.end_offsets(partitions)))

    def _gap(self, problem: str) -> None:
        if not self._accept_gap:
            raise Gap(
                problem,
                "Restore a snapshot that fits the topic, or run `streamnb run --accept-gap` to go on regardless.",
            )
        log.warning("Accepting a gap in the labelled events", gap=problem)
