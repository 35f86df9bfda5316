"""What each event of a batch is to be learned as: its labels, its id and its time, as arrays for the kernel."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Structs
from streamnb.errors import Cause, Problem
from streamnb.features.id_hashes import digests
from streamnb.model.batch import AGE, EFFECT, NO_CLASS, Batch
from streamnb.model.labels import Labels

TARGET = np.dtype(
    [
        ("label", np.int64),  # an index into the batch's spellings, where 0 is no label
        ("previous", np.int64),
        ("id", np.uint64),  # a hash, or 0 for none
        ("tenant", np.uint64),  # likewise
        ("time", np.float64),  # in half-lives
        *AGE.descr,
        ("half", np.int32),
        ("refused", np.int32),
        *EFFECT.descr,  # the kernel fills it in
    ]
)
# One way in which the batch spells a label.
SPELLING = np.dtype(
    [
        ("class_number", np.int64),  # NO_CLASS if the model has no such class yet
        ("gained", np.int64),  # the events that were learned under it, less those that were taken back
        ("tenant", np.int64),  # the slot of the tenant whose spelling it is
    ]
)
UNDATED_CORRECTION = Problem(
    Cause.REFUSED_CORRECTION,
    "With no id, a half-life that counts events cannot tell how much of the corrected event is left.",
    'Give events an id, or give half_life as a duration, such as "30d".',
)


class Targets(NamedTuple):
    table: Structs  # [event]
    spellings: Structs
    texts: list[str]  # of the spellings

    def labels_without_a_class(self, event: int, labels: Labels) -> list[str]:
        """Those of the event's labels that need a class and have none. Classes added since are taken note of."""
        label, previous, id = self.table[["label", "previous", "id"]][event].item()
        numbers = self.spellings["class_number"]
        for index in (previous, label):
            numbers[index] = labels.number(self.texts[index])
        needed = (label,) if id else (previous, label)
        return [self.texts[index] for index in needed if index and numbers[index] == NO_CLASS]

    def classes_of(self, event: int) -> list[int]:
        return [self.spellings["class_number"][index] for index in self.table[["label", "previous"]][event].item()]

    def forget_class(self, number: int, tenant: int = 0) -> None:
        is_its = (self.spellings["class_number"] == number) & (self.spellings["tenant"] == tenant)
        self.spellings[is_its] = NO_CLASS, 0, tenant

    def gains(self) -> list[tuple[str, int, int]]:
        """Each spelling that has gained or lost events, with its class and how many."""
        pairs = zip(self.texts, self.spellings.tolist(), strict=True)
        return [(text, number, gained) for text, (number, gained, _) in pairs if gained and number != NO_CLASS]


NO_TARGETS = Targets(np.zeros(0, TARGET), np.array([(NO_CLASS, 0, 0)], SPELLING), [""])


def read_targets(
    batch: Batch, labels: Labels, half_life: float | timedelta | None, *, learn: bool
) -> tuple[Targets, dict[int, Problem]]:
    """The targets, and by event the problems of those that are refused."""
    if batch.labels is None and batch.previous is None:
        return NO_TARGETS, {}
    table, indexes = np.zeros(len(batch.events), TARGET), {"": 0}
    problems: dict[int, Problem] = {}
    if batch.labels is not None:
        table["label"], problems = labels.encode(batch.labels, indexes)
    if batch.previous is not None:
        table["previous"], refused = labels.encode(batch.previous, indexes)
        problems |= refused
    if batch.ids is not None and len(indexes) > 1 and (learn or batch.previous is not None):
        table["id"] = digests(batch.ids)
    if batch.previous is not None and isinstance(half_life, float):
        anonymous = np.flatnonzero((table["previous"] > 0) & (table["id"] == 0))
        problems |= dict.fromkeys(anonymous.tolist(), UNDATED_CORRECTION)
    if batch.roles is not None:
        table["role"] = batch.roles
    if problems:
        table["refused"][list(problems)] = True
    if learn and len(indexes) > 1:
        _add_times(table, batch, half_life)
    spellings = np.array([(labels.number(text), 0, 0) for text in indexes], SPELLING)
    return Targets(table, spellings, list(indexes)), problems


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
