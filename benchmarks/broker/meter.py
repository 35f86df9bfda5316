"""Watches a worker from outside, and prices an event by the stretch in which the worker was warm."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import psutil

WARM_UP = 1 / 3  # of the events handled
FEWEST_READINGS = 5
LONGEST_SILENCE = 600  # seconds; streamnb's first start compiles its kernels


class Reading(NamedTuple):
    events: float
    cpu: float  # seconds, of all the process's threads, user and system
    clock: float
    memory: int  # resident


@dataclass(frozen=True)
class Pace:
    events: int
    cpu_per_event: float
    events_per_second: float
    peak_memory: int


def watch(
    process: psutil.Process, progress: Callable[[], float], total: int, patience: float, every: float
) -> list[Reading]:
    """A reading each time that progress moves, until `total` events are done or `patience` CPU-seconds are spent."""
    readings, moved = list[Reading](), time.monotonic()
    while True:
        if process.status() == psutil.STATUS_ZOMBIE or time.monotonic() - moved > LONGEST_SILENCE:
            raise RuntimeError("The worker ended or stalled.")
        if (events := progress()) > (readings[-1].events if readings else 0):
            moved = time.monotonic()
            readings.append(Reading(events, sum(process.cpu_times()[:2]), moved, process.memory_info().rss))
            spent = readings[-1].cpu - readings[0].cpu
            if events >= total or (spent > patience and len(readings) >= FEWEST_READINGS):
                return readings
        time.sleep(every)


def pace(readings: list[Reading], warm_up: float = WARM_UP) -> Pace:
    """Both ends of the stretch are moments at which a batch had just been finished."""
    *earlier, last = readings
    if not earlier:
        raise RuntimeError("The worker finished in one step, so it was never seen warm. Give it more --events.")
    first = next((reading for reading in earlier if reading.events >= last.events * warm_up), earlier[-1])
    events, peak = last.events - first.events, max(reading.memory for reading in readings)
    return Pace(int(last.events), (last.cpu - first.cpu) / events, events / (last.clock - first.clock), peak)
