"""What a model and a group of tenants' models have in common: batches in, outcomes out, and a record of quality."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from streamnb.arrays import Ints
from streamnb.errors import Problem
from streamnb.features.sources import describe_fault, fill_vectors
from streamnb.model import compiled, state
from streamnb.model.batch import Ask, Batch, Outcome
from streamnb.model.batch_pass import BatchPass
from streamnb.model.compatibility import check_encoders
from streamnb.model.kernel import compiled_pass
from streamnb.model.quality.estimate import choose_sample
from streamnb.model.quality.monitor import Qualities, QualityMonitor
from streamnb.model.reports.explain import explanation
from streamnb.model.request import NO_TENANTS, Request, room_for
from streamnb.model.scratch import Scratch, ScratchPool
from streamnb.model.state import State
from streamnb.model.targets import Targets
from streamnb.settings.model import FieldSpec, ModelSpec

NEGATIVE = "top and explain cannot be negative."
Pause = Callable[[], None]


class Prepared(NamedTuple):
    """A batch that is ready for the kernel."""

    targets: Targets
    problems: dict[int, Problem]  # by event
    classes: int  # the most that a model can have at its end
    tenants: Ints = NO_TENANTS  # as in Request
    addresses: Ints = NO_TENANTS


class Estimator(ABC):
    """Any thread may call it. Those with the same fields share their schema and scratch space."""

    def __init__(self, fields: Mapping[str, FieldSpec], spec: ModelSpec, pool: ScratchPool) -> None:
        self.fields, self.spec, self._pool, self._schema = fields, spec, pool, pool.schema
        self._quality = QualityMonitor(spec)
        self._lock, self._is_in_a_pass = threading.RLock(), False

    @property
    @abstractmethod
    def learned(self) -> int: ...

    @property
    @abstractmethod
    def features(self) -> int: ...

    @property
    @abstractmethod
    def labels(self) -> list[str]: ...

    @property
    @abstractmethod
    def memory_bytes(self) -> int: ...

    @abstractmethod
    def quality(self) -> Qualities: ...

    @abstractmethod
    def state_later(self, pause: Pause) -> Callable[[], State]:
        """A function that gives the state of this moment, whenever and on whatever thread it is called.

        It calls `pause` whenever it has let go of the model.
        """

    @abstractmethod
    def refit_in_background(self, pause: Pause) -> Callable[[], None] | None:
        """If a long refit is due, return a function that does it, for another thread. A quick one is done at once.

        From the first call on, no prediction waits for a refit, so keep calling. That call does even a long one at
        once. The function calls `pause` whenever it has let go of the model.
        """

    def state(self) -> State:
        return self.state_later(lambda: None)()

    def load_encoders(self, saved: State) -> None:
        """Raises Mismatch if one is not the embedding model that this state was learned with."""
        check_encoders(saved.meta["encoders"], self._schema.encoder_digests())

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
            targets, problems, classes, slots, addresses = self._prepare(batch, learn=learn)
            is_learning, weight = learn and len(targets.table) > 0, 1.0
            given = self._quality.read_given(batch.predictions, targets) if is_learning and batch.predictions else None
            if is_learning and ask == Ask.SAMPLE and not (given and given.holds_one.all()):
                weight = choose_sample(targets.table, self._updates())
            count, listed = len(batch.events) if ask else 0, min(top or classes, classes) or 1
            room = room_for(count, listed, tags=max(classes, 1) if self.spec.multilabel else 0)
            request = Request(
                targets.table, targets.spellings, *room, slots, addresses, int(learn), int(ask), int(explain)
            )
            work, scratch = BatchPass(batch.events, targets, request), self._pool.borrow()
            try:
                if not learn and len(targets.table):
                    self._refuse_what_learning_would(work)
                work.problems |= problems
                self._run(work, scratch)
            finally:
                self._pool.give_back(scratch)
                labels = self._conclude(work)
            outcome = work.outcome(batch, labels)
            if is_learning:
                self._quality.add(batch, outcome, given, weight if ask in (Ask.SAMPLE, Ask.ALL) else None)
            return outcome

    @abstractmethod
    def _prepare(self, batch: Batch, *, learn: bool) -> Prepared: ...

    @abstractmethod
    def _updates(self) -> int:
        """How many events and corrections have been learned."""

    @abstractmethod
    def _refuse_what_learning_would(self, work: BatchPass) -> None:
        """For a pass that learns nothing, at the limit of classes."""

    @abstractmethod
    def _address(self, work: BatchPass, event: int) -> int:
        """Of the compiled form of the event's model."""

    @abstractmethod
    def _serve_kernel(self, stop: int, event: int, work: BatchPass, scratch: Scratch) -> int:
        """Change the event's model as the kernel needs. Return the event to go on from."""

    @abstractmethod
    def _conclude(self, work: BatchPass) -> list[str]:
        """Return what each class number in the predictions stands for."""

    def _shared_state(self) -> State:
        """The parts of a state that are the same with and without tenants."""
        settings = state.of_settings(self.fields, self.spec, self._schema.encoder_digests())
        return settings | self._quality.state()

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
                address = self._address(work, event)
                stop, event, work.predicted, learned, repeated = compiled_pass()(
                    address, scratch.pointer.address, work.request_pointer.address, event, work.predicted
                )
                work.learned += learned
                work.repeated += repeated
                if stop != compiled.DONE and stop != compiled.NO_MODEL:
                    event = self._handle(stop, event, work, scratch)
        finally:
            self._is_in_a_pass = False

    def _handle(self, stop: int, event: int, work: BatchPass, scratch: Scratch) -> int:
        """Do what the kernel stopped for. Return the event to go on from."""
        if stop == compiled.FAULTY:
            if event not in work.problems:
                work.problems[event] = describe_fault(self._schema, scratch.arrays.columns, work.events, event)
            return event + 1
        if stop == compiled.EXPLAINED:
            causes = explanation(self._schema, scratch.arrays, work.events, event)
            work.add_explanation(event, causes[: work.request.explain], scratch.arrays.scoring.trace)
            return event
        return self._serve_kernel(stop, event, work, scratch)
