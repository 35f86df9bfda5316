"""The latest answers, each beside its event's label. Any order of the same rows leaves the same answers."""

import numpy as np

from streamnb.arrays import Flags, Integers, Ints, Keys, Structs
from streamnb.features.hashing import GOLDEN

# A class is named by the hash of its name, since replicas number their classes differently. Zero is no class.
ANSWER = np.dtype(
    [
        ("identity", np.uint64),  # as the model knows the event; zero if it has no id
        ("tenant", np.uint64),  # a hash, or zero with no tenants
        ("arrival", np.int64),  # higher is later
        ("label", np.uint64),  # the one that stands
        ("previous", np.uint64),  # the label that a correction with no id takes back
        ("winner", np.uint64),
        ("scored", np.uint64),  # the label that the event had when its answer was noted
        ("confidence", np.float32),  # the winner's probability; NaN if it is not known
        ("probability", np.float32),  # that of `scored`
        ("weight", np.float64),  # how many labels it stands for
    ]
)
NO_ANSWER = -1  # the arrival of a row that only gives an event a new label
NO_ROWS = np.empty(0, ANSWER)
SPARE = 0.5  # room for new rows, as a share of those that are kept


class RecentAnswers:
    """Rows are appended, and only now and then resolved into one for each event.

    A row is never changed once it is written, so another thread may read what `rows` gave while more are added.
    """

    __slots__ = ("_buffer", "_count", "_limit", "added")

    def __init__(self, limit: int) -> None:
        self._limit, self._buffer, self._count = limit, NO_ROWS, 0
        self.added = 0  # rows, ever

    def __len__(self) -> int:
        return self._count

    def rows(self) -> Structs:
        return self._buffer[: self._count]

    def append(self, rows: Structs) -> None:
        self.added += len(rows)
        if self._count + len(rows) > len(self._buffer):
            rows = latest_answers(np.concatenate([self.rows(), rows]), self._limit)
            self._buffer, self._count = np.empty(int(len(rows) * (1 + SPARE)) + 64, ANSWER), 0
        place = self._buffer[self._count : self._count + len(rows)]
        place.view(np.uint8)[:] = rows.view(np.uint8)  # numpy would copy field by field
        self._count += len(rows)


def latest_answers(rows: Structs, limit: int) -> Structs:
    """One row for each event, oldest first: the answer that arrived last, with the label that was noted last."""
    identities = rows["identity"].copy()
    order = np.argsort(identities, kind="stable")
    starts = np.flatnonzero(is_first_of_its_kind(identities[order]) | (identities[order] == 0))
    sizes, arrivals = np.diff(starts, append=len(rows)), rows["arrival"][order]
    last_arrivals = np.maximum.reduceat(arrivals, starts)
    holders = np.where(arrivals == np.repeat(last_arrivals, sizes), order, 0)
    answered, labelled = np.maximum.reduceat(holders, starts), order[starts + sizes - 1]

    kept = np.argsort(last_arrivals, kind="stable")
    kept = kept[last_arrivals[kept] != NO_ANSWER]
    if len(kept) > limit:
        kept = kept[_within_quota(rows["tenant"][answered[kept]], limit)]
    answers: Structs = np.take(rows, answered[kept])
    answers["label"] = rows["label"][labelled[kept]]
    return answers


def _within_quota(tenants: Keys, limit: int) -> Flags:
    """Which answers, oldest first, are among their tenant's latest, under the largest quota that fits the limit."""
    newer = rank_in_group(tenants[::-1])[::-1]
    is_kept: Flags = newer < max(int((np.cumsum(np.bincount(newer)) <= limit).sum()), 1)
    return is_kept


def without_corrected(answers: Structs) -> Structs:
    """A correction with no id takes back one equal answer of its previous label. Equal answers are interchangeable."""
    corrections = np.compress(answers["previous"] != 0, answers)
    if not len(corrections):
        return answers
    owed, counts = np.unique(_answer_keys(corrections, "previous"), return_counts=True)
    keys = _answer_keys(answers, "label")
    candidates = np.flatnonzero((answers["identity"] == 0) & np.isin(keys, owed))[::-1]
    taken_back = rank_in_group(keys[candidates]) < counts[owed.searchsorted(keys[candidates])]
    return np.delete(answers, candidates[taken_back])


def rank_in_group(groups: Integers) -> Ints:
    """For each item, how many before it are of the same group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    places = np.arange(len(groups))
    ranks[order] = places - np.maximum.accumulate(np.where(is_first_of_its_kind(groups[order]), places, 0))
    return ranks


def is_first_of_its_kind(in_order: Integers) -> Flags:
    firsts = np.ones(len(in_order), np.bool_)
    firsts[1:] = in_order[1:] != in_order[:-1]
    return firsts


def _answer_keys(answers: Structs, label: str) -> Keys:
    classes = (answers["tenant"] * GOLDEN + answers[label]) * GOLDEN + answers["winner"]
    keys: Keys = classes * GOLDEN + answers["confidence"].view(np.uint32)
    return keys
