"""Holds each label back after its event is predicted, as labels are late in a deployment."""

from collections import deque
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Floats
from streamnb.features.sources import DictEvents
from streamnb.model.batch import AGE, HELD, NEW_HALF, NO_HALF, ORDINARY, RELEASED, Batch

Delay = int | timedelta  # a number of events, or a time
NO_ROW = -1  # of a released event, whose record belongs to an earlier batch
LAST_BATCHES = 4096  # events in each, when all that is still held is released
UNKNOWN_AGE = (0.0, 0, 0)


class _BatchItem(NamedTuple):
    """One event of a batch."""

    values: Any
    label: Any
    previous: Any
    id: Any
    time: float
    age: tuple[float, int, int]
    half: int
    prediction: Any
    tenant: str | None


class LabelDelay:
    """Time is that of the latest labelled event so far, so it never runs back and labels keep their order."""

    def __init__(self, delay: Delay) -> None:
        self._by_time = isinstance(delay, timedelta)
        self._wait = delay.total_seconds() if isinstance(delay, timedelta) else delay + 1
        self._held: deque[tuple[float, _BatchItem]] = deque()  # each with when it is due
        self._now = 0.0
        self.released = 0
        self.untimed = 0  # labelled events with no time
        self.out_of_order = 0  # those whose time was earlier than an event's above them by more than the delay

    def apply(self, batch: Batch) -> Batch:
        """The batch with its labels held, and with each label that falls due in front of the event that it precedes."""
        events, rows, roles, held = list[_BatchItem](), list[int](), list[int](), self._held
        own_rows = range(len(batch.events)) if batch.rows is None else batch.rows.tolist()
        for event, row, now in zip(_events_of(batch), own_rows, self._advance(batch).tolist(), strict=True):
            while held and held[0][0] <= now:
                events.append(held.popleft()[1])
                rows.append(NO_ROW)
                roles.append(RELEASED)
            is_labelled = event.label is not None or event.previous is not None
            events.append(event)
            rows.append(row)
            roles.append(HELD if is_labelled else ORDINARY)
            if is_labelled:
                held.append((now + self._wait, event))
        self.released += len(events) - len(batch.events)
        return _batch_of(events, rows, roles) if events else batch

    def release_all(self) -> Iterator[Batch]:
        due = (self._held.popleft()[1] for _ in range(len(self._held)))
        while events := list(islice(due, LAST_BATCHES)):
            yield _batch_of(events, [NO_ROW] * len(events), [RELEASED] * len(events))

    def _advance(self, batch: Batch) -> Floats:
        """The time at each of the batch's events. Both halves of an update are one event."""
        if self._by_time:
            clock = self._times(batch)
        else:
            steps = np.ones(len(batch.events)) if batch.halves is None else batch.halves != NEW_HALF
            clock = self._now + np.cumsum(steps, dtype=np.float64)
        self._now = float(clock.max(initial=self._now))
        return clock

    def _times(self, batch: Batch) -> Floats:
        if batch.ages is None or batch.labels is None:
            return np.full(len(batch.events), self._now)
        is_labelled = np.array([label is not None for label in batch.labels], np.bool_)
        stated = batch.ages["event_time"]
        times = np.where(is_labelled, np.where(stated > 0, stated, batch.ages["timestamp"] / 1000), 0)
        clock: Floats = np.maximum.accumulate(np.maximum(times, self._now))
        self.untimed += int((is_labelled & (times == 0)).sum())
        self.out_of_order += int(((times > 0) & (times < clock - self._wait)).sum())
        return clock


def _events_of(batch: Batch) -> Iterator[_BatchItem]:
    lists = batch.labels, batch.previous, batch.ids, batch.predictions, batch.tenants
    labels, previous, ids, predictions, tenants = (repeat(None) if items is None else items for items in lists)
    times = repeat(0.0) if batch.times is None else batch.times.tolist()
    ages = repeat(UNKNOWN_AGE) if batch.ages is None else batch.ages.tolist()
    halves = repeat(NO_HALF) if batch.halves is None else batch.halves.tolist()
    assert isinstance(batch.events, DictEvents)
    return map(_BatchItem, batch.events, labels, previous, ids, times, ages, halves, predictions, tenants)


def _batch_of(events: list[_BatchItem], rows: list[int], roles: list[int]) -> Batch:
    values, labels, previous, ids, times, ages, halves, predictions, tenants = zip(*events, strict=True)
    arrays = np.array(times), np.array(list(ages), AGE), np.array(halves), np.array(rows)
    given = None if predictions.count(None) == len(events) else predictions
    batch = Batch(DictEvents(values), labels, previous, ids, *arrays, given, roles=np.array(roles))
    return batch._replace(tenants=tenants) if tenants[0] else batch
