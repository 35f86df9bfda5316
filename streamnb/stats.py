"""The numbers a running process keeps about itself. The loop writes them, and monitoring only reads."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple


class RecentDeadLetter(NamedTuple):
    time: float
    problem: str
    remedy: str
    source: str


@dataclass(slots=True)
class JoinStats:
    """What `streamnb join` has committed since it started, and what waits in the partitions that it owns."""

    matched: int = 0  # labels that met their event, corrections included
    defaulted: int = 0  # events that took the default label
    unmatched: int = 0  # labels whose event never came
    written: int = 0  # labelled events
    with_prediction: int = 0  # of those, the ones that hold the answer that they were given
    waiting_events: int = 0  # for a label
    waiting_labels: int = 0  # for an event


@dataclass(slots=True)
class Stats:
    """Times are seconds since 1970, except `alive_at` and `waiting_since`, which are on the monotonic clock."""

    started: float = field(default_factory=time.time)
    alive_at: float = field(default_factory=time.monotonic)  # when the loop last turned or waited
    waiting_for: str | None = "start-up"  # what keeps the process from serving; None once it is ready
    waiting_cause: str | None = None  # the error behind that wait, if there is one
    waiting_since: float = field(default_factory=time.monotonic)  # when it last stopped serving, or started

    learned: int = 0  # labelled events, by this process
    skipped: int = 0  # tombstones and deletes
    predictions: Counter[str | None] = field(default_factory=Counter)  # committed, by label; None is an abstention
    dead_letters: Counter[str] = field(default_factory=Counter)  # committed, by cause
    recent_dead_letters: dict[str, list[RecentDeadLetter]] = field(default_factory=dict)  # by cause, oldest first

    labelled_lag: int = 0  # offsets behind the end
    unlabelled_lag: int = 0
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=1024))  # per turn: oldest record to commit
    commits: int = 0
    aborts: int = 0

    snapshot_time: float | None = None  # when the stored state was last known to be current
    snapshot_failures: int = 0
    snapshot_error: str | None = None  # why the latest attempt failed, if it did

    join: JoinStats | None = None  # only in `streamnb join`
    no_predictions_cause: str | None = None  # why the join cannot read the predictions, with the remedy
