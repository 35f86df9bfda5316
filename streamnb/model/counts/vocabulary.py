"""How often each class has seen each feature: a hash table of rows, each with a block of (class, count) entries.

A row lists only the classes that have seen its feature, in order, so a thousand classes cost no more than two until
they are used. A block holds a power of two of entries and moves to the end when it outgrows that.

Counts are signed, since a retraction may arrive before the event it takes back. A negative count reads as zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Bytes, Floats, Ints, Structs
from streamnb.features.layout import STEMS
from streamnb.features.tokenize import NAME_LENGTH, EventFeatures
from streamnb.features.unicode import CODE
from streamnb.jit.decorators import step, tight_step
from streamnb.jit.simd import prefetch

ROW = np.dtype(
    [
        ("key", np.uint64),  # zero in an empty slot
        ("total", np.float64),  # of the positive counts
        ("start", np.uint32),  # of its block of entries
        # These two are no part of the model, and are not saved. They are here because this cache line is loaded anyway.
        ("visit", np.uint32),  # the last event that held this feature, to spot one that it holds twice
        ("cache_id", np.uint32),  # where its evidence is cached: see model/cache.py
        ("size", np.uint16),  # how many entries it has
        ("view_id", np.uint16),
    ]
)
ENTRY = np.dtype([("count", np.float64), ("label", np.int32)])
USAGE = np.dtype(
    [
        ("rows", np.int64),
        ("max_rows", np.int64),
        ("entries", np.int64),
        ("entries_end", np.int64),  # past the last block; blocks that have moved leave gaps before it
        ("names_end", np.int64),
        ("last_visit", np.int64),
        ("last_cache_id", np.int64),
    ]
)
LAST_SERIAL = 1 << 31  # visits and cache ids are 32 bits wide, and start again well before they would wrap

NAME_BYTES = 3 * NAME_LENGTH + 1
ROUNDING = 1e-9  # a count this small beside the weight just taken from it is zero


class Vocabulary(NamedTuple):
    rows: Structs  # by slot
    entries: Structs
    name_starts: NDArray[np.uint32]  # by slot
    names: Bytes  # code points, seven bits to a byte, and a zero after each name
    usage: Structs  # one item


class Change(NamedTuple):
    """One event, added to a class or taken out of it."""

    label: int
    weight: float  # what the event counts for; never negative
    sign: int  # 1 to add it, -1 to take it out
    stop_at_zero: bool  # whether to take out no more of a feature than the class has


@step
def first_slot(rows: Structs, key: np.uint64) -> np.uint64:
    return (key >> np.uint64(32)) * np.uint64(len(rows)) >> np.uint64(32)


@step
def find(rows: Structs, key: np.uint64) -> np.uint64:
    """The slot that holds the key, or else the empty one where it would go."""
    slot = first_slot(rows, key)
    while (rows[slot].key != key) & (rows[slot].key != 0):
        slot = slot + np.uint64(1) if slot + np.uint64(1) != np.uint64(len(rows)) else np.uint64(0)
    return slot


@step
def prefetch_rows(rows: Structs, features: Structs) -> None:
    for k in range(len(features)):
        prefetch(rows, first_slot(rows, features[k].key))


@step
def next_visit(vocabulary: Vocabulary) -> int:
    vocabulary.usage[0].last_visit += 1
    return int(vocabulary.usage[0].last_visit)


@tight_step
def insert_rows(
    vocabulary: Vocabulary, views: Structs, event: EventFeatures, count: int, slots: Ints
) -> tuple[int, int]:
    """Give each of the event's features a row, and list the slots to count. No count changes yet.

    Return how many slots that is, or -1 if the table is full, and how many entries their rows have.
    """
    rows, names, usage = vocabulary.rows, vocabulary.names, vocabulary.usage[0]
    visit, listed, entries = next_visit(vocabulary), 0, 0
    prefetch_rows(rows, event.features[:count])
    for k in range(count):
        feature = event.features[k]
        slot = find(rows, feature.key)
        row = rows[slot]
        if row.total == 0:  # it is new, or it has no count left and a snapshot may have dropped its name
            length = 0 if views[feature.view_id].kind == STEMS else feature.length
            if row.key == 0 or (length and names[vocabulary.name_starts[slot]] == 0):
                if usage.rows == usage.max_rows or usage.names_end + name_bytes(length) > len(names):
                    return -1, entries
                usage.rows += row.key == 0
                row.key, row.view_id = feature.key, feature.view_id
                _write_name(vocabulary, slot, event, feature.start, length)
        prefetch(vocabulary.entries, np.uint64(row.start))
        slots[np.uint64(listed)] = slot
        listed += (row.visit != visit) | views[feature.view_id].repeats
        entries += row.size if row.visit != visit else 0
        row.visit = visit
    return listed, entries


@step
def name_bytes(letters: int) -> int:
    """The most that a name of so many letters can take."""
    return 3 * letters + 1


@tight_step
def add_counts(vocabulary: Vocabulary, slots: Ints, change: Change, seen: Ints, mass: Floats) -> None:
    """Count each feature for a class: this is where a word is counted. `seen` and `mass` follow, by view."""
    weight = change.sign * change.weight
    for k in range(len(slots)):
        row = vocabulary.rows[np.uint64(slots[k])]
        entry = vocabulary.entries[np.uint64(_entry(vocabulary, slots[k], change.label))]
        count, total = entry.count, row.total
        if weight > 0 and count >= 0:  # nearly always, and then nothing can cancel
            entry.count, row.total = count + weight, total + weight
            if total <= 0:
                seen[row.view_id] += 1
            mass[row.view_id] += weight
        else:
            added = max(weight, min(-count, 0.0)) if change.stop_at_zero else weight
            entry.count = add_or_cancel(count, added)
            row.total = add_or_cancel(total, max(entry.count, 0.0) - max(count, 0.0))
            seen[row.view_id] += np.int64(row.total > 0) - (total > 0)
            mass[row.view_id] += added


@step
def add_or_cancel(count: float, added: float) -> float:
    """The sum, or zero where only a rounding error would be left."""
    return count + added if abs(count + added) > ROUNDING * abs(added) else 0.0


@step
def _entry(vocabulary: Vocabulary, slot: int, label: int) -> int:
    """Where a row counts a class. A missing entry is inserted."""
    row, entries, usage = vocabulary.rows[np.uint64(slot)], vocabulary.entries, vocabulary.usage[0]
    start, size = np.int64(row.start), np.int64(row.size)
    guess = start + min(label, int(size) - 1)  # right if the feature has seen every class, or this one alone
    if size and entries[np.uint64(guess)].label == label:
        return int(guess)
    at, span = start, size
    while span > 1:
        at += span // 2 if entries[np.uint64(at + span // 2)].label <= label else 0
        span -= span // 2
    if size and entries[np.uint64(at)].label == label:
        return int(at)

    before = at - start + (size > 0 and entries[at].label < label)
    if size & (size - 1) == 0:  # the block is full
        row.start, usage.entries_end = usage.entries_end, usage.entries_end + max(2 * size, 1)
        for k in range(before):
            entries[row.start + k] = entries[start + k]
    for k in range(size, before, -1):
        entries[row.start + k] = entries[start + k - 1]
    entry = entries[row.start + before]
    entry.label, entry.count, row.size, usage.entries = label, 0.0, size + 1, usage.entries + 1
    return int(row.start + before)


@step
def _write_name(vocabulary: Vocabulary, slot: np.uint64, event: EventFeatures, start: int, length: int) -> None:
    names, at = vocabulary.names, vocabulary.usage[0].names_end
    vocabulary.name_starts[slot] = at
    for k in range(start, start + length):
        code = event.letters[k] & CODE
        while code > 127:
            names[at], code, at = code & 127 | 128, code >> 7, at + 1
        names[at], at = code, at + 1
    names[at], vocabulary.usage[0].names_end = 0, at + 1


def name_at(vocabulary: Vocabulary, slot: int) -> str:
    start = int(vocabulary.name_starts[slot])
    codes, code, shift = [], 0, 0
    for byte in vocabulary.names[start : start + NAME_BYTES].tobytes().partition(b"\0")[0]:
        code, shift = code | (byte & 127) << shift, shift + 7
        if byte < 128:
            codes.append(code)
            code = shift = 0
    return "".join(map(chr, codes))
