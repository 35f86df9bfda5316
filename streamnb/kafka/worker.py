"""The worker: checks the cluster, restores the model, and works shifts with it until told to stop."""

import gc
import math
from contextlib import closing, suppress
from functools import partial
from typing import Any

import structlog

from streamnb.kafka import topics
from streamnb.kafka.allocator import keep_freed_buffers
from streamnb.kafka.follower import read_compacted_topics
from streamnb.kafka.identity import replica_name
from streamnb.kafka.lifetime import Lifetime, Stopped
from streamnb.kafka.offset_saver import OffsetSaver
from streamnb.kafka.preflight import first_contact
from streamnb.kafka.refusals import explaining, passes
from streamnb.kafka.resuming import Resumer
from streamnb.kafka.shift import Shift
from streamnb.kafka.warm_up import warm_up
from streamnb.model.model import Model
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.keeper import Keeper
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.recovery import Restored

log = structlog.get_logger()


class Worker:
    def __init__(self, settings: Settings, life: Lifetime, *, rebuild: bool = False, accept_gap: bool = False) -> None:
        self.model: Model | None = None  # once restored
        self.progress = Progress()
        self._settings, self._kafka, self._life = settings, required(settings.kafka), life
        self._rebuild, self._accept_gap = rebuild, accept_gap

    def run(self) -> None:
        kafka, life = self._kafka, self._life
        with explaining(), suppress(Stopped), replica_name(kafka.group, kafka.replica) as replica:
            log.info("Starting", group=kafka.group, replica=replica)
            store, every = Catalog.of(self._settings).store, self._settings.snapshots.every.total_seconds()
            resumer = Resumer(kafka, life, store, accept_gap=self._accept_gap)
            # Asked before the snapshots are: a sibling that starts alongside stores one before it commits.
            has_run = first_contact(kafka, life, self._inspect_cluster)
            has_run = has_run or life.retry("the brokers", resumer.has_run, passes)
            with (
                closing(OffsetSaver(kafka, replica, store, every, life.vitals)) as saver,
                closing(Keeper(self._settings, replica, life.vitals)) as keeper,
            ):
                restored: Restored | None = self._restore(keeper, resumer, has_run=has_run)
                life.call(partial(warm_up, self._settings), timeout=math.inf)
                keep_freed_buffers()
                gc.freeze()  # or each full collection would walk the compiler's objects, for tens of milliseconds
                new_shift = partial(Shift, self._settings, life, replica, has_run=has_run, accept_gap=self._accept_gap)
                while restored:
                    with new_shift(restored) as shift:
                        self.model, self.progress = restored.model, shift.progress
                        restored = shift.work(keeper, saver)
        log.info("Stopped")

    def _restore(self, keeper: Keeper, resumer: Resumer, *, has_run: bool) -> Restored:
        """A model that must be counted from nothing is refused here, before any snapshot of it is stored."""
        restore = partial(keeper.restore, rebuild=self._rebuild, accept_gap=self._accept_gap)
        restored = self._life.call(restore, timeout=math.inf)
        if restored.source is None and (has_run or not restored.first_start) and not self._accept_gap:
            read_compacted_topics(self._kafka, self._life, restored.progress, whole_history=True)
        if restored.first_start and has_run:
            self._life.retry("the brokers", resumer.require_labels_behind_the_last_answers, passes)
        return restored

    def _inspect_cluster(self, admin: Any) -> bool:
        found = topics.require(admin, read=self._kafka.inputs, write=self._kafka.outputs)
        return topics.has_committed(admin, self._kafka.group, [found[name] for name in self._kafka.labelled])
