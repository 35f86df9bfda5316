"""A tenant's state as one array of bytes. A snapshot holds it so, and so does memory while the tenant is idle."""

import json
import math
from collections.abc import Sequence

import numpy as np

from streamnb.arrays import Bytes
from streamnb.model.state import State

LENGTH_BYTES = 4


def pack(saved: State, keys: Sequence[str]) -> Bytes:
    """The length of a JSON header, the header, and the arrays in the order of the keys, which all tenants share."""
    arrays = [saved.arrays[key] for key in keys]
    forms = [[array.dtype.str[1:], *array.shape] for array in arrays]
    header = json.dumps([saved.meta, forms], separators=(",", ":")).encode()
    parts = len(header).to_bytes(LENGTH_BYTES, "little"), header, *(array.tobytes() for array in arrays)
    return np.frombuffer(b"".join(parts), np.uint8)


def unpack(packed: Bytes, keys: Sequence[str]) -> State:
    at = LENGTH_BYTES + int.from_bytes(packed[:LENGTH_BYTES].tobytes(), "little")
    (meta, forms), arrays = json.loads(packed[LENGTH_BYTES:at].tobytes()), {}
    for key, (dtype, *shape) in zip(keys, forms, strict=True):
        arrays[key] = np.frombuffer(packed, dtype, math.prod(shape), at).reshape(shape).copy()
        at += arrays[key].nbytes
    return State(meta, arrays)
