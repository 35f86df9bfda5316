"""Finds where the group left off in partitions that have no committed offset.

A saved offset is a lower bound, and a later prediction moves it on. A partition with neither is new, unless Kafka has
forgotten the whole group. Where predictions that would settle the matter may have expired, there is a gap.
"""

from collections.abc import Collection, Iterable

from kafka import TopicPartition

from streamnb.kafka.errors import Gap
from streamnb.kafka.group import ResumeRequest
from streamnb.kafka.offsets import Offsets
from streamnb.kafka.topics import partition_name
from streamnb.settings.kafka import KafkaSettings
from streamnb.snapshots.offsets import SavedOffsets
from streamnb.worker.answer_log import AnswerLog, CommittedAnswer

CLOCK_SKEW_MS = 2000  # by which an event's timestamp may be later than its answer's

LastAnswers = dict[TopicPartition, dict[str, CommittedAnswer]]  # each source's last answer in each topic that has one


class OffsetSearch:
    def __init__(
        self,
        kafka: KafkaSettings,
        request: ResumeRequest,
        saved: SavedOffsets | None,
        answers: AnswerLog,
        *,
        accept_gap: bool,
    ) -> None:
        self._kafka, self._request, self._saved, self._answers = kafka, request, saved, answers
        self._accept_gap = accept_gap
        self._recreated, self._lower_bounds = self._read_saved_offsets()
        self._doubts = self._find_doubts()

    def run(self) -> tuple[Offsets, Offsets]:
        """The offsets to go on from, and the offset after each partition's last dead letter."""
        kafka, partitions = self._kafka, self._request.partitions
        offsets = self._recreated | self._lower_bounds
        with_records = [p for p in partitions if p not in self._recreated and self._has_later_records(p)]

        unlabelled = [p for p in with_records if p.topic in kafka.unlabelled]
        predicted = self._last_answers(kafka.prediction_topics, unlabelled)
        offsets |= {p: max(offset, offsets.get(p, 0)) for p, offset in self._offsets_after(predicted).items()}

        forgotten = self._forgotten([p for p in partitions if p not in offsets])
        self._check_nothing_is_missing({p: offsets[p] for p in unlabelled if p in offsets}, predicted)
        offsets |= {p: self._first_unanswered(p) for p in forgotten}

        # Deployments may share a dead-letter topic, so a dead letter does not show that earlier events were predicted.
        reported = self._offsets_after(
            self._last_answers([kafka.dead_letters], [p for p in with_records if p in offsets])
        )
        offsets |= {p: max(offset, offsets[p]) for p, offset in reported.items() if p.topic not in kafka.unlabelled}
        return offsets, reported

    def _read_saved_offsets(self) -> tuple[Offsets, Offsets]:
        """The starts of the partitions whose topic has been created again since, and the saved offsets of the rest."""
        recreated, lower_bounds = {}, {}
        for partition in self._request.partitions:
            committed = self._saved.committed.get(partition.topic, {}) if self._saved else {}
            saved_tags = {at.metadata for at in committed.values()} - {""}
            if (tag := self._request.topic_tags[partition.topic]) in saved_tags:
                at = committed.get(partition.partition)  # None for a partition that was added since
                lower_bounds[partition] = at.offset if at else 0
            elif saved_tags and tag:
                recreated[partition] = self._answers.retained[partition].start
        return recreated, lower_bounds

    def _find_doubts(self) -> dict[str, str]:
        """By topic, why a prediction that was made after the offsets were saved might not be found there."""
        if self._saved and self._saved.is_final:
            return {}
        doubts = {name: why for name in self._kafka.prediction_topics if (why := self._why_incomplete(name))}
        dropped = [name for name in self._saved.output_ends if name not in self._kafka.outputs] if self._saved else []
        return doubts | {name: f"answers went to {name}, which the settings no longer name" for name in dropped}

    def _why_incomplete(self, name: str) -> str | None:
        for partition in self._answers.partitions(name):
            retained, first = self._answers.retained[partition], self._saved_ends(name).get(partition.partition, 0)
            if not retained.start <= first <= retained.stop:
                return f"the predictions in {name} have expired"
            if name not in self._answers.readable and retained.stop > first:
                return f"this user may not Read {name}"
        return None

    def _saved_ends(self, output: str) -> dict[int, int]:
        return self._saved.output_ends.get(output, {}) if self._saved else {}

    def _has_later_records(self, partition: TopicPartition) -> bool:
        return self._answers.retained[partition].stop > self._lower_bounds.get(partition, 0)

    def _last_answers(self, outputs: Collection[str], sources: Collection[TopicPartition]) -> LastAnswers:
        """A source that has a saved offset needs only the answers since then."""
        with_saved = [p for p in sources if p in self._lower_bounds]
        without_saved = [p for p in sources if p not in self._lower_bounds]
        found: LastAnswers = {}
        for output in outputs:
            for group, since in ((with_saved, self._saved_ends(output)), (without_saved, {})):
                for source, answer in self._answers.last_answers(output, group, since):
                    found.setdefault(source, {})[output] = answer
        return found

    def _offsets_after(self, last_answers: LastAnswers) -> Offsets:
        return {source: self._offset_after(source, by_topic.values()) for source, by_topic in last_answers.items()}

    def _offset_after(self, source: TopicPartition, answers: Iterable[CommittedAnswer]) -> int:
        """A source that has a saved offset is known to be the same topic."""
        for answer in sorted(answers, key=lambda answer: answer.source_offset, reverse=True):
            if source in self._lower_bounds or self._is_of_this_topic(source, answer):
                return answer.source_offset + 1
        return self._answers.retained[source].start

    def _is_of_this_topic(self, source: TopicPartition, answer: CommittedAnswer) -> bool:
        """Kafka also drops the offsets of a topic that is deleted. Answers to it say nothing of one created again."""
        if answer.source_offset >= self._answers.retained[source].stop:
            return False
        event = self._answers.event_at(source, answer.source_offset)
        if event is None:
            return True
        if answer.key is not None and answer.key != event.keys[0]:
            return False
        if event.timestamps[0] <= answer.timestamp + CLOCK_SKEW_MS:
            return True
        self._gap(source, "its last answer is older than its event, as if the topic was created again")
        return False

    def _forgotten(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        """Of partitions with no saved offset and no prediction, those that an expired group may have read."""
        saved = self._saved
        candidates = [p for p in partitions if not saved or p.topic in saved.committed]
        if candidates and not self._request.group_has_offsets() and (saved or self._answers.has_predicted()):
            return candidates
        return []

    def _check_nothing_is_missing(self, offsets: Offsets, predicted: LastAnswers) -> None:
        """Finding no later prediction proves nothing if some may be missing.

        A topic loses its oldest records first, so an answer in it settles the doubt about that topic, but no other.
        """
        for partition, offset in offsets.items():
            unsettled = [why for name, why in self._doubts.items() if name not in predicted.get(partition, ())]
            if unsettled and offset < self._answers.retained[partition].stop:
                is_newly_added = not offset and self._request.group_has_offsets()
                if not is_newly_added:
                    self._gap(partition, unsettled[0])

    def _first_unanswered(self, partition: TopicPartition) -> int:
        """For a partition of which there is no trace."""
        retained, from_the_end = self._answers.retained[partition], self._kafka.start == "latest"
        if partition.topic not in self._kafka.unlabelled:
            return retained.start
        if retained and (self._doubts or from_the_end):
            reason = next(iter(self._doubts.values()), "it has no prediction, and the group began at its end")
            self._gap(partition, reason)
        return retained.stop if from_the_end else retained.start

    def _gap(self, partition: TopicPartition, reason: str) -> None:
        Gap(
            f"The group has no offset for {partition_name(partition)}, and nothing shows how far it was answered: "
            f"{reason}.",
            "Set the offsets with kafka-consumer-groups.sh --reset-offsets, or run `streamnb run --accept-gap`, "
            "which may answer some events again or pass some over.",
        ).raise_unless(accepted=self._accept_gap)
