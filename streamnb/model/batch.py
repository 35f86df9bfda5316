"""What goes into the model and what comes out, a batch at a time. One event is a batch of one."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Structs
from streamnb.errors import Problem
from streamnb.features.sources import EventSource

REASONS = (None, "untrained", "low_confidence", "impossible")
ANSWERED, UNTRAINED, LOW_CONFIDENCE, IMPOSSIBLE = range(len(REASONS))
NO_CLASS = -1

# An update of a database row is two events: the retraction of its earlier state, and then its new one.
NO_HALF, OLD_HALF, NEW_HALF = range(3)

# A labelled event is ordinarily learned, and predicted if the batch asks for all. A sampled one is predicted in any
# case. A delayed label comes twice: held, when it is only predicted, and released, when it is only learned.
ORDINARY, SAMPLED, HELD, RELEASED = range(4)

# What the model made of a labelled event. A later copy is a repeat, a correction or an update.
UNUSED, FIRST_COPY, LATER_COPY = range(3)
EFFECT = np.dtype(
    [
        ("identity", np.uint64),  # the hash that it is known by; zero if it has no id
        ("standing", np.uint64),  # the hash of the class that now counts it, or zero
        ("copy", np.int32),
        ("role", np.int32),
    ]
)

# What tells the newer of two labels for one event, most significant part first. A part is zero where it is unknown.
AGE = np.dtype([("event_time", np.float64), ("timestamp", np.int64), ("offset", np.int64)])

PREDICTION = np.dtype(
    [
        ("row", np.int64),
        ("winner", np.int64),  # NO_CLASS in an abstention
        ("reason", np.int64),  # an index into REASONS
        ("confidence", np.float64),
        ("learned", np.int64),
        ("actual", np.int64),  # the event's own label, or NO_CLASS
        ("actual_probability", np.float64),
    ]
)
RANKED_CLASS = np.dtype([("label", np.int64), ("probability", np.float64)])


class Ask(IntEnum):
    """Which events of a batch get a prediction. A labelled event is predicted before it is learned."""

    NONE = 0
    SAMPLE = 1  # some labelled ones, whose predictions go only into the estimate of quality
    UNLABELLED = 2
    ALL = 3


class Batch(NamedTuple):
    """Events, and for each a label, a previous label and an id as JSON gave them. None and "" mean there is none."""

    events: EventSource
    labels: Sequence[Any] | None = None
    previous: Sequence[Any] | None = None
    ids: Sequence[Any] | None = None
    times: Floats | None = None  # seconds since 1970; read only with a half-life by time
    ages: Structs | None = None  # of type AGE; without them, a label is newer than all that came before it
    halves: Ints | None = None  # which half of an update each event is, if any
    rows: Ints | None = None  # the record that each came from, by which the outcome names it. By default 0, 1, 2...
    predictions: Sequence[Any] | None = None  # the answer that each event was given, as JSON gave it
    source: str = ""  # the partition, within which events come in the same order for every replica
    roles: Ints | None = None  # by default ORDINARY
    tenants: Sequence[str] | None = None


class Because(NamedTuple):
    """One feature's share of the log-odds between two classes. The prior has no field, nor has doubt of a text."""

    field: str | None
    feature: str
    weight: float


class TagBecause(NamedTuple):
    """One feature's share of the log-odds that the event has a tag."""

    label: str
    field: str | None
    feature: str
    weight: float


class Outcome(NamedTuple):
    """A row with a problem is neither learned nor predicted."""

    problems: dict[int, Problem]  # by row
    learned: int  # events that changed the model, corrections included
    repeated: int  # events that were known already, and changed nothing
    labels: list[str]  # what each class number stands for
    predictions: Structs  # of type PREDICTION
    ranked: Structs  # [prediction, :]: of type RANKED_CLASS, likeliest first, padded with NO_CLASS
    because: list[list[Any]] | None  # for each prediction: Because, or with tags TagBecause
    effects: Structs  # [event]: with the fields of EFFECT; empty in a batch with no labels
    predicted_events: Ints  # for each prediction, its event's place in the batch
    spellings: list[str]  # which the effects' `label` and `previous` are indexes into
    tags: Ints  # [prediction, :]: with `multilabel`, those that it gives, likeliest first, padded with NO_CLASS
    tenants: list[str] | None  # for each prediction

    def tag_names(self) -> list[list[str]]:
        """Each prediction's."""
        used = self.tags[:, : np.count_nonzero(self.tags.max(0, initial=NO_CLASS) != NO_CLASS)]
        return [[self.labels[tag] for tag in tags if tag != NO_CLASS] for tags in used.tolist()]
