"""One model: its count tables, the method that reads them, and what must be done to them when the kernel stops."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from streamnb.errors import BadEvent
from streamnb.features.sources import EventSource
from streamnb.features.vectors import other_length
from streamnb.jit.bind import Pointer
from streamnb.model import compiled, state
from streamnb.model.aliases import with_aliases
from streamnb.model.batch import Batch, Because
from streamnb.model.batch_pass import BatchPass
from streamnb.model.cache import Cache
from streamnb.model.compatibility import check_settings, check_tenants
from streamnb.model.compiled import ModelArrays, rules_of
from streamnb.model.estimator import NEGATIVE, Estimator, Pause, Prepared
from streamnb.model.new_labels import add_labels, refuse_new_labels
from streamnb.model.quality.monitor import Qualities
from streamnb.model.refitting import BackgroundRefit, Overtaken, is_quick
from streamnb.model.reports.summary import Summary, summarise
from streamnb.model.scratch import Scratch, ScratchPool
from streamnb.model.single import NO_EVENTS, RankedClasses, SinglePass, read_prediction, read_ranked
from streamnb.model.state import State
from streamnb.model.tables import FitInputs, Tables
from streamnb.model.tags import labels_for
from streamnb.model.targets import read_targets
from streamnb.model.weighted.fit import is_stale
from streamnb.settings.model import FieldSpec, ModelSpec


class Model(Estimator):
    """It holds only what it has learned, how well it has done, and a cache."""

    def __init__(self, fields: Mapping[str, FieldSpec], spec: ModelSpec, pool: ScratchPool | None = None) -> None:
        super().__init__(fields, spec, pool or ScratchPool.shared(fields, spec, load_extractors=True))
        self._labels, self._tables = labels_for(spec), Tables(self._schema.layout, int(spec.memory), spec.multilabel)
        self._rules = rules_of(spec, self._tables.vocabulary_budget)
        self._cache = Cache.empty(self._schema.layout, classes=0, rows=0)
        self._pointer: Pointer | None = None  # to the arrays as they now are; None once one has been replaced

    @classmethod
    def restore(
        cls, saved: State, fields: Mapping[str, FieldSpec] | None = None, spec: ModelSpec | None = None
    ) -> Self:
        """A model from its state. Settings that are not given are those it was saved with."""
        saved_fields, saved_spec = state.settings(saved)
        settings = fields or saved_fields, spec or saved_spec
        check_tenants(saved.meta, has_tenants=False)
        check_settings(saved_fields, saved_spec, *settings)
        model = cls(*settings, ScratchPool.shared(*settings, load_extractors=fields is not None))
        if fields is not None:
            model.load_encoders(saved)
        model._load(saved, saved_fields)
        with state.checking():
            model._quality.load(saved)
        return model

    def state_later(self, pause: Pause) -> Callable[[], State]:
        with self._lock:
            saved = self._shared_state() | state.save(self._labels, self._tables, self._as_if_refitted())
        return lambda: saved

    @property
    def learned(self) -> int:
        return self._tables.totals.learned

    @property
    def features(self) -> int:
        return self._tables.totals.features

    @property
    def labels(self) -> list[str]:
        return self._labels.names

    @property
    def memory_bytes(self) -> int:
        with self._lock:
            return self._tables.memory_spoken_for()

    @property
    def is_stale(self) -> bool:
        """Whether a refit is due."""
        return not self._schema.textbook and is_stale(self._tables.totals)

    def summary(self, top: int = 10) -> Summary:
        with self._lock:
            return summarise(self._schema, self._labels.names, self._tables, self._as_if_refitted().fit, top)

    def quality(self) -> Qualities:
        with self._lock:
            report = self._quality.reporter(self._labels.names)
        return report()

    def predict(
        self, event: EventSource, top: int, explain: int
    ) -> tuple[list[str], Any, RankedClasses, list[Because]]:
        """What `process` would give for one event, in a third of the time. Not for tags. Raises BadEvent.

        Return the labels, the prediction and its ranked classes as tuples, and the explanation.
        """
        if top < 0 or explain < 0:
            raise ValueError(NEGATIVE)
        scratch = self._pool.borrow()
        work = scratch.single
        self._lock.acquire()  # half the time of `with`
        try:
            labels = self._labels.names
            listed = top if 0 < top < len(labels) else len(labels) or 1
            if listed != work.listed or explain != work.explain or work.problems:
                work = scratch.single = SinglePass(listed, explain)
            work.events, work.predicted = event, 0
            self._run(work, scratch)
            if work.problems:
                raise BadEvent(*work.problems[0])
            because = work.because.pop(0, [])
            return labels, read_prediction(work.prediction_bytes), read_ranked(work.ranked_bytes.tobytes()), because
        finally:
            work.events = NO_EVENTS
            self._pool.give_back(scratch)
            self._lock.release()

    def refit_in_background(self, pause: Pause) -> Callable[[], None] | None:
        with self._lock:
            is_first_call = not self._rules["refits_in_background"][0]
            self._stop_waiting_for_refits()
            if not self.is_stale:
                return None
            if is_first_call or is_quick(self._tables, self._schema.layout):
                self._refit()
                return None
            return self._begin_refit(pause)

    def _stop_waiting_for_refits(self) -> None:
        self._rules["refits_in_background"] = True

    def _refit(self) -> None:
        self._release_arrays()
        self._tables.fit = self._refitted(self._tables.fit_inputs()).fit

    def _begin_refit(self, pause: Pause) -> Callable[[], None]:
        background = BackgroundRefit(self._tables, self._lock, pause)

        def refit_and_adopt() -> None:
            with suppress(Overtaken):  # it is still due, and will be begun again
                fit = self._refitted(background.inputs).fit
                with self._lock:
                    self._release_arrays()
                    background.adopt(fit)

        return refit_and_adopt

    def _load(self, saved: State, saved_fields: Mapping[str, FieldSpec]) -> None:
        with state.checking():
            saved = with_aliases(saved, self._labels.aliases) if self._labels.aliases else saved
            state.load(saved, saved_fields, self._schema, self._labels, self._tables)

    def _prepare(self, batch: Batch, *, learn: bool) -> Prepared:
        targets, problems = read_targets(batch, self._labels, self.spec.half_life, learn=learn)
        return Prepared(targets, problems, len(self._labels.names) + self._labels.most_new_classes(targets.texts[1:]))

    def _updates(self) -> int:
        return int(self._tables.totals.clock["updates"][0])

    def _refuse_what_learning_would(self, work: BatchPass) -> None:
        refuse_new_labels(self._labels, self._tables, work, range(len(work.events)))

    def _address(self, work: BatchPass, event: int) -> int:
        return (self._pointer or self._point_at_arrays()).address  # a Pointer would keep old arrays alive

    def _serve_kernel(self, stop: int, event: int, work: BatchPass, scratch: Scratch) -> int:
        tables, arrays = self._tables, scratch.arrays
        self._release_arrays()
        if stop == compiled.NEW_CLASS:
            add_labels(self._labels, tables, work, event)
        elif stop == compiled.OTHER_LENGTH:
            return self._settle_vector_lengths(work, scratch, event)
        elif stop == compiled.NO_ROOM:
            tables.grow(arrays.learning.needed, for_an_id=bool(work.targets.table["id"][event]))
        elif stop == compiled.FAR_FUTURE:
            tables.move_origin(work.targets.table["time"][event])
        elif stop == compiled.OVER_LIMIT:
            tables.enforce_limits()
            return event + 1
        elif stop == compiled.STALE_FIT:
            tables.fit = tables.fit_inputs().refitted(arrays).fit
        elif stop == compiled.SMALL_CACHE:
            rows = 0 if self._schema.textbook else int(arrays.scoring.cache_rows_needed[0])
            self._cache = Cache.empty(self._schema.layout, len(tables.totals.classes), rows)
        return event

    def _conclude(self, work: BatchPass) -> list[str]:
        for text, number, gained in work.targets.gains():
            self._labels.count_spelling(number, text, gained)
        return self._labels.names

    def _point_at_arrays(self) -> Pointer:
        tables = self._tables
        counts = tables.vocabulary, tables.totals, tables.admission, tables.ids, tables.tag_sets, tables.former_seeds
        self._pointer = Pointer(ModelArrays(self._rules, *counts, tables.sample, tables.fit, self._cache))
        return self._pointer

    def _release_arrays(self) -> None:
        """Call this before any array is replaced."""
        self._pointer = None
        self._cache.invalidate()

    def _as_if_refitted(self) -> FitInputs:
        """The fit, sample and totals that the next prediction would leave. The model's own stay as they are.

        So a summary or a snapshot changes no later answer, and a snapshot is the same before and after a prediction.
        """
        if self._rules["refits_in_background"][0] or not self.is_stale:
            return self._tables.fit_inputs()
        return self._refitted(self._tables.copy_of_fit_inputs())

    def _refitted(self, inputs: FitInputs) -> FitInputs:
        scratch = self._pool.borrow()
        try:
            return inputs.refitted(scratch.arrays)
        finally:
            self._pool.give_back(scratch)

    def _settle_vector_lengths(self, work: BatchPass, scratch: Scratch, event: int) -> int:
        """Refuse the event, or take the length of a field's vectors from it. Return the event to go on from."""
        lengths, known = scratch.arrays.event.vector_lengths, np.diff(self._tables.sample.vector_bounds)
        for slot in np.flatnonzero((lengths > 0) & (known > 0) & (lengths != known)).tolist():
            work.problems[event] = other_length(self._schema.vector_fields[slot].name, lengths[slot], known[slot])
            return event + 1
        for slot in np.flatnonzero(lengths > known).tolist():
            self._tables.set_vector_length(slot, int(lengths[slot]))
        return event
