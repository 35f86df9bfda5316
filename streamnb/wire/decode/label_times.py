"""Gives each label a time to be weighed by and an age, both of which every replica works out alike."""

import math
import time
from datetime import timedelta

import numpy as np

from streamnb.errors import Cause, Problem
from streamnb.jit.decorators import Floats, Ints, Structs, bare_kernel
from streamnb.model.batch import AGE
from streamnb.records import Records
from streamnb.values import spell_id
from streamnb.wire.decode.events import Events, Reading
from streamnb.wire.decode.times import SKEW

MOST_SKEW = 86_400  # seconds
NO_TIME = Problem(
    Cause.WRONG_TYPE,
    "The event has no time, or one in the future, and a half-life by time needs it.",
    "Give it one, where [event] time says.",
)


def start_of_the_future(half_life: float | timedelta | None) -> float:
    """The time past which a label's is not believed.

    Replicas read a label at different moments, and agree on it if none of them takes it for the future. So the margin
    is as wide as is harmless: a quarter of a half-life makes a label weigh a fifth too much.
    """
    harmless = half_life.total_seconds() / 4 if isinstance(half_life, timedelta) else MOST_SKEW
    return time.time() + min(max(harmless, SKEW), MOST_SKEW)


def times_to_weigh_by(reading: Reading, records: Records, latest: float, future: float) -> tuple[Floats, float]:
    """Each event's time, and the latest sound time of a label so far. A label that gets no time is refused.

    A time from the future would age all that the model knows, so the latest sound time before it is used. Today's
    would not do: it differs between replicas, and in a file of last year's history it is as bad as the future.
    """
    events = reading.events
    teaching, timestamps = events.teaching, records.timestamps[events.rows]
    given = np.fmin(events.times, np.where(timestamps >= 0, timestamps / 1000, math.nan))  # never after its record
    sound = np.where(teaching & (given <= future), given, math.nan)
    so_far = np.fmax(np.fmax.accumulate(sound), latest)
    times = np.where(given > future, so_far, sound)
    for at in np.flatnonzero(teaching & np.isnan(given)).tolist():
        if events.previous and events.previous[at] is not None and spell_id(events.own_ids[at]):
            times[at] = so_far[at]  # the model knows the corrected event's own time

    refused = events.rows[teaching & ~np.isfinite(times)].tolist()
    if refused:
        reading.problems |= dict.fromkeys(refused, NO_TIME)
        reading.events, times = events.without(refused), times[~np.isin(events.rows, refused)]
    return times, float(so_far.max(initial=latest))


def ages(events: Events, records: Records, future: float) -> Structs:
    found = np.empty(len(events), AGE)
    _fill_ages(events.rows, events.times, records.timestamps, records.offsets, future, found)
    return found


@bare_kernel(gil=True)
def _fill_ages(rows: Ints, times: Floats, timestamps: Ints, offsets: Ints, future: float, found: Structs) -> None:
    """A label from the future would outrank every correction, so such a time counts as unknown."""
    for at in range(len(rows)):
        age, timestamp = found[at], timestamps[rows[at]]
        stated = timestamp / 1000 if 0 <= timestamp < times[at] * 1000 else times[at]  # never after its record
        age.event_time = stated if stated <= future else 0.0
        age.timestamp = timestamp if 0 <= timestamp <= future * 1000 else 0
        age.offset = offsets[rows[at]] + 1 if timestamp >= 0 else 0  # several files share their line numbers
        if at and rows[at] == rows[at - 1]:
            # An update's two halves are as old as the new row. If the row's time went back, it orders nothing.
            went_back = age.event_time < found[at - 1].event_time
            age.event_time = found[at - 1].event_time = 0.0 if went_back else age.event_time
