"""Records and engines for tests, from plain Python values."""

import json
import tomllib

import numpy as np

from streamnb.engine import ANSWER, LEARN, Engine
from streamnb.model.model import Model
from streamnb.records import Column, Records
from streamnb.settings.load import Settings

FIELDS = '[fields]\ntext = "text"\n'
LABELLED = [
    {"id": "1", "text": "win a prize", "label": "spam"},
    {"id": "2", "text": "lunch at noon", "label": "ham"},
    {"id": "3", "text": "claim your prize", "label": "spam"},
    {"id": "4", "text": "see you at lunch", "label": "ham"},
]


def make_engine(toml=FIELDS, model=None, latest_times=None):
    table = tomllib.loads(toml)
    table["model"] = {"method": "textbook", "memory": "8MiB"} | table.get("model", {})
    settings = Settings.model_validate(table)
    return Engine(
        settings, model or Model(settings.fields, settings.model), {} if latest_times is None else latest_times
    )


def make_records(values, keys=None, headers=None, timestamps=None):
    """Values that are not bytes or None are written as JSON. Offsets start at 100."""
    count = len(values)
    encoded = [value if isinstance(value, bytes | None) else json.dumps(value).encode() for value in values]
    return Records(
        "events",
        3,
        np.arange(100, 100 + count),
        np.array(timestamps or [-1] * count, np.int64),
        Column.of(keys or [None] * count),
        Column.of(encoded),
        Column.of([packed_headers(each) for each in headers] if headers else [None] * count),
    )


def packed_headers(pairs):
    if pairs is None:
        return None
    fields = [part for name, value in pairs for part in (name.encode(), value)]
    return varint(len(pairs)) + b"".join(varint(-1) if part is None else varint(len(part)) + part for part in fields)


def varint(number):
    rest, out = (number << 1) ^ (number >> 63), b""
    while rest > 127:
        rest, out = rest >> 7, out + bytes([rest & 127 | 128])
    return out + bytes([rest])


def parsed(records):
    return [json.loads(records.values[row]) for row in range(len(records))]


def predict(engine, values, **more):
    answers = engine.process(make_records(values, **more), ANSWER)
    assert answers.problems == {}
    return parsed(answers.predictions)


def knowledge(engine):
    """What two engines share if they were taught the same."""
    answers = make_engine(model=engine.model)
    return [answer["probabilities"] for answer in predict(answers, LABELLED)], engine.model.learned


def trained(examples=LABELLED, toml=FIELDS):
    engine = make_engine(toml)
    assert engine.process(make_records(examples), LEARN).problems == {}
    return engine
