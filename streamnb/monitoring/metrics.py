"""Prometheus metrics, read from the stats and the model at each scrape, so that the loop pays nothing for them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamnb.errors import Cause
from streamnb.monitoring.health import latency_percentiles, why_unready
from streamnb.monitoring.quality import calibration_error
from streamnb.stats import JoinStats, Stats

if TYPE_CHECKING:
    from streamnb.engine import Engine
    from streamnb.model.estimator import Estimator
    from streamnb.model.quality.figures import ClassQuality, Quality

CurrentEngine = Callable[[], "Engine | None"]  # a function, because a rollback replaces the engine
Samples = float | Mapping[Any, float | None]  # one value, or one for each label or tuple of labels


class Metrics(Collector):
    def __init__(self, stats: Stats, engine: CurrentEngine, stuck_after: timedelta) -> None:
        self._stats = stats
        self._engine = engine
        self._stuck_after = stuck_after

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_loop()
        if self._stats.join is not None:
            yield from _of_the_join(self._stats.join)
        if (engine := self._engine()) is not None:
            yield from self._of_snapshots()
            yield from _of_the_model(engine.model)
            yield from _of_quality(engine.model.quality()._asdict())

    def _of_the_loop(self) -> Iterator[Metric]:
        stats = self._stats
        yield _gauge("ready", "1 while caught up and serving.", why_unready(stats, self._stuck_after) is None)
        yield _gauge("loop_age_seconds", "Time since the loop last turned.", time.monotonic() - stats.alive_at)
        yield _counter("learned", "Labelled events that this process has learned.", stats.learned)
        yield _counter("skipped", "Tombstones and deletes passed over.", stats.skipped)

        predictions = dict(stats.predictions)  # copied in one step, for the loop is writing to it
        yield _counter("abstentions", "Committed predictions with no label.", predictions.pop(None, 0))
        yield _counter("predictions", "Committed predictions, by label.", predictions, by=["label"])
        # A series that begins at zero lets increase() see the first dead letter of its kind.
        causes = {cause.value: 0 for cause in Cause} | dict(stats.dead_letters)
        yield _counter("dead_letters", "Committed dead letters, by cause.", causes, by=["cause"])
        outcomes = {"committed": stats.commits, "aborted": stats.aborts}
        yield _counter("transactions", "Transactions, by outcome.", outcomes, by=["outcome"])

        lags = {"labelled": stats.labelled_lag, "unlabelled": stats.unlabelled_lag}
        yield _gauge("lag", "Offsets behind the end of the topics.", lags, by=["side"])
        about = "From a turn's oldest record to its commit, over recent turns."
        yield _gauge("latency_seconds", about, latency_percentiles(stats), by=["percentile"])

    def _of_snapshots(self) -> Iterator[Metric]:
        stats = self._stats
        age = time.time() - (stats.snapshot_time or stats.started)
        yield _gauge("snapshot_age_seconds", "Time since the stored state was last current.", age)
        yield _gauge("snapshot_failing", "1 while the latest attempt has failed.", stats.snapshot_error is not None)
        yield _counter("snapshot_failures", "Failed attempts to reach the store.", stats.snapshot_failures)


def _of_the_join(join: JoinStats) -> Iterator[Metric]:
    yield _counter("join_matched", "Labels that met their event, corrections included.", join.matched)
    yield _counter("join_defaulted", "Events that took the default label.", join.defaulted)
    yield _counter("join_unmatched", "Labels whose event never came.", join.unmatched)
    yield _counter("join_written", "Labelled events written.", join.written)
    yield _counter("join_with_prediction", "Labelled events written with their prediction.", join.with_prediction)
    yield _gauge("join_waiting_events", "Events that wait for a label.", join.waiting_events)
    yield _gauge("join_waiting_labels", "Labels that wait for their event.", join.waiting_labels)


def _of_the_model(model: "Estimator") -> Iterator[Metric]:
    yield _gauge("model_events", "Labelled events behind the model.", model.learned)
    yield _gauge("tenants", "Tenants that have a model.", len(model) if isinstance(model, Sized) else 0)
    yield _gauge("model_features", "Distinct features that the model holds.", model.features)
    yield _gauge("model_memory_bytes", "How much of the model's memory limit is spoken for.", model.memory_bytes)


def _of_quality(bases: Mapping[str, "Quality"]) -> Iterator[Metric]:
    def overall(name: str, about: str, figure: Callable[["Quality"], float | None]) -> Metric:
        return _gauge(name, about, {basis: figure(quality) for basis, quality in bases.items()}, by=["basis"])

    def by_class(name: str, about: str, figure: Callable[["ClassQuality"], float | None]) -> Metric:
        values = {(label, basis): figure(each) for basis in bases for label, each in bases[basis].classes.items()}
        return _gauge(name, about, values, by=["label", "basis"])

    yield overall("scored_events", "Labelled events behind the accuracy.", lambda quality: quality.events)
    yield overall("accuracy_ratio", "Share of labelled events predicted rightly.", lambda quality: quality.accuracy)
    yield overall("log_loss", "Mean log loss on labelled events.", lambda quality: quality.log_loss)
    yield overall("calibration_error_ratio", "Mean gap between confidence and accuracy.", calibration_error)
    yield by_class("precision_ratio", "Share of a class's predictions that were right.", lambda each: each.precision)
    yield by_class("precision_events", "Labelled events behind a class's precision.", lambda each: each.answers)
    yield by_class("recall_ratio", "Share of a class's events that were found.", lambda each: each.recall)
    yield by_class("recall_events", "Labelled events behind a class's recall.", lambda each: each.events)


def _counter(name: str, about: str, values: Samples, by: Sequence[str] = ()) -> Metric:
    return _filled(CounterMetricFamily(f"streamnb_{name}", about, labels=by), values)


def _gauge(name: str, about: str, values: Samples, by: Sequence[str] = ()) -> Metric:
    return _filled(GaugeMetricFamily(f"streamnb_{name}", about, labels=by), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Samples) -> Metric:
    """A figure that is not known has no series, since any number would be taken for a measurement."""
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric([str(label) for label in (key if isinstance(key, tuple) else [key])], value)
    return family
