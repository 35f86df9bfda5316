"""What goes into the model and what comes out, a batch at a time. One event is a batch of one."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from streamnb.errors import Problem
from streamnb.jit.decorators import Floats, Ints, Structs

REASONS = (None, "untrained", "low_confidence", "impossible")
ANSWERED, UNTRAINED, LOW_CONFIDENCE, IMPOSSIBLE = range(len(REASONS))

# The columns of an outcome's facts and figures. From RANKS on they hold the likeliest classes and their probabilities.
ROW, WINNER, REASON, LEARNED, ACTUAL, RANKS = range(6)
CONFIDENCE, CHANCE_OF_ACTUAL = range(2)

# An update of a row is two events: the retraction of its earlier state, and then its new one.
NO_HALF, OLD_HALF, NEW_HALF = range(3)

# What tells the newer of two labels for one event, most significant part first. A part is zero where it is unknown.
AGE = np.dtype([("event_time", np.float64), ("timestamp", np.int64), ("offset", np.int64)])


class Ask(IntEnum):
    """Which events of a batch get a prediction. A labelled event is predicted before it is learned."""

    NONE = 0
    UNLABELLED = 1
    ALL = 2


class Batch(NamedTuple):
    """Events, and for each a label, a previous label and an id as JSON gave them. None and "" mean there is none."""

    events: list[Any]  # mappings
    labels: Sequence[Any] | None = None
    previous: Sequence[Any] | None = None
    ids: Sequence[Any] | None = None
    times: Floats | None = None  # seconds since 1970; read only with a half-life by time
    ages: Structs | None = None  # of type AGE; without them, a label is newer than all that came before it
    halves: Ints | None = None  # for each event, which half of an update it is, if any


class Because(NamedTuple):
    """One feature's share of the log-odds between two classes. The prior has no field."""

    field: str | None
    feature: str
    weight: float


class Outcome(NamedTuple):
    """A row with a problem is neither learned nor predicted. The tables have a line for each row predicted."""

    problems: dict[int, Problem]
    taught: int  # events learned, corrections included
    repeated: int  # events that were known already, and changed nothing
    labels: list[str]  # what each class number stands for
    facts: Ints  # a class is -1 where there is none: an abstention's winner, or an unlabelled row's actual class
    figures: Floats
    because: list[list[Because]] | None

    @property
    def rows(self) -> Ints:
        return self.facts[:, ROW]

    @property
    def winners(self) -> Ints:
        return self.facts[:, WINNER]

    @property
    def classes(self) -> Ints:
        """Likeliest first, padded with -1."""
        return self.facts[:, RANKS:]

    @property
    def probabilities(self) -> Floats:
        return self.figures[:, RANKS:]
