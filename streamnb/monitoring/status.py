"""The figures behind the status page, cut down to what a page can show."""

import threading
from collections import deque
from datetime import timedelta
from heapq import nlargest
from itertools import pairwise
from time import monotonic, time
from typing import TYPE_CHECKING, Any, NamedTuple

from streamnb.model.reports.quality import UNSEEN, Quality
from streamnb.monitoring.health import latency_percentiles, why_unready
from streamnb.monitoring.metrics import CurrentEngine
from streamnb.stats import Stats

if TYPE_CHECKING:
    from streamnb.model.model import Model

SAMPLE_EVERY = 2.0  # seconds
SAMPLES = 151  # five minutes
CLASSES_SHOWN = 8
FEATURES_SHOWN = 6
SUMMARY_SHARE = 0.01  # of the time, at most, goes to walking the model's features

Json = dict[str, Any]


class _Counters(NamedTuple):
    time: float  # monotonic
    predicted: int
    learned: int
    labelled_lag: int
    unlabelled_lag: int


class Status:
    def __init__(self, stats: Stats, engine: CurrentEngine, stuck_after: timedelta) -> None:
        self._stats = stats
        self._engine = engine
        self._stuck_after = stuck_after
        self._samples: deque[_Counters] = deque(maxlen=SAMPLES)
        self._summarising = threading.Lock()
        self._summary: Json = {}
        self._summary_expires = 0.0

    def sample(self) -> None:
        """Call this often. It keeps the history that the charts draw."""
        stats, now = self._stats, monotonic()
        if not self._samples or now - self._samples[-1].time >= SAMPLE_EVERY:
            predicted = stats.predictions.total()
            self._samples.append(_Counters(now, predicted, stats.learned, stats.labelled_lag, stats.unlabelled_lag))

    def report(self) -> Json:
        stats, engine, now = self._stats, self._engine(), time()
        return {
            "problem": why_unready(stats, self._stuck_after),
            "uptime": now - stats.started,
            "predicted": stats.predictions.total(),
            "lag": {"labelled": stats.labelled_lag, "unlabelled": stats.unlabelled_lag},
            "latency": latency_percentiles(stats).get(99),
            "history": self._history(),
            "snapshot": {"age": stats.snapshot_time and now - stats.snapshot_time, "error": stats.snapshot_error},
            "dead_letters": {
                "causes": dict(stats.dead_letters),
                "recent": [{**each._asdict(), "age": now - each.time} for each in list(stats.recent_dead_letters)],
            },
            "model": engine and {**self._summarised(engine.model), "learned": engine.model.learned},
            "quality": engine and _quality(engine.quality.report()),
        }

    def _history(self) -> list[Json]:
        now = monotonic()
        return [
            {
                "age": now - later.time,
                "predicted": (later.predicted - earlier.predicted) / (later.time - earlier.time),
                "learned": (later.learned - earlier.learned) / (later.time - earlier.time),
                "labelled_lag": later.labelled_lag,
                "unlabelled_lag": later.unlabelled_lag,
            }
            for earlier, later in pairwise(list(self._samples))
        ]

    def _summarised(self, model: "Model") -> Json:
        with self._summarising:
            if (began := monotonic()) >= self._summary_expires:
                self._summary = _summary(model)
                self._summary_expires = began + (monotonic() - began) / SUMMARY_SHARE
            return self._summary


def _summary(model: "Model") -> Json:
    summary = model.summary(top=FEATURES_SHOWN)
    commonest = nlargest(CLASSES_SHOWN, summary.classes, key=summary.classes.__getitem__)
    return {
        "method": summary.method,
        "classes": len(summary.classes),
        "features": summary.features,
        "memory_bytes": summary.memory_bytes,
        "memory_limit": summary.memory_limit,
        "fields": list(summary.fields.items()),
        "telling": [
            {
                "label": label,
                "count": summary.classes[label],
                "features": [because._asdict() for because in summary.telling.get(label, [])],
            }
            for label in commonest
        ],
    }


def _quality(quality: Quality) -> Json:
    return {
        "events": quality.events,
        "accuracy": quality.accuracy,
        "log_loss": quality.log_loss,
        "curve": [[point.learned, point.accuracy] for point in quality.curve],
        "calibration": [[each.confidence, each.accuracy, each.events] for each in quality.calibration if each.events],
        "confusion": _confusion(quality.confusion),
    }


def _confusion(confusion: dict[str, dict[str | None, int]]) -> Json:
    """The commonest classes. A row ends with its predictions of any other class, and its abstentions."""
    supports = {label: sum(row.values()) for label, row in confusion.items() if label != UNSEEN}
    labels = nlargest(CLASSES_SHOWN, supports, key=supports.__getitem__)
    rows = []
    for row in map(confusion.__getitem__, labels):
        shown, abstained = [row.get(label, 0) for label in labels], row.get(None, 0)
        rows.append([*shown, sum(row.values()) - sum(shown) - abstained, abstained])
    return {"labels": labels, "rows": rows}
