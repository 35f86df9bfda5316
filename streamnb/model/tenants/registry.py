"""Keeps every tenant, within one limit on memory.

A tenant has a slot, and is either resident as a model or packed. Packing loses nothing, and is done to the least
recently used when the resident ones take too much. Only when what all have learned is too much do the largest lose
features.
"""

from collections.abc import Callable, Iterable
from functools import partial
from weakref import WeakSet

import numpy as np

from streamnb.arrays import Bytes, Ints, Structs
from streamnb.model.estimator import Estimator
from streamnb.model.tenants.packing import pack, unpack
from streamnb.model.tenants.saved import FIGURES, SavedTenants
from streamnb.model.tenants.tenant_model import TenantModel

UNKNOWN = 0  # the slot of an empty model, which answers for the tenants that have learned nothing
LEARNED_SHARE = 0.75  # of `memory`, for the sizes of all tenants. One alone never reaches it
KEPT_SHARE = 0.9  # of either limit, once it has been passed
LEAST_MEMORY = 256 << 10  # that a tenant is cut down to

SLOT = np.dtype([*FIGURES.descr, ("resident_bytes", np.int64), ("last_used", np.int64), ("classes", np.int64)])


class PendingState:
    """The tenants as they were at one moment. One that has not changed since may be packed only later."""

    def __init__(self, packed: list[Bytes | None]) -> None:
        self.packed = packed


