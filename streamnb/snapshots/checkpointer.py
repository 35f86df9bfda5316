"""Keeps a running worker's state: restores it, stores it off the hot loop, and notices rollbacks.

    keeper = Keeper(settings, replica, vitals)
    restored = keeper.restore()
    while running:
        restored = keeper.replacement() or restored  # if there is one, take its model and seek to its progress
        learn(restored.generation.unskipped(records, progress))
        keeper.offer(model, progress)
    keeper.offer(model, progress, final=True)
    keeper.close()

Only `restore` raises. After it, a failing store shows in the logs and the vitals, and the worker goes on.
"""

import threading
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace

import structlog

from streamnb.errors import StreamNBError
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import Entry
from streamnb.snapshots.fingerprint import sources_fingerprint
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.progress import Generation, Progress
from streamnb.snapshots.recovery import OtherSettings, Restored, recover
from streamnb.snapshots.stores.store import SnapshotDeleted, StoreUnavailable
from streamnb.stats import Stats

LOOK_EVERY = 10.0  # seconds between looks for a new generation, at most
PRUNE_EVERY = 3600.0  # seconds, while nothing is written
CLOSE_WITHIN = 5.0  # seconds

log = structlog.get_logger()


@dataclass(slots=True)
class _Line:
    """The line of snapshots being continued. A new generation replaces it whole, so a late write cannot mix the two."""

    generation: Generation
    position: int
    offered: Progress
    stored: Progress | None  # what the store is known to hold
    opening: bool  # a rebuild whose first snapshot is not stored yet


@dataclass(frozen=True, slots=True)
class _Job:
    line: _Line
    snapshot: Snapshot
    position: int
    taken: float


class Checkpointer:
    """Call every method from the loop's thread. The store is only ever waited for in `restore` and `close`."""

    _line: _Line

    def __init__(self, settings: Settings, writer: str, stats: Stats) -> None:
        self._settings = settings
        self._writer = writer
        self._stats = stats
        self._catalog = Catalog.of(settings)
        self._every = settings.snapshots.every.total_seconds()
        self._due = 0.0  # the first offer is stored at once: it records where a first start began to read
        self._changed = threading.Condition()
        self._job: _Job | None = None
        self._replacement: Restored | None = None
        self._refused: int | None = None  # a generation that does not fit these settings
        self._topics_of: dict[str, list[str]] = {self._catalog.fingerprint: []}  # what other fingerprints count
        self._prune_at = 0.0
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="snapshots", daemon=True)

    def restore(self, *, rebuild: bool = False, accept_gap: bool = False) -> Restored:
        """The state to start from. After StoreUnavailable it may be called again.

        Nothing is written before the first offer, so check for gaps in the log between the two.
        """
        restored = recover(self._catalog, self._settings, rebuild=rebuild, accept_gap=accept_gap)
        self._warn_of_an_unused_replay(restored)
        self._follow(restored)
        self._thread.start()
        return restored

    def replacement(self) -> Restored | None:
        """The state of a generation that has opened since, ready loaded. The caller must go on from it."""
        if restored := self._replacement:
            with self._changed:
                self._follow(restored)
                self._replacement = None
        return restored

    def offer(self, model: Model, progress: Progress, *, final: bool = False) -> None:
        """Call this every turn, idle or not, at a moment when the model holds exactly what `progress` covers."""
        if not final and (time.monotonic() < self._due or self._job):
            return
        self._due = time.monotonic() + self._every
        line = self._line
        if progress == line.stored:
            self._stats.snapshot_time = time.time()
            return
        if progress != line.offered:
            line.position += max(progress.distance_from(line.offered), 1)
            line.offered = deepcopy(progress)
        job = _Job(line, Snapshot(model.state(), line.offered, line.generation), line.position, time.time())
        with self._changed:
            self._job = job
            self._changed.notify()

    def close(self, timeout: float = CLOSE_WITHIN) -> None:
        """Wait for the last offer to be stored. Giving up loses nothing: the next start reads those labels again."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        if self._job:
            self._thread.join(timeout)
        if self._job:
            log.warning("Stopping without the last snapshot, because the store is too slow", waited=timeout)

    def _follow(self, restored: Restored) -> None:
        generation, source = restored.generation, restored.source
        if generation.rebuilt_for != sources_fingerprint(self._settings):
            generation = replace(generation, rebuilt_for=None)
        progress = deepcopy(restored.progress)
        opening = source is None and not restored.first_start
        position = source.position if source else 0
        self._line = _Line(generation, position, progress, progress if restored.stored else None, opening)
        if source:
            self._stats.snapshot_time = source.time.timestamp()
            log.info("Restored a snapshot", snapshot=source.id, learned=source.learned, by=generation.opened_by)
        else:
            log.info("Rebuilding the model from the labelled topics" if opening else "No snapshot yet; starting empty")

    def _warn_of_an_unused_replay(self, restored: Restored) -> None:
        if restored.stored and restored.source and self._settings.kafka:
            # A role may be allowed its group's prefix only, and this is merely a courtesy.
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
                self._changed.wait_for(lambda: self._job or self._closing, min(self._every, LOOK_EVERY))
                if self._closing and not self._job:
                    return
            self._attend()

    def _attend(self) -> None:
        job = self._job
        try:
            if not self._is_superseded():
                if job and job.line is self._line:
                    self._store(job)
                elif time.monotonic() >= self._prune_at and self._line.stored is not None:
                    self._prune_at = time.monotonic() + PRUNE_EVERY
                    self._catalog.prune_while_idle()
            if job or self._line.stored is self._line.offered:  # a look that works says nothing of a failed write
                self._stats.snapshot_error = None
        except Exception as error:  # whatever it was, the next attempt must still be made
            self._report(error)
        with self._changed:
            if self._job is job:
                self._job = None

    def _is_superseded(self) -> bool:
        """Look for a new generation, and load it for the loop to pick up."""
        with self._changed:
            line, waiting = self._line, self._replacement
        if waiting:
            return True
        entries = self._catalog.entries()
        number = entries[0].generation if entries else -1
        # Whoever opened a rebuild's number first has it, be that a sibling's rebuild or a rollback.
        if number < line.generation.number or (number == line.generation.number and not line.opening):
            alongside = [entry for entry in entries if entry.generation == line.generation.number]
            if not any(entry.fingerprint == self._catalog.fingerprint for entry in alongside):
                line.stored = None  # not yet stored, or the store has been emptied
            self._refuse_other_deployments(alongside, line.offered)
            return False
        if not self._closing:
            self._replacement = self._load(number)
        return True

    def _refuse_other_deployments(self, entries: list[Entry], progress: Progress) -> None:
        """Two that started together in an empty folder would in time delete each other's last snapshot."""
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

    def _store(self, job: _Job) -> None:
        if job.snapshot.progress != job.line.stored:  # a final offer may repeat the write that was under way
            entry = self._catalog.add(job.snapshot, job.position, self._writer)
            job.line.stored, job.line.opening = job.snapshot.progress, False
            self._stats.snapshot_time = job.taken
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
