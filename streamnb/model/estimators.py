"""Makes the estimator that some settings call for: one model, or one for each tenant."""

from collections.abc import Collection

from streamnb.model.estimator import Estimator
from streamnb.model.model import Model
from streamnb.model.state import State
from streamnb.model.tenants.saved import without_tenants
from streamnb.model.tenants.tenants import Tenants
from streamnb.settings.load import Settings


def new_estimator(settings: Settings, forgotten: Collection[int] = ()) -> Estimator:
    """`forgotten` has the hashes of the tenants that are to stay unknown."""
    if settings.event.tenant:
        return Tenants(settings.fields, settings.model, forgotten)
    return Model(settings.fields, settings.model)


def restore_estimator(saved: State, settings: Settings, forgotten: Collection[int] = ()) -> Estimator:
    """Raises Mismatch for a state from other settings, and ValueError for a malformed one."""
    if settings.event.tenant:
        return Tenants.restore(without_tenants(saved, forgotten), settings.fields, settings.model, forgotten)
    return Model.restore(saved, settings.fields, settings.model)
