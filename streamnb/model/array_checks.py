"""Checks on a snapshot's arrays. Compiled code checks no bounds, so all that it will use as an index is checked."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def typed(array: NDArray[Any], dtype: DTypeLike, dimensions: int) -> NDArray[Any]:
    """The array in the layout that kernels are compiled for, if it has this type."""
    require(array.dtype == dtype and array.ndim == dimensions, "types")
    return np.require(array, requirements=["C", "W", "A"])


def require(is_sound: object, part: str) -> None:
    if not is_sound:
        raise ValueError(f"its arrays do not fit together ({part})")
