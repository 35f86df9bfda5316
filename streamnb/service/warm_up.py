"""Runs every kernel once on made-up events, so that no partition waits on this replica while they compile or load."""

from dataclasses import replace

import numpy as np
import orjson

from streamnb.engine import Engine
from streamnb.kafka.batches.decode import decode_fetch
from streamnb.kafka.batches.encode import encode_batches, with_trace_headers_only
from streamnb.model.model import Model
from streamnb.records import Column, Records
from streamnb.settings.load import Settings
from streamnb.settings.model import LEAST_MEMORY

SAMPLES = {"text": ("rain again", "sun at last"), "category": ("wet", "dry"), "number": (4, 25)}
NO_HEADERS = b"\0"


def warm_up(settings: Settings) -> None:
    """The user's own model and extractors see none of this."""
    kinds = {spec.kind if spec.kind in SAMPLES else "category" for spec in settings.fields.values()}
    model = {"method": settings.model.method, "memory": LEAST_MEMORY}
    trial = Settings.model_validate(
        {"fields": {kind: kind for kind in kinds}, "model": model, "output": settings.output}
    )
    engine = Engine(trial, Model(trial.fields, trial.model))
    engine.model.watch_quality()

    events = [{"id": n, "label": n % 2} | {kind: SAMPLES[kind][n % 2] for kind in kinds} for n in range(64)]
    values, numbers = Column.of([orjson.dumps(event) for event in events]), np.arange(len(events))
    records = Records("", 0, numbers, numbers, values, values, Column.nulls(len(events)))
    engine.learn(records, mixed=False)
    predictions = engine.answer(records, labelled=False, unlabelled=True).answers.predictions

    decode_fetch("", 0, 0, b"")
    next(
        encode_batches(
            with_trace_headers_only(replace(predictions, headers=Column.of([NO_HEADERS] * len(predictions)))), 1000
        )
    )
