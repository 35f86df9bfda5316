"""Returns to an earlier model, by storing it again as the first snapshot of a new generation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from streamnb.errors import SettingsError, StreamNBError
from streamnb.model.estimators import new_estimator
from streamnb.model.tenants.saved import without_tenants
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import Entry
from streamnb.snapshots.format import Snapshot, TooNew
from streamnb.snapshots.history import no_snapshot
from streamnb.snapshots.progress import Generation, Progress, Skip
from streamnb.snapshots.recovery import OtherSettings, load_model, require_own

START = "start"  # as a target: the empty model


class Rollback(NamedTuple):
    base: Entry | None  # None for the empty model
    snapshot: Snapshot
    drops_files: bool  # whether events from `replay --save` go, though no snapshot without them was named

    @property
    def origin(self) -> str:
        return f"snapshot {self.base.id}, with {self.base.learned:,} events learned" if self.base else "an empty model"


def plan_rollback(settings: Settings, to: str | None, skips: Sequence[Skip], *, forget_skips: bool = False) -> Rollback:
    """With no target, choose the newest snapshot that has learned nothing of what is to be skipped."""
    catalog = Catalog.of(settings)
    entries = catalog.entries()
    if not entries:
        raise no_snapshot(catalog, settings)
    progress, replaced = next(_readable_metadata(catalog, entries), (Progress(), Generation()))
    added = [_checked(skip, progress) for skip in skips]
    skipped = tuple(dict.fromkeys([*(() if forget_skips else replaced.skipped), *added]))
    number = entries[0].generation + 1
    generation = replace(replaced, number=number, opened_by="rollback", skipped=skipped, replayed=False)

    if to == START:
        empty = new_estimator(settings).state()
        return Rollback(None, Snapshot(empty, generation=generation), replaced.replayed)
    # Within a generation, the snapshots of other settings may lack a field.
    candidates = catalog.find(to) if to else entries
    candidates.sort(key=lambda entry: (-entry.generation, entry.fingerprint != catalog.fingerprint))
    for entry, snapshot in catalog.readable(candidates):
        # If only one of the snapshot and the new generation skips a range, the snapshot must not have reached it.
        disputed = set(skipped).symmetric_difference(snapshot.generation.skipped)
        passed = sorted(str(skip) for skip in disputed if not skip.is_ahead_of(snapshot.progress))
        if passed and to:
            raise SettingsError(
                f"Snapshot {to} has already read into {', '.join(passed)}.",
                "Leave out --to, and the newest snapshot from before that range is chosen. "
                "To undo an earlier rollback's skipping, add --forget-skips.",
            )
        if not passed and _fits(entry, snapshot, settings, must_fit=bool(to)):
            generation = replace(generation, replayed=snapshot.generation.replayed)
            drops_files = replaced.replayed and not generation.replayed and not to
            state = without_tenants(snapshot.state, generation.forgotten)
            return Rollback(entry, Snapshot(state, snapshot.progress, generation), drops_files)
    if to:
        raise StreamNBError(f"Snapshot {to} is damaged.", "Choose another from `streamnb snapshots list`.")
    raise StreamNBError(
        "No snapshot that fits these settings is from before that range.",
        "Add `--to start` to recount the labelled topics from their first offsets.",
    )


def roll_back(settings: Settings, plan: Rollback) -> Entry:
    catalog = Catalog.of(settings)
    if any(entry.generation >= plan.snapshot.generation.number for entry in catalog.entries()):
        raise StreamNBError(
            "Another rollback, rebuild or replay has just opened a new generation.",
            "Look at `streamnb snapshots list`, then run this command again.",
        )
    return catalog.add(plan.snapshot, plan.base.position if plan.base else 0, "rollback")


def _readable_metadata(catalog: Catalog, entries: list[Entry]) -> Iterator[tuple[Progress, Generation]]:
    """Files in a newer format are skipped, since a rollback is how to return from a newer version."""
    for entry in entries:
        with suppress(TooNew):
            for _, snapshot in catalog.readable([entry]):
                yield snapshot.progress, snapshot.generation


def _checked(skip: Skip, progress: Progress) -> Skip:
    if skip.partition not in progress.offsets.get(skip.topic, {}):
        known = [f"{topic}:{partition}" for topic, partitions in progress.offsets.items() for partition in partitions]
        raise SettingsError(
            f"The model has read nothing from {skip.topic}:{skip.partition}.",
            f"It has read from {', '.join(known) or 'no topic'}.",
        )
    return replace(skip, topic_id=progress.topic_ids.get(skip.topic))


def _fits(entry: Entry, snapshot: Snapshot, settings: Settings, *, must_fit: bool) -> bool:
    try:
        require_own(entry, snapshot, settings)
        load_model(entry, snapshot, settings)
    except OtherSettings:
        if must_fit:
            raise
        return False
    return True
