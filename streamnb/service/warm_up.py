"""Runs every kernel once on made-up events, so that no partition waits on this replica while they compile or load."""

from dataclasses import replace

import numpy as np
import orjson

from streamnb.engine import ANSWER, LEARN, Engine
from streamnb.features.paths import column
from streamnb.kafka.batches.decode import decode_fetch
from streamnb.kafka.batches.encode import encode_batches, with_copied_headers
from streamnb.model.model import Model
from streamnb.model.weighted.training.boosting import LEAST_EVENTS
from streamnb.records import Column, Records
from streamnb.settings.events import RegistrySettings
from streamnb.settings.load import Settings
from streamnb.settings.model import LEAST_MEMORY
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import decode

SAMPLES = {"text": ("rain again", "sun at last"), "category": ("wet", "dry"), "number": (4, 25)}
NO_HEADERS = b"\0"  # a count of zero; records whose headers are null would not reach the header kernels


def warm_up(settings: Settings, *, with_model: bool = True) -> None:
    """The join has no model, and need not wait for the kernels that take longest to compile."""
    records = replace(_records([b"not JSON"]), headers=Column.of([NO_HEADERS]))
    decode_fetch("", 0, 0, b"")
    column(decode(records, Registry(RegistrySettings())).objects, "id")
    next(encode_batches(with_copied_headers(records), 1000))
    if with_model:
        _learn_and_predict(settings)


def _learn_and_predict(settings: Settings) -> None:
    """On a throwaway model with the same kinds of field. The user's own model and extractors see none of this."""
    kinds = {spec.kind if spec.kind in SAMPLES else "category" for spec in settings.fields.values()}
    model = {"method": settings.model.method, "memory": LEAST_MEMORY}
    trial = Settings.model_validate(
        {"fields": {kind: kind for kind in kinds}, "model": model, "output": settings.output}
    )
    numbers = range(2 * LEAST_EVENTS)  # enough for trees
    events = [{"id": n, "label": n % 2} | {kind: SAMPLES[kind][n % 2] for kind in kinds} for n in numbers]
    records = _records([orjson.dumps(event) for event in events])

    engine = Engine(trial, Model(trial.fields, trial.model))
    for task in (LEARN, ANSWER):
        engine.process(records, task)
    engine.model.state()


def _records(values: list[bytes]) -> Records:
    numbers, keys_and_values = np.arange(len(values)), Column.of(values)
    return Records("", 0, numbers, numbers, keys_and_values, keys_and_values, Column.nulls(len(values)))
