"""The labelled events that came with an id: which class counts each one, and since when.

An event is known by a hash of its id and its values. A repeat brings its own features, so nothing more need be kept to
move it or to retract it. The newest label wins and the event's time is the earliest of its copies', so the copies may
come in any order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Bytes, Floats, Ints, Keys, Structs
from streamnb.jit.decorators import formula, step
from streamnb.model.batch import AGE, NO_CLASS
from streamnb.model.counts.index import LOOK_AHEAD, SLOTS_PER_ITEM, build_index, enter, locate, prefetch_slot, remove

KNOWN_ID = np.dtype(
    [
        ("identity", np.uint64),
        ("time", np.float64),  # in half-lives; it gives the weight that the event was counted with
        *AGE.descr,
        ("label", np.int32),  # NO_CLASS once it is retracted
        ("assumed", np.int32),  # the class that a correction took it out of, with no record that it was there
    ]
)
BYTES_EACH = KNOWN_ID.itemsize + 8 * SLOTS_PER_ITEM
STATUS = np.dtype(
    [
        ("count", np.int64),
        ("max_count", np.int64),  # from this count on, each new event takes the place of the oldest
        ("oldest", np.int64),  # its position
        ("unrecorded_until", np.float64),  # the latest time of a counted event that may be missing here, or -inf
        ("unrecorded_usually", np.float64),  # the time that gives such events' mean weight
    ]
)
FIRST_CAPACITY, SMALL = 12, 1024  # a small table grows twofold at a time, and a larger one fourfold


class KnownIds(NamedTuple):
    events: Structs  # a ring buffer
    by_identity: Keys
    added_in: Ints  # [field]: 0, or which of the later changes of settings added it
    status: Structs  # one item

    @classmethod
    def empty(cls, fields: int, budget: int) -> "KnownIds":
        status = np.array([(0, budget // BYTES_EACH, 0, -math.inf, -math.inf)], STATUS)
        events = np.empty(0, KNOWN_ID)
        return cls(events, build_index(events, 0), np.zeros(fields, np.int64), status)

    def contents(self) -> Structs:
        return self.events[: self.status["count"][0]]

    def oldest_first(self) -> Bytes:
        """A copy of the contents, with a row of bytes for each event. numpy would copy them field by field."""
        return np.roll(self.contents().view(np.uint8).reshape(-1, KNOWN_ID.itemsize), -self.status["oldest"][0], 0)

    def holding(self, events: Structs) -> "KnownIds":
        """A table with as many of these events as it may hold, the last being the newest, and with room to grow."""
        most = int(self.status["max_count"][0])
        forgotten, events = events[:-most], events[-most:]
        self.note_unrecorded(forgotten["time"][forgotten["label"] != NO_CLASS])
        capacity = max(len(events) * (2 if len(events) < SMALL else 4), FIRST_CAPACITY)
        table = np.empty(min(capacity, most), KNOWN_ID)
        table[: len(events)].view(np.uint8)[:] = events.view(np.uint8)
        self.status["count"], self.status["oldest"] = len(events), 0
        return self._replace(events=table, by_identity=build_index(table[: len(events)], len(table)))

    def note_unrecorded(self, times: Floats) -> None:
        """Events of these times are in the counts, and will not be recognised."""
        if len(times):
            latest = times.max()
            self.note_unrecorded_times(latest, latest + np.log2(np.exp2(times - latest).mean()))

    def note_unrecorded_times(self, until: float, usually: float) -> None:
        for name, time in (("unrecorded_until", until), ("unrecorded_usually", usually)):
            self.status[name] = max(time, self.status[name][0])


@formula
def must_grow(ids: KnownIds) -> bool:
    return bool(ids.status[0]["count"] == len(ids.events) < ids.status[0]["max_count"])


@step
def add(ids: KnownIds, identity: np.uint64) -> int:
    """Index an event that is not here, and return the position that it is to be written at."""
    status, index = ids.status[0], ids.by_identity
    if status.count < len(ids.events):
        position, status.count = status.count, status.count + 1
    else:
        position, status.oldest = status.oldest, status.oldest + 1 if status.oldest + 1 < status.count else 0
        forgotten = ids.events[position]
        if forgotten.label != NO_CLASS:
            status.unrecorded_until = max(status.unrecorded_until, forgotten.time)
            status.unrecorded_usually = max(status.unrecorded_usually, forgotten.time)
        remove(index, locate(index, ids.events, forgotten.identity)[1])
        prefetch_slot(index, ids.events[min(position + LOOK_AHEAD, status.count - 1)].identity)
    enter(index, locate(index, ids.events, identity)[1], identity, position)
    return int(position)


@step
def is_older(copy: Any, label: int, standing: Any, seeds: Keys) -> bool:
    """Whether a copy's label is older than the one that stands. Where their ages do not say, the later to come wins."""
    if copy.event_time and standing.event_time and copy.event_time != standing.event_time:
        return bool(copy.event_time < standing.event_time)
    if copy.timestamp and standing.timestamp and copy.timestamp != standing.timestamp:
        return bool(copy.timestamp < standing.timestamp)
    if not (copy.offset and standing.offset):
        return False
    if copy.offset != standing.offset:
        return bool(copy.offset < standing.offset)
    # These are the two halves of an update, or records of two partitions. Any order that all replicas share will do.
    if label == NO_CLASS or standing.label == NO_CLASS:
        return bool(standing.label != NO_CLASS)
    return bool(seeds[label] < seeds[standing.label])
