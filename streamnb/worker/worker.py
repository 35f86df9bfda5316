"""Starts the worker: checks the cluster, restores the model, and runs a loop for each generation until stopped."""

from contextlib import closing
from functools import partial
from typing import Any

from streamnb.engine import Engine
from streamnb.kafka import topics
from streamnb.kafka.bootstrap import bootstrap
from streamnb.kafka.errors import is_retriable
from streamnb.runtime.allocator import keep_freed_buffers
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.process import prepare_to_serve, running_replica
from streamnb.settings.kafka import required
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.checkpointer import Checkpointer
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.recovery import Restored
from streamnb.worker.label_consumer import read_compacted_topics
from streamnb.worker.loop import open_loop
from streamnb.worker.offset_saver import OffsetSaver
from streamnb.worker.resuming import Resumer


class Worker:
    def __init__(
        self, settings: Settings, lifecycle: Lifecycle, *, rebuild: bool = False, accept_gap: bool = False
    ) -> None:
        self.engine: Engine | None = None  # once the model is restored
        self.progress = Progress()
        self._settings, self._kafka, self._lifecycle = settings, required(settings.kafka), lifecycle
        self._rebuild, self._accept_gap = rebuild, accept_gap

    def run(self) -> None:
        kafka, lifecycle = self._kafka, self._lifecycle
        with running_replica(kafka) as replica:
            store, every = Catalog.of(self._settings).store, self._settings.snapshots.every.total_seconds()
            resumer = Resumer(kafka, lifecycle, store, accept_gap=self._accept_gap)
            # The offsets are read before the snapshots. A replica that starts at the same time stores a snapshot before
            # it commits, so in the other order its offsets could be mistaken for those of a run that lost its state.
            has_run = bootstrap(kafka, lifecycle, self._inspect_cluster)
            has_run = has_run or lifecycle.retry("the brokers", resumer.has_run, is_retriable)
            with (
                closing(OffsetSaver(kafka, replica, store, every, lifecycle.stats)) as offset_saver,
                closing(Checkpointer(self._settings, replica, lifecycle.stats)) as checkpointer,
            ):
                restored: Restored | None = self._restore(checkpointer, resumer, has_run=has_run)
                prepare_to_serve(self._settings, lifecycle, with_model=True)
                keep_freed_buffers()
                while restored:
                    with open_loop(
                        self._settings, lifecycle, replica, restored, has_run=has_run, accept_gap=self._accept_gap
                    ) as loop:
                        self.engine, self.progress = loop.learner.engine, loop.learner.labels.progress
                        restored = loop.run(checkpointer, offset_saver)

    def _restore(self, checkpointer: Checkpointer, resumer: Resumer, *, has_run: bool) -> Restored:
        """If the model must be recounted and the topics no longer allow it, stop here, before any snapshot of it."""
        restore = partial(checkpointer.restore, rebuild=self._rebuild, accept_gap=self._accept_gap)
        restored = self._lifecycle.call(restore)
        if restored.source is None and (has_run or not restored.first_start) and not self._accept_gap:
            read_compacted_topics(self._kafka, self._lifecycle, restored.progress, whole_history=True)
        if restored.first_start and has_run:
            self._lifecycle.retry("the brokers", resumer.require_labels_behind_the_last_answers, is_retriable)
        return restored

    def _inspect_cluster(self, admin: Any) -> bool:
        found = topics.require(admin, read=self._kafka.inputs, write=self._kafka.outputs)
        return topics.has_committed(admin, self._kafka.group, [found[name] for name in self._kafka.labelled])
