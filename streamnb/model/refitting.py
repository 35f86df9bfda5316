"""Refits a model on another thread, while it goes on learning and predicting with the fit that it has."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import pairwise

import numpy as np

from streamnb.arrays import Structs
from streamnb.features.layout import Layout
from streamnb.model.counts.vocabulary import Vocabulary
from streamnb.model.tables import Tables
from streamnb.model.weighted.fit import Fit
from streamnb.model.weighted.training.boosting import can_have_trees

QUICK_WORK = 1 << 17  # features times classes, in a sample whose fit takes about ten milliseconds
SLICE_WORK = 8192  # features read under the lock at a time, which takes a millisecond or two
NUMBER_WORK = 4  # features that a field's value is worth


def is_quick(tables: Tables, layout: Layout) -> bool:
    """Whether a refit would take too little time to be worth a thread."""
    (members, values, keys, vectors), classes = tables.sample.contents(), len(tables.totals.classes)
    work = (len(keys) + NUMBER_WORK * (len(members) + values.size) + vectors.size) * classes
    remembered = int(tables.totals.clock["weight"][0] * tables.totals.clock["scale"][0])
    return work < QUICK_WORK and not can_have_trees(layout, max(len(members), remembered), classes)


class Overtaken(Exception):
    """The counts have changed in a way that the refit cannot follow."""


class BackgroundRefit:
    """Make it under the model's lock. It copies the totals and the sample.

    The vocabulary can be far too large to copy, so that is read in place, a slice of the sample at a time.
    """

    def __init__(self, tables: Tables, lock: AbstractContextManager[bool], pause: Callable[[], None]) -> None:
        self._tables, self._lock, self._pause = tables, lock, pause
        self.inputs = tables.copy_of_fit_inputs()._replace(in_slices=self._in_slices)  # refitting may raise Overtaken
        self._staleness = tables.totals.clock["staleness"][0]

    def adopt(self, fit: Fit) -> None:
        """Call this under the lock. What was learned meanwhile counts toward the next refit."""
        if self._is_current():
            self._tables.fit = fit
            self._tables.totals.clock["staleness"] -= self._staleness

    def _is_current(self) -> bool:
        """Whether no other fit has been made meanwhile, and no class number has been given to another class."""
        return self._tables.fit is self.inputs.fit

    def _in_slices(self, members: Structs) -> Iterator[tuple[slice, Vocabulary]]:
        then = self.inputs.totals
        work = np.cumsum(members["end"] - members["start"] + NUMBER_WORK * len(then.present)) // SLICE_WORK
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), len(members)]):
            with self._lock:
                now = self._tables.totals
                is_alike = len(now.classes) == len(then.classes) and now.clock["origin"] == then.clock["origin"]
                if not (is_alike and self._is_current()):
                    raise Overtaken
                yield slice(start, end), self._tables.vocabulary
            self._pause()  # or this thread would take the lock again before one that is waiting for it
