"""The worker's loop, for as long as one generation of the model lasts: learn, store, answer."""

from contextlib import ExitStack, suppress
from functools import partial

from streamnb.engine import Engine
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.group import Group, Turn
from streamnb.kafka.transactions.transactions import Transactions
from streamnb.runtime.lifecycle import Lifecycle, Stopped
from streamnb.service.outbox import Outbox, refusals
from streamnb.service.process import report_readiness, retry_registry
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.checkpointer import Checkpointer
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.recovery import Restored
from streamnb.worker.label_consumer import LabelConsumer, needs_whole_history
from streamnb.worker.offset_saver import OffsetSaver
from streamnb.worker.resuming import Resumer


class WorkerLoop(ExitStack):
    """A rollback ends a shift, so that the replica is out of the group while it catches up again."""

    def __init__(
        self,
        settings: Settings,
        lifecycle: Lifecycle,
        replica: str,
        restored: Restored,
        *,
        has_run: bool,
        accept_gap: bool,
    ) -> None:
        super().__init__()
        kafka = self._kafka = required(settings.kafka)
        self._lifecycle, self._generation = lifecycle, restored.generation
        self._labelled_only = set(kafka.labelled) - set(kafka.unlabelled)
        restored.model.watch_quality()
        first_start = restored.first_start and not has_run
        whole_history = needs_whole_history(restored.progress, restored.generation, first_start=first_start)
        latest = kafka.unlabelled if kafka.start == "latest" else ()
        with ExitStack() as opened:
            self._label_consumer = LabelConsumer(
                kafka, lifecycle, restored.progress, whole_history=whole_history, accept_gap=accept_gap
            )
            opened.callback(self._label_consumer.close)
            self._engine = Engine(settings, restored.model, self._label_consumer.progress.latest_times)
            lossless = () if accept_gap else kafka.unlabelled
            resumer = self._resumer = Resumer(kafka, lifecycle, Catalog.of(settings).store, accept_gap=accept_gap)
            self._group = Group(
                kafka, lifecycle, replica, kafka.inputs, latest=latest, lossless=lossless, resume=resumer.offsets
            )
            opened.callback(self._group.close)
            self._transactions = Transactions(kafka, lifecycle, replica, self._group, kafka.outputs)
            opened.callback(self._transactions.close)
            self.push(opened.pop_all())

    @property
    def progress(self) -> Progress:
        return self._label_consumer.progress

    def work(self, checkpointer: Checkpointer, saver: OffsetSaver) -> Restored | None:
        """Returns the state to go on from if a new generation opens, or None when told to stop."""
        lifecycle, label_consumer, group, transactions = (
            self._lifecycle,
            self._label_consumer,
            self._group,
            self._transactions,
        )
        with suppress(Stopped):
            while not lifecycle.stopping:
                if replacement := checkpointer.replacement():
                    return replacement
                for fetched in label_consumer.poll():
                    self._learn(fetched)
                if label_consumer.placed:
                    checkpointer.offer(self._engine.model, label_consumer.progress)
                if label_consumer.caught_up:
                    with transactions.around(group.poll()) as turn:
                        self._answer(turn)
                    if turn.rewound:
                        saver.save_soon()
                self._show_state()
                lifecycle.wait_for_work()
        saver.finish()
        if label_consumer.placed:
            checkpointer.offer(self._engine.model, label_consumer.progress, final=True)
        return None

    def _learn(self, fetched: Fetched) -> None:
        records = self._generation.unskipped(fetched.records, self._label_consumer.progress)
        mixed, max_bytes = (
            records.topic not in self._labelled_only,
            self._transactions.max_bytes(self._kafka.dead_letters),
        )
        self._label_consumer.pending_dead_letters.fit(max_bytes)
        learned = retry_registry(
            self._lifecycle, partial(self._engine.learn, records, mixed=mixed, max_bytes=max_bytes)
        )
        self._lifecycle.stats.learned += learned.taught
        self._lifecycle.stats.skipped += learned.skipped
        if not mixed:
            self._label_consumer.pending_dead_letters.add(learned.answers.dead_letters, learned.answers.problems)
            for unreadable, problem in fetched.unreadable:
                self._label_consumer.pending_dead_letters.add(*refusals(unreadable, problem, max_bytes))

    def _answer(self, turn: Turn) -> None:
        kafka, max_bytes_of = self._kafka, {topic: self._transactions.max_bytes(topic) for topic in self._kafka.outputs}
        outbox = Outbox(kafka, self._lifecycle.stats, turn, max_bytes_of, self._resumer.reported)
        max_bytes = max_bytes_of[kafka.dead_letters]
        for fetched in turn.fetched:
            records = fetched.records
            labelled, unlabelled = records.topic in kafka.labelled, records.topic in kafka.unlabelled
            answer = partial(
                self._engine.answer, records, labelled=labelled, unlabelled=unlabelled, max_bytes=max_bytes
            )
            answers, by_label, skipped = retry_registry(self._lifecycle, answer)
            outbox.predict(records, answers.predictions, by_label)
            outbox.report(answers.dead_letters, answers.problems)
            for unreadable, problem in fetched.unreadable:
                outbox.refuse(unreadable, problem)
            self._lifecycle.stats.skipped += 0 if labelled else skipped  # the follower has counted the others
        self._report_pending_dead_letters(outbox, max_bytes)
        if turn.outputs:
            self._engine.model.refit_ahead()

    def _report_pending_dead_letters(self, outbox: Outbox, max_bytes: int) -> None:
        """A labelled partition is read a second time only where the follower's findings do not reach."""
        pending_dead_letters = self._label_consumer.pending_dead_letters
        pending_dead_letters.fit(max_bytes)
        for partition, position in list(self._group.positions.items()):
            if partition.topic not in self._labelled_only:
                continue
            if pending_dead_letters.cover(partition, position):
                for letters, problems in pending_dead_letters.since(partition, position):
                    outbox.report(letters, problems)
                self._group.pause(partition, self._label_consumer.offset(partition))
            else:
                self._group.resume(partition)

    def _show_state(self) -> None:
        stats, label_consumer, group = self._lifecycle.stats, self._label_consumer, self._group
        stats.labelled_lag, stats.unlabelled_lag = label_consumer.lag, group.lag(self._kafka.unlabelled)
        if not label_consumer.caught_up:
            waiting_for: str | None = "the labelled topics to be read"
        else:
            waiting_for = None if group.member else "the group"
        outage = label_consumer.outage or (group.outage if group.member else None)
        report_readiness(self._lifecycle, outage, waiting_for, learned=self._engine.model.learned)
