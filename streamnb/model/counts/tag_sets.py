"""The distinct sets of tags that events have had. With `multilabel`, an event's label is the number of its set.

Each tag is a class, and an event is counted in each of its tags. It is also counted in one more class, EVERY_EVENT,
against which the tags are scored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Ints, Structs

EVERY_EVENT = 0

TAG_SET = np.dtype(
    [
        ("seed", np.uint64),  # a hash of its tags' names when it first came, by which the sample knows its events
        ("hash", np.uint64),  # the same of their names now
        ("start", np.int64),  # of its classes, the first of which is EVERY_EVENT
        ("end", np.int64),
    ]
)


class TagSets(NamedTuple):
    """Both arrays have room to spare. What is in them never changes, so a refit on another thread may read it."""

    rows: Structs
    classes: Ints

    def with_set(self, number: int, classes: Sequence[int], seed: int, hash: int) -> "TagSets":
        """`number` is the next one."""
        start = int(self.rows["end"][number - 1]) if number else 0
        rows, all_classes, end = self.rows, self.classes, start + len(classes)
        if number == len(rows):
            rows = np.concatenate([rows, np.zeros(number + 1, TAG_SET)])
        if end > len(all_classes):
            all_classes = np.concatenate([all_classes, np.zeros(end, np.int64)])
        rows[number], all_classes[start:end] = (seed, hash, start, end), classes
        return TagSets(rows, all_classes)

    def membership(self, numbers: Ints, classes: int) -> Flags:
        """[item, class]: whether each of these sets has the class."""
        starts, sizes = self.rows["start"][numbers], (self.rows["end"] - self.rows["start"])[numbers]
        places = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        flags = np.zeros((len(numbers), classes), np.bool_)
        flags[np.repeat(np.arange(len(numbers)), sizes), self.classes[places]] = True
        return flags


NO_TAG_SETS = TagSets(np.empty(0, TAG_SET), np.empty(0, np.int64))
