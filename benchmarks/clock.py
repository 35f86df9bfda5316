"""CPU time of work done in this process, or by one `streamnb` command."""

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from streamnb.runtime.allocator import keep_freed_buffers

Item = TypeVar("Item")
FIRST_BATCH, LARGEST_BATCH = 320, 20_000


class Spent(NamedTuple):
    cpu: float
    wall: float


@contextmanager
def undisturbed() -> Iterator[None]:
    """No contender pays for idle threads that spin, for collections, or for memory that is given back after a batch."""
    keep_freed_buffers()
    gc.disable()
    try:
        with threadpool_limits(1):
            yield
    finally:
        gc.enable()


def cost_of_each(work: Callable[[Sequence[Item]], object], items: Sequence[Item], patience: float) -> float:
    """CPU seconds for each item, in micro-batches, until the items or the patience run out.

    Batches first grow to a size that suits the worker, and that is its warm-up.
    """
    size = FIRST_BATCH
    with undisturbed():
        work(items[:1])  # loads whatever is loaded on first use
        while cpu_of(partial(work, items[:size])) < patience / 2 and size < min(LARGEST_BATCH, len(items)):
            size = min(size * 4, LARGEST_BATCH)
        began, done = time.process_time(), 0
        while done < len(items) and time.process_time() - began < patience:
            work(batch := items[done : done + size])
            done += len(batch)
        return (time.process_time() - began) / done


def cpu_of(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def command(*arguments: object, output: Path) -> Spent:
    """Runs `streamnb` to its end."""
    before, began = os.times(), time.perf_counter()
    with output.open("wb") as lines:
        words = [sys.executable, "-m", "streamnb", *map(str, arguments)]
        done = subprocess.run(words, stdout=lines, stderr=subprocess.PIPE, text=True)
    wall, after = time.perf_counter() - began, os.times()
    if done.returncode:
        raise RuntimeError(f"streamnb {arguments[0]} failed:\n{done.stderr[-2000:]}")
    return Spent(after.children_user + after.children_system - before.children_user - before.children_system, wall)
