"""The figures behind the status page, cut down to what a page can show."""

from collections import deque
from dataclasses import asdict
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from time import monotonic, time
from typing import TYPE_CHECKING, NamedTuple

from streamnb.monitoring.health import latency_percentiles, why_unhealthy
from streamnb.monitoring.metrics import CurrentEngine
from streamnb.monitoring.model_reports import Json, LatestReport, SummaryReader, read_quality
from streamnb.monitoring.role import WORKER, Role
from streamnb.monitoring.tenant_view import TenantView
from streamnb.stats import Stats

if TYPE_CHECKING:
    from streamnb.model.estimator import Estimator

TENANTS_LISTED = 10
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
        self._reports = lru_cache(4)(lambda tenant: (LatestReport(SummaryReader()), LatestReport(read_quality)))
        self._largest_tenants = LatestReport(lambda tenants: {"largest": list(tenants.largest(TENANTS_LISTED).items())})

    def sample(self) -> None:
        """Call this often. It keeps the history that the charts draw."""
        stats, now = self._stats, monotonic()
        if not self._samples or now - self._samples[-1].time >= SAMPLE_EVERY:
            lags = {"labelled_lag": stats.labelled_lag, "unlabelled_lag": stats.unlabelled_lag}
            self._samples.append(_Counters(now, self._totals(), lags))

    def report(self, tenant: str | None = None) -> Json:
        stats, engine = self._stats, self._engine()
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
            **({"model": None, "quality": None} if engine is None else self._of_estimator(engine.model, tenant)),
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

    def _of_estimator(self, estimator: "Estimator", tenant: str | None) -> Json:
        from streamnb.model.tenants.tenants import Tenants

        if not isinstance(estimator, Tenants):
            return self._of_model(estimator, None, estimator.spec.method)
        is_known = tenant is not None and tenant in estimator
        tenants: Json = {"count": len(estimator), "chosen": tenant, "is_known": is_known, "largest": []}
        if tenant is None:
            quality = self._reports(None)[1].of(estimator)
            return {"model": None, "quality": quality, "tenants": tenants | (self._largest_tenants.of(estimator) or {})}
        if not is_known:
            return {"model": None, "quality": None, "tenants": tenants}
        return self._of_model(TenantView(estimator, tenant), tenant, estimator.spec.method) | {"tenants": tenants}

    def _of_model(self, model: "Estimator | TenantView", tenant: str | None, method: str) -> Json:
        summary, quality = (report.of(model) for report in self._reports(tenant))
        about = {"method": method, "learned": model.learned, "features": model.features, "summary": summary}
        return {"model": about, "quality": quality}
