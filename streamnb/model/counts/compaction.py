"""The vocabulary without its gaps. Growing, evicting, saving and loading are all packing and then unpacking."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.jit.decorators import Bytes, Flags, Floats, Keys, formula, kernel
from streamnb.jit.simd import aligned
from streamnb.limits import MAX_CLASSES
from streamnb.model.counts.vocabulary import ENTRY, NAME_BYTES, ROW, USAGE, Vocabulary, find

# Bytes that each part takes when the table is at its fullest, slack included.
ROW_COST, ENTRY_COST = 76, 24
KEPT_SHARE = 0.5  # of the budget, after an eviction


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


def without_class(packed: CompactVocabulary, number: int) -> CompactVocabulary:
    """The same with a count of zero wherever this class had one."""
    counts = np.where(packed.labels == number, 0.0, packed.counts)
    rows = np.repeat(np.arange(len(packed.keys)), packed.sizes)
    return packed._replace(counts=counts, totals=np.bincount(rows, counts.clip(0), len(packed.keys)).astype(np.float64))


@formula
def cost(vocabulary: Vocabulary) -> int:
    """Bytes charged to the budget. It depends on the contents alone, so a restored model evicts at the same event."""
    usage = vocabulary.usage[0]
    return int(ROW_COST * usage["rows"] + ENTRY_COST * usage["entries"] + usage["names_end"])


def compact(vocabulary: Vocabulary, keep: Flags | None = None) -> CompactVocabulary:
    """Pack the rows in the slots to keep, or all of them.

    Counts of zero are left out, and so is the name of a feature with no positive count, so that a retracted event's
    words are in no snapshot.
    """
    usage = vocabulary.usage[0]
    packed = CompactVocabulary.empty(usage["rows"], usage["entries"], usage["names_end"])
    rows, entries, names = _pack(vocabulary, np.ones(len(vocabulary.rows), np.bool_) if keep is None else keep, packed)
    by_row = packed.keys[:rows], packed.views[:rows], packed.totals[:rows], packed.sizes[:rows]
    return CompactVocabulary(*by_row, packed.labels[:entries], packed.counts[:entries], packed.names[:names])


def expand(packed: CompactVocabulary, budget: int, features: int = 0, entries: int = 0) -> Vocabulary:
    """A vocabulary with room to double, if the budget allows, and at least for so many more features and entries."""
    rows = len(packed.keys)
    affordable = budget // (ROW_COST + ENTRY_COST)
    most = max(min(2 * rows + 512, affordable), rows + rows // 16) + 2 * features
    slots = max(min(4 * most, 2 * affordable), 2 * most)  # the emptier the table, the sooner a search ends
    blocks = int(_BLOCK_SIZES[packed.sizes].sum())
    vocabulary = Vocabulary(
        aligned(slots, ROW),
        # Pages that are never written cost no memory.
        np.empty(blocks + blocks // 2 + most + 2 * entries, ENTRY),
        np.zeros(slots, np.uint32),
        np.empty(2 * len(packed.names) + 16 * most + 2 * features * NAME_BYTES, np.uint8),
        np.zeros(1, USAGE),
    )
    vocabulary.usage["most_rows"] = most
    _unpack(packed, _BLOCK_SIZES, vocabulary)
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
def _pack(vocabulary: Vocabulary, keep: Flags, packed: CompactVocabulary) -> tuple[int, int, int]:
    rows = entries = names = 0
    for slot in range(len(keep)):
        row = vocabulary.rows[slot]
        if row.key == 0 or not keep[slot]:
            continue
        first = entries
        for at in range(row.start, row.start + row.size):
            entry = vocabulary.entries[at]
            if entry.count != 0:
                packed.labels[entries], packed.counts[entries], entries = entry.label, entry.count, entries + 1
        if entries == first:
            continue
        packed.keys[rows], packed.views[rows], packed.totals[rows] = row.key, row.view_id, row.total
        packed.sizes[rows], rows = entries - first, rows + 1
        for byte in vocabulary.names[vocabulary.name_starts[slot] :]:
            if byte == 0 or row.total == 0:
                break
            packed.names[names], names = byte, names + 1
        packed.names[names], names = 0, names + 1
    return rows, entries, names


@kernel
def _unpack(packed: CompactVocabulary, block_sizes: NDArray[np.int32], vocabulary: Vocabulary) -> None:
    usage = vocabulary.usage[0]
    for index in range(len(packed.keys)):
        slot = find(vocabulary.rows, packed.keys[index])
        row = vocabulary.rows[slot]
        row.key, row.view_id, row.total = packed.keys[index], packed.views[index], packed.totals[index]
        row.start, row.size = usage.entries_end, packed.sizes[index]
        for k in range(row.size):
            entry = vocabulary.entries[row.start + k]
            entry.label, entry.count = packed.labels[usage.entries + k], packed.counts[usage.entries + k]
        usage.rows += 1
        usage.entries += row.size
        usage.entries_end += block_sizes[row.size]
        vocabulary.name_starts[slot] = usage.names_end
        for byte in packed.names[usage.names_end :]:
            vocabulary.names[usage.names_end] = byte
            usage.names_end += 1
            if byte == 0:
                break
