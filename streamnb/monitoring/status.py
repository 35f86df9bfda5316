"""The figures behind the status page, cut down to what a page can show."""

from collections import deque
from dataclasses import asdict
from datetime import timedelta
from itertools import pairwise
from time import monotonic, time
from typing import TYPE_CHECKING, NamedTuple

from streamnb.monitoring.health import latency_percentiles, why_unhealthy
from streamnb.monitoring.metrics import CurrentEngine
from streamnb.monitoring.model_reports import Json, LatestReport, SummaryReader, read_quality
from streamnb.monitoring.role import WORKER, Role
from streamnb.stats import Stats

if TYPE_CHECKING:
    from streamnb.model.model import Model

SAMPLE_EVERY = 2.0  # seconds
SAMPLES = 151  # five minutes
STALLED_AFTER = timedelta(seconds=15)  # a person wants to know long before a restart is due


class _Counters(NamedTuple):
    time: float  # monotonic
    totals: dict[str, int]
    lags: dict[str, int]


class Status:
    def __init__(self, stats: Stats, engine: CurrentEngine, stuck_after: timedelta, role: Role = WORKER) -> None:
        self._stats, self._engine, self._role = stats, engine, role
        self._stalled_after = min(stuck_after, STALLED_AFTER)
        self._samples: deque[_Counters] = deque(maxlen=SAMPLES)
        self._summary, self._quality = LatestReport(SummaryReader()), LatestReport(read_quality)

    def sample(self) -> None:
        """Call this often. It keeps the history that the charts draw."""
        stats, now = self._stats, monotonic()
        if not self._samples or now - self._samples[-1].time >= SAMPLE_EVERY:
            lags = {"labelled_lag": stats.labelled_lag, "unlabelled_lag": stats.unlabelled_lag}
            self._samples.append(_Counters(now, self._totals(), lags))

    def report(self) -> Json:
        stats, engine = self._stats, self._engine()
        model, quality = engine and self._model(engine.model), engine and self._quality.of(engine.model)
        now = time()
        return {
            **self._role._asdict(),
            "problem": self._problem(),
            "uptime": now - stats.started,
            "totals": self._totals(),
            "lag": {"labelled": stats.labelled_lag, "unlabelled": stats.unlabelled_lag},
            "latency": latency_percentiles(stats).get(99),
            "history": self._history(),
            "snapshot": {"age": stats.snapshot_time and now - stats.snapshot_time, "error": stats.snapshot_error},
            "dead_letters": self._dead_letters(),
            "join": stats.join and asdict(stats.join),
            "no_predictions_cause": stats.no_predictions_cause,
            "model": model,
            "quality": quality,
        }

    def _problem(self) -> Json | None:
        stats = self._stats
        if why_unhealthy(stats, self._stalled_after):
            return {"waiting_for": None, "cause": None, "seconds": monotonic() - stats.alive_at}
        if waiting_for := stats.waiting_for:
            seconds = monotonic() - stats.waiting_since
            return {"waiting_for": waiting_for, "cause": stats.waiting_cause, "seconds": seconds}
        return None

    def _totals(self) -> dict[str, int]:
        stats = self._stats
        if stats.join is not None:
            return {"matched": stats.join.matched, "written": stats.join.written}
        predictions = dict(stats.predictions)  # copied in one step, for the loop is writing to it
        abstained = predictions.pop(None, 0)
        return {"predicted": sum(predictions.values()), "abstained": abstained, "learned": stats.learned}

    def _history(self) -> list[Json]:
        """The lags at each sample, and how fast each total grew since the one before."""
        now, history = monotonic(), []
        for earlier, later in pairwise(list(self._samples)):
            seconds = later.time - earlier.time
            rates = {name: (total - earlier.totals.get(name, 0)) / seconds for name, total in later.totals.items()}
            history.append({"age": now - later.time, **rates, **later.lags})
        return history

    def _dead_letters(self) -> list[Json]:
        """Each cause with its latest examples, the commonest cause first."""
        now, counts, recent = time(), dict(self._stats.dead_letters), self._stats.recent_dead_letters
        return [
            {
                "cause": cause,
                "count": counts[cause],
                "recent": [{**each._asdict(), "age": now - each.time} for each in reversed(recent.get(cause, []))],
            }
            for cause in sorted(counts, key=lambda cause: -counts[cause])
        ]

    def _model(self, model: "Model") -> Json:
        summary = self._summary.of(model)
        return {"method": model.spec.method, "learned": model.learned, "features": model.features, "summary": summary}
