"""Chooses the state to start from: the newest undamaged snapshot, a rebuild, or nothing at all."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

import structlog

from streamnb.errors import SettingsError, StreamNBError
from streamnb.model.compatibility import Mismatch
from streamnb.model.estimator import Estimator
from streamnb.model.estimators import new_estimator, restore_estimator
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import Entry, current
from streamnb.snapshots.fingerprint import fingerprint, sources_fingerprint
from streamnb.snapshots.format import Damaged, Snapshot
from streamnb.snapshots.progress import Generation, Progress
from streamnb.snapshots.stores.store import SnapshotDeleted

STALE = timedelta(days=1)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Restored:
    """A model, and where to go on reading."""

    model: Estimator
    progress: Progress = field(default_factory=Progress)
    generation: Generation = field(default_factory=Generation)
    source: Entry | None = None  # None on a first start, and at the start of a rebuild
    stored: bool = False  # whether the group's own folder holds this state, under these settings

    @property
    def first_start(self) -> bool:
        """No snapshot has ever been stored. A rebuild, which also starts empty, is not a first start."""
        return self.source is None and self.generation.number == 0


class OtherSettings(SettingsError):
    """The snapshot's counts do not mean what the settings say."""


class AllDamaged(StreamNBError):
    """Starting empty instead would serve from a model that is known to be incomplete."""


def recover(catalog: Catalog, settings: Settings, *, rebuild: bool = False, accept_gap: bool = False) -> Restored:
    """Writes nothing: a rebuild's generation opens with its first snapshot, so a refused one leaves no trace."""
    for _ in range(3):
        with suppress(SnapshotDeleted):
            return _recover(catalog, settings, rebuild, accept_gap)
    return _recover(catalog, settings, rebuild, accept_gap)


def visible(catalog: Catalog, settings: Settings) -> tuple[Catalog, list[Entry]]:
    """The group's snapshots; or if it has none, what `replay --save` stored without a [kafka] section."""
    if (own := catalog.entries()) or settings.kafka is None:
        return catalog, own
    groupless = Catalog(settings.snapshots, None)
    return (groupless, saved) if (saved := groupless.entries()) else (catalog, [])


def load_model(entry: Entry, snapshot: Snapshot, settings: Settings) -> Estimator:
    try:
        return restore_estimator(snapshot.state, settings, snapshot.generation.forgotten)
    except Mismatch as mismatch:
        raise OtherSettings(
            "\n  ".join([f"Snapshot {entry.id} was counted under other settings:", *mismatch.differences]),
            "Restore the old settings, or run `streamnb run --rebuild` to recount from the labelled topics.",
        ) from None
    except ValueError as error:
        raise Damaged(f"Snapshot {entry.name}", str(error)) from error


def in_order_of_preference(catalog: Catalog, entries: list[Entry], settings: Settings) -> list[Entry]:
    """In a rolling update, replicas with old and new settings both store, and the old ones count less.

    So these settings' own snapshots come first. If there is none from the last day, those come first that have the
    most of their fields, and of those the last to be written to.
    """
    newest = {entry.fingerprint: entry for entry in reversed(entries)}
    own = newest.get(fingerprint(settings))
    if len(newest) < 2 or (own and max(entry.time for entry in entries) - own.time < STALE):
        return sorted(entries, key=lambda entry: entry.fingerprint != fingerprint(settings))
    shared = {
        entry.fingerprint: -1
        if _is_of_another_deployment(snapshot, settings)
        else len(settings.fields.keys() & _fields(snapshot))
        for entry, snapshot in catalog.readable(list(newest.values()))
    }
    return sorted(entries, key=lambda e: (shared.get(e.fingerprint, 0), newest[e.fingerprint].time), reverse=True)


def require_own(entry: Entry, snapshot: Snapshot, settings: Settings) -> None:
    if _is_of_another_deployment(snapshot, settings):
        raise OtherSettings(
            f"Snapshot {entry.id} counted {', '.join(sorted(snapshot.progress.offsets))}, which is not in [kafka] "
            "labelled. It may be the model of another deployment with the same group name.",
            "Give each deployment its own kafka.group or [snapshots] location. If the labels have moved to a new "
            "topic, run `streamnb run --rebuild` to count that alone, or `--accept-gap` to add it to these counts.",
        )


def _is_of_another_deployment(snapshot: Snapshot, settings: Settings) -> bool:
    return bool(settings.kafka and snapshot.progress.counted_none_of(settings.kafka.labelled))


def _fields(snapshot: Snapshot) -> list[str]:
    return list(snapshot.state.meta["fields"])


def _recover(catalog: Catalog, settings: Settings, rebuild: bool, accept_gap: bool) -> Restored:
    source_catalog, entries = visible(catalog, settings)
    if not entries:
        generation = Generation(rebuilt_for=sources_fingerprint(settings) if rebuild else None)
        return Restored(new_estimator(settings, generation.forgotten), generation=generation)

    for entry, snapshot in source_catalog.readable(in_order_of_preference(source_catalog, current(entries), settings)):
        generation = snapshot.generation
        if rebuild and generation.rebuilt_for != sources_fingerprint(settings):
            return _rebuild(generation, settings, accept_gap)
        try:
            if not accept_gap:
                require_own(entry, snapshot, settings)
            model = load_model(entry, snapshot, settings)
        except OtherSettings:
            if rebuild:
                return _rebuild(generation, settings, accept_gap)
            raise
        except Damaged as damage:
            source_catalog.mark_corrupt(entry, damage)
            continue
        if rebuild:
            log.info("Already rebuilt for these settings. To recount again: streamnb snapshots rollback --to start")
        stored = source_catalog is catalog and entry.fingerprint == catalog.fingerprint
        return Restored(model, snapshot.progress, generation, entry, stored=stored)

    if rebuild:
        log.warning("No snapshot is readable, so any offsets that a rollback skipped will be learned")
        return _rebuild(Generation(entries[0].generation), settings, accept_gap)
    raise AllDamaged(
        f"Every snapshot of generation {entries[0].generation} in {source_catalog.store.location} is damaged.",
        "Copy one back from a backup, choose an older one with `streamnb snapshots rollback --to SNAPSHOT`, "
        "or recount from the labelled topics with `streamnb run --rebuild`.",
    )


def _rebuild(replaced: Generation, settings: Settings, accept_gap: bool) -> Restored:
    if replaced.replayed and not accept_gap:
        raise StreamNBError(
            "The model holds events from `streamnb replay --save`, which a rebuild from the topics would lose.",
            "Run `streamnb replay --save` again with the new settings, or add --accept-gap to go on without them.",
        )
    generation = replace(
        replaced,
        number=replaced.number + 1,
        opened_by="rebuild",
        replayed=False,
        rebuilt_for=sources_fingerprint(settings),
    )
    return Restored(new_estimator(settings, generation.forgotten), generation=generation)
