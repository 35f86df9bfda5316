"""What each event of a batch teaches, as arrays for compiled code."""

from datetime import timedelta

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.features.id_hashes import digests
from streamnb.jit.decorators import Structs
from streamnb.model.batch import AGE, Batch
from streamnb.model.labels import Labels

TARGET = np.dtype(
    [
        ("label", np.int64),  # an index into the batch's spellings, where 0 is none
        ("previous", np.int64),
        ("id", np.uint64),
        ("time", np.float64),  # in half-lives
        *AGE.descr,
        ("half", np.int32),
        ("refused", np.int32),
    ]
)
CLASS, CHANGE = range(2)  # the columns of Lessons.codes
NOTHING_TO_GO_BY = Problem(
    Cause.REFUSED_CORRECTION,
    "With no id, a half-life that counts events cannot tell how much of the corrected event is left.",
    'Give events an id, or give half_life as a duration, such as "30d".',
)


class Targets:
    def __init__(self, labels: Labels, table: Structs, spellings: list[str]) -> None:
        self.table, self.spellings, self._labels = table, spellings, labels
        # By spelling: its class, or -1 if it has none yet, and the events that it has gained, less those it has lost.
        self.codes = np.zeros((len(spellings), 2), np.int64)
        self.codes[:, CLASS] = list(map(labels.number, spellings))

    def new_labels(self, row: int) -> list[str]:
        """The event's labels that need a class and have none yet."""
        label, previous, id = self.table[["label", "previous", "id"]][row].item()
        for code in (previous, label):
            self.codes[code, CLASS] = self._labels.number(self.spellings[code])
        needed = (label,) if id else (previous, label)
        return [self.spellings[code] for code in needed if code and self.codes[code, CLASS] < 0]

    def classes_of(self, row: int) -> list[int]:
        return [self.codes[code, CLASS] for code in self.table[["label", "previous"]][row].item()]

    def forget_class(self, number: int) -> None:
        self.codes[self.codes[:, CLASS] == number] = -1, 0

    def tally_spellings(self) -> None:
        for spelling, (number, change) in zip(self.spellings, self.codes.tolist(), strict=True):
            if change and number >= 0:
                self._labels.tally(number, spelling, change)


def read_targets(
    batch: Batch, labels: Labels, half_life: float | timedelta | None, learn: bool, problems: dict[int, Problem]
) -> Targets:
    table, spellings = np.zeros(len(batch.events), TARGET), {"": 0}
    if batch.labels is not None:
        table["label"] = labels.encode(batch.labels, spellings, problems)
    if batch.previous is not None:
        table["previous"] = labels.encode(batch.previous, spellings, problems)
    if batch.ids is not None and len(spellings) > 1 and (learn or batch.previous is not None):
        table["id"] = digests(batch.ids)
    if batch.previous is not None and isinstance(half_life, float):
        anonymous = np.flatnonzero((table["previous"] > 0) & (table["id"] == 0))
        problems |= dict.fromkeys(anonymous.tolist(), NOTHING_TO_GO_BY)
    if problems:
        table["refused"][list(problems)] = True
    if learn and len(spellings) > 1:
        _add_times(table, batch, half_life)
    return Targets(labels, table, list(spellings))


def _add_times(table: Structs, batch: Batch, half_life: float | timedelta | None) -> None:
    if isinstance(half_life, timedelta):
        if batch.times is None or not np.isfinite(batch.times[(table["label"] | table["previous"]) > 0]).all():
            raise ValueError("With a half-life by time, each labelled event needs its time.")
        table["time"] = batch.times / half_life.total_seconds()
    if batch.ages is not None:
        for part in AGE.names or ():
            table[part] = batch.ages[part]
    if batch.halves is not None:
        table["half"] = batch.halves
