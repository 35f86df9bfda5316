"""Keeps the model and the offsets that it has learned in step, so that a snapshot never holds one without the other."""

from functools import partial

from streamnb.engine import LEARN, LEARN_MIXED, Engine
from streamnb.kafka.batches.decode import Fetched
from streamnb.model.batch import Ask
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.outputs import OutputTopics
from streamnb.service.process import retry_registry
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
from streamnb.snapshots.checkpointer import Checkpointer
from streamnb.snapshots.recovery import Restored
from streamnb.worker.label_consumer import LabelConsumer


class Learner:
    """Between calls to `learn`, even one cut short by a stop, the model holds just what `labels.progress` covers."""

    def __init__(
        self, settings: Settings, lifecycle: Lifecycle, restored: Restored, labels: LabelConsumer, outputs: OutputTopics
    ) -> None:
        self.engine, self.labels = Engine(settings, restored.model, labels.progress.latest_times), labels
        self._lifecycle, self._generation, self._outputs = lifecycle, restored.generation, outputs
        self._unlabelled = required(settings.kafka).unlabelled

    def learn(self) -> None:
        """Learn each fetch that has arrived, and advance its partition's offset."""
        self.labels.consume(self._learn_fetch)

    def offer_snapshot(self, checkpointer: Checkpointer, *, final: bool = False) -> None:
        if self.labels.validated:
            checkpointer.offer(self.engine.model, self.labels.progress, final=final)

    def _learn_fetch(self, fetched: Fetched) -> None:
        records = self._generation.unskipped(fetched.records, self.labels.progress)
        mixed, pending = records.topic in self._unlabelled, self.labels.pending_dead_letters
        pending.set_size_limit(self._outputs.max_dead_letter_bytes)
        task = LEARN_MIXED if mixed else LEARN
        if self._is_early_in_a_backlog(len(records)):
            task = task._replace(ask=Ask.NONE)
        done = retry_registry(self._lifecycle, partial(self.engine.process, records, task))
        self._lifecycle.stats.learned += done.learned + done.repeated
        self._lifecycle.stats.skipped += done.skipped
        if not mixed:  # the owner of a mixed partition reads all of it anyway, and reports its bad events then
            pending.add(*self._outputs.dead_letters(records, done.problems))
            for unreadable, problem in fetched.unreadable:
                pending.add(*self._outputs.dead_letters_for(unreadable, problem))

    def _is_early_in_a_backlog(self, records: int) -> bool:
        """Quality is estimated on a backlog's last third. Sooner, it would cost refits of a model soon outgrown."""
        return 2 * (self.labels.lag - records) > self.engine.model.learned + records and not self.labels.caught_up
