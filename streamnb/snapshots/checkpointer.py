"""Stores a running worker's state in the background, so that the loop never waits for the store.

It also restores that state at the start, and notices when a rollback or a rebuild opens a new generation. Only
`restore` raises. After it, a failing store shows in the logs and the stats, and the worker goes on.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import structlog

from streamnb.errors import StreamNBError
from streamnb.model.estimator import Estimator
from streamnb.model.state import State
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import Entry
from streamnb.snapshots.fingerprint import sources_fingerprint
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.progress import Generation, Progress
from streamnb.snapshots.recovery import OtherSettings, Restored, recover
from streamnb.snapshots.stores.store import SnapshotDeleted, StoreUnavailable
from streamnb.stats import Stats

POLL_EVERY = 10.0  # seconds between checks for a new generation, at most
PRUNE_EVERY = 3600.0  # seconds, while nothing is written
PACKING_PAUSE = 0.0001  # seconds between tenants, in which the loop can take the model
CLOSE_WITHIN = 5.0  # seconds

log = structlog.get_logger()


@dataclass(slots=True)
class _Series:
    """The snapshots of one generation. A new generation replaces this whole, so a late write cannot mix the two."""

    generation: Generation
    position: int  # see Entry
    offered: Progress  # the latest that the loop has offered
    stored: Progress | None  # what the store is known to hold
    opening: bool  # a rebuild whose first snapshot is not stored yet


@dataclass(frozen=True, slots=True)
class _PendingWrite:
    series: _Series
    state: Callable[[], State]
    progress: Progress
    position: int
    taken_at: float


class Checkpointer:
    """Call every method from the loop's thread. The store is only ever waited for in `restore` and `close`."""

    _series: _Series

    def __init__(self, settings: Settings, writer: str, stats: Stats) -> None:
        self._settings = settings
        self._writer = writer
        self._stats = stats
        self._catalog = Catalog.of(settings)
        self._every = settings.snapshots.every.total_seconds()
        self._due = 0.0  # the first offer is stored at once: it records where a first start began to read
        self._changed = threading.Condition()
        self._pending: _PendingWrite | None = None
        self._replacement: Restored | None = None
        self._refused: int | None = None  # a generation that does not fit these settings
        self._topics_of: dict[str, list[str]] = {self._catalog.fingerprint: []}  # labelled, by fingerprint
        self._prune_at = 0.0
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="snapshots", daemon=True)

    def restore(self, *, rebuild: bool = False, accept_gap: bool = False) -> Restored:
        """The state to start from. After StoreUnavailable it may be called again.

        Nothing is written before the first offer, so check for gaps in the log between the two.
        """
        restored = recover(self._catalog, self._settings, rebuild=rebuild, accept_gap=accept_gap)
        self._warn_of_an_unused_replay(restored)
        self._continue_from(restored)
        self._thread.start()
        return restored

    def replacement(self) -> Restored | None:
        """The state of a generation that has opened since, already loaded. The caller must go on from it."""
        if restored := self._replacement:
            with self._changed:
                self._continue_from(restored)
                self._replacement = None
        return restored

    def offer(self, model: Estimator, progress: Progress, *, final: bool = False) -> None:
        """Call this every turn, idle or not, at a moment when the model holds exactly what `progress` covers."""
        if not final and (time.monotonic() < self._due or self._pending):
            return
        self._due = time.monotonic() + self._every
        series = self._series
        if progress == series.stored:
            self._stats.snapshot_time = time.time()
            return
        if progress != series.offered:
            series.position += max(progress.distance_from(series.offered), 1)
            series.offered = deepcopy(progress)
        state = model.state_later(partial(time.sleep, PACKING_PAUSE))
        pending = _PendingWrite(series, state, series.offered, series.position, time.time())
        with self._changed:
            self._pending = pending
            self._changed.notify()

    def close(self, timeout: float = CLOSE_WITHIN) -> None:
        """Wait for the last offer to be stored. Giving up loses nothing: the next start reads those labels again."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        if self._pending:
            self._thread.join(timeout)
        if self._pending:
            log.warning("Stopping without the last snapshot, because the store is too slow", waited=timeout)

    def _continue_from(self, restored: Restored) -> None:
        generation, source = restored.generation, restored.source
        if generation.rebuilt_for != sources_fingerprint(self._settings):
            generation = replace(generation, rebuilt_for=None)
        progress = deepcopy(restored.progress)
        opening = source is None and not restored.first_start
        position = source.position if source else 0
        self._series = _Series(generation, position, progress, progress if restored.stored else None, opening)
        if source:
            self._stats.snapshot_time = source.time.timestamp()
            log.info("Restored a snapshot", snapshot=source.id, learned=source.learned, by=generation.opened_by)
        else:
            log.info("Rebuilding the model from the labelled topics" if opening else "No snapshot yet; starting empty")

    def _warn_of_an_unused_replay(self, restored: Restored) -> None:
        if restored.stored and restored.source and self._settings.kafka:
            # A role may be allowed its group's prefix only, and this is only a warning.
            with suppress(StoreUnavailable):
                saved = Catalog(self._settings.snapshots, None).entries()
                if saved and saved[0].time >= restored.source.time:
                    log.warning(
                        "Not using a later snapshot that belongs to no group, because this group has its own",
                        remedy="Run `streamnb replay --save` with this worker's [kafka] section to replace its model.",
                    )

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or self._closing, min(self._every, POLL_EVERY))
                if self._closing and not self._pending:
                    return
            self._poll_store()

    def _poll_store(self) -> None:
        pending = self._pending
        try:
            if not self._is_superseded():
                if pending and pending.series is self._series:
                    self._store(pending)
                elif time.monotonic() >= self._prune_at and self._series.stored is not None:
                    self._prune_at = time.monotonic() + PRUNE_EVERY
                    self._catalog.prune_while_idle()
            # After a failed write, a listing that works is no sign that the store is well again.
            if pending or self._series.stored is self._series.offered:
                self._stats.snapshot_error = None
        except Exception as error:  # whatever it was, the next attempt must still be made
            self._report(error)
        with self._changed:
            if self._pending is pending:
                self._pending = None

    def _is_superseded(self) -> bool:
        """Look for a new generation, and load it for the loop to pick up."""
        with self._changed:
            series, waiting = self._series, self._replacement
        if waiting:
            return True
        entries = self._catalog.entries()
        number = entries[0].generation if entries else -1
        # A rebuild that has stored nothing yet gives way to another rebuild or a rollback that took its number.
        if number < series.generation.number or (number == series.generation.number and not series.opening):
            alongside = [entry for entry in entries if entry.generation == series.generation.number]
            if not any(entry.fingerprint == self._catalog.fingerprint for entry in alongside):
                series.stored = None  # not yet stored, or the store has been emptied
            self._refuse_other_deployments(alongside, series.offered)
            return False
        if not self._closing:
            self._replacement = self._load(number)
        return True

    def _refuse_other_deployments(self, entries: list[Entry], progress: Progress) -> None:
        """Two deployments that started together in an empty folder would in time delete each other's last snapshot."""
        for entry in entries if progress.offsets else ():
            if entry.fingerprint not in self._topics_of:
                with suppress(SnapshotDeleted):
                    for _, snapshot in self._catalog.readable([entry]):
                        self._topics_of[entry.fingerprint] = list(snapshot.progress.offsets)
            if progress.counted_none_of(self._topics_of.get(entry.fingerprint, ())):
                raise StreamNBError(
                    f"Another deployment stores its snapshots in {self._catalog.store.location}, as {entry.name}.",
                    "Give each deployment its own kafka.group or [snapshots] location, and move its files there.",
                )

    def _load(self, number: int) -> Restored:
        if number != self._refused:
            with suppress(OtherSettings):
                restored = recover(self._catalog, self._settings)
                generation = restored.generation
                if generation.opened_by != "rebuild" or generation.rebuilt_for in (
                    None,
                    sources_fingerprint(self._settings),
                ):
                    return restored
        # This is an old replica during a rolling update. Exiting would stop predictions while the new ones catch up.
        self._refused = number
        raise StreamNBError(
            f"Generation {number} was opened under other settings, so this replica no longer stores its model.",
            "Restart it with the new settings.",
        )

    def _store(self, pending: _PendingWrite) -> None:
        if pending.progress != pending.series.stored:  # a final offer may repeat the write that was under way
            snapshot = Snapshot(pending.state(), pending.progress, pending.series.generation)
            entry = self._catalog.add(snapshot, pending.position, self._writer)
            pending.series.stored, pending.series.opening = pending.progress, False
            self._stats.snapshot_time = pending.taken_at
            log.info("Stored a snapshot", snapshot=entry.id, learned=entry.learned)
            self._catalog.prune(entry)

    def _report(self, error: Exception) -> None:
        self._stats.snapshot_failures += 1
        if isinstance(error, StreamNBError):
            self._stats.snapshot_error = error.problem
            log.error("Snapshots are failing; predictions go on", problem=error.problem, remedy=error.remedy)
        else:
            self._stats.snapshot_error = repr(error)
            log.error("Snapshots are failing; predictions go on", exc_info=error)
