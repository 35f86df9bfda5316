"""An event's id as a hash, by which the model knows the event when it comes again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamnb.arrays import Keys
from streamnb.features.hashing import START, blend, extend
from streamnb.features.unicode import Letters, code_points
from streamnb.jit.decorators import bare_kernel
from streamnb.values import spell_id


def digests(ids: Sequence[Any]) -> Keys:
    """Zero where there is no id."""
    try:
        text = "\0".join(map(str.strip, ids))
    except TypeError:
        return digests(list(map(spell_id, ids)))
    if text.count("\0") >= len(ids) > 0:
        return digests([id.replace("\0", "\N{SYMBOL FOR NULL}") for id in ids])
    out = np.empty(len(ids), np.uint64)
    _digest(code_points(text + "\0"), out)
    return out


@bare_kernel(gil=True)
def _digest(text: Letters, out: Keys) -> None:
    at = 0
    for index in range(len(out)):
        state, start = START, at
        while text[at]:
            state, at = extend(state, text[at]), at + 1
        out[index], at = blend(state, START) if at > start else np.uint64(0), at + 1
