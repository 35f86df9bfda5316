"""Reads the model for the status page. That waits for the model's lock, so it is done where no request waits for it."""

import threading
from collections.abc import Callable
from concurrent import futures
from functools import cache
from heapq import nlargest
from time import monotonic
from typing import TYPE_CHECKING, Any

from streamnb.monitoring.quality import CLASSES_LISTED, quality_report
from streamnb.runtime.lifecycle import in_background
from streamnb.settings.load import Settings

if TYPE_CHECKING:
    from streamnb.model.model import Model
    from streamnb.monitoring.tenant_view import TenantView

PATIENCE = 0.5  # seconds that a request waits for a new report, before it makes do with the last one
FEATURES_LISTED = 6
SUMMARY_SHARE = 0.01  # of the time goes to walking the features of a model that is not changing fast

Json = dict[str, Any]


class LatestReport:
    """Runs one `read` at a time, in the background."""

    def __init__(self, read: Callable[[Any], Json]) -> None:
        self._read, self._lock = read, threading.Lock()
        self._reading: futures.Future[Json] | None = None
        self._report: Json | None = None

    def of(self, model: object) -> Json | None:
        """None until the first read has ended."""
        with self._lock:
            reading = self._reading
            if reading is None or reading.done():
                self._reading = reading = in_background(lambda: self._read_and_keep(model))
        return reading.result() if futures.wait([reading], PATIENCE).done else self._report

    def _read_and_keep(self, model: object) -> Json:
        self._report = report = self._read(model)
        return report


def read_quality(model: "Model | TenantView") -> Json:
    return {basis: quality_report(quality) for basis, quality in model.quality()._asdict().items()}


class SummaryReader:
    """A summary holds up the worker while it is made, so it is reused until it is old or plainly out of date."""

    def __init__(self) -> None:
        self._summary: Json = {}
        self._expires = 0.0

    def __call__(self, model: "Model | TenantView") -> Json:
        _compile_summary()
        if (began := monotonic()) >= self._expires or self._is_outgrown(model.learned):
            self._summary = _summary(model)
            self._expires = began + (monotonic() - began) / SUMMARY_SHARE
        return self._summary

    def _is_outgrown(self, learned: int) -> bool:
        then: int = self._summary["learned"]
        return learned != then if self._summary["classes"] < 2 else not then / 2 <= learned <= 2 * then


@cache
def _compile_summary() -> None:
    """On a throwaway model, so that the worker's is not locked meanwhile, and the time is not taken for its cost."""
    from streamnb.model.model import Model

    trial = Settings.model_validate({"fields": {"text": "text"}, "model": {"method": "textbook"}})
    Model(trial.fields, trial.model).summary(top=1)


def _summary(model: "Model | TenantView") -> Json:
    summary = model.summary(top=FEATURES_LISTED)
    commonest = nlargest(CLASSES_LISTED, summary.classes, key=summary.classes.__getitem__)
    return {
        "learned": summary.learned,
        "classes": len(summary.classes),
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
