"""A model for each tenant. A batch may mix them in any way: the kernel goes from one model to the next by itself."""

from collections.abc import Callable, Collection, Mapping
from itertools import islice, repeat
from typing import Literal, Self

import numpy as np

from streamnb.arrays import Bytes, Ints
from streamnb.errors import Cause, Problem
from streamnb.limits import MAX_CLASSES, MAX_TENANTS
from streamnb.model import compiled, state
from streamnb.model.batch import NO_CLASS, Batch
from streamnb.model.batch_pass import BatchPass
from streamnb.model.compatibility import check_settings, check_tenants
from streamnb.model.estimator import Estimator, Pause, Prepared
from streamnb.model.quality.monitor import Qualities
from streamnb.model.reports.summary import Summary
from streamnb.model.scratch import Scratch, ScratchPool
from streamnb.model.state import State
from streamnb.model.targets import SPELLING, Targets, read_targets
from streamnb.model.tenants.packing import unpack
from streamnb.model.tenants.registry import LEARNED_SHARE, UNKNOWN, TenantRegistry
from streamnb.model.tenants.saved import NoSuchTenant, SavedTenants, tenant_hash
from streamnb.model.tenants.tenant_model import TenantModel
from streamnb.settings.model import FieldSpec, ModelSpec
from streamnb.values import quoted

# How many tenants are refitted: before serving, in one call if they are quick and no others wait, and by one thread.
FIRST_REFITS, QUICK_REFITS, BACKGROUND_REFITS = 200, 4, 64
PACKED_AT_ONCE = 64  # tenants, in about 20 ms. A busy worker makes this thread wait as long for each turn at the lock


