"""The worker's loop: learn, offer a snapshot, answer. It lasts for as long as one generation of the model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from streamnb.engine import most_records_at_once
from streamnb.kafka.group import Group, Subscription
from streamnb.kafka.transactions.transactions import Transactions
from streamnb.runtime.lifecycle import Lifecycle, Stopped
from streamnb.service.outputs import OutputTopics
from streamnb.service.process import report_readiness
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.checkpointer import Checkpointer
from streamnb.snapshots.recovery import Restored
from streamnb.worker.answerer import Answerer
from streamnb.worker.label_consumer import LabelConsumer, needs_whole_history
from streamnb.worker.learner import Learner
from streamnb.worker.offset_saver import OffsetSaver
from streamnb.worker.resuming import Resumer

SMALL_FETCHES = {"max_partition_fetch_bytes": 64 << 10, "fetch_max_bytes": 256 << 10}


class WorkerLoop:
    def __init__(
        self, lifecycle: Lifecycle, learner: Learner, answerer: Answerer, group: Group, transactions: Transactions
    ) -> None:
        self.learner, self._answerer = learner, answerer
        self._lifecycle, self._group, self._transactions = lifecycle, group, transactions

    def run(self, checkpointer: Checkpointer, offset_saver: OffsetSaver) -> Restored | None:
        """Returns the state to go on from if a new generation opens, or None when told to stop."""
        with suppress(Stopped):
            while not self._lifecycle.stopping:
                if new_generation := checkpointer.replacement():
                    return new_generation
                self.learner.learn()
                self.learner.offer_snapshot(checkpointer)
                if self.learner.labels.caught_up:  # the first poll joins the group
                    self.learner.engine.refit_in_background()
                    with self._transactions.around(self._group.poll()) as turn:
                        self._answerer.answer(turn)
                    if turn.rewound:
                        offset_saver.save_soon()
                self._report_state()
                self._lifecycle.wait_for_work()
        offset_saver.finish()
        self.learner.offer_snapshot(checkpointer, final=True)
        return None

    def _report_state(self) -> None:
        stats, labels, group = self._lifecycle.stats, self.learner.labels, self._group
        stats.labelled_lag, stats.unlabelled_lag = labels.lag, self._answerer.lag
        outage = labels.outage or (group.outage if group.member else None)
        waiting_for = None if group.member else "the group" if labels.caught_up else "the labelled topics to be read"
        report_readiness(self._lifecycle, outage, waiting_for, learned=self.learner.engine.model.learned)


@contextmanager
def open_loop(
    settings: Settings, lifecycle: Lifecycle, replica: str, restored: Restored, *, has_run: bool, accept_gap: bool
) -> Iterator[WorkerLoop]:
    """Connect the clients for one generation.

    Closing them leaves the group, so that after a rollback the replica holds no partition while it catches up again.
    """
    kafka, progress = required(settings.kafka), restored.progress
    whole_history = needs_whole_history(progress, restored.generation, first_start=restored.first_start and not has_run)
    resumer = Resumer(kafka, lifecycle, Catalog.of(settings).store, accept_gap=accept_gap)
    subscription = Subscription(
        kafka.inputs,
        latest=kafka.unlabelled if kafka.start == "latest" else (),
        lossless=() if accept_gap else kafka.unlabelled,
        resume=resumer.offsets,
    )
    if most := most_records_at_once(settings):  # what a turn leaves of a fetch is fetched again
        kafka = kafka.model_copy(update={"client": SMALL_FETCHES | kafka.client})
    labels = LabelConsumer(
        kafka, lifecycle, progress, whole_history=whole_history, accept_gap=accept_gap, max_records=most
    )
    with (
        closing(labels),
        closing(Group(kafka, lifecycle, replica, subscription)) as group,
        closing(Transactions(kafka, lifecycle, replica, group, kafka.outputs, max_records=most)) as transactions,
    ):
        outputs = OutputTopics(
            kafka, lifecycle.stats, transactions.max_bytes, resumer.reported, settings.output.headers
        )
        learner = Learner(settings, lifecycle, restored, labels, outputs)
        yield WorkerLoop(lifecycle, learner, Answerer(kafka, lifecycle, learner, group, outputs), group, transactions)
