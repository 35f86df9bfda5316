"""The memory that working on one event needs, and that the next event reuses.

It is sized for the largest event allowed, but pages that are never written cost nothing. It belongs to no model: a
call borrows one from its schema's pool, so there are only as many as there are calls at once.
"""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Bytes, Floats, Ints, Keys, Singles, Structs
from streamnb.features.columns import Columns
from streamnb.features.layout import Layout
from streamnb.features.schema import Schema
from streamnb.features.sources import ColumnBuffer
from streamnb.features.tokenize import EventFeatures
from streamnb.features.unicode import Alphabets
from streamnb.jit.bind import Pointer
from streamnb.jit.simd import aligned
from streamnb.limits import MAX_CLASSES, MAX_TREES
from streamnb.model.counts.ids import KNOWN_ID
from streamnb.model.single import SinglePass
from streamnb.model.trace import Trace
from streamnb.settings.model import Custom, FieldSpec, ModelSpec, embedding_model

# What a model lacked room for, when it could not learn an event.
NEEDED = np.dtype([(name, np.int64) for name in ("rows", "name_bytes", "entries", "sample_members", "sample_keys")])
# One of an event's features that the vocabulary knows.
KNOWN_FEATURE = np.dtype([(name, np.uint32) for name in ("slot", "feature", "cache_id", "view_id")])


class LearningScratch(NamedTuple):
    slots: Ints  # the vocabulary's, for the event's features
    held_back: Keys  # the words that the admission filter makes wait
    # Each has one item: what is known of the event before this copy of it, after it, and before its row was updated.
    before: Structs
    after: Structs
    old_row: Structs
    needed: Structs  # one item

    @classmethod
    def empty(cls, features: int) -> "LearningScratch":
        slots, held_back = np.empty(features, np.int64), np.empty(features, np.uint64)
        before, after, old_row = (np.zeros(1, KNOWN_ID) for _ in range(3))
        return cls(slots, held_back, before, after, old_row, np.zeros(1, NEEDED))


class ScoringScratch(NamedTuple):
    known: Structs  # the event's known features
    cache_rows: Ints  # where the evidence of those is cached
    shares: Singles  # and what each counts for
    view_sizes: Ints  # [view]: how many known features the event has
    view_shares: Floats  # [view]: what one of them counts for
    known_with_repeats: Ints  # one item: how many of its features are known, each time that it has them
    bins: Bytes  # [field]: the trees' view of the event
    leaves: NDArray[np.uint32]  # [tree]
    cache_rows_needed: Ints  # one item: the size that the cache should be made
    # These are by class. A model uses as many items as it has classes.
    sums: Singles  # the weighted method's running scores
    beliefs: Floats  # its view of a number, from one bucket to the next
    counts: Floats  # the textbook method's counts of one feature
    scores: Floats  # log-probabilities, up to a constant
    probabilities: Floats
    marked: Floats  # the probabilities, marked with their classes for ranking
    trace: Trace

    @classmethod
    def empty(cls, layout: Layout, features: int) -> "ScoringScratch":
        fields, views = len(layout.fields), len(layout.views)
        return cls(
            known=np.empty(features, KNOWN_FEATURE),
            cache_rows=np.empty(features, np.int64),
            shares=np.empty(features, np.float32),
            view_sizes=np.empty(views, np.int64),
            view_shares=np.empty(views),
            known_with_repeats=np.zeros(1, np.int64),
            bins=np.empty(fields, np.uint8),
            leaves=np.empty(MAX_TREES, np.uint32),
            cache_rows_needed=np.zeros(1, np.int64),
            sums=aligned(MAX_CLASSES, np.float32),
            **{
                name: aligned(MAX_CLASSES, float) for name in ("beliefs", "counts", "scores", "probabilities", "marked")
            },
            trace=Trace.empty(features, fields, len(layout.vector_fields)),
        )


class ScratchArrays(NamedTuple):
    """With the schema's own arrays, which compiled code needs wherever it needs these."""

    layout: Layout
    alphabets: Alphabets
    columns: Columns
    event: EventFeatures
    learning: LearningScratch
    scoring: ScoringScratch


class Scratch:
    def __init__(self, schema: Schema) -> None:
        self.buffer, event = ColumnBuffer(schema), EventFeatures.empty(len(schema.fields), len(schema.vector_fields))
        features = len(event.features)
        learning, scoring = LearningScratch.empty(features), ScoringScratch.empty(schema.layout, features)
        self.arrays = ScratchArrays(schema.layout, schema.alphabets, self.buffer.columns, event, learning, scoring)
        self.pointer = Pointer(self.arrays)
        self.single = SinglePass(listed=1, explain=0)  # the last one that was used


class ScratchPool:
    """A schema, and the scratch spaces for it that are not in use. Any thread may borrow one."""

    _shared: ClassVar["WeakValueDictionary[object, ScratchPool]"] = WeakValueDictionary()

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._free: list[Scratch] = []

    @classmethod
    def shared(cls, fields: Mapping[str, FieldSpec], spec: ModelSpec, *, load_extractors: bool) -> "ScratchPool":
        """The one pool of all the models that have these fields and extractors.

        Without `load_extractors` no code or encoder that the fields name is loaded yet, which
        is how a snapshot is looked into.
        """
        textbook = spec.method == "textbook"
        if not load_extractors and any(isinstance(each, Custom) or embedding_model(each) for each in fields.values()):
            return cls(Schema(fields, textbook=textbook))
        key = frozenset(fields.items()), textbook
        if (pool := cls._shared.get(key)) is None or not all(each.is_current() for each in pool.schema.extractions):
            pool = cls(Schema(fields, textbook=textbook))
            for extraction in pool.schema.extractions:
                extraction.load()  # a wrong name should fail now, and not at the first event
            for field in pool.schema.embedded:
                field.load()
            cls._shared[key] = pool
        return pool

    def borrow(self) -> Scratch:
        try:
            return self._free.pop()
        except IndexError:
            return Scratch(self.schema)

    def give_back(self, scratch: Scratch) -> None:
        self._free.append(scratch)