class TenantRegistry:
    """Call every method under the group's lock."""

    def __init__(self, group: Estimator) -> None:
        self.slots: dict[str, int] = {}  # by name
        self.table: Structs = np.zeros(1, SLOT)  # by slot, with room to spare
        self.addresses: Ints = np.zeros(1, np.int64)
        self.learned = self.updates = self.features = self.size = 0  # of them all
        self.stale: dict[int, None] = {}  # the slots whose refits are due, in their turn
        self.waits_for_refits = True
        self._group, self._memory = group, int(group.spec.memory)
        self._models: list[TenantModel | None] = [None]
        self._packed: list[Bytes | None] = [None]  # None if the model has changed since it was packed
        self._free_slots: list[int] = []
        self._pending = WeakSet[PendingState]()
        self._keys = sorted(self.model(UNKNOWN).own_state().arrays)
        self._uses = self._resident_bytes = 0
        self._size_limit = LEARNED_SHARE * self._memory

    def add(self, name: str) -> int:
        if not self._free_slots:
            self._free_slots.append(len(self._models))
            self._models.append(None)
            self._packed.append(None)
            if len(self._models) > len(self.table):
                self.table = np.append(self.table, np.zeros_like(self.table))
                self.addresses = np.append(self.addresses, np.zeros_like(self.addresses))
        self.slots[name] = slot = self._free_slots.pop()
        return slot

    def remove(self, name: str) -> None:
        """One that was added for a batch, and learned nothing of it."""
        slot = self.slots.pop(name)
        self._unload(slot)
        self._note_figures(slot, (0, 0, 0, 0), is_stale=False)
        self.table[slot], self._packed[slot] = 0, None
        self._free_slots.append(slot)

    def model(self, slot: int) -> TenantModel:
        if (model := self._models[slot]) is None:
            model = self._models[slot] = TenantModel(self._group, partial(self._forget_address, slot))
            if memory := int(self.table["memory"][slot]):
                model.set_memory(memory)
            if (packed := self._packed[slot]) is not None:
                model.load(unpack(packed, self._keys), self._group.fields)
            if not self.waits_for_refits:
                model.stop_waiting_for_refits()
        return model

    def resident_models(self) -> Iterable[TenantModel]:
        return filter(None, self._models)

    def point_at(self, slot: int, number_of: Callable[[str], int]) -> int:
        """Make the tenant ready for the kernel, and return its address."""
        model = self.model(slot)
        model.number_names(number_of)
        self.addresses[slot] = address = model.address()
        self.table["classes"][slot] = len(model.labels)
        self._note_resident_bytes(slot, model.resident_bytes())
        return address

    def note_use(self, slots: Ints) -> None:
        self._uses += 1
        self.table["last_used"][slots] = self._uses

    def model_to_change(self, slot: int) -> TenantModel:
        """Call `note_change` afterwards."""
        model = self.model(slot)
        for pending in self._pending if self._pending else ():
            self.fill_in(pending, slot)
        self._packed[slot] = None
        return model

    def note_change(self, slot: int) -> None:
        model = self.model(slot)
        self._note_figures(slot, model.figures(), is_stale=model.is_stale)

    def _note_figures(self, slot: int, figures: tuple[int, ...], *, is_stale: bool) -> None:
        row = self.table[slot].item()
        self.table[slot] = (*figures, row[4], is_stale, *row[6:])
        self.learned, self.updates = self.learned + figures[0] - row[0], self.updates + figures[1] - row[1]
        self.features, self.size = self.features + figures[2] - row[2], self.size + figures[3] - row[3]
        if is_stale:
            self.stale.setdefault(slot)
        else:
            self.stale.pop(slot, None)

    def note_refit(self, slot: int, model: TenantModel) -> None:
        """A state that is pending may have either fit. A model that was packed meanwhile has lost the new one."""
        if self._models[slot] is model:
            self._packed[slot] = None
            self.note_change(slot)

    def enforce_limits(self) -> None:
        if self.size > self._size_limit:
            self._shrink_the_largest()
        if self._resident_bytes > self._memory:
            self._pack_the_least_recently_used()

    def begin_state(self) -> PendingState:
        self._pending.add(pending := PendingState(self._packed.copy()))
        return pending

    def fill_in(self, pending: PendingState, slot: int) -> None:
        if slot < len(pending.packed) and pending.packed[slot] is None:
            pending.packed[slot] = self._packed_now(slot)

    def saved(self, packed: list[Bytes]) -> SavedTenants:
        """All tenants as they are now, but for `packed`, which the caller is to fill in."""
        rows, figures = self.table[list(self.slots.values())], np.empty(len(self.slots), FIGURES)
        for name in FIGURES.names or ():
            figures[name] = rows[name]
        return SavedTenants(list(self.slots), figures, packed, self._keys)

    def load(self, saved: SavedTenants, convert: Callable[[TenantModel, Bytes], None] | None) -> None:
        """With `convert`, each is loaded now, by that. Otherwise it stays packed until it is needed."""
        for name, figures, packed in zip(saved.names, saved.figures.tolist(), saved.packed, strict=True):
            slot = self.add(name)
            if convert:
                convert(self.model(slot), packed)
                self.note_change(slot)
                self._packed_now(slot)
                self._unload(slot)
            else:
                self.table["memory"][slot], self._packed[slot] = figures[4], packed
                self._note_figures(slot, figures[:4], is_stale=figures[5])
        self.enforce_limits()

    def _shrink_the_largest(self) -> None:
        """Cut every tenant above one level down to it. The level is the highest at which they all fit."""
        sizes = np.sort(self.table["size"])
        at_or_above = np.arange(len(sizes), 0, -1)
        levels = (KEPT_SHARE * LEARNED_SHARE * self._memory - (np.cumsum(sizes) - sizes)) / at_or_above
        level = max(int(levels[np.argmax(levels < sizes)]), LEAST_MEMORY)
        for slot in np.flatnonzero(self.table["size"] > level).tolist():
            self.table["memory"][slot] = level
            self.model_to_change(slot).set_memory(level)
            self.note_change(slot)
            self._packed_now(slot)
            self._unload(slot)
        # If they cannot be made to fit, trying again at once would do no better.
        self._size_limit = max(LEARNED_SHARE * self._memory, self.size / KEPT_SHARE)

    def _pack_the_least_recently_used(self) -> None:
        idle = np.flatnonzero((self.table["resident_bytes"] > 0) & (self.table["last_used"] < self._uses))
        excess = self._resident_bytes - self._memory
        for slot in idle[np.argsort(self.table["last_used"][idle])].tolist():
            if self._resident_bytes <= self._memory - min(excess, (1 - KEPT_SHARE) * self._memory):
                break
            self._packed_now(slot)
            self._unload(slot)

    def _packed_now(self, slot: int) -> Bytes:
        if (packed := self._packed[slot]) is None:
            packed = self._packed[slot] = pack(self.model(slot).own_state(), self._keys)
        return packed

    def _unload(self, slot: int) -> None:
        self._models[slot], self.addresses[slot] = None, 0
        self._note_resident_bytes(slot, 0)

    def _note_resident_bytes(self, slot: int, count: int) -> None:
        self._resident_bytes += count - int(self.table["resident_bytes"][slot])
        self.table["resident_bytes"][slot] = count

    def _forget_address(self, slot: int) -> None:
        self.addresses[slot] = 0
