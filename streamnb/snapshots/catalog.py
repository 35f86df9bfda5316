"""The snapshots of one group. All that replicas need to agree on is in the files' names, so they need no lock."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Self

import structlog

from streamnb.errors import SettingsError
from streamnb.settings.load import Settings
from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.entries import Entry, current
from streamnb.snapshots.fingerprint import fingerprint
from streamnb.snapshots.format import Damaged, Snapshot
from streamnb.snapshots.retention import retained
from streamnb.snapshots.stores.location import open_store

log = structlog.get_logger()


class Catalog:
    def __init__(self, settings: SnapshotSettings, group: str | None, own_fingerprint: str = "") -> None:
        self.store, self.fingerprint = open_store(settings, group), own_fingerprint
        self._settings = settings
        self._damaged: set[str] = set()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.snapshots, settings.kafka.group if settings.kafka else None, fingerprint(settings))

    def entries(self) -> list[Entry]:
        """Newest first. Files with other names are never touched."""
        parsed = (Entry.parse(name, size) for name, size in self.store.sizes().items())
        return sorted(filter(None, parsed), reverse=True)

    def find(self, wanted: str) -> list[Entry]:
        """The snapshots with this id."""
        if found := [entry for entry in self.entries() if entry.id == wanted]:
            return found
        raise SettingsError(
            f"There is no snapshot {wanted} in {self.store.location}.", "`streamnb snapshots list` shows what there is."
        )

    def readable(self, entries: list[Entry]) -> Iterator[tuple[Entry, Snapshot]]:
        """Read each in turn, passing over the damaged."""
        for entry in entries:
            if entry.name not in self._damaged:
                try:
                    yield entry, self.store.read(entry.name)
                except Damaged as damage:
                    self.mark_corrupt(entry, damage)

    def mark_corrupt(self, entry: Entry, damage: Damaged) -> None:
        self._damaged.add(entry.name)
        log.warning("Passing over a damaged snapshot", problem=damage.problem)

    def add(self, snapshot: Snapshot, position: int, writer: str) -> Entry:
        now = datetime.now(UTC).replace(microsecond=0)
        writer = re.sub(r"[^\w.-]", "_", writer, flags=re.ASCII)[-100:] or "_"
        learned = snapshot.state.meta["learned"]
        entry = Entry(snapshot.generation.number, position, now, learned, writer, self.fingerprint)
        self.store.write(entry.name, snapshot)
        self._damaged.discard(entry.name)
        return entry

    def prune(self, written: Entry) -> None:
        """Apply retention just after a write, when that snapshot is known to be good."""
        self._delete(self._expired(written.time), written)

    def prune_while_idle(self) -> None:
        """Apply retention though nothing was written, as long as a good snapshot of these settings remains."""
        now = datetime.now(UTC)
        own = [entry for entry in current(self.entries()) if entry.fingerprint == self.fingerprint]
        if self._expired(now) and (good := next(self.readable(own), None)):
            self._delete(self._expired(now), good[0])  # reading may have found damage, which changes what has expired

    def _expired(self, now: datetime) -> list[Entry]:
        entries = self.entries()
        kept = retained(entries, self._damaged, self._settings, now)
        return [entry for entry in entries if entry not in kept]

    def _delete(self, entries: Iterable[Entry], good: Entry) -> None:
        for entry in entries:
            if entry.name != good.name and entry.generation <= good.generation:
                self.store.delete(entry.name)
