"""Watches a worker from outside, and prices an event by the stretch in which the worker was warm."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import psutil
from prometheus_client.parser import text_string_to_metric_families

WARM_UP = 1 / 3  # of the events handled
FEWEST_STEPS = 5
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


def metric(address: str, name: str) -> float:
    """The sum of one of streamnb's metrics, or NaN while it is not listening yet."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://{address}/metrics", timeout=60) as reply:
            families = text_string_to_metric_families(reply.read().decode())
    except OSError:
        return math.nan
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def watch(
    process: psutil.Process, progress: Callable[[], float], total: int, patience: float, every: float
) -> list[Reading]:
    """A reading now and each time that progress moves, until `total` events or `patience` CPU-seconds of work."""

    def reading(events: float) -> Reading:
        return Reading(events, sum(process.cpu_times()[:2]), time.monotonic(), process.memory_info().rss)

    readings = [reading(0)]
    while readings[-1].events < total:
        if len(readings) > FEWEST_STEPS and readings[-1].cpu - readings[1].cpu > patience:
            break
        if process.status() == psutil.STATUS_ZOMBIE or time.monotonic() - readings[-1].clock > LONGEST_SILENCE:
            raise RuntimeError("The worker ended or stalled.")
        time.sleep(every)
        if (events := progress()) > readings[-1].events:
            readings.append(reading(events))
    return readings


def pace(readings: list[Reading]) -> Pace:
    """The stretch runs from the end of one batch to the end of another, unless there was only one."""
    *earlier, last = readings
    first = next((reading for reading in earlier if reading.events > last.events * WARM_UP), earlier[-1])
    events, peak = last.events - first.events, max(reading.memory for reading in readings)
    return Pace(int(last.events), (last.cpu - first.cpu) / events, events / (last.clock - first.clock), peak)
