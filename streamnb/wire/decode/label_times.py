"""Gives each label a time to be weighed by and an age, both of which every replica works out alike."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import numpy as np

from streamnb.arrays import Floats, Ints, Structs
from streamnb.errors import Cause, Problem
from streamnb.jit.decorators import bare_kernel
from streamnb.model.batch import AGE
from streamnb.records import Records
from streamnb.values import spell_id
from streamnb.wire.decode.events import Events
from streamnb.wire.decode.times import SKEW

LatestTimes = dict[str, dict[int, float]]  # by topic and partition

MOST_SKEW = 86_400  # seconds
NO_TIME = Problem(
    Cause.WRONG_TYPE,
    "The event has no time, or one in the future, and a half-life by time needs it.",
    "Give it one, where [event] time says.",
)


class LabelTimes:
    """With a half-life by time, `latest` is kept up to date with the time of each partition's latest label.

    Without `latest`, all records count as one partition's, so that times run on from one file to the next.
    """

    def __init__(self, half_life: float | timedelta | None, latest: LatestTimes | None) -> None:
        self._half_life, self._by_partition = half_life, latest is not None
        self._latest = {} if latest is None else latest
        self._latest_by_tenant: dict[str, float] = {}  # in files

    def to_weigh_by(
        self, events: Events, records: Records, *, advance: bool
    ) -> tuple[Events, Floats | None, dict[int, Problem]]:
        """The events that can be weighed, their times, and the problems of the labels that have no time."""
        if not isinstance(self._half_life, timedelta):
            return events, None, {}
        topic, partition = (records.topic, records.partition) if self._by_partition else ("", 0)
        latest = self._latest.get(topic, {}).get(partition, -math.inf)
        times, latest = _sound_times(
            events, records, partial(self._so_far, events, latest), self._start_of_the_future()
        )
        if advance and math.isfinite(latest):
            self._latest.setdefault(topic, {})[partition] = latest
        refused = events.rows[events.labelled_flags() & ~np.isfinite(times)].tolist()
        if refused:
            events, times = events.without(refused), times[~np.isin(events.rows, refused)]
        return events, times, dict.fromkeys(refused, NO_TIME)

    def ages(self, events: Events, records: Records) -> Structs:
        found = np.empty(len(events), AGE)
        _fill_ages(events.rows, events.times, records.timestamps, records.offsets, self._start_of_the_future(), found)
        return found

    def _so_far(self, events: Events, latest: float, sound: Floats) -> Floats:
        """At each event, the latest sound time of a label that it may borrow.

        Another tenant's would age its model. On a topic it may borrow none, since no snapshot has each tenant's.
        """
        if events.tenants is None:
            so_far: Floats = np.fmax(np.fmax.accumulate(sound), latest)
            return so_far
        so_far, known = np.full(len(sound), -math.inf), self._latest_by_tenant
        for at, (tenant, own_time) in enumerate(
            () if self._by_partition else zip(events.tenants, sound.tolist(), strict=True)
        ):
            so_far[at] = known[tenant] = max(known.get(tenant, -math.inf), own_time)  # max() passes over a NaN here
        return so_far

    def _start_of_the_future(self) -> float:
        """The time past which a label's is not believed.

        Replicas read a label at different moments, and agree on it if none of them takes it for the future. So the
        margin is as wide as is harmless: a quarter of a half-life makes a label weigh a fifth too much.
        """
        harmless = self._half_life.total_seconds() / 4 if isinstance(self._half_life, timedelta) else MOST_SKEW
        return time.time() + min(max(harmless, SKEW), MOST_SKEW)


def _sound_times(
    events: Events, records: Records, find_so_far: Callable[[Floats], Floats], future: float
) -> tuple[Floats, float]:
    """Each labelled event's time, and the latest sound time of a label so far.

    A time from the future would age all that the model knows, so the latest sound time before it is used. Today's
    would not do: it differs between replicas, and in a file of last year's history it is as bad as the future.
    """
    is_labelled, timestamps = events.labelled_flags(), records.timestamps[events.rows]
    given = np.fmin(events.times, np.where(timestamps >= 0, timestamps / 1000, math.nan))  # never after its record
    sound = np.where(is_labelled & (given <= future), given, math.nan)
    so_far = find_so_far(sound)
    times = np.where(given > future, so_far, sound)
    for at in np.flatnonzero(is_labelled & np.isnan(given)).tolist():
        if events.previous and events.previous[at] is not None and spell_id(events.own_ids[at]):
            times[at] = so_far[at]  # the model knows the corrected event's own time
    return times, float(so_far.max(initial=-math.inf))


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
