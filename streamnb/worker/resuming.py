"""Works out what a deployment has done before, when Kafka no longer says.

Kafka forgets the offsets of a group that has been idle for a week. Two things outlast them: the copy in the snapshot
store, which may be a minute behind, and the answers themselves, each of which names its event.
"""

from contextlib import closing

import structlog

from streamnb.kafka.errors import Gap
from streamnb.kafka.group import ResumeRequest
from streamnb.kafka.offsets import Offsets
from streamnb.kafka.waiting import call_with_timeout
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings
from streamnb.snapshots.offsets import load_offsets
from streamnb.snapshots.stores.store import Store, StoreUnavailable
from streamnb.worker.answer_log import AnswerLog
from streamnb.worker.offset_search import OffsetSearch

log = structlog.get_logger()


class Resumer:
    def __init__(self, kafka: KafkaSettings, lifecycle: Lifecycle, store: Store, *, accept_gap: bool) -> None:
        self._kafka, self._lifecycle, self._store, self._accept_gap = kafka, lifecycle, store, accept_gap
        self.reported: Offsets = {}  # for each resumed partition, the offset after its last dead letter

    def has_run(self) -> bool:
        """Whether a group that has no committed offsets is an old one."""
        if load_offsets(self._store):
            return True
        with closing(AnswerLog(self._kafka, self._lifecycle)) as answers:
            return answers.has_predicted()

    def require_labels_behind_the_last_answers(self) -> None:
        """For a deployment that has lost its snapshots. Its model may have come from files, or from other topics."""
        with closing(AnswerLog(self._kafka, self._lifecycle)) as answers:
            retained = sum(len(answers.retained[partition]) for partition in answers.partitions(*self._kafka.labelled))
            learned = next((prediction.learned for prediction in answers.last_predictions()), 0)
        if learned > retained:
            Gap(
                f"There is no snapshot in {self._store.location}, but the last predictions came from a model of "
                f"{learned:,} events, and the labelled topics hold only {retained:,}.",
                "Restore the snapshots or correct [snapshots] location, or run `streamnb run --accept-gap`.",
            ).raise_unless(accepted=self._accept_gap)

    def offsets(self, request: ResumeRequest) -> Offsets:
        """Where to go on in partitions that have no committed offset. Those that are simply new are left out."""
        saved = self._lifecycle.retry(
            "the snapshot store",
            lambda: call_with_timeout(self._lifecycle, lambda: load_offsets(self._store)),
            lambda error: isinstance(error, StoreUnavailable),
        )
        for partition in request.partitions:
            self.reported.pop(partition, None)
        with closing(AnswerLog(self._kafka, self._lifecycle, request.keep_alive)) as answers:
            offsets, reported = OffsetSearch(self._kafka, request, saved, answers, accept_gap=self._accept_gap).run()
        self.reported |= reported
        if offsets:
            log.info("Resuming partitions that have no committed offset", partitions=len(offsets))
        return offsets
