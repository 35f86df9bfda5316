"""The saved state of a group of tenants, and what can be done with it short of loading it."""

import hashlib
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Bytes, Structs
from streamnb.errors import StreamNBError
from streamnb.model.array_checks import require, typed
from streamnb.model.quality.monitor import of_tenants
from streamnb.model.state import State
from streamnb.model.tenants.packing import unpack
from streamnb.values import quoted

# What is known of each tenant without unpacking it.
FIGURES = np.dtype(
    [
        ("learned", np.int64),
        ("updates", np.int64),
        ("features", np.int64),
        ("size", np.int64),  # the bytes that it is charged
        ("memory", np.int64),  # its own limit, or zero if it has never had to shrink
        ("is_stale", np.int64),
    ]
)


class SavedTenants(NamedTuple):
    names: list[str]
    figures: Structs
    packed: Sequence[Bytes]
    keys: list[str]  # of the arrays in each

    @classmethod
    def of(cls, saved: State) -> "SavedTenants":
        names, keys = saved.meta["tenants"]["names"], saved.meta["tenants"]["keys"]
        figures = typed(saved.arrays["tenants.figures"], np.int64, 2).reshape(-1).view(FIGURES)
        require(len(figures) == len(names) == len(set(names)), "tenants")
        return cls(names, figures, [typed(saved.arrays[f"tenant.{n}"], np.uint8, 1) for n in range(len(names))], keys)

    def state(self) -> State:
        meta = {"learned": int(self.figures["learned"].sum()), "tenants": {"names": self.names, "keys": self.keys}}
        figures = self.figures.view(np.int64).reshape(-1, len(FIGURES.names or ()))
        return State(meta, {"tenants.figures": figures} | {f"tenant.{n}": each for n, each in enumerate(self.packed)})


class NoSuchTenant(StreamNBError):
    def __init__(self, name: str) -> None:
        super().__init__(f"There is no tenant {quoted(name)}.", "`streamnb inspect` lists them. Letter case matters.")


@lru_cache(1 << 17)
def tenant_hash(name: str) -> int:
    """It is never zero. Quality is recorded under it, and a forgotten tenant is known by it alone."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8]) | 1


def has_tenants(saved: State) -> bool:
    return "tenants" in saved.meta


def one_tenant(saved: State, name: str) -> State:
    """The state of a model with no tenants that has learned what this one has."""
    if not has_tenants(saved):
        raise StreamNBError("The snapshot has no tenants.", "Leave out the tenant.")
    tenants = SavedTenants.of(saved)
    if name not in tenants.names:
        raise NoSuchTenant(name)
    own = unpack(tenants.packed[tenants.names.index(name)], tenants.keys)
    return of_tenants(_shared_part(saved), [tenant_hash(name)], keep=True) | own


def without_tenants(saved: State, hashes: Collection[int]) -> State:
    if not (hashes and has_tenants(saved)):
        return saved
    names, figures, packed, keys = SavedTenants.of(saved)
    kept = [number for number, name in enumerate(names) if tenant_hash(name) not in hashes]
    rest = SavedTenants([names[n] for n in kept], figures[kept], [packed[n] for n in kept], keys)
    return of_tenants(_shared_part(saved), hashes, keep=False) | rest.state()


def _shared_part(saved: State) -> State:
    meta = {key: value for key, value in saved.meta.items() if key != "tenants"}
    return State(meta, {key: array for key, array in saved.arrays.items() if not key.startswith("tenant")})
