"""A hash index over an array of items, each of which has a 64-bit `identity`.

It uses linear probing. A slot holds half of a hash beside the item's position, so that a search seldom has to read an
item that is not the one it wants. An empty slot is zero.
"""

import numpy as np

from streamnb.arrays import Keys, Structs
from streamnb.features.hashing import GOLDEN
from streamnb.jit.decorators import bare_kernel, step
from streamnb.jit.simd import prefetch

SLOTS_PER_ITEM = 2
NOT_FOUND = -1
LOOK_AHEAD = 8  # items
HALF, LOW_HALF = np.uint64(32), np.uint64(0xFFFF_FFFF)


def build_index(items: Structs, capacity: int) -> Keys:
    """An index of these distinct items, with room for `capacity` in all."""
    index = np.zeros(capacity * SLOTS_PER_ITEM + 1, np.uint64)
    if len(items):
        _enter_all(index, items)
    return index


@step
def locate(index: Keys, items: Structs, identity: np.uint64) -> tuple[int, np.uint64]:
    """The item's position and its slot, or NOT_FOUND and the slot where it would go."""
    tag = _tag(identity)
    slot = _home(index, tag)
    while index[slot]:
        position = np.int64(index[slot] & LOW_HALF) - 1
        if index[slot] >> HALF == tag and items[position].identity == identity:
            return int(position), slot
        slot = _next(index, slot)
    return NOT_FOUND, slot


@step
def prefetch_slot(index: Keys, identity: np.uint64) -> None:
    """A large index is in no cache, so start loading the slot well before it is searched."""
    prefetch(index, _home(index, _tag(identity)))


@step
def enter(index: Keys, slot: np.uint64, identity: np.uint64, position: int) -> None:
    index[slot] = _tag(identity) << HALF | np.uint64(position + 1)


@step
def remove(index: Keys, gap: np.uint64) -> None:
    """Empty a slot by backward shift deletion: each later item that a search would no longer reach fills the gap."""
    slot = _next(index, gap)
    while index[slot]:
        home = _home(index, index[slot] >> HALF)
        is_reachable = gap < home <= slot if gap < slot else home > gap or home <= slot
        if not is_reachable:
            index[gap], gap = index[slot], slot
        slot = _next(index, slot)
    index[gap] = 0


@step
def _tag(identity: np.uint64) -> np.uint64:
    return identity * GOLDEN >> HALF  # mixed again, because the sample keeps the smallest identities


@step
def _home(index: Keys, tag: np.uint64) -> np.uint64:
    return tag * np.uint64(len(index)) >> HALF


@step
def _next(index: Keys, slot: np.uint64) -> np.uint64:
    return slot + np.uint64(1) if slot + np.uint64(1) != np.uint64(len(index)) else np.uint64(0)


@bare_kernel(gil=False)
def _enter_all(index: Keys, items: Structs) -> None:
    for position in range(len(items)):
        prefetch_slot(index, items[min(position + LOOK_AHEAD, len(items) - 1)].identity)
        identity = items[position].identity
        enter(index, locate(index, items, identity)[1], identity, position)
