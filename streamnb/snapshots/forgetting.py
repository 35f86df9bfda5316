"""Removes a tenant for good, by opening a generation that lacks it and will not learn its labels."""

from dataclasses import replace

from streamnb.errors import SettingsError, StreamNBError
from streamnb.model.tenants.saved import NoSuchTenant, SavedTenants, has_tenants, tenant_hash, without_tenants
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import current
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.history import no_snapshot
from streamnb.snapshots.recovery import in_order_of_preference, visible
from streamnb.snapshots.rollback import Rollback
from streamnb.values import quoted


def plan_forgetting(settings: Settings, tenant: str, *, undo: bool = False, is_sure: bool = False) -> Rollback:
    """It is a rollback to the newest snapshot. With `undo`, the tenant's labels are learned again from now on.

    Unless `is_sure`, a tenant that the snapshot does not have is taken for a slip.
    """
    if not settings.event.tenant:
        raise SettingsError("These settings have no tenants.", "Name the worker's settings with -c.")
    catalog, entries = visible(Catalog.of(settings), settings)
    if not entries:
        raise no_snapshot(catalog, settings)
    for entry, snapshot in catalog.readable(in_order_of_preference(catalog, current(entries), settings)):
        forgotten, hash = set(snapshot.generation.forgotten), tenant_hash(tenant)
        if undo and hash not in forgotten:
            raise StreamNBError(f"The tenant {quoted(tenant)} has not been forgotten.", "Check its name and its case.")
        is_known = hash in forgotten or (
            has_tenants(snapshot.state) and tenant in SavedTenants.of(snapshot.state).names
        )
        if not (is_known or is_sure):
            raise StreamNBError(
                NoSuchTenant(tenant).problem, "Check its name and its case, or add --force if it is new."
            )
        forgotten = forgotten - {hash} if undo else forgotten | {hash}
        number = entries[0].generation + 1
        generation = replace(
            snapshot.generation, number=number, opened_by="rollback", forgotten=tuple(sorted(forgotten))
        )
        return Rollback(
            entry, Snapshot(without_tenants(snapshot.state, forgotten), snapshot.progress, generation), False
        )
    raise StreamNBError(
        "The newest snapshots are damaged.", "First return to another with `streamnb snapshots rollback`."
    )
