"""Fills the columns of vectors: those that events hold, and those that an encoder makes of their texts."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamnb.arrays import Singles
from streamnb.encoder import Encoder
from streamnb.errors import BadEvent, Cause, Problem
from streamnb.features.columns import UNCONVERTED, Columns
from streamnb.features.converters import as_text
from streamnb.features.tokenize import ITEM_END
from streamnb.limits import MAX_VECTOR_LENGTH, MAX_VECTOR_MAGNITUDE
from streamnb.values import is_missing, quoted

PLAIN_NUMBERS = {float, int}


class VectorField(NamedTuple):
    """A field of the kind `vector`."""

    name: str
    length: int | None  # if it is declared
    number_column: int  # where a hash of the vector stands for it, as a number would

    def fill(self, columns: Columns, slot: int, rows: Sequence[int], values: Sequence[Any]) -> dict[int, Problem]:
        """Return the problems by row."""
        problems = {}
        for row, value in zip(rows, values, strict=True):
            try:
                vector = self._read(value)
            except BadEvent as error:
                problems[row], columns.faults["kind"][row] = Problem.of(error), UNCONVERTED
                continue
            columns.vectors[row, slot, : len(vector)], columns.vector_lengths[row, slot] = vector, len(vector)
            digest = int.from_bytes(hashlib.sha256(vector.data).digest()[:6])
            columns.numbers[row, self.number_column] = digest if len(vector) else np.nan
        return problems

    def _read(self, value: Any) -> Singles:
        """A missing vector is an empty one."""
        if isinstance(value, np.ndarray) and value.ndim == 1:
            value = value.tolist()
        elif isinstance(value, str):  # as in a table's cell
            with suppress(orjson.JSONDecodeError):
                value = orjson.loads(value)
        if not isinstance(value, list | tuple):
            if is_missing(value):
                return np.empty(0, np.float32)
            raise self._not_numbers(value)
        if len(value) > MAX_VECTOR_LENGTH:
            problem = f'Field "{self.name}" holds {len(value):,} numbers, and a vector may have {MAX_VECTOR_LENGTH:,}.'
            raise BadEvent(Cause.PAST_LIMIT, problem, "Send a shorter vector.")
        if any(kind is bool or not issubclass(kind, Real) for kind in set(map(type, value)) - PLAIN_NUMBERS):
            raise self._not_numbers(value)
        if value and self.length and len(value) != self.length:
            raise BadEvent(*other_length(self.name, len(value), self.length))
        try:
            vector = np.array(value, np.float64)
        except OverflowError:
            raise self._not_numbers(value) from None
        if not (np.abs(vector) <= MAX_VECTOR_MAGNITUDE).all():
            raise self._not_numbers(value)
        return (vector + 0.0).astype(np.float32)  # adding zero turns -0.0 into 0.0

    def _not_numbers(self, value: Any) -> BadEvent:
        problem = f'Field "{self.name}" holds {quoted(value)}, which is not a list of numbers'
        remedy = "Send a vector such as [0.5, -1.25]."
        return BadEvent(Cause.WRONG_TYPE, f"{problem} within ±{MAX_VECTOR_MAGNITUDE:g}.", remedy)


class EmbeddedField:
    """A text field with `embed`. Its encoder is loaded when it is first needed."""

    def __init__(self, name: str, model: str) -> None:
        self.name, self.model = name, model
        self._encoder: Encoder | None = None

    def load(self) -> Encoder:
        if self._encoder is None:
            self._encoder = Encoder(self.model)
        return self._encoder

    def fill(self, columns: Columns, slot: int, rows: Sequence[int], values: Sequence[Any]) -> dict[int, Problem]:
        texts = (as_text(self.name, value).replace(chr(ITEM_END), " ") for value in values)
        by_row = {row: text for row, text in zip(rows, texts, strict=True) if text.strip()}
        if by_row:
            vectors = self.load().encode(list(by_row.values()))
            columns.vectors[list(by_row), slot, : vectors.shape[1]] = vectors
            columns.vector_lengths[list(by_row), slot] = vectors.shape[1]
        return {}


def other_length(name: str, length: int, expected: int) -> Problem:
    problem = f'Field "{name}" holds {length:,} numbers, where its vectors have {expected:,}.'
    return Problem(Cause.WRONG_TYPE, problem, "Make every vector of a field with the same embedding model.")
