"""Holds a model's arrays, and replaces them when they must grow, shed features, change scale or be refitted."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

import numpy as np

from streamnb.features.from_dicts import DictReader
from streamnb.features.hashing import seed
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import Flags, Keys, Structs
from streamnb.limits import MAX_CLASSES
from streamnb.model.counts.admission import new_filter
from streamnb.model.counts.compaction import CompactVocabulary, compact, cost, expand, rescale, survivors, without_class
from streamnb.model.counts.ids import KNOWN_ID, NO_CLASS, KnownIds, must_grow
from streamnb.model.counts.totals import Totals
from streamnb.model.kernel import runner
from streamnb.model.parts import RULES, Parts
from streamnb.model.scratch import LAST_SERIAL, Scratch
from streamnb.model.weighted.fitting import Fit, is_stale, refit
from streamnb.model.weighted.sample import Sample, is_full, prune
from streamnb.settings.model import ModelSpec

# Of `memory`. The rest is for the copies that growing, evicting and saving the vocabulary need for a moment.
VOCABULARY_SHARE, DOOR_SHARE, IDS_SHARE = 0.36, 1 / 8, 1 / 8
SAMPLE_SHARE, LEAST_SAMPLE, LARGEST_SAMPLE = 1 / 16, 8 << 20, 32 << 20
EARLY, QUICK_FIT = 0.8, 512  # how far toward the next refit it may start aside, and a sample too small to be worth that
LARGEST_COPY = 32 << 20  # a larger vocabulary would take too much memory to copy, and as long as to refit
FADED = 1e-12  # a count that has decayed below this is forgotten


class Tables:
    def __init__(self, reader: DictReader, spec: ModelSpec) -> None:
        self.layout, self.event, self._reader = reader.layout, reader.event, reader
        self.textbook, self.budget = spec.method == "textbook", int(spec.memory * VOCABULARY_SHARE)
        in_events = spec.half_life if isinstance(spec.half_life, float) else 0
        deciding = spec.prior == "uniform", spec.smoothing, spec.min_confidence, bool(spec.thresholds)
        rules = self.textbook, *deciding, in_events, self.budget
        self._rules, self._slots = np.array([rules], RULES), np.empty(len(self.event.features), np.int64)

        self.vocabulary = expand(CompactVocabulary.empty(), self.budget)
        self.totals = Totals.empty(self.layout)
        self.sample = Sample.empty(
            len(reader.names), int(np.clip(spec.memory * SAMPLE_SHARE, LEAST_SAMPLE, LARGEST_SAMPLE))
        )
        self.fit = Fit.starting(self.layout)
        self.space = Scratch.empty(self.layout, self.event, 0)
        self.door, self._door_size = new_filter(0), int(spec.memory * DOOR_SHARE)
        self._strangers = np.empty(len(self.event.features), np.uint64)
        self.ids = KnownIds.empty(len(reader.names), int(spec.memory * IDS_SHARE))
        self._versions = np.zeros(3, KNOWN_ID)
        self.evicted = 0

    def __setattr__(self, name: str, value: object) -> None:
        """`run` holds on to the arrays it was bound to, so it goes when any of them is replaced."""
        self.__dict__.pop("run", None)
        super().__setattr__(name, value)

    @cached_property
    def run(self) -> Callable[..., tuple[int, int, int, int]]:
        """The compiled loop, for this model."""
        learned = self.vocabulary, self.totals, self.sample, self.fit, self.door, self.ids
        scratch = self._reader.cells, self.event, self.space, self._slots, self._strangers, self._versions
        return runner(Parts(self._rules, self.layout, self._reader.alphabets, *learned, *scratch))

    def vacant_class(self, in_use: Sequence[int] = ()) -> int | None:
        """The number for a new class: the next one, or at the limit that of a class which has no events left."""
        events = self.totals.classes["events"]
        if len(events) < MAX_CLASSES:
            return len(events)
        return next((int(number) for number in np.flatnonzero(events <= 0) if number not in in_use), None)

    def add_class(self, name: str, threshold: float) -> None:
        self.totals = self.totals.with_class(seed(name), threshold)
        self.space = self.space.for_classes(self.layout, self.event, len(self.totals.classes))

    def replace_class(self, number: int, name: str, threshold: float) -> None:
        """Give an empty class's number to a new one. Corrections that did not match may have left counts in it."""
        self.totals.reset_class(number, seed(name), threshold)
        members, ids = self.sample.contents()[0], self.ids.contents()
        members["own"][members["label"] == number] = 0
        for column in (ids["label"], ids["assumed"]):
            column[column == number] = NO_CLASS
        self.fit.nudges[:, number : number + 1] = self.fit.tables[:, :, number : number + 1] = 0
        self.fill(without_class(compact(self.vocabulary), number))

    def grow(self, features: int) -> None:
        self._rebuild(None, features, int(self.vocabulary.usage["needed"][0]))

    def move_origin(self, time: float) -> None:
        """Count time from a later origin. The step is whole half-lives, so that rescaling rounds nothing."""
        origin = math.floor(time)
        factor = math.exp2(self.totals.clock["origin"][0] - origin)
        self.totals.rescale(origin, factor)
        for name in ("priority", "weight", "own"):
            self.sample.contents()[0][name] *= factor
        self._rebuild(rescale(self.vocabulary, factor, FADED))

    def tidy(self) -> None:
        if must_grow(self.ids):
            self.ids = self.ids.holding(self.ids.contents())
        if is_full(self.sample):
            prune(self.sample, self.vocabulary, self.totals)
        if cost(self.vocabulary) > self.budget:
            keep = survivors(self.vocabulary, self.budget)
            self.evicted += int(self.vocabulary.usage["rows"][0] - keep.sum())
            self._rebuild(keep)
            self.open_door(self.door)
        elif max(self.vocabulary.usage["visit"][0], self.space.memo["next_ticket"][0]) > LAST_SERIAL:
            self._rebuild(None)

    def open_door(self, door: Keys) -> None:
        """Use this filter, or a new one if `memory` calls for another size."""
        self.door = door if len(door) == self._door_size // 8 else new_filter(self._door_size)

    def refit_if_stale(self) -> None:
        if not self.textbook and is_stale(self.totals):
            fit = refit(self.layout, self.vocabulary, self.totals, self.space, self.event, self.sample, self.fit)
            self._adopt(fit, self.totals.clock["staleness"][0])

    def current_fit(self) -> Fit:
        """The fit that a prediction would use now. If that takes a refit, it is not kept: looking changes nothing."""
        if self.textbook or not is_stale(self.totals):
            return self.fit
        totals = self.totals._replace(classes=self.totals.classes.copy())  # pruning raises their floors
        self.space.forget()
        return refit(self.layout, self.vocabulary, totals, self.space, self.event, self.sample.copy(), self.fit)

    def early_refit(self, lock: AbstractContextManager[object]) -> Callable[[], None] | None:
        """When a long refit is nearly due, a function that does it on a copy, and locks only to hand it over."""
        nearly_due = is_stale(self.totals, EARLY) and not is_stale(self.totals)
        if self.textbook or not nearly_due or self.sample.used[0] < QUICK_FIT or cost(self.vocabulary) > LARGEST_COPY:
            return None
        words, old = self.vocabulary, self.fit
        rows, entries = _copy(words.rows), _copy(words.entries[: words.usage["entries_end"][0]])
        vocabulary = words._replace(rows=rows, entries=entries, usage=words.usage.copy())
        totals, sample = Totals._make(array.copy() for array in self.totals), self.sample.copy()

        def refit_aside() -> None:
            event = EventFeatures.empty(len(self.layout.fields))
            space = Scratch.empty(self.layout, event, len(totals.classes))
            fit = refit(self.layout, vocabulary, totals, space, event, sample, old)
            with lock:
                if self.fit is old:  # else a prediction could not wait, and has had a later one made
                    self._adopt(fit, totals.clock["staleness"][0])

        return refit_aside

    def fill(self, packed: CompactVocabulary, features: int = 0, entries: int = 0) -> None:
        self.vocabulary = expand(packed, self.budget, features, entries)
        self.totals.seen[:] = np.bincount(packed.views[packed.totals > 0], minlength=len(self.totals.seen))
        self.space.memo["first_ticket"] = self.space.memo["next_ticket"] = 1
        self.space.forget()

    def _adopt(self, fit: Fit, staleness: float) -> None:
        """Take on weights that were fitted when the last were so stale."""
        self.fit = fit
        self.totals.clock["staleness"] -= staleness
        self.space.forget()

    def _rebuild(self, keep: Flags | None, features: int = 0, entries: int = 0) -> None:
        packed = compact(self.vocabulary, keep)
        self.vocabulary = expand(
            CompactVocabulary.empty(), self.budget
        )  # lets go of the old arrays before the new are made
        self.fill(packed, features, entries)


def _copy(array: Structs) -> Structs:
    return array.view(np.uint8).copy().view(array.dtype)  # numpy would copy field by field
