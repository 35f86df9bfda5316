"""The model as its callers see it: batches in, outcomes out. It runs the kernel, and does what that stops for."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from streamnb.errors import BadEvent
from streamnb.features.sources import EventSource, describe_fault, fill_vectors
from streamnb.features.vectors import other_length
from streamnb.jit.bind import Pointer
from streamnb.model import compiled, state
from streamnb.model.batch import Ask, Batch, Because, Outcome
from streamnb.model.batch_pass import BatchPass
from streamnb.model.cache import Cache
from streamnb.model.compatibility import check_encoders, check_settings
from streamnb.model.compiled import ModelArrays, rules_of
from streamnb.model.kernel import compiled_pass
from streamnb.model.labels import Labels, one_class_too_many
from streamnb.model.quality.estimate import choose_sample
from streamnb.model.quality.monitor import Qualities, QualityMonitor
from streamnb.model.quality.served import read_answers
from streamnb.model.refitting import BackgroundRefit, Overtaken, is_quick
from streamnb.model.reports.explain import explanation
from streamnb.model.reports.summary import Summary, summarise
from streamnb.model.request import Request, room_for
from streamnb.model.scratch import Scratch, ScratchPool
from streamnb.model.single import NO_EVENTS, RankedClasses, SinglePass, read_prediction, read_ranked
from streamnb.model.state import State
from streamnb.model.tables import FitInputs, Tables
from streamnb.model.targets import read_targets
from streamnb.model.weighted.fit import is_stale
from streamnb.settings.model import FieldSpec, ModelSpec
from streamnb.values import fold

NEGATIVE = "top and explain cannot be negative."


class Model:
    """Count tables, and the method that reads them. Any thread may call it.

    It holds only what it has learned, how well it has done, and a cache. Models with the same fields share
    their schema and scratch space.
    """

    def __init__(self, fields: Mapping[str, FieldSpec], spec: ModelSpec, *, load_extractors: bool = True) -> None:
        self.fields, self.spec = dict(fields), spec
        self._pool = ScratchPool.shared(fields, textbook=spec.method == "textbook", load_extractors=load_extractors)
        self._schema = self._pool.schema
        self._labels, self._tables = Labels(spec), Tables(self._schema.layout, int(spec.memory))
        self._rules = rules_of(spec, self._tables.vocabulary_budget)
        self._cache, self._quality = Cache.empty(self._schema.layout, classes=0, rows=0), QualityMonitor()
        self._pointer: Pointer | None = None  # to the arrays as they now are; None once one has been replaced
        self._lock, self._is_in_a_pass = threading.RLock(), False

    @classmethod
    def restore(
        cls, saved: State, fields: Mapping[str, FieldSpec] | None = None, spec: ModelSpec | None = None
    ) -> Self:
        """A model from its state. Settings that are not given are those it was saved with."""
        saved_fields, saved_spec = state.settings(saved)
        model = cls(fields or saved_fields, spec or saved_spec, load_extractors=fields is not None)
        check_settings(saved_fields, saved_spec, model.fields, model.spec)
        if fields is not None:
            model.load_encoders(saved)
        state.load(saved, model._schema, model._labels, model._tables, model._quality)
        return model

    def load_encoders(self, saved: State) -> None:
        """Raises Mismatch if one is not the embedding model that this state was learned with."""
        check_encoders(saved.meta["encoders"], self._schema.encoder_digests())

    def state(self) -> State:
        with self._lock:
            saved = state.save(self.fields, self.spec, self._labels, self._tables, self._as_if_refitted())
            return state.with_quality(state.with_encoders(saved, self._schema.encoder_digests()), self._quality)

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

    def summary(self, top: int = 10) -> Summary:
        with self._lock:
            return summarise(self._schema, self._labels.names, self._tables, self._as_if_refitted().fit, top)

    def quality(self) -> Qualities:
        with self._lock:
            report = self._quality.reporter(self._labels.names)
        return report()

    def process(
        self, batch: Batch, *, learn: bool = True, ask: Ask = Ask.UNLABELLED, top: int = 5, explain: int = 0
    ) -> Outcome:
        """Go through a batch in order, so that each prediction sees every labelled event above it.

        With `learn=False` nothing is learned, but every problem that learning would meet is still found. `top=0` lists
        every class.
        """
        if top < 0 or explain < 0:
            raise ValueError(NEGATIVE)
        with self._lock:
            targets, problems = read_targets(batch, self._labels, self.spec.half_life, learn=learn)
            is_learning, weight = learn and len(targets.table) > 0, 1.0
            given = read_answers(batch.predictions, targets) if is_learning and batch.predictions else None
            if is_learning and ask == Ask.SAMPLE and not (given and given.holds_one.all()):
                weight = choose_sample(targets.table, int(self._tables.totals.clock["updates"][0]))
            classes = len(self._labels.names) + len(targets.texts) - 1  # the most that there can be at its end
            predictions, ranked = room_for(len(batch.events) if ask else 0, min(top or classes, classes) or 1)
            request = Request(targets.table, targets.spellings, predictions, ranked, int(learn), int(ask), int(explain))
            work, scratch = BatchPass(batch.events, targets, request), self._pool.borrow()
            try:
                if not learn and self._tables.vacant_class() is None:
                    self._refuse_new_labels(work)
                work.problems |= problems
                self._run(work, scratch)
            finally:
                self._pool.give_back(scratch)
                targets.count_spellings(self._labels)
            outcome = work.outcome(batch, self._labels.names)
            if is_learning:
                self._quality.served.add(batch, targets, given)
                if ask in (Ask.SAMPLE, Ask.ALL):
                    self._quality.sampled.add(outcome, weight, given)
            return outcome

    def predict(
        self, event: EventSource, top: int, explain: int
    ) -> tuple[list[str], Any, RankedClasses, list[Because]]:
        """What `process` would give for one event, in a third of the time. Raises BadEvent.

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

    def refit_in_background(self, pause: Callable[[], None]) -> Callable[[], None] | None:
        """If a long refit is due, return a function that does it, for another thread. A quick one is done at once.

        From the first call on, no prediction waits for a refit, so keep calling. That call does any refit at once.
        The function calls `pause` whenever it has let go of the model.
        """
        with self._lock:
            is_first_call, self._rules["refits_in_background"] = not self._rules["refits_in_background"][0], True
            if self._schema.textbook or not is_stale(self._tables.totals):
                return None
            if is_first_call or is_quick(self._tables, self._schema.layout):
                self._release_arrays()
                self._tables.fit = self._refitted(self._tables.fit_inputs()).fit
                return None
            background = BackgroundRefit(self._tables, self._lock, pause)

        def refit_and_adopt() -> None:
            with suppress(Overtaken):  # the next call starts again
                fit = self._refitted(background.inputs).fit
                with self._lock:
                    self._release_arrays()
                    background.adopt(fit)

        return refit_and_adopt

    def _run(self, work: BatchPass, scratch: Scratch) -> None:
        if self._is_in_a_pass:  # the lock lets its own thread in again
            raise RuntimeError("An extractor cannot call the model that it serves.")
        event, end, count = 0, 0, len(work.events)
        try:
            self._is_in_a_pass = True
            while event < count:
                if event == end:
                    end, unconverted = work.events.fill(scratch.buffer, event)
                    if self._schema.vector_fields:
                        unconverted |= fill_vectors(self._schema, scratch.arrays.columns, work.events, work.used())
                    if unconverted:
                        work.problems = unconverted | work.problems  # a refused label is named first
                address = (self._pointer or self._point_at_arrays()).address  # a Pointer would keep old arrays alive
                stop, event, work.predicted, learned, repeated = compiled_pass()(
                    address, scratch.pointer.address, work.request_pointer.address, event, work.predicted
                )
                work.learned += learned
                work.repeated += repeated
                if stop != compiled.DONE:
                    event = self._handle(stop, event, work, scratch)
        finally:
            self._is_in_a_pass = False

    def _handle(self, stop: int, event: int, work: BatchPass, scratch: Scratch) -> int:
        """Do what the kernel stopped for. Return the event to go on from."""
        tables, arrays = self._tables, scratch.arrays
        if stop == compiled.FAULTY:
            if event not in work.problems:
                work.problems[event] = describe_fault(self._schema, arrays.columns, work.events, event)
            return event + 1
        if stop == compiled.EXPLAINED:
            causes = explanation(self._schema, arrays, work.events, event)
            work.because[event] = causes[: work.request.explain]
            return event

        self._release_arrays()
        if stop == compiled.NEW_CLASS:
            self._add_classes(work, event)
        elif stop == compiled.OTHER_LENGTH:
            return self._settle_vector_lengths(work, scratch, event)
        elif stop == compiled.NO_ROOM:
            tables.grow(arrays.learning.needed, for_an_id=bool(work.targets.table["id"][event]))
        elif stop == compiled.FAR_FUTURE:
            tables.move_origin(work.targets.table["time"][event])
        elif stop == compiled.OVER_LIMIT:
            tables.enforce_limits()
        elif stop == compiled.STALE_FIT:
            tables.fit = tables.fit_inputs().refitted(arrays).fit
        elif stop == compiled.SMALL_CACHE:
            rows = 0 if self._schema.textbook else int(arrays.scoring.cache_rows_needed[0])
            self._cache = Cache.empty(self._schema.layout, len(tables.totals.classes), rows)
        return event

    def _point_at_arrays(self) -> Pointer:
        tables = self._tables
        counts = tables.vocabulary, tables.totals, tables.admission, tables.ids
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
        if self._schema.textbook or self._rules["refits_in_background"][0] or not is_stale(self._tables.totals):
            return self._tables.fit_inputs()
        return self._refitted(self._tables.copy_of_fit_inputs())

    def _refitted(self, inputs: FitInputs) -> FitInputs:
        scratch = self._pool.borrow()
        try:
            return inputs.refitted(scratch.arrays)
        finally:
            self._pool.give_back(scratch)

    def _add_classes(self, work: BatchPass, event: int) -> None:
        """A class is made only for an event that is otherwise sound, so bad events cannot use up the limit."""
        targets, labels = work.targets, self._labels
        while missing := targets.labels_without_a_class(event, labels):
            label, number = missing[0], self._tables.vacant_class(targets.classes_of(event))
            if number is None:
                work.refuse(event, one_class_too_many(label))
                return
            if number < len(labels.names):
                work.forget_class(number, labels.names)
                self._tables.replace_class(number, fold(label), labels.threshold(label))
            else:
                self._tables.add_class(fold(label), labels.threshold(label))
            labels.add(label, number)

    def _settle_vector_lengths(self, work: BatchPass, scratch: Scratch, event: int) -> int:
        """Refuse the event, or take the length of a field's vectors from it. Return the event to go on from."""
        lengths, known = scratch.arrays.event.vector_lengths, np.diff(self._tables.sample.vector_bounds)
        for slot in np.flatnonzero((lengths > 0) & (known > 0) & (lengths != known)).tolist():
            work.problems[event] = other_length(self._schema.vector_fields[slot].name, lengths[slot], known[slot])
            return event + 1
        for slot in np.flatnonzero(lengths > known).tolist():
            self._tables.set_vector_length(slot, int(lengths[slot]))
        return event

    def _refuse_new_labels(self, work: BatchPass) -> None:
        """Refuse what learning would, at the limit of classes."""
        for event in range(len(work.targets.table)):
            if missing := work.targets.labels_without_a_class(event, self._labels):
                work.refuse(event, one_class_too_many(missing[0]))
