"""What goes into the model and what comes out, a batch at a time. One event is a batch of one."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from streamnb.errors import BadEvent
from streamnb.kernels import Floats, Ints

REASONS = (None, "untrained", "low_confidence", "impossible")
ANSWERED, UNTRAINED, LOW_CONFIDENCE, IMPOSSIBLE = range(len(REASONS))


class Ask(IntEnum):
    """Which events of a batch get a prediction. A labelled event is predicted before it is learned."""

    NONE = 0
    UNLABELLED = 1
    ALL = 2


class Batch(NamedTuple):
    """Events, and for each a label, a previous label and an id as JSON gave them. None and "" mean there is none."""

    events: Sequence[Mapping[str, Any]]
    labels: Sequence[Any] | None = None
    previous: Sequence[Any] | None = None
    ids: Sequence[Any] | None = None
    times: Floats | None = None  # seconds since 1970; read only with a half-life by time


class Because(NamedTuple):
    """One feature's share of the log-odds between two classes. The prior has no field."""

    field: str | None
    feature: str
    weight: float


class Outcome(NamedTuple):
    """A row with a problem is neither learned nor predicted. The arrays have one entry for each row predicted."""

    problems: dict[int, BadEvent]
    taught: int  # events learned, corrections included
    labels: list[str]  # what each class number stands for
    rows: Ints
    winners: Ints  # -1 for an abstention
    reasons: Ints  # indexes REASONS
    learned: Ints
    actual: Ints  # the class of the row's own label, or -1
    confidences: Floats
    chances_of_actual: Floats
    classes: Ints  # likeliest first, padded with -1
    probabilities: Floats
    because: list[list[Because]] | None
