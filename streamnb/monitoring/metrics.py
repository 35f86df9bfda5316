"""Prometheus metrics, read from the stats and the model at each scrape, so that the loop pays nothing for them."""

import time
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamnb.errors import Cause
from streamnb.monitoring.health import latency_percentiles, why_unready
from streamnb.stats import Stats

if TYPE_CHECKING:
    from streamnb.engine import Engine

CurrentEngine = Callable[[], "Engine | None"]  # a function, because a rollback replaces the engine


class Metrics(Collector):
    def __init__(self, stats: Stats, engine: CurrentEngine, stuck_after: timedelta) -> None:
        self._stats = stats
        self._engine = engine
        self._stuck_after = stuck_after

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_loop()
        if (engine := self._engine()) is not None:
            yield from self._of_snapshots()
            yield from _of_the_model(engine)

    def _of_the_loop(self) -> Iterator[Metric]:
        stats = self._stats
        yield _gauge("ready", "1 while caught up and serving.", why_unready(stats, self._stuck_after) is None)
        yield _gauge("loop_age_seconds", "Time since the loop last turned.", time.monotonic() - stats.alive_at)
        yield _counter("learned", "Labelled events that this process has learned.", stats.learned)
        yield _counter("skipped", "Tombstones and deletes passed over.", stats.skipped)

        predictions = dict(stats.predictions)  # copied in one step, for the loop is writing to it
        yield _counter("abstentions", "Committed predictions with no label.", predictions.pop(None, 0))
        yield _counter("predictions", "Committed predictions, by label.", predictions, by="label")
        # A series that begins at zero lets increase() see the first dead letter of its kind.
        causes = {cause.value: 0 for cause in Cause} | dict(stats.dead_letters)
        yield _counter("dead_letters", "Committed dead letters, by cause.", causes, by="cause")
        outcomes = {"committed": stats.commits, "aborted": stats.aborts}
        yield _counter("transactions", "Transactions, by outcome.", outcomes, by="outcome")

        lags = {"labelled": stats.labelled_lag, "unlabelled": stats.unlabelled_lag}
        yield _gauge("lag", "Offsets behind the end of the topics.", lags, by="side")
        about = "From a turn's oldest record to its commit, over recent turns."
        yield _gauge("latency_seconds", about, latency_percentiles(stats), by="percentile")

    def _of_snapshots(self) -> Iterator[Metric]:
        stats = self._stats
        age = time.time() - (stats.snapshot_time or stats.started)
        yield _gauge("snapshot_age_seconds", "Time since the stored state was last current.", age)
        yield _gauge("snapshot_failing", "1 while the latest attempt has failed.", stats.snapshot_error is not None)
        yield _counter("snapshot_failures", "Failed attempts to reach the store.", stats.snapshot_failures)


def _of_the_model(engine: "Engine") -> Iterator[Metric]:
    model, quality = engine.model, engine.quality.report()
    yield _gauge("model_events", "Labelled events behind the model.", model.learned)
    yield _gauge("model_features", "Distinct features that the model holds.", model.features)
    yield _gauge("model_memory_bytes", "How much of the model's memory limit is spoken for.", model.memory_bytes)
    yield _gauge("scored_events", "Recent labelled events behind the accuracy and log loss.", quality.events)
    if quality.accuracy is not None and quality.log_loss is not None:
        yield _gauge("accuracy_ratio", "Share of recent labelled events predicted rightly.", quality.accuracy)
        yield _gauge("log_loss", "Mean log loss on recent labelled events.", quality.log_loss)


def _counter(name: str, about: str, values: float | Mapping[Any, float], by: str | None = None) -> Metric:
    return _filled(CounterMetricFamily(f"streamnb_{name}", about, labels=[by] if by else []), values)


def _gauge(name: str, about: str, values: float | Mapping[Any, float], by: str | None = None) -> Metric:
    return _filled(GaugeMetricFamily(f"streamnb_{name}", about, labels=[by] if by else []), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: float | Mapping[Any, float]) -> Metric:
    if isinstance(values, Mapping):
        for label, value in values.items():
            family.add_metric([str(label)], value)
    else:
        family.add_metric([], values)
    return family
