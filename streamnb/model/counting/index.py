"""A hash index over an array of items, each of which has a 64-bit `identity`.

A slot holds half of an identity beside the item's position, so that a search seldom has to read an item that is not
the one it wants. An empty slot is zero.
"""

import numpy as np

from streamnb.kernels import Keys, Structs, bare_kernel, step
from streamnb.model.reading.hashing import GOLDEN

SLOTS_PER_ITEM = 1.5
NOT_FOUND = -1
HALF, LOW_HALF = np.uint64(32), np.uint64(0xFFFF_FFFF)


def build_index(items: Structs, capacity: int) -> Keys:
    """An index of these distinct items, with room for `capacity` in all."""
    index = np.zeros(int(capacity * SLOTS_PER_ITEM) + 1, np.uint64)
    _enter_all(index, items)
    return index


@step
def locate(index: Keys, items: Structs, identity: np.uint64) -> tuple[int, np.uint64]:
    """The item's position and its slot, or NOT_FOUND and the slot where it would go."""
    slot = (identity * GOLDEN >> HALF) * np.uint64(len(index)) >> HALF
    while index[slot]:
        position = np.int64(index[slot] & LOW_HALF) - 1
        if index[slot] >> HALF == identity & LOW_HALF and items[position].identity == identity:
            return int(position), slot
        slot = slot + np.uint64(1) if slot + np.uint64(1) != np.uint64(len(index)) else np.uint64(0)
    return NOT_FOUND, slot


@step
def enter(index: Keys, slot: np.uint64, identity: np.uint64, position: int) -> None:
    index[slot] = identity << HALF | np.uint64(position + 1)


@bare_kernel(gil=False)
def _enter_all(index: Keys, items: Structs) -> None:
    for position in range(len(items)):
        identity = items[position].identity
        enter(index, locate(index, items, identity)[1], identity, position)
