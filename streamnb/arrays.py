"""Names for the kinds of numpy array that streamnb passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Integers = NDArray[np.integer[Any]]  # of any width
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Keys = NDArray[np.uint64]
Structs = NDArray[Any]  # an array with named fields
Arrays = dict[str, NDArray[Any]]  # by their keys in a snapshot
