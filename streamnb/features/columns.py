"""The declared fields of some events as flat arrays, which is the only form of an event that the model reads."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Singles, Structs
from streamnb.features.unicode import Letters
from streamnb.limits import MAX_CHARACTERS_PER_EVENT, MAX_VECTOR_LENGTH

# The columns take this many events, or about this much text, at a time. More would not stay in the CPU's cache.
MAX_ROWS, ENOUGH_TEXT = 1024, 1 << 16

SOUND, NO_FIELDS, UNCONVERTED, TOO_LONG, TOO_LARGE, UNDECLARED = range(6)  # the kinds of fault
FAULT = np.dtype([("kind", np.int32), ("field", np.int32)])
SPAN = np.dtype([("first", np.int64), ("end", np.int64)])


class Columns(NamedTuple):
    text: Letters  # the values of the fields that are not numbers, end to end
    bounds: Ints  # [row, :]: where its first value starts in `text`, and then where each one ends
    numbers: Floats  # [row, number field]: NaN where missing
    vectors: Singles  # [row, slot, :]
    vector_lengths: Ints  # [row, slot]: zero where missing
    faults: Structs  # [row]
    span: Structs  # one item: which events of the batch are here

    @classmethod
    def empty(cls, texts: int, numbers: int, vectors: int) -> "Columns":
        return cls(
            text=np.empty(ENOUGH_TEXT + MAX_CHARACTERS_PER_EVENT, np.uint32),
            bounds=np.empty((MAX_ROWS, 1 + texts), np.int64),
            numbers=np.empty((MAX_ROWS, numbers)),
            vectors=np.empty((MAX_ROWS, vectors, MAX_VECTOR_LENGTH), np.float32),
            vector_lengths=np.zeros((MAX_ROWS, vectors), np.int64),
            faults=np.empty(MAX_ROWS, FAULT),
            span=np.zeros(1, SPAN),
        )