class Tenants(Estimator):
    """`forgotten` has the hashes of the tenants whose labels are not to be learned."""

    def __init__(self, fields: Mapping[str, FieldSpec], spec: ModelSpec, forgotten: Collection[int] = ()) -> None:
        super().__init__(fields, spec, ScratchPool.shared(fields, spec, load_extractors=True))
        self._registry, self._forgotten = TenantRegistry(self), frozenset(forgotten)
        self._name_numbers: dict[str, int] = {}  # of all tenants' classes
        self._names: list[str] = []
        self._added: list[str] = []  # for the batch at hand
        self._changed: list[int] = []  # likewise

    @classmethod
    def restore(
        cls, saved: State, fields: Mapping[str, FieldSpec], spec: ModelSpec, forgotten: Collection[int] = ()
    ) -> Self:
        saved_fields, saved_spec = state.settings(saved)
        check_tenants(saved.meta, has_tenants=True)
        check_settings(saved_fields, saved_spec, fields, spec)
        group = cls(fields, spec, forgotten)
        group.load_encoders(saved)
        with state.checking():
            tenants = SavedTenants.of(saved)

            def convert(model: TenantModel, packed: Bytes) -> None:
                model.load(unpack(packed, tenants.keys), saved_fields)

            is_as_saved = saved_fields == fields and (saved_spec.memory, saved_spec.aliases) == (
                spec.memory,
                spec.aliases,
            )
            group._registry.load(tenants, None if is_as_saved else convert)
            group._quality.load(saved)
        return group

    def __len__(self) -> int:
        return len(self._registry.slots)

    def __bool__(self) -> bool:
        return True

    @property
    def learned(self) -> int:
        return self._registry.learned

    @property
    def features(self) -> int:
        return self._registry.features

    @property
    def labels(self) -> list[str]:
        """Those of the tenants that have been used since the start."""
        return self._names

    @property
    def memory_bytes(self) -> int:
        return int(self._registry.size / LEARNED_SHARE)

    def largest(self, count: int) -> dict[str, int]:
        """The tenants that have learned most, with how much."""
        with self._lock:
            names, slots = list(self._registry.slots), list(self._registry.slots.values())
            learned = self._registry.table["learned"][slots]
        return {names[at]: int(learned[at]) for at in np.argsort(-learned, kind="stable")[:count]}

    def __contains__(self, tenant: str) -> bool:
        return tenant in self._registry.slots

    def figure_of(self, tenant: str, figure: Literal["learned", "features"]) -> int:
        """It takes no lock."""
        return int(self._registry.table[figure][self._registry.slots.get(tenant, UNKNOWN)])

    def summary_of(self, tenant: str, top: int = 10) -> Summary:
        with self._lock:
            return self._model_of(tenant).summary(top)

    def quality(self) -> Qualities:
        """Over all tenants, and so with no figures by class."""
        with self._lock:
            report = self._quality.reporter(None)
        return report()

    def quality_of(self, tenant: str) -> Qualities:
        with self._lock:
            report = self._quality.reporter(self._model_of(tenant).labels, tenant_hash(tenant))
        return report()

    def state_later(self, pause: Pause) -> Callable[[], State]:
        """Packing thousands of tenants takes seconds, so each is packed when it is next changed, or else later."""
        with self._lock:
            registry, packed = self._registry, list[Bytes]()
            shared, tenants = self._shared_state(), registry.saved(packed)
            pending, slots = registry.begin_state(), list(registry.slots.values())

        def finish() -> State:
            remaining = iter(slots)
            while unpacked := list(islice((s for s in remaining if pending.packed[s] is None), PACKED_AT_ONCE)):
                with self._lock:
                    for slot in unpacked:
                        registry.fill_in(pending, slot)
                pause()
            packed[:] = [own for own in map(pending.packed.__getitem__, slots) if own is not None]
            return shared | tenants.state()

        return finish

    def refit_in_background(self, pause: Pause) -> Callable[[], None] | None:
        with self._lock:
            if self._registry.waits_for_refits:
                self._registry.waits_for_refits = False
                for model in self._registry.resident_models():
                    model.stop_waiting_for_refits()
                most_learned = sorted(
                    self._registry.stale, key=self._registry.table["learned"].__getitem__, reverse=True
                )
                self._refit_tenants(most_learned[:FIRST_REFITS], lambda: None)
            elif len(self._registry.stale) <= QUICK_REFITS:
                self._refit_tenants(
                    [s for s in self._registry.stale if self._registry.model(s).is_quick_to_refit()], lambda: None
                )
            slots = list(islice(self._registry.stale, BACKGROUND_REFITS))
        return (lambda: self._refit_tenants(slots, pause)) if slots else None

    def _refit_tenants(self, slots: list[int], pause: Pause) -> None:
        stale = self._registry.stale
        for slot in slots:
            with self._lock:
                model = self._registry.model(slot)
                refit = model.begin_refit(pause)
            refit()
            with self._lock:
                self._registry.note_refit(slot, model)
                self._registry.point_at(slot, self._number_of)
                if slot in stale:  # it has learned more meanwhile, and waits its turn again
                    stale[slot] = stale.pop(slot)
                self._registry.enforce_limits()

    def _model_of(self, tenant: str) -> TenantModel:
        if tenant not in self._registry.slots:
            raise NoSuchTenant(tenant)
        self._registry.point_at(slot := self._registry.slots[tenant], self._number_of)
        return self._registry.model(slot)

    def _number_of(self, name: str) -> int:
        if (number := self._name_numbers.setdefault(name, len(self._names))) == len(self._names):
            self._names.append(name)
        return number

    def _prepare(self, batch: Batch, *, learn: bool) -> Prepared:
        registry, names = self._registry, batch.tenants
        if names is None:
            raise ValueError("With tenants, each event needs one.")
        slots = np.fromiter(map(registry.slots.get, names, repeat(UNKNOWN)), np.int64, len(names))
        targets, problems = read_targets(batch, registry.model(UNKNOWN).label_index, self.spec.half_life, learn=learn)
        new_classes = 0
        if len(table := targets.table):
            is_labelled = ((table["label"] | table["previous"]) > 0) & (table["refused"] == 0)
            for event in np.flatnonzero(is_labelled & (slots == UNKNOWN)).tolist():
                if tenant_hash(names[event]) in self._forgotten:
                    table["refused"][event] = True
                elif names[event] not in registry.slots and len(registry.slots) >= MAX_TENANTS:
                    problems[event], table["refused"][event] = _one_tenant_too_many(names[event]), True
                elif learn and names[event] not in registry.slots:
                    registry.add(names[event])
                    self._added.append(names[event])
            if self._added:
                slots = np.fromiter(map(registry.slots.get, names, repeat(UNKNOWN)), np.int64, len(names))
            if learn:
                table["tenant"] = np.fromiter(map(tenant_hash, names), np.uint64, len(names))
                self._changed = np.unique(slots[is_labelled & (slots != UNKNOWN)]).tolist()
                for slot in self._changed:
                    registry.model_to_change(slot)
            targets, new_classes = self._spell_by_tenant(targets, slots)
        registry.note_use(slots)
        for slot in np.unique(slots[registry.addresses[slots] == 0]).tolist():
            registry.point_at(slot, self._number_of)
        classes = int(registry.table["classes"][slots].max(initial=0)) + new_classes
        return Prepared(targets, problems, min(classes, 2 * MAX_CLASSES), slots, registry.addresses)

    def _spell_by_tenant(self, targets: Targets, slots: Ints) -> tuple[Targets, int]:
        """Give each tenant spellings of its own. Also return the most classes that one of them can gain."""
        table, count = targets.table, len(targets.texts)
        indexes = np.stack([table["label"], table["previous"]])
        pairs, pair_of = np.unique(np.append(0, np.where(indexes, slots * count + indexes, 0)), return_inverse=True)
        table["label"], table["previous"] = pair_of[1:].reshape(indexes.shape)
        spellings, texts = (
            np.zeros(len(pairs), SPELLING),
            list(map(targets.texts.__getitem__, (pairs % count).tolist())),
        )
        spellings["tenant"] = pairs // count
        labels = [self._registry.model(slot).label_index for slot in spellings["tenant"].tolist()]
        spellings["class_number"] = [own.number(text) for own, text in zip(labels, texts, strict=True)]
        new = np.flatnonzero(spellings["class_number"] == NO_CLASS)[1:]
        gains = [labels[at].most_new_classes([texts[at]]) for at in new.tolist()]
        return Targets(table, spellings, texts), int(np.bincount(spellings["tenant"][new], gains, 1).max())

    def _updates(self) -> int:
        return self._registry.updates

    def _refuse_what_learning_would(self, work: BatchPass) -> None:
        slots = work.request.tenants
        is_large = self._registry.table["classes"][slots] >= MAX_CLASSES // 2
        for slot in np.unique(slots[is_large | self.spec.multilabel]).tolist():
            self._registry.model(slot).refuse_new_labels(work, (at for at, own in enumerate(slots) if own == slot))

    def _address(self, work: BatchPass, event: int) -> int:
        slot = int(work.request.tenants[event])
        return int(self._registry.addresses[slot]) or self._registry.point_at(slot, self._number_of)

    def _serve_kernel(self, stop: int, event: int, work: BatchPass, scratch: Scratch) -> int:
        slot = int(work.request.tenants[event])
        model = self._registry.model(slot)
        event = model.serve_kernel(stop, event, work, scratch)
        if stop == compiled.STALE_FIT:
            self._registry.note_refit(slot, model)
        return event

    def _conclude(self, work: BatchPass) -> list[str]:
        registry, table = self._registry, work.targets.table
        spellings = work.targets.spellings
        tenants = spellings["tenant"][(spellings["gained"] != 0) & (spellings["class_number"] != NO_CLASS)].tolist()
        for slot, (text, number, gained) in zip(tenants, work.targets.gains(), strict=True):
            model = registry.model(slot)
            model.label_index.count_spelling(number, text, gained)
            model.number_names(self._number_of)
        # From here on an event is told from another tenant's with the same id.
        table["identity"] = np.where(table["identity"], (table["identity"] ^ table["tenant"]) | np.uint64(1), 0)

        for slot in self._changed:
            registry.note_change(slot)
        for name in self._added:
            if not registry.table["updates"][registry.slots[name]]:
                registry.remove(name)
        self._added, self._changed = [], []
        registry.enforce_limits()
        return work.renumber_classes(self._names)


def _one_tenant_too_many(name: str) -> Problem:
    problem = f"The tenant {quoted(name)} would be one more than the limit of {MAX_TENANTS:,}."
    return Problem(Cause.PAST_LIMIT, problem, "Check [event] tenant, or remove some with `streamnb snapshots forget`.")
