"""The labelled events that came with an id: which class counts each one, and since when.

An event is known by a hash of its id and its values. A repeat brings its own features, so nothing more need be kept to
move it or to retract it. The newest label wins and the event's time is the earliest of its copies', so the copies may
come in any order.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.kernels import Floats, Ints, Keys, Structs, formula, step
from streamnb.model.batch import AGE
from streamnb.model.counting.index import SLOTS_PER_ITEM, build_index

NO_CLASS = -1

KNOWN_ID = np.dtype(
    [
        ("identity", np.uint64),
        ("time", np.float64),  # in half-lives; it gives the weight that the event was counted with
        *AGE.descr,
        ("label", np.int16),  # NO_CLASS once it is retracted
        ("assumed", np.int16),  # the class that a correction took it out of, with no record that it was there
    ]
)
BYTES_EACH = KNOWN_ID.itemsize + int(8 * SLOTS_PER_ITEM)
STATUS = np.dtype(
    [
        ("count", np.int64),
        ("unrecorded_until", np.float64),  # the latest time of a counted event that may be missing here, or -inf
        ("unrecorded_usually", np.float64),  # the time that gives such events' mean weight
        ("repeats", np.int64),  # copies that changed nothing; not saved
    ]
)
FIRST_CAPACITY = 256
KEPT_SHARE = 7 / 8  # when the table is full


class KnownIds(NamedTuple):
    events: Structs  # oldest first
    by_identity: Keys
    added_in: Ints  # [field]: 0, or which of the later changes of settings added it
    status: Structs  # one item

    @classmethod
    def empty(cls, fields: int) -> "KnownIds":
        status = np.array([(0, -math.inf, -math.inf, 0)], STATUS)
        blank = cls(np.empty(0, KNOWN_ID), np.empty(0, np.uint64), np.zeros(fields, np.int64), status)
        return blank.holding(blank.events, FIRST_CAPACITY)

    def contents(self) -> Structs:
        return self.events[: self.status["count"][0]]

    def holding(self, events: Structs, most: int) -> "KnownIds":
        """A table of these events with room for more. If they fill the `most` it may hold, the oldest are forgotten."""
        if len(events) >= most:
            forgotten, events = np.split(events, [len(events) - int(most * KEPT_SHARE)])
            self.note_unrecorded(forgotten["time"][forgotten["label"] != NO_CLASS])
        capacity = min(max(4 * len(events), FIRST_CAPACITY), most)
        room = np.empty(capacity, KNOWN_ID)
        room[: len(events)].view(np.uint8)[:] = events.view(np.uint8)  # numpy would copy field by field
        self.status["count"] = len(events)
        return self._replace(events=room, by_identity=build_index(room[: len(events)], capacity))

    def note_unrecorded(self, times: Floats) -> None:
        """Events of these times are in the counts, and will not be recognised."""
        if len(times):
            latest = times.max()
            self.note_unrecorded_times(latest, latest + np.log2(np.exp2(times - latest).mean()))

    def note_unrecorded_times(self, until: float, usually: float) -> None:
        for name, time in (("unrecorded_until", until), ("unrecorded_usually", usually)):
            self.status[name] = max(time, self.status[name][0])


@formula
def has_no_room(ids: KnownIds) -> bool:
    return bool(ids.status[0]["count"] == len(ids.events))


@step
def is_older(copy: np.void, label: int, standing: np.void, classes: Structs) -> bool:
    """Whether a copy's label is older than the one that stands. Where their ages do not say, the later to come wins."""
    if copy["event_time"] and standing["event_time"] and copy["event_time"] != standing["event_time"]:
        return bool(copy["event_time"] < standing["event_time"])
    if copy["timestamp"] and standing["timestamp"] and copy["timestamp"] != standing["timestamp"]:
        return bool(copy["timestamp"] < standing["timestamp"])
    if not (copy["offset"] and standing["offset"]):
        return False
    if copy["offset"] != standing["offset"]:
        return bool(copy["offset"] < standing["offset"])
    # These are the two halves of an update, or records of two partitions. Any order that all replicas share will do.
    if label == NO_CLASS or standing["label"] == NO_CLASS:
        return bool(standing["label"] != NO_CLASS)
    return bool(classes[label].seed < classes[standing["label"]].seed)
