"""Grows one regression tree on the events' gradients, choosing each split among a few random ones (extra trees)."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Bytes, Flags, Ints, Singles, Structs
from streamnb.jit.decorators import kernel, step, tight_step
from streamnb.model.weighted.forest import ALL_BINS, BINS, DEPTH, MISSING

MAX_NODES = 2 ** (DEPTH + 1) - 1
# Splits are chosen on a sketch of each event's gradient, and its Hessian's trace. Together they fill a vector register.
SKETCH = 7
HESSIAN, WIDTH = SKETCH, SKETCH + 1
SMOOTHING = 0.7  # added to the Hessian of every node
LEAST_HESSIAN = 0.3  # of a leaf
FIELDS_SHARE, MOST_FIELDS = 0.7, 24  # that are tried for one split
CUTS = 3  # that are tried for one field
ONE = np.uint64(1)


class BinnedEvents(NamedTuple):
    bins: Bytes  # [event, field]
    fields: Ints  # those that may be split on
    is_category: Flags  # [field]


class SplitScratch(NamedTuple):
    histogram: Singles  # [bin, WIDTH]; all zero between uses
    order: Ints  # the bins that have events, in the order in which they may be cut
    sort_keys: Singles  # beside them
    total: Singles  # [WIDTH]: the node's sums
    left: Singles  # [WIDTH]


@kernel
def grow(events: BinnedEvents, rows: Ints, sketches: Singles, nodes: Structs, seed: int) -> int:
    """Fill in the nodes of a tree for the events in `rows`, parents first, and return how many there are."""
    np.random.seed(seed)
    histogram, keys = np.zeros((BINS, WIDTH), np.float32), np.empty(BINS, np.float32)
    total, left = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    scratch, fields = SplitScratch(histogram, np.empty(BINS, np.int64), keys, total, left), events.fields.copy()
    starts, ends, depths = np.zeros(MAX_NODES, np.int64), np.zeros(MAX_NODES, np.int64), np.zeros(MAX_NODES, np.int64)
    ends[0], at, count = len(rows), 0, 1
    while at < count:
        node, own = nodes[at], rows[starts[at] : ends[at]]
        node.field, node.mask, node.child = 0, ALL_BINS, at
        if depths[at] < DEPTH:
            node.field, node.mask = _best_split(events, fields, own, sketches, scratch)
        if node.mask != ALL_BINS:
            middle = starts[at] + _partition(events.bins, own, node.field, node.mask)
            starts[count], ends[count], starts[count + 1], ends[count + 1] = starts[at], middle, middle, ends[at]
            depths[count] = depths[count + 1] = depths[at] + 1
            node.child, count = count, count + 2
        at += 1
    return count


@step
def _best_split(
    events: BinnedEvents, fields: Ints, rows: Ints, sketches: Singles, scratch: SplitScratch
) -> tuple[int, np.uint64]:
    """A field and a mask, which is ALL_BINS if no split gains anything."""
    best_gain, best_field, best_mask, total = 0.0, 0, ALL_BINS, scratch.total
    total[:] = 0.0
    for row in rows:
        for d in range(WIDTH):
            total[d] += sketches[row, d]
    tried = min(max(int(FIELDS_SHARE * len(fields)), 2), MOST_FIELDS, len(fields))
    for k in range(tried if total[HESSIAN] >= 2 * LEAST_HESSIAN else 0):
        drawn = k + int(np.random.random() * (len(fields) - k))
        fields[k], fields[drawn] = fields[drawn], fields[k]
        seen = _fill_histogram(events.bins, fields[k], rows, sketches, scratch.histogram)
        count = _order_bins(seen, events.is_category[fields[k]], scratch)
        for _ in range(CUTS if count > 1 else 0):
            cut = 1 + int(np.random.random() * (count - 1))
            gain = _gain(cut, scratch)
            if gain > best_gain:
                best_gain, best_field = gain, fields[k]
                best_mask = _mask(cut, seen, events.is_category[fields[k]], scratch)
        for bin in scratch.order[:count]:
            scratch.histogram[bin] = 0.0
    return best_field, best_mask


@tight_step
def _fill_histogram(bins: Bytes, field: int, rows: Ints, sketches: Singles, histogram: Singles) -> np.uint64:
    """Return the mask of the bins that have events."""
    seen = np.uint64(0)
    for k in range(len(rows)):
        row = np.uint64(rows[k])
        bin = np.uint64(bins[row, np.uint64(field)])
        seen |= ONE << bin
        for d in range(WIDTH):
            histogram[bin, d] += sketches[row, d]
    return seen


@step
def _order_bins(seen: np.uint64, is_category: bool, scratch: SplitScratch) -> int:
    """List the bins that have events. Missing numbers go to either end, and a category's values by their gradient."""
    order, count, first = scratch.order, 0, np.int64(np.random.random() < 0.5)
    for place in range(first, first + BINS):
        order[min(count, BINS - 1)] = place % BINS
        count += int(np.int64(seen >> np.uint64(place % BINS) & ONE))
    if is_category:
        _sort_by_gradient(order[:count], scratch.histogram, scratch.sort_keys)
    return count


