"""The worker's loop, for as long as one generation of the model lasts: learn, store, answer."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

import structlog

from streamnb.engine import Engine
from streamnb.kafka.follower import Follower, needs_whole_history
from streamnb.kafka.group import Group, Turn
from streamnb.kafka.lifetime import Lifetime, Stopped
from streamnb.kafka.offset_saver import OffsetSaver
from streamnb.kafka.outbox import Outbox, refusals
from streamnb.kafka.resuming import Resumer
from streamnb.kafka.transaction import Transactions
from streamnb.kafka.unpacking import Fetched
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.keeper import Keeper
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.recovery import Restored
from streamnb.wire.registry import RegistryUnavailable

Result = TypeVar("Result")
log = structlog.get_logger()


class Shift(ExitStack):
    """A rollback ends a shift, so that the replica is out of the group while it catches up again."""

    def __init__(
        self, settings: Settings, life: Lifetime, replica: str, restored: Restored, *, has_run: bool, accept_gap: bool
    ) -> None:
        super().__init__()
        kafka = self._kafka = required(settings.kafka)
        self._life, self._generation = life, restored.generation
        self._labelled_only = set(kafka.labelled) - set(kafka.unlabelled)
        restored.model.watch_quality()
        first_start = restored.first_start and not has_run
        whole_history = needs_whole_history(restored.progress, restored.generation, first_start=first_start)
        latest = kafka.unlabelled if kafka.start == "latest" else ()
        with ExitStack() as opened:
            self._follower = Follower(
                kafka, life, restored.progress, whole_history=whole_history, accept_gap=accept_gap
            )
            opened.callback(self._follower.close)
            self._engine = Engine(settings, restored.model, self._follower.progress.latest_times)
            lossless = () if accept_gap else kafka.unlabelled
            resumer = self._resumer = Resumer(kafka, life, Catalog.of(settings).store, accept_gap=accept_gap)
            self._group = Group(kafka, life, replica, kafka.inputs, latest=latest, lossless=lossless, resumer=resumer)
            opened.callback(self._group.close)
            self._transactions = Transactions(kafka, life, replica, self._group, kafka.outputs)
            opened.callback(self._transactions.close)
            self.push(opened.pop_all())

    @property
    def progress(self) -> Progress:
        return self._follower.progress

    def work(self, keeper: Keeper, saver: OffsetSaver) -> Restored | None:
        """Returns the state to go on from if a new generation opens, or None when told to stop."""
        life, follower, group, transactions = self._life, self._follower, self._group, self._transactions
        with suppress(Stopped):
            while not life.stopping:
                if replacement := keeper.replacement():
                    return replacement
                for fetched in follower.poll():
                    self._learn(fetched)
                if follower.placed:
                    keeper.offer(self._engine.model, follower.progress)
                if follower.caught_up:
                    with transactions.around(group.poll()) as turn:
                        self._answer(turn)
                    if turn.rewound:
                        saver.save_soon()
                self._show_state()
                life.rest()
        saver.finish()
        if follower.placed:
            keeper.offer(self._engine.model, follower.progress, final=True)
        return None

    def _learn(self, fetched: Fetched) -> None:
        records = self._generation.unskipped(fetched.records, self._follower.progress)
        mixed, room = records.topic not in self._labelled_only, self._transactions.room(self._kafka.dead_letters)
        self._follower.findings.fit(room)
        learned = self._despite_registry(partial(self._engine.learn, records, mixed=mixed, room=room))
        self._life.vitals.learned += learned.taught
        self._life.vitals.skipped += learned.skipped
        if not mixed:
            self._follower.findings.add(learned.answers.dead_letters, learned.answers.problems)
            for unreadable, problem in fetched.unreadable:
                self._follower.findings.add(*refusals(unreadable, problem, room))

    def _answer(self, turn: Turn) -> None:
        kafka, rooms = self._kafka, {topic: self._transactions.room(topic) for topic in self._kafka.outputs}
        outbox = Outbox(kafka, self._life.vitals, turn, rooms, self._resumer.reported)
        room = rooms[kafka.dead_letters]
        for fetched in turn.fetched:
            records = fetched.records
            labelled, unlabelled = records.topic in kafka.labelled, records.topic in kafka.unlabelled
            answer = partial(self._engine.answer, records, labelled=labelled, unlabelled=unlabelled, room=room)
            answers, by_label, skipped = self._despite_registry(answer)
            outbox.predict(records, answers.predictions, by_label)
            outbox.report(answers.dead_letters, answers.problems)
            for unreadable, problem in fetched.unreadable:
                outbox.refuse(unreadable, problem)
            self._life.vitals.skipped += 0 if labelled else skipped  # the follower has counted the others
        self._report_findings(outbox, room)
        if turn.outputs:
            self._engine.model.refit_ahead()

    def _report_findings(self, outbox: Outbox, room: int) -> None:
        """A labelled partition is read a second time only where the follower's findings do not reach."""
        findings = self._follower.findings
        findings.fit(room)
        for partition, position in list(self._group.positions.items()):
            if partition.topic not in self._labelled_only:
                continue
            if findings.cover(partition, position):
                for letters, problems in findings.since(partition, position):
                    outbox.report(letters, problems)
                self._group.pass_over(partition, self._follower.offset(partition))
            else:
                self._group.resume(partition)

    def _despite_registry(self, work: Callable[[], Result]) -> Result:
        return self._life.retry("the schema registry", work, lambda error: isinstance(error, RegistryUnavailable))

    def _show_state(self) -> None:
        vitals, follower, group = self._life.vitals, self._follower, self._group
        vitals.labelled_lag, vitals.unlabelled_lag = follower.lag, group.lag(self._kafka.unlabelled)
        if outage := follower.outage or (group.member and group.outage):
            self._life.hold_up("the brokers", outage)
        elif not follower.caught_up:
            vitals.waiting_for = "the labelled topics to be read"
        elif not group.member:
            vitals.waiting_for = "the group"
        elif vitals.waiting_for:
            vitals.waiting_for = None
            log.info("Serving", learned=self._engine.model.learned)
