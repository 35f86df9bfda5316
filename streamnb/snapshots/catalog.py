"""The snapshots of one group. All that replicas need to agree on is in the files' names, so they need no lock."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import structlog

from streamnb.errors import SettingsError
from streamnb.settings.load import Settings
from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.format import Damaged, Snapshot
from streamnb.snapshots.location import open_store

NAME = re.compile(r"(\d{6,})-(\d{12,})-(\d{8}T\d{6}Z)-(\d+)-([\w.-]+)\.safetensors", re.ASCII)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, order=True)
class Entry:
    """What a file's name says. The greatest entry is the newest, whatever the writers' clocks say."""

    generation: int
    position: int  # offsets read in this line of snapshots; it never falls, even if a topic is re-created
    time: datetime
    learned: int
    writer: str
    size: int = 0

    @classmethod
    def parse(cls, name: str, size: int) -> Self | None:
        if match := NAME.fullmatch(name):
            with suppress(ValueError):
                time = datetime.fromisoformat(match[3])
                return cls(int(match[1]), int(match[2]), time, int(match[4]), match[5], size)
        return None

    @property
    def id(self) -> str:
        """What a user types. Replicas that have read equally far share it."""
        return f"{self.generation}-{self.position}"

    @property
    def name(self) -> str:
        stamp = f"{self.time:%Y%m%dT%H%M%SZ}"
        return f"{self.generation:06}-{self.position:012}-{stamp}-{self.learned}-{self.writer}.safetensors"


class Catalog:
    def __init__(self, settings: SnapshotSettings, group: str | None) -> None:
        self.store = open_store(settings, group)
        self._settings = settings
        self._damaged: set[str] = set()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.snapshots, settings.kafka.group if settings.kafka else None)

    def entries(self) -> list[Entry]:
        """Newest first. Files with other names are not ours, and are never touched."""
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
                    self.condemn(entry, damage)

    def condemn(self, entry: Entry, damage: Damaged) -> None:
        self._damaged.add(entry.name)
        log.warning("Passing over a damaged snapshot", problem=damage.problem)

    def add(self, snapshot: Snapshot, position: int, writer: str) -> Entry:
        now = datetime.now(UTC).replace(microsecond=0)
        writer = re.sub(r"[^\w.-]", "_", writer, flags=re.ASCII)[-100:] or "_"
        entry = Entry(snapshot.generation.number, position, now, max(snapshot.state.meta["learned"], 0), writer)
        self.store.write(entry.name, snapshot)
        self._damaged.discard(entry.name)
        return entry

    def prune(self, written: Entry) -> None:
        """Apply retention. Call it only after a write, when one snapshot is known to be good."""
        entries = self.entries()
        # A damaged file must not take a good one's place. It stays until its days are over, for whoever looks into it.
        sound = [entry for entry in entries if entry.name not in self._damaged]
        recent = {entry for entry in entries if (written.time - entry.time).days < self._settings.keep_days}
        last_of_day = {(entry.generation, entry.time.date()): entry for entry in reversed(sound) if entry in recent}
        # However old it is, the state that this generation replaced is the only way to undo a mistaken replacement.
        replaced = [entry for entry in sound if entry.generation < written.generation][:1]
        kept = {*sound[: self._settings.keep], *last_of_day.values(), *replaced, *recent.difference(sound)}
        for entry in entries:
            if entry not in kept and entry.name != written.name and entry.generation <= written.generation:
                self.store.delete(entry.name)


def current(entries: list[Entry]) -> list[Entry]:
    """Those of the newest generation. Falling back to an older one would undo a rollback."""
    return [entry for entry in entries if entry.generation == entries[0].generation]
