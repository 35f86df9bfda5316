"""An event's id as a hash, by which the sample tells an event that is sent again from an equal one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamnb.kernels import Keys, bare_kernel
from streamnb.model.reading.alphabet import Letters, code_points
from streamnb.model.reading.hashing import START, blend, extend


def digests(ids: Sequence[Any]) -> Keys:
    """Zero where there is no id."""
    try:
        text = "\0".join(ids)
    except TypeError:
        return digests(list(map(_as_text, ids)))
    if text.count("\0") >= len(ids) > 0:
        return digests([id.replace("\0", " ") for id in ids])
    out = np.empty(len(ids), np.uint64)
    _digest(code_points(text + "\0"), out)
    return out


def _as_text(id: object) -> str:
    try:
        return "" if id is None else str(id)
    except (RecursionError, ValueError):  # too deep or too many digits to write, which leaves the event with no id
        return ""


@bare_kernel(gil=True)
def _digest(text: Letters, out: Keys) -> None:
    at = 0
    for index in range(len(out)):
        state, start = START, at
        while text[at]:
            state, at = extend(state, text[at]), at + 1
        out[index], at = blend(state, START) if at > start else np.uint64(0), at + 1
