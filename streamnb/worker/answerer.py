"""Fills a turn with what the owner of a partition must write: a prediction or a dead letter for each event.

The group also shares out the labelled partitions, so that of all the replicas that meet a bad label, one reports it.
"""

from functools import partial

from streamnb.engine import ANSWER, ANSWER_MIXED, CHECK_LABELS
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.group import Group, Turn
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.outputs import OutputTopics
from streamnb.service.process import retry_registry
from streamnb.settings.kafka import KafkaSettings
from streamnb.worker.learner import Learner


class Answerer:
    def __init__(
        self, kafka: KafkaSettings, lifecycle: Lifecycle, learner: Learner, group: Group, outputs: OutputTopics
    ) -> None:
        self._kafka, self._lifecycle, self._group, self._outputs = kafka, lifecycle, group, outputs
        self._engine, self._labels = learner.engine, learner.labels

    @property
    def lag(self) -> int:
        return self._group.lag(self._kafka.unlabelled)

    def answer(self, turn: Turn) -> None:
        for fetched in turn.fetched:
            self._answer_fetch(turn, fetched)
        self._send_pending_dead_letters(turn)

    def _answer_fetch(self, turn: Turn, fetched: Fetched) -> None:
        records = fetched.records
        labelled, unlabelled = records.topic in self._kafka.labelled, records.topic in self._kafka.unlabelled
        task = ANSWER_MIXED if labelled and unlabelled else CHECK_LABELS if labelled else ANSWER
        done = retry_registry(self._lifecycle, partial(self._engine.process, records, task))
        self._outputs.send_predictions(turn, records, done)
        self._outputs.send_dead_letters(turn, *self._outputs.dead_letters(records, done.problems))
        for unreadable, problem in fetched.unreadable:
            self._outputs.reject(turn, unreadable, problem)
        if not labelled:  # the learner has counted what it skipped of a labelled topic
            self._lifecycle.stats.skipped += done.skipped

    def _send_pending_dead_letters(self, turn: Turn) -> None:
        """Report the bad labels that the learner met, so that the group need not fetch their partitions again.

        It does fetch one whose committed offset lies before what the pending dead letters cover.
        """
        pending = self._labels.pending_dead_letters
        pending.set_size_limit(self._outputs.max_dead_letter_bytes)
        for partition, position in list(self._group.positions.items()):
            if partition.topic in self._kafka.unlabelled:
                continue
            if pending.cover(partition, position):
                for letters, problems in pending.since(partition, position):
                    self._outputs.send_dead_letters(turn, letters, problems)
                self._group.pause(partition, self._labels.offset(partition))
            else:
                self._group.resume(partition)
