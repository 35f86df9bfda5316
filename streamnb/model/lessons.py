"""What each event of a batch teaches, as arrays for compiled code."""

from datetime import timedelta

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.kernels import Structs
from streamnb.model.batch import Batch
from streamnb.model.labels import Labels
from streamnb.model.reading.ids import digests

LESSON = np.dtype(
    [
        ("label", np.int64),  # an index into the batch's spellings, where 0 is none
        ("previous", np.int64),
        ("id", np.uint64),
        ("time", np.float64),  # in half-lives
        ("refused", np.int64),
    ]
)
CLASS, CHANGE = range(2)  # the columns of Lessons.codes


class Lessons:
    def __init__(self, labels: Labels, table: Structs, spellings: list[str]) -> None:
        self.table, self.spellings, self._labels = table, spellings, labels
        # By spelling: its class, or -1 if it has none yet, and the events that it has gained, less those it has lost.
        self.codes = np.zeros((len(spellings), 2), np.int64)
        self.codes[:, CLASS] = list(map(labels.number, spellings))

    def new_labels(self, row: int) -> list[str]:
        """The event's labels that have no class yet."""
        codes = self.table[["previous", "label"]][row].item()
        for code in codes:
            self.codes[code, CLASS] = self._labels.number(self.spellings[code])
        return [self.spellings[code] for code in codes if code and self.codes[code, CLASS] < 0]

    def tally_spellings(self) -> None:
        for spelling, (number, change) in zip(self.spellings, self.codes.tolist(), strict=True):
            if change:
                self._labels.tally(number, spelling, change)


def read_lessons(
    batch: Batch, labels: Labels, half_life: float | timedelta | None, learn: bool, problems: dict[int, Problem]
) -> Lessons:
    table, spellings = np.zeros(len(batch.events), LESSON), {"": 0}
    if batch.labels is not None:
        table["label"] = labels.encode(batch.labels, spellings, problems)
    if batch.previous is not None:
        table["previous"] = labels.encode(batch.previous, spellings, problems)
        if isinstance(half_life, float):
            problem = "A half-life that counts events cannot tell how much of the corrected event is left."
            refusal = Problem(Cause.REFUSED_CORRECTION, problem, 'Give half_life as a duration, such as "30d".')
            problems |= dict.fromkeys(np.flatnonzero(table["previous"]).tolist(), refusal)
    if problems:
        table["refused"][list(problems)] = True
    if learn and len(spellings) > 1:
        if batch.ids is not None:
            table["id"] = digests(batch.ids)
        if isinstance(half_life, timedelta):
            if batch.times is None or not np.isfinite(batch.times[(table["label"] | table["previous"]) > 0]).all():
                raise ValueError("With a half-life by time, each labelled event needs its time.")
            table["time"] = batch.times / half_life.total_seconds()
    return Lessons(labels, table, list(spellings))
