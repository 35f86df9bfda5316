"""The model of one tenant, as its group drives it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from streamnb.model import state
from streamnb.model.batch_pass import BatchPass
from streamnb.model.estimator import Estimator, Pause
from streamnb.model.labels import Labels
from streamnb.model.model import Model
from streamnb.model.new_labels import refuse_new_labels
from streamnb.model.refitting import is_quick
from streamnb.model.scratch import Scratch
from streamnb.model.state import State
from streamnb.settings.model import FieldSpec

OVERHEAD = 16 << 10  # bytes of Python's objects in a model
SLACK = 3  # the most that its arrays take for each byte that they hold, counting only the pages that are written


class TenantModel(Model):
    """It shares its group's lock, and tells the group whenever its arrays move."""

    def __init__(self, group: Estimator, on_release: Callable[[], None]) -> None:
        super().__init__(group.fields, group.spec, group._pool)
        self._lock, self._quality, self._on_release = group._lock, group._quality, on_release
        self._numbered: list[str] | None = None  # the names that the classes' `name` numbers stand for

    @property
    def label_index(self) -> Labels:
        return self._labels

    def load(self, saved: State, saved_fields: Mapping[str, FieldSpec]) -> None:
        self._load(saved, saved_fields)

    def own_state(self) -> State:
        """With the fit that it has, even a stale one, so that it goes on just as it would have."""
        return state.save(self._labels, self._tables, self._tables.fit_inputs())

    def figures(self) -> tuple[int, int, int, int]:
        """What it has learned, its updates, its features and its size."""
        tables = self._tables
        learned, updates = tables.totals.clock[0].item()[:2]
        return learned, updates, sum(tables.totals.seen.tolist()), tables.size()

    def resident_bytes(self) -> int:
        tables, cache = self._tables, self._cache
        parts: Iterable[Any] = (*tables.vocabulary, *tables.sample, *tables.ids, *tables.admission)
        arrays = sum(array.nbytes for array in parts) + tables.fit.nbytes()
        return OVERHEAD + min(arrays, SLACK * tables.size() + OVERHEAD) + cache.evidence.nbytes + cache.numbers.nbytes

    def set_memory(self, memory: int) -> None:
        self._release_arrays()
        self._tables.set_memory(memory)
        self._rules["vocabulary_budget"] = self._tables.vocabulary_budget

    def number_names(self, number_of: Callable[[str], int]) -> None:
        """Give each class the number that its name has in the group, which the kernel writes into predictions."""
        if self._numbered is not self._labels.names:
            self._numbered = self._labels.names
            self._tables.totals.classes["name"] = np.fromiter(map(number_of, self._numbered), np.int64)

    def address(self) -> int:
        return (self._pointer or self._point_at_arrays()).address

    def serve_kernel(self, stop: int, event: int, work: BatchPass, scratch: Scratch) -> int:
        return self._serve_kernel(stop, event, work, scratch)

    def refuse_new_labels(self, work: BatchPass, events: Iterable[int]) -> None:
        refuse_new_labels(self._labels, self._tables, work, events)

    def stop_waiting_for_refits(self) -> None:
        self._stop_waiting_for_refits()

    def is_quick_to_refit(self) -> bool:
        return is_quick(self._tables, self._schema.layout)

    def begin_refit(self, pause: Pause) -> Callable[[], None]:
        return self._begin_refit(pause)

    def _release_arrays(self) -> None:
        super()._release_arrays()
        self._on_release()
