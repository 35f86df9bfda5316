"""All that a model has learned, as arrays. They start empty, and are replaced when they must grow or shed features."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Ints, Structs
from streamnb.features.hashing import seed
from streamnb.features.layout import Layout
from streamnb.limits import MAX_CLASSES
from streamnb.model.batch import NO_CLASS
from streamnb.model.counts.admission import NO_FILTER, AdmissionFilter, note_evicted
from streamnb.model.counts.compaction import (
    CompactVocabulary,
    Room,
    compact,
    cost,
    expand,
    rescale,
    survivors,
    without_class,
)
from streamnb.model.counts.ids import BYTES_EACH, KnownIds, must_grow
from streamnb.model.counts.tag_sets import NO_TAG_SETS, TagSets
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import LAST_SERIAL, Vocabulary
from streamnb.model.scratch import ScratchArrays
from streamnb.model.weighted.fit import Fit
from streamnb.model.weighted.sample import (
    LEAST_MEMBERS,
    MAX_MEMBERS,
    MEMBER,
    Sample,
    SampleContents,
    has_room,
    must_prune,
)
from streamnb.model.weighted.training.fitting import refit
from streamnb.model.weighted.training.training_set import InSlices, prune

# Of `memory`. The rest is for the copies that growing, evicting and saving need for a moment.
VOCABULARY_SHARE, ADMISSION_SHARE, IDS_SHARE = 0.36, 1 / 8, 1 / 8
SAMPLE_SHARE, LEAST_SAMPLE, LARGEST_SAMPLE = 1 / 16, 8 << 20, 32 << 20
VECTORS_SHARE = 1 / 8  # but at least LEAST_SAMPLE
TAG_SET_COST = 128  # bytes
SMALL_MODEL = 256  # events; until then tables grow in small steps, so that many such models fit in memory
FADED = 1e-12  # a count that has decayed below this is forgotten
NO_FORMER_SEEDS = np.empty((0, 2), np.uint64)


class FitInputs(NamedTuple):
    """What a fit is made from, and the fit that was last made from it."""

    in_slices: InSlices  # lends the vocabulary
    totals: Totals
    sample: Sample
    tag_sets: TagSets
    fit: Fit

    def refitted(self, scratch: ScratchArrays) -> "FitInputs":
        """The same with a new fit. The totals and the sample are changed in place."""
        fit = refit(self.in_slices, self.totals, self.sample, self.tag_sets, self.fit, scratch)
        self.totals.clock["staleness"], self.totals.clock["fitted_at"] = 0, self.totals.clock["updates"]
        return self._replace(fit=fit)


class Tables:
    __slots__ = (
        "admission",
        "evicted",
        "fit",
        "former_seeds",
        "ids",
        "memory",
        "sample",
        "tag_sets",
        "totals",
        "vocabulary",
    )

    def __init__(self, layout: Layout, memory: int, has_tags: bool) -> None:
        self.memory, self.tag_sets, self.former_seeds = memory, NO_TAG_SETS, NO_FORMER_SEEDS
        self.vocabulary = expand(CompactVocabulary.empty(), self.vocabulary_budget, Room())
        self.totals = Totals.empty(layout, has_tags)
        self.admission, self.evicted = NO_FILTER, 0
        self.ids = KnownIds.empty(len(layout.fields), int(memory * IDS_SHARE))
        no_lengths = np.zeros(len(layout.vector_fields) + 1, np.int64)
        self.sample = Sample.empty(len(layout.fields), no_lengths, self._sample_limits(len(layout.fields), 0))
        self.fit = Fit.starting(layout)

    @property
    def vocabulary_budget(self) -> int:
        return int(self.memory * VOCABULARY_SHARE)

    def memory_spoken_for(self) -> int:
        """How much of `memory` is: the vocabulary's bytes, and in proportion all that is kept beside it."""
        return int(cost(self.vocabulary) / VOCABULARY_SHARE)

    def size(self) -> int:
        """The bytes that it is charged among tenants."""
        (members, keys, _, _), sample = self.sample.usage.item(), self.sample
        of_sample = 8 * keys + members * (MEMBER.itemsize + 8 * sample.values.shape[1] + 4 * sample.vectors.shape[1])
        of_ids = BYTES_EACH * self.ids.status.item()[0]
        of_others = self.admission.blocks.nbytes + self.fit.nbytes() + TAG_SET_COST * len(self.tag_sets.rows)
        return int(cost(self.vocabulary) + of_sample + of_ids + of_others)

    def set_memory(self, memory: int) -> None:
        """Cut everything down to its share of this."""
        self.memory, self.ids.status["max_count"] = memory, int(memory * IDS_SHARE) // BYTES_EACH
        if len(self.ids.events) > self.ids.status["max_count"][0]:
            self.ids = self.ids.holding(self.ids.oldest_first().reshape(-1).view(self.ids.events.dtype))
        if len(self.admission.blocks):
            self.set_admission(self.admission)
        self.set_sample(self.sample.contents(), self.sample.vector_bounds)
        if must_prune(self.sample):
            self.totals.clock["staleness"] += 1  # the fit of a smaller sample is smaller too
        self.enforce_limits()
        self.sample = self.sample.grown(0, 0, 1)

    def vacant_class(self, in_use: Sequence[int] = ()) -> int | None:
        """The number for a new class: the next one, or at the limit that of a class which has no events left."""
        if len(self.totals.classes) < MAX_CLASSES:
            return len(self.totals.classes)
        empty = np.flatnonzero(self.totals.classes["events"] <= 0).tolist()
        return next((number for number in empty if number not in in_use), None)

    def add_class(self, name: str, threshold: float) -> None:
        self.totals = self.totals.with_class(seed(name), threshold)

    def replace_class(self, number: int, name: str, threshold: float) -> None:
        """Give an empty class's number to a new one. Corrections that did not match may have left counts in it."""
        self.totals.reset_class(number, seed(name), threshold)
        members, ids = self.sample.contents().members, self.ids.contents()
        members["own"][members["label"] == number] = 0
        self.former_seeds = self.former_seeds[self.former_seeds[:, 0] != number]
        for column in (ids["label"], ids["assumed"]):
            column[column == number] = NO_CLASS
        self.fit.reset_class(number)
        self.fit = self.fit._replace()  # which tells a refit on another thread that it is out of date
        self.set_vocabulary(without_class(compact(self.vocabulary), number), Room())

    def grow(self, needed: Structs, *, for_an_id: bool) -> None:
        """Make room for an event, given what the kernel found that it needs.

        The step must not depend on the batch. Growing drops counts of zero, and so moves the next eviction.
        """
        in_bulk = bool(self.totals.clock["updates"][0] >= SMALL_MODEL)
        rows, name_bytes, entries, sample_members, sample_keys = needed.item()
        if rows:
            self._rebuild_vocabulary(None, Room(rows, name_bytes, entries, in_bulk))
        if not has_room(self.sample, sample_members, sample_keys):
            self.sample = self.sample.grown(sample_members, sample_keys, 4 if in_bulk else 1.25)
        if for_an_id and must_grow(self.ids):
            self.ids = self.ids.holding(self.ids.contents())

    def move_origin(self, time: float) -> None:
        """Count time from a later origin. The step is whole half-lives, so that rescaling rounds nothing."""
        origin = math.floor(time)
        factor = math.exp2(self.totals.clock["origin"][0] - origin)
        self.totals.rescale(origin, factor)
        for name in ("priority", "weight", "own"):
            self.sample.contents().members[name] *= factor
        self._rebuild_vocabulary(rescale(self.vocabulary, factor, FADED), Room())

    def enforce_limits(self) -> None:
        """Prune the sample and evict the rarest features, if either is past its share of `memory`."""
        usage = self.vocabulary.usage[0].copy()
        if must_prune(self.sample):
            prune(self.sample, self._in_one_slice, self.totals)
        if cost(self.vocabulary) > self.vocabulary_budget:
            keep = survivors(self.vocabulary, self.vocabulary_budget)
            self.evicted += int(usage["rows"] - keep.sum())
            self.set_admission(self.admission)
            note_evicted(self.admission, self.vocabulary, keep)
            self._rebuild_vocabulary(keep, Room())
        elif max(usage["last_visit"], usage["last_cache_id"]) > LAST_SERIAL:
            self._rebuild_vocabulary(None, Room())

    def set_admission(self, admission: AdmissionFilter) -> None:
        """Use this filter, or a new one if `memory` calls for another size."""
        size = int(self.memory * ADMISSION_SHARE)
        is_right_size = admission.blocks.size + admission.noted.size == size // 8
        self.admission = admission if is_right_size else AdmissionFilter.empty(size)

    def set_vocabulary(self, compacted: CompactVocabulary, needed: Room) -> None:
        self.vocabulary = expand(compacted, self.vocabulary_budget, needed)
        self.totals.seen[:] = np.bincount(compacted.views[compacted.totals > 0], minlength=len(self.totals.seen))

    def set_sample(self, contents: SampleContents, vector_bounds: Ints) -> None:
        """It may be past its limits, until they are enforced."""
        members, values, keys, vectors = contents
        limits = self._sample_limits(values.shape[1], vectors.shape[1])
        self.sample = Sample.empty(values.shape[1], vector_bounds, limits, (len(members), len(keys)))
        self.sample.fill(contents)

    def set_vector_length(self, slot: int, length: int) -> None:
        """For a field that has had no vector so far."""
        bounds = self.sample.vector_bounds.copy()
        bounds[slot + 1 :] += length
        self.sample.usage["max_members"] = self._sample_limits(self.sample.values.shape[1], bounds[-1])[0]
        self.enforce_limits()
        contents = self.sample.contents()
        vectors = np.insert(contents.vectors, [bounds[slot]] * length, math.nan, axis=1)
        self.set_sample(contents._replace(vectors=vectors), bounds)
        self.totals.clock["staleness"] += 1

    def fit_inputs(self) -> FitInputs:
        return FitInputs(self._in_one_slice, self.totals, self.sample, self.tag_sets, self.fit)

    def copy_of_fit_inputs(self) -> FitInputs:
        """For a fit that must not change these tables."""
        return FitInputs(self._in_one_slice, self.totals.copy(), self.sample.grown(0, 0, 1), self.tag_sets, self.fit)

    def _in_one_slice(self, members: Structs) -> Iterator[tuple[slice, Vocabulary]]:
        yield slice(None), self.vocabulary

    def _sample_limits(self, fields: int, vector_length: int) -> tuple[int, int]:
        """The most members and keys."""
        is_cut_down = self.memory < LEAST_SAMPLE  # only a tenant is
        least_size, least_members = (self.memory // 4, 64) if is_cut_down else (LEAST_SAMPLE, LEAST_MEMBERS)
        size = int(min(max(self.memory * SAMPLE_SHARE, least_size), LARGEST_SAMPLE))
        members = min(max(size // 2 // (MEMBER.itemsize + 8 * fields), least_members), MAX_MEMBERS)
        if vector_length:
            members = min(members, max(int(max(self.memory * VECTORS_SHARE, least_size) / (4 * vector_length)), 64))
        return members, size // 8

    def _rebuild_vocabulary(self, keep: Flags | None, needed: Room) -> None:
        compacted = compact(self.vocabulary, keep)
        del self.vocabulary  # so that the old arrays go before the new are made
        self.set_vocabulary(compacted, needed)
