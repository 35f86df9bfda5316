"""Wraps a record that cannot be used in an envelope that says why, and keeps its bytes."""

import base64
from contextlib import suppress
from dataclasses import replace

import numpy as np
import orjson

from streamnb.errors import Problem
from streamnb.records import Column, Records

MAX_RECORD_BYTES = 1_000_000  # under Kafka's default max.message.bytes, with room for the batch around it
MAX_MESSAGE_LENGTH = 1000


def dead_letters(records: Records, problems: dict[int, Problem], max_bytes: int = MAX_RECORD_BYTES) -> Records:
    """One record for each problem, in the order of the rows, with key, headers and value within `max_bytes`."""
    rows = sorted(problems)
    bad = records.take(np.array(rows, np.int64))
    keys, headers = _unless_over(bad.keys, max_bytes // 4), _unless_over(bad.headers, max_bytes // 4)
    max_bytes_of = max_bytes - (keys.ends - keys.starts) - (headers.ends - headers.starts)
    values = []
    for at, row in enumerate(rows):
        source = {"topic": bad.topic, "partition": bad.partition, "offset": int(bad.offsets[at])}
        values.append(_envelope(problems[row], source, bad.values[at] or b"", int(max_bytes_of[at])))
    return replace(bad, keys=keys, values=Column.of(values), headers=headers)


def _unless_over(column: Column, limit: int) -> Column:
    """A key that fills the record would leave no room to say what is wrong."""
    fits = column.ends - column.starts <= limit
    return Column(column.data, np.where(fits, column.starts, -1), np.where(fits, column.ends, -1))


def _envelope(problem: Problem, source: dict[str, object], original: bytes, room: int) -> bytes:
    # A message may quote an extractor's error, and Python's text can hold surrogates that UTF-8 cannot.
    message = str(problem)[: min(MAX_MESSAGE_LENGTH, room // 10)].encode(errors="replace").decode()
    envelope = {"cause": problem.cause.value, "message": message, "source": source, "size": len(original)}

    def holding(text: str, encoding: str, truncated: bool) -> bytes:
        return orjson.dumps({**envelope, "truncated": truncated, "encoding": encoding, "original": text})

    with suppress(UnicodeDecodeError):
        if len(original) < room and len(whole := holding(original.decode(), "utf-8", False)) <= room:
            return whole
    kept = max(room - len(holding("", "base64", False)), 0) // 4 * 3
    return holding(base64.b64encode(original[:kept]).decode(), "base64", kept < len(original))
