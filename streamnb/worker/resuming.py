"""Works out what a deployment has done before, when Kafka no longer says.

Kafka forgets the offsets of a group that has been idle for a week. Two things outlast them: the copy in the snapshot
store, which may be a minute behind, and the answers themselves, each of which names its event.
"""

from collections.abc import Callable, Collection, Mapping

import structlog
from kafka import TopicPartition

from streamnb.kafka.errors import Gap
from streamnb.kafka.topics import partition_name
from streamnb.kafka.waiting import call_with_timeout
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings
from streamnb.snapshots.offsets import SavedOffsets, load_offsets
from streamnb.snapshots.stores.folder import Store, StoreUnavailable
from streamnb.worker.answer_log import AnswerLog, CommittedAnswer

SKEW_MS = 2000  # by which an event's timestamp may be later than its answer's

log = structlog.get_logger()


class Resumer:
    def __init__(self, kafka: KafkaSettings, lifecycle: Lifecycle, store: Store, *, accept_gap: bool) -> None:
        self._kafka, self._lifecycle, self._store, self._accept_gap = kafka, lifecycle, store, accept_gap
        self.reported: dict[TopicPartition, int] = {}  # of resumed partitions: the offset after the last dead letter

    def has_run(self) -> bool:
        """Whether a group that has no committed offsets is an old one."""
        if load_offsets(self._store):
            return True
        with AnswerLog(self._kafka, self._lifecycle) as topics:
            return self._has_answered(topics)

    def require_labels_behind_the_last_answers(self) -> None:
        """For a deployment that has lost its snapshots. Its model may have come from files, or from other topics."""
        kafka = self._kafka
        with AnswerLog(kafka, self._lifecycle) as topics:
            retained = sum(len(topics.retained[partition]) for partition in topics.partitions(*kafka.labelled))
            answers = topics.last_answers(kafka.predictions, topics.partitions(*kafka.unlabelled), {})
            learned = next((answer.learned for _, answer in answers), 0)
        if learned > retained:
            self._gap(
                f"There is no snapshot in {self._store.location}, but the last predictions came from a model of "
                f"{learned:,} events, and the labelled topics hold only {retained:,}.",
                "Restore the snapshots or correct [snapshots] location, or run `streamnb run --accept-gap`.",
            )

    def offsets(
        self,
        partitions: Collection[TopicPartition],
        topic_marks: Mapping[str, str],
        group_is_known: Callable[[], bool],
        keep_alive: Callable[[], object],
    ) -> dict[TopicPartition, int]:
        """Where to go on in partitions that have no committed offset. Those of a topic that is new are left out."""
        saved = self._lifecycle.retry(
            "the snapshot store",
            lambda: call_with_timeout(self._lifecycle, lambda: load_offsets(self._store)),
            lambda error: isinstance(error, StoreUnavailable),
        )
        for partition in partitions:
            self.reported.pop(partition, None)
        with AnswerLog(self._kafka, self._lifecycle, keep_alive) as topics:
            offsets, floors = _from_saved(saved, partitions, topic_marks, topics)
            since = saved.output_ends if saved else {}
            unsure = [p for p in partitions if p not in offsets and topics.retained[p].stop > floors.get(p, 0)]
            to_predict = [p for p in unsure if p.topic in self._kafka.unlabelled]
            predicted = self._after_last_answers(topics, self._kafka.predictions, to_predict, floors, since)
            offsets |= floors | {p: max(offset, floors.get(p, 0)) for p, offset in predicted.items()}

            # With no saved offset and no prediction, a partition is new, unless the whole group was forgotten.
            untraced = [p for p in partitions if p not in offsets and (not saved or p.topic in saved.committed)]
            if not untraced or group_is_known() or not (saved or self._has_answered(topics)):
                untraced = []
            doubt = None if saved and saved.is_final else self._why_predictions_may_be_missing(topics, since)
            for partition in to_predict:
                is_unclear = partition in floors and partition not in predicted
                if doubt and is_unclear and (floors[partition] or not group_is_known()):  # else it was just added
                    self._unknown_offset(partition, doubt)
            offsets |= {partition: self._first_unanswered(topics, partition, doubt) for partition in untraced}

            resumed = [partition for partition in unsure if partition in offsets]
            self.reported |= self._after_last_answers(topics, self._kafka.dead_letters, resumed, floors, since)
        # Deployments may share a dead-letter topic, so a dead letter does not show that earlier events were predicted.
        for partition in resumed:
            if partition.topic not in self._kafka.unlabelled:
                offsets[partition] = max(offsets[partition], self.reported.get(partition, 0))
        if offsets:
            log.info("Resuming partitions that have no committed offset", partitions=len(offsets))
        return offsets

    def _has_answered(self, topics: AnswerLog) -> bool:
        """A predictions topic whose records have all expired was most likely this deployment's."""
        answers = topics.last_answers(self._kafka.predictions, topics.partitions(*self._kafka.unlabelled), {})
        return any(answers) or topics.has_expired_whole(self._kafka.predictions)

    def _first_unanswered(self, topics: AnswerLog, partition: TopicPartition, doubt: str | None) -> int:
        """For a partition of which there is no trace."""
        retained, from_the_end = topics.retained[partition], self._kafka.start == "latest"
        if partition.topic not in self._kafka.unlabelled:
            return retained.start
        if retained and (doubt or from_the_end):
            self._unknown_offset(partition, doubt or "it has no prediction, and the group began at its end")
        return retained.stop if from_the_end else retained.start

    def _after_last_answers(
        self,
        topics: AnswerLog,
        output: str,
        sources: Collection[TopicPartition],
        floors: Collection[TopicPartition],
        since: Mapping[str, Mapping[int, int]],
    ) -> dict[TopicPartition, int]:
        """A source that has a saved offset is known to be the same topic, and needs only the answers since then."""
        later = topics.last_answers(output, [p for p in sources if p in floors], since.get(output, {}))
        found = {source: answer.source_offset + 1 for source, answer in later}
        for source, answer in list(topics.last_answers(output, [p for p in sources if p not in floors], {})):
            is_same = self._is_of_this_topic(topics, source, answer)
            found[source] = answer.source_offset + 1 if is_same else topics.retained[source].start
        return found

    def _is_of_this_topic(self, topics: AnswerLog, source: TopicPartition, answer: CommittedAnswer) -> bool:
        """Kafka also drops the offsets of a topic that is deleted. Answers to it say nothing of one made again."""
        if answer.source_offset >= topics.retained[source].stop:
            return False
        event = topics.event_at(source, answer.source_offset)
        if event is None:
            return True
        if answer.key is not None and answer.key != event.keys[0]:
            return False
        if event.timestamps[0] <= answer.timestamp + SKEW_MS:
            return True
        self._unknown_offset(source, "its last answer is older than its event, as if the topic was created again")
        return False

    def _why_predictions_may_be_missing(self, topics: AnswerLog, since: Mapping[str, Mapping[int, int]]) -> str | None:
        """Why a prediction past these offsets might not be found."""
        name = self._kafka.predictions
        for partition in topics.partitions(name):
            retained, first = topics.retained[partition], since.get(name, {}).get(partition.partition, 0)
            if not retained.start <= first <= retained.stop:
                return f"the predictions in {name} have expired"
            if name not in topics.readable and retained.stop > first:
                return f"this user may not Read {name}"
        return None

    def _unknown_offset(self, partition: TopicPartition, reason: str) -> None:
        self._gap(
            f"The group has no offset for {partition_name(partition)}, and nothing shows how far it was answered: "
            f"{reason}.",
            "Set the offsets with kafka-consumer-groups.sh --reset-offsets, or run `streamnb run --accept-gap`, "
            "which may answer some events again or pass some over.",
        )

    def _gap(self, problem: str, remedy: str) -> None:
        if not self._accept_gap:
            raise Gap(problem, remedy)
        log.warning("Going on after a gap", gap=problem)


def _from_saved(
    saved: SavedOffsets | None,
    partitions: Collection[TopicPartition],
    topic_marks: Mapping[str, str],
    topics: AnswerLog,
) -> tuple[dict[TopicPartition, int], dict[TopicPartition, int]]:
    """The starts of the partitions whose topic was created again, and the least offsets of the others."""
    starts, floors = {}, {}
    for partition in partitions:
        committed = saved.committed.get(partition.topic, {}) if saved else {}
        marks, mark = {at.metadata for at in committed.values()} - {""}, topic_marks[partition.topic]
        if mark in marks:
            at = committed.get(partition.partition)  # None for a partition that was added since
            floors[partition] = at.offset if at else 0
        elif marks and mark:
            starts[partition] = topics.retained[partition].start
    return starts, floors
