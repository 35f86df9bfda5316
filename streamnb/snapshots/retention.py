"""Which snapshots are kept. docs/snapshots.md states the rules."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.entries import Entry


def retained(entries: list[Entry], damaged: Collection[str], settings: SnapshotSettings, now: datetime) -> set[Entry]:
    """`entries` are newest first. Each fingerprint has its own, so that replicas push out only their like."""
    recent = {entry for entry in entries if (now - entry.time).days < settings.keep_days}
    # A damaged file must not take a good one's place. It stays until its days are over, for whoever looks into it.
    sound = [entry for entry in entries if entry.name not in damaged]
    kept = recent.difference(sound)
    by_day = {(e.generation, e.fingerprint, e.time.date()): e for e in reversed(sound) if e in recent}
    kept.update(by_day.values())

    # However long an idle deployment has had a snapshot, its days count only from when a newer one replaced it.
    replaced_at, newer = now, Counter[str]()
    before_this_generation = next((entry for entry in sound if entry.generation < sound[0].generation), None)
    for entry in sound:
        days_replaced = (now - replaced_at).days
        if newer[entry.fingerprint] < settings.keep and days_replaced < max(settings.keep_days, 1):
            kept.add(entry)
        if entry is before_this_generation and days_replaced < settings.keep_days:
            kept.add(entry)  # it is the only way to undo a mistaken rollback or rebuild
        newer[entry.fingerprint] += 1
        replaced_at = min(replaced_at, entry.time)
    return kept
