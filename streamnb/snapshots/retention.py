"""Which snapshots are kept. docs/snapshots.md states the rules."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.entries import Entry


def retained(entries: list[Entry], damaged: Collection[str], settings: SnapshotSettings, now: datetime) -> set[Entry]:
    """`entries` are newest first. Each fingerprint is counted apart, so other settings push none out."""
    recent = {entry for entry in entries if (now - entry.time).days < settings.keep_days}
    # A damaged file must not take a good one's place. It stays until its days are over, for whoever looks into it.
    undamaged = [entry for entry in entries if entry.name not in damaged]
    kept = recent.difference(undamaged)
    by_day = {(e.generation, e.fingerprint, e.time.date()): e for e in reversed(undamaged) if e in recent}
    kept.update(by_day.values())

    # However long an idle deployment has had a snapshot, its days count only from when a newer one replaced it.
    newer = Counter[str]()
    before_this_generation = next((entry for entry in undamaged if entry.generation < undamaged[0].generation), None)
    for entry in undamaged:
        replaced_at = min((other.time for other in undamaged if _replaces(other, entry)), default=now)
        days_replaced = (now - max(replaced_at, entry.time)).days
        if newer[entry.fingerprint] < settings.keep and days_replaced < max(settings.keep_days, 1):
            kept.add(entry)
        if entry is before_this_generation and days_replaced < settings.keep_days:
            kept.add(entry)  # it is the only way to undo a mistaken rollback or rebuild
        newer[entry.fingerprint] += 1
    return kept


def _replaces(other: Entry, entry: Entry) -> bool:
    """Other settings may read other topics, so between fingerprints the offsets read say nothing."""
    if other.generation == entry.generation and other.fingerprint != entry.fingerprint:
        return other.time > entry.time
    return other > entry