@step
def _sort_by_gradient(order: Ints, histogram: Singles, keys: Singles) -> None:
    """Along the direction of the sketch in which the bins differ most."""
    direction, widest = 0, 0.0
    for d in range(SKETCH):
        spread = 0.0
        for bin in order:
            spread += histogram[bin, d] ** 2 / (histogram[bin, HESSIAN] + SMOOTHING)
        if spread > widest:
            direction, widest = d, spread
    for k in range(len(order)):
        bin, at = order[k], k
        key = histogram[bin, direction] / (histogram[bin, HESSIAN] + SMOOTHING)
        while at and keys[at - 1] > key:
            order[at], keys[at], at = order[at - 1], keys[at - 1], at - 1
        order[at], keys[at] = bin, key


@step
def _gain(cut: int, scratch: SplitScratch) -> float:
    """Of sending the first so many bins to the left. Their sums stay in the scratch."""
    left, total = scratch.left, scratch.total
    left[:] = 0.0
    for bin in scratch.order[:cut]:
        for d in range(WIDTH):
            left[d] += scratch.histogram[bin, d]
    left_hessian, right_hessian = left[HESSIAN], total[HESSIAN] - left[HESSIAN]
    if min(left_hessian, right_hessian) < LEAST_HESSIAN:
        return 0.0
    of_left = of_right = of_both = 0.0
    for d in range(SKETCH):
        of_left += left[d] ** 2
        of_right += (total[d] - left[d]) ** 2
        of_both += total[d] ** 2
    apart = of_left / (left_hessian + SMOOTHING) + of_right / (right_hessian + SMOOTHING)
    return float(apart - of_both / (total[HESSIAN] + SMOOTHING))


@step
def _mask(cut: int, seen: np.uint64, is_category: bool, scratch: SplitScratch) -> np.uint64:
    """An empty bin of a number goes with its neighbours. Any other empty bin goes with most of the events."""
    mask, undecided = np.uint64(0), ~seen
    for bin in scratch.order[:cut]:
        mask |= ONE << np.uint64(bin)
    if not is_category:
        last, following = scratch.order[cut - 1], scratch.order[cut]
        if following == MISSING:
            last = BINS - 1
        elif last != MISSING:
            last += int(np.random.random() * (following - last))
        mask |= ALL_BINS >> np.uint64(BINS - 1 - last) & ~ONE
        undecided &= ONE
    return mask | undecided if 2 * scratch.left[HESSIAN] > scratch.total[HESSIAN] else mask


@step
def _partition(bins: Bytes, rows: Ints, field: int, mask: np.uint64) -> int:
    """Move the rows whose bins are in the mask to the front, and return how many they are."""
    front = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[k], rows[front] = rows[front], row
        front += int(np.int64(mask >> np.uint64(bins[row, field]) & ONE))
    return front
