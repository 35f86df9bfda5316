"""Features are known by a 64-bit hash. Snapshots store these keys, so the arithmetic here is part of their format."""

import hashlib

import numpy as np

from streamnb.jit.decorators import step

PRIME = np.uint64(0x100000001B3)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
START = np.uint64(0xCBF29CE484222325)


def seed(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest(), "little")


@step
def extend(state: np.uint64, code: int) -> np.uint64:
    """One more character of a running hash."""
    return (state ^ np.uint64(code)) * GOLDEN


@step
def follow(first: np.uint64, second: np.uint64) -> np.uint64:
    """The hash of one word followed by another."""
    return (first << np.uint64(23) | first >> np.uint64(41)) * GOLDEN + second


@step
def key_of(seed: np.uint64, state: np.uint64) -> np.uint64:
    """A finished key in the view with this seed. It is never zero, which marks an empty slot."""
    return (state ^ seed) * GOLDEN | np.uint64(1)


@step
def blend(first: np.uint64, second: np.uint64) -> np.uint64:
    """A hash of two hashes, mixed well enough to stand for a uniform random number. It is never zero."""
    mixed = (first * PRIME ^ second) * GOLDEN
    return (mixed ^ mixed >> np.uint64(29)) * GOLDEN | np.uint64(1)
