"""Snapshots for `streamnb replay`: --resume starts from the newest, and --save stores a model learned from files."""

from dataclasses import replace

from streamnb.errors import SettingsError, StreamNBError
from streamnb.model.estimator import Estimator
from streamnb.model.tenants.saved import without_tenants
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import Entry, current
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.progress import Generation, Progress
from streamnb.snapshots.recovery import Restored, recover


def resume(settings: Settings) -> Restored:
    catalog = Catalog.of(settings)
    restored = recover(catalog, settings)
    if restored.first_start:
        raise no_snapshot(catalog, settings)
    return restored


def save(settings: Settings, model: Estimator, *, resumed: Restored | None = None, until: float | None = None) -> Entry:
    """Open a new generation with this model, which running workers then load. `until` is in seconds since 1970.

    A resumed model keeps its offsets, for the worker has counted those events already.
    """
    progress = resumed.progress if resumed else Progress()
    check_until(resumed, until)
    catalog = Catalog.of(settings)
    entries = catalog.entries()
    number = max([entry.generation for entry in entries] + [resumed.generation.number if resumed else 0]) + 1
    # A range of bad labels is as bad on top of the new model.
    stored = (snapshot.generation for _, snapshot in catalog.readable(current(entries)))
    replaced = resumed.generation if resumed else next(stored, Generation())
    generation = replace(replaced, number=number, opened_by="replay", replayed=True)
    state = without_tenants(model.state(), generation.forgotten)
    snapshot = Snapshot(state, progress if until is None else replace(progress, since=until), generation)
    entry = catalog.add(snapshot, 0, "replay")
    catalog.prune(entry)
    return entry


def check_until(resumed: Restored | None, until: float | None) -> None:
    """Call this before the files are read, so that a long replay is not wasted."""
    if resumed and resumed.progress.offsets and until is not None:
        raise SettingsError(
            "--until cannot apply: the resumed snapshot already says how far the labelled topics were read.",
            "Leave out --until to go on from there, or --resume to start from the files alone.",
        )


def no_snapshot(catalog: Catalog, settings: Settings) -> StreamNBError:
    remedy = "`streamnb run` and `streamnb replay --save` write them."
    if settings.kafka is None:
        remedy += " A worker's snapshots are found by its group, which needs the [kafka] section."
    return StreamNBError(f"There is no snapshot in {catalog.store.location}.", remedy)
