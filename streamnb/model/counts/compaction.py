"""The vocabulary without its gaps. Growing, evicting, saving and loading all compact it and then expand it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Bytes, Flags, Floats, Keys
from streamnb.jit.decorators import formula, kernel
from streamnb.jit.simd import aligned
from streamnb.limits import MAX_CLASSES
from streamnb.model.counts.vocabulary import ENTRY, ROW, USAGE, Vocabulary, find

# Bytes that each part takes when the table is at its fullest, slack included.
ROW_COST, ENTRY_COST = 76, 24
KEPT_SHARE = 0.5  # of the budget, after an eviction


class Sizing(NamedTuple):
    below_rows: float
    growth: float  # of the rows, at each rebuild
    growth_of_contents: float  # of the entries and names
    slots_per_row: float


# A process may hold thousands of small models, so those are kept tight. An emptier table ends a search sooner.
SIZINGS = Sizing(512, 1.25, 1.25, 1.25), Sizing(8192, 1.5, 2.25, 1.5), Sizing(math.inf, 2, 4, 4)
BULK_SIZINGS = Sizing(16_384, 4, 6, 2), SIZINGS[-1]


class CompactVocabulary(NamedTuple):
    keys: Keys
    views: NDArray[np.uint16]
    totals: Floats
    sizes: NDArray[np.uint16]
    labels: NDArray[np.uint16]  # the entries, row after row
    counts: Floats
    names: Bytes  # likewise, each ended by a zero

    @classmethod
    def empty(cls, rows: int = 0, entries: int = 0, names: int = 0) -> "CompactVocabulary":
        by_row = np.empty(rows, np.uint64), np.empty(rows, np.uint16), np.empty(rows), np.empty(rows, np.uint16)
        return cls(*by_row, np.empty(entries, np.uint16), np.empty(entries), np.empty(names, np.uint8))


def without_class(compacted: CompactVocabulary, number: int) -> CompactVocabulary:
    """The same with a count of zero wherever this class had one."""
    counts = np.where(compacted.labels == number, 0.0, compacted.counts)
    rows = np.repeat(np.arange(len(compacted.keys)), compacted.sizes)
    return compacted._replace(
        counts=counts, totals=np.bincount(rows, counts.clip(0), len(compacted.keys)).astype(np.float64)
    )


@formula
def cost(vocabulary: Vocabulary) -> int:
    """Bytes charged to the budget. It depends on the contents alone, so a restored model evicts at the same event."""
    usage = vocabulary.usage[0]
    return int(ROW_COST * usage["rows"] + ENTRY_COST * usage["entries"] + usage["names_end"])


def compact(vocabulary: Vocabulary, keep: Flags | None = None) -> CompactVocabulary:
    """Take the rows in the slots to keep, or all of them.

    Counts of zero are left out, and so is the name of a feature with no positive count, so that a retracted event's
    words are in no snapshot.
    """
    usage = vocabulary.usage[0]
    compacted = CompactVocabulary.empty(usage["rows"], usage["entries"], usage["names_end"])
    rows, entries, names = _compact(
        vocabulary, np.ones(len(vocabulary.rows), np.bool_) if keep is None else keep, compacted
    )
    by_row = compacted.keys[:rows], compacted.views[:rows], compacted.totals[:rows], compacted.sizes[:rows]
    return CompactVocabulary(*by_row, compacted.labels[:entries], compacted.counts[:entries], compacted.names[:names])


class Room(NamedTuple):
    """What the vocabulary must have free for one event."""

    rows: int = 0
    name_bytes: int = 0
    entries: int = 0
    in_bulk: bool = False  # whether to grow in large steps


def expand(compacted: CompactVocabulary, budget: int, needed: Room) -> Vocabulary:
    """A vocabulary with room to grow, as far as the budget allows, and at least with the room that is needed."""
    rows, affordable = len(compacted.keys), budget // (ROW_COST + ENTRY_COST)
    sizings = BULK_SIZINGS if needed.in_bulk else SIZINGS
    _, growth, growth_of_contents, slots_per_row = next(each for each in sizings if rows < each.below_rows)
    max_rows = max(min(int(rows * growth), affordable), rows + rows // 16) + needed.rows
    slots = int(max(min(slots_per_row * max_rows, 2 * affordable), min(slots_per_row, 2) * max_rows)) + 1
    blocks = int(_BLOCK_SIZES[compacted.sizes].sum())
    vocabulary = Vocabulary(
        rows=aligned(slots, ROW),
        # Pages that are never written cost no memory.
        entries=np.empty(int(blocks * growth_of_contents) + needed.entries + needed.rows, ENTRY),
        name_starts=np.zeros(slots, np.uint32),
        names=np.empty(int(len(compacted.names) * growth_of_contents) + needed.name_bytes, np.uint8),
        usage=np.zeros(1, USAGE),
    )
    vocabulary.usage["max_rows"] = max_rows
    _expand(compacted, _BLOCK_SIZES, vocabulary)
    return vocabulary


def survivors(vocabulary: Vocabulary, budget: int) -> Flags:
    """The slots of the most frequent features, as many as fit a share of the budget. Equally rare ones go together."""
    usage, totals = vocabulary.usage[0], vocabulary.rows["total"]
    used = np.flatnonzero(totals)
    order = used[np.argsort(-totals[used])]
    costs = vocabulary.rows["size"][order] * np.float32(ENTRY_COST) + (ROW_COST + usage["names_end"] / usage["rows"])
    fitting = int(np.searchsorted(np.cumsum(costs), KEPT_SHARE * budget))
    return totals > (totals[order[fitting]] if fitting < len(order) else 0)


@kernel
def rescale(vocabulary: Vocabulary, factor: float, least: float) -> Flags:
    """Multiply every count, and flag the slots that still have one of at least the given size."""
    alive = np.zeros(len(vocabulary.rows), np.bool_)
    for slot in range(len(alive)):
        row = vocabulary.rows[slot]
        row.total *= factor
        for at in range(row.start, row.start + row.size):
            vocabulary.entries[at].count *= factor
            alive[slot] |= abs(vocabulary.entries[at].count) >= least
    return alive


_BLOCK_SIZES = np.array([size and 1 << (size - 1).bit_length() for size in range(MAX_CLASSES + 1)], np.int32)


@kernel
def _compact(vocabulary: Vocabulary, keep: Flags, compacted: CompactVocabulary) -> tuple[int, int, int]:
    rows = entries = names = 0
    for slot in range(len(keep)):
        row = vocabulary.rows[slot]
        if row.key == 0 or not keep[slot]:
            continue
        first = entries
        for at in range(row.start, row.start + row.size):
            entry = vocabulary.entries[at]
            if entry.count != 0:
                compacted.labels[entries], compacted.counts[entries], entries = entry.label, entry.count, entries + 1
        if entries == first:
            continue
        compacted.keys[rows], compacted.views[rows], compacted.totals[rows] = row.key, row.view_id, row.total
        compacted.sizes[rows], rows = entries - first, rows + 1
        for byte in vocabulary.names[vocabulary.name_starts[slot] :]:
            if byte == 0 or row.total == 0:
                break
            compacted.names[names], names = byte, names + 1
        compacted.names[names], names = 0, names + 1
    return rows, entries, names


@kernel
def _expand(compacted: CompactVocabulary, block_sizes: NDArray[np.int32], vocabulary: Vocabulary) -> None:
    usage = vocabulary.usage[0]
    for index in range(len(compacted.keys)):
        slot = find(vocabulary.rows, compacted.keys[index])
        row = vocabulary.rows[slot]
        row.key, row.view_id, row.total = compacted.keys[index], compacted.views[index], compacted.totals[index]
        row.start, row.size = usage.entries_end, compacted.sizes[index]
        for k in range(row.size):
            entry = vocabulary.entries[row.start + k]
            entry.label, entry.count = compacted.labels[usage.entries + k], compacted.counts[usage.entries + k]
        usage.rows += 1
        usage.entries += row.size
        usage.entries_end += block_sizes[row.size]
        vocabulary.name_starts[slot] = usage.names_end
        for byte in compacted.names[usage.names_end :]:
            vocabulary.names[usage.names_end] = byte
            usage.names_end += 1
            if byte == 0:
                break
