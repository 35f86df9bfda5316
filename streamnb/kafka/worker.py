"""The worker: checks the cluster, restores the model, and works shifts with it until told to stop."""

import gc
import math
from contextlib import closing, suppress
from functools import partial
from typing import Any

import structlog

from streamnb.kafka import topics
from streamnb.kafka.allocator import keep_freed_buffers
from streamnb.kafka.identity import replica_name
from streamnb.kafka.lifetime import Lifetime, Stopped
from streamnb.kafka.preflight import first_contact
from streamnb.kafka.refusals import explaining
from streamnb.kafka.shift import Shift
from streamnb.kafka.warm_up import warm_up
from streamnb.model.model import Model
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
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
            # Asked before the store is: a sibling that starts alongside stores a snapshot before it commits.
            has_run = first_contact(kafka, life, self._inspect_cluster)
            with closing(Keeper(self._settings, replica, life.vitals)) as keeper:
                restore = partial(keeper.restore, rebuild=self._rebuild, accept_gap=self._accept_gap)
                restored: Restored | None = life.call(restore, timeout=math.inf)
                life.call(partial(warm_up, self._settings), timeout=math.inf)
                keep_freed_buffers()
                gc.freeze()  # or each full collection would walk the compiler's objects, for tens of milliseconds
                new_shift = partial(Shift, self._settings, life, replica, has_run=has_run, accept_gap=self._accept_gap)
                while restored:
                    with new_shift(restored) as shift:
                        self.model, self.progress = restored.model, shift.progress
                        restored = shift.work(keeper)
        log.info("Stopped")

    def _inspect_cluster(self, admin: Any) -> bool:
        found = topics.require(admin, read=self._kafka.inputs, write=self._kafka.outputs)
        return topics.has_committed(admin, self._kafka.group, [found[name] for name in self._kafka.labelled])
