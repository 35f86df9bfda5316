"""The kinds of evidence that the counts give. docs/method.md has the formulas.

Scoring and fitting read evidence through the same functions. Each adds `weights[kind] * evidence` to row
`kind * apart` of its output: scoring passes the fitted weights and `apart = 0`, and gets their sum in one row;
fitting passes ones and `apart = 1`, and gets each kind alone. Fitting also names a class and a weight, `own`, to leave
out of the counts, so that an event is judged as if it had never been learned.
"""

import math

import numpy as np

from streamnb.features.layout import BUCKETS, Layout
from streamnb.features.tokenize import LEVELS, bucket_key, bucket_of
from streamnb.jit.decorators import Floats, Ints, Singles, Structs, step, tight_step
from streamnb.jit.simd import log
from streamnb.model.counts.moments import COUNT, MEAN, VARIANCE, describe_classes
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary, anticipate, find, next_visit
from streamnb.model.scratch import CENTRE, HEIGHT, STEEPNESS, Scratch

KINDS = 4
SOFT, SHARP, PURE, LENGTH = range(KINDS)  # of a word or value
NESTED, EXACT, BELL, SLOPE = range(KINDS)  # of a number

FAINT = 1e-3  # a feature whose count has decayed below this is unknown again
BUCKET_SMOOTHING = 10.0
REACH = 4.0  # standard deviations from its mean that a class is taken to span


@step
def prepare(layout: Layout, totals: Totals, space: Scratch) -> None:
    """Work out what all predictions share until the next event is learned."""
    classes, prior, scale, memo = totals.classes, space.prior, totals.clock[0].scale, space.memo[0]
    events = whole = squares = 0.0
    for c in range(len(prior)):
        prior[c] = max(classes[c].weight, 0.0) * scale + 0.5
        events += prior[c] - 0.5
        whole += prior[c] if classes[c].events > 0 else 0.0
    for c in range(len(prior)):
        prior[c] /= max(whole, 0.5)
        squares += prior[c] ** 2 if classes[c].events > 0 else 0.0
    memo.prior_squares, memo.first_ticket = squares, memo.next_ticket

    for view in range(len(layout.views)):
        field = layout.views[view].field
        if layout.views[view].kind == BUCKETS:
            numbers = space.by_number[field]
            mean, variance = describe_classes(totals.moments[field], scale, numbers)
            variance = variance if variance > (1e-15 * mean) ** 2 else 0.0
            lowest = highest = 0.0
            if variance:
                for c in range(len(prior)):
                    shape = bell(numbers[COUNT, c], numbers[MEAN, c] - mean, numbers[VARIANCE, c], variance)
                    numbers[CENTRE, c], numbers[STEEPNESS, c], numbers[HEIGHT, c] = shape
                    reach = REACH * math.exp(-shape[2]) if numbers[COUNT, c] else 0.0
                    lowest, highest = min(lowest, shape[0] - reach), max(highest, shape[0] + reach)
            pooled = space.pooled[field]
            pooled.mean, pooled.variance, pooled.lowest, pooled.highest = mean, variance, lowest, highest
        elif layout.views[view].many:
            mass = 1.0
            for c in range(len(prior)):
                mass += max(totals.mass[view, c], 0.0) * scale
            usual = mass / (events + 1)
            for c in range(len(prior)):  # a class of long texts has seen more words, whatever they are about
                length = (max(totals.mass[view, c], 0.0) * scale + 2 * usual) / (
                    max(classes[c].weight, 0.0) * scale + 2
                )
                space.by_view[view, c] = log(usual / length)


@step
def look_up(vocabulary: Vocabulary, totals: Totals, features: Structs, own: float, space: Scratch) -> int:
    """List an event's distinct, known features in `found`, and fill in each view's tally and share."""
    least = own + FAINT / totals.clock[0].scale
    count = _list_known(vocabulary.rows, features, np.uint32(next_visit(vocabulary)), least, space.found, space.tally)
    for view in range(len(space.tally)):
        space.share[view] = 1 / math.sqrt(space.tally[view]) if space.tally[view] > 1 else 1.0
    return count


@tight_step
def _list_known(rows: Structs, features: Structs, visit: np.uint32, least: float, found: Structs, tally: Ints) -> int:
    anticipate(rows, features)
    count = 0
    for k in range(len(features)):
        slot = find(rows, features[k].key)
        row, known = rows[slot], found[np.uint64(count)]
        known.slot, known.feature, known.ticket, known.view_id = slot, k, row.ticket, row.view_id
        count += (row.total > least) & (row.visit != visit)
        row.visit = visit
    for view in range(len(tally)):
        tally[view] = 0
    for k in range(count):
        tally[found[k].view_id] += 1
    return count


@step
def feature_evidence(
    vocabulary: Vocabulary, totals: Totals, space: Scratch, slot: int, label: int, own: float,
    share: float, weights: Floats, out: Singles, apart: int,
) -> None:  # fmt: skip
    row, scale, prior = vocabulary.rows[slot], totals.clock[0].scale, space.prior
    entries, total = vocabulary.entries[row.start : row.start + row.size], max(row.total - own, 0.0) * scale

    # Purity is how far the feature's mix of classes is from the prior's. The sum starts as if no class had seen it.
    distance = total * total * space.memo[0].prior_squares
    for k in range(len(entries)):
        c = np.uint64(entries[k].label)
        count = max(entries[k].count - (own if entries[k].label == label else 0.0), 0.0) * scale
        distance += count * (count - 2 * total * prior[c])
    purity = math.sqrt(max(distance, 0.0)) / (total + 1)

    for k in range(len(entries)):
        c = np.uint64(entries[k].label)
        ratio = max(entries[k].count - (own if entries[k].label == label else 0.0), 0.0) * scale / prior[c]
        soft = share * log(1 + ratio / 2)
        out[SOFT * apart, c] += weights[SOFT] * soft
        out[SHARP * apart, c] += weights[SHARP] * share * log(1 + 4 * ratio)
        out[PURE * apart, c] += weights[PURE] * soft * purity


@step
def length_evidence(space: Scratch, view: int, weights: Floats, out: Singles, apart: int) -> None:
    """It is the same for each of a view's known features, so it is added once for them all."""
    lengths, target, weight = space.by_view[view], out[LENGTH * apart], weights[LENGTH] * space.tally[view]
    weight *= space.share[view]
    for c in range(len(lengths)):
        target[c] += weight * lengths[c]


@step
def bucket_evidence(
    vocabulary: Vocabulary, totals: Totals, space: Scratch, seed: np.uint64, number: float, label: int, own: float,
    weights: Floats, out: Singles, apart: int,
) -> None:  # fmt: skip
    """Each bucket's mix of classes is smoothed toward that of the wider bucket around it."""
    scale, prior, belief = totals.clock[0].scale, space.prior, space.scores
    for c in range(len(prior)):
        belief[c] = prior[c]
    for level in range(LEVELS):
        row = vocabulary.rows[find(vocabulary.rows, bucket_key(seed, bucket_of(number, level)))]
        if row.key == 0:
            break
        whole = max(row.total - own, 0.0) * scale + BUCKET_SMOOTHING
        for c in range(len(prior)):
            belief[c] *= BUCKET_SMOOTHING / whole
        for at in range(row.start, row.start + row.size):
            c = vocabulary.entries[at].label
            count = max(vocabulary.entries[at].count - (own if c == label else 0.0), 0.0) * scale
            belief[c] += count / whole
            if level == LEVELS - 1:
                out[EXACT * apart, c] += weights[EXACT] * log(1 + count / prior[c] / 2)
    for c in range(len(prior)):
        out[NESTED * apart, c] += weights[NESTED] * log(belief[c] / prior[c] + 0.01)


@step
def bell(count: float, offset: float, variance: float, pooled_variance: float) -> tuple[float, float, float]:
    """A class's centre, steepness and height in pooled standard units, each pulled a little toward the pool's."""
    centre = offset / math.sqrt(pooled_variance) * count / (count + 0.1)
    spread = (count * variance / pooled_variance + 0.5) / (count + 0.5)
    return centre, 1 / (8 * spread), -0.5 * log(spread)


@step
def moment_evidence(space: Scratch, field: int, number: float, weights: Floats, out: Singles, apart: int) -> None:
    """A heavy-tailed bell for each class, and a slope that keeps rising toward the class that lies that way."""
    if space.pooled[field].variance:
        # Far enough out, the widest bell would win on either side, so a number beyond all classes counts as the edge.
        pooled = space.pooled[field]
        z = min(max((number - pooled.mean) / math.sqrt(pooled.variance), pooled.lowest), pooled.highest)
        near, numbers = min(max(z, -4.0), 4.0), space.by_number[field]
        for c in range(len(space.prior)):
            centre = numbers[CENTRE, c]
            height = numbers[HEIGHT, c] - 4.5 * log(1 + (z - centre) ** 2 * numbers[STEEPNESS, c])
            out[BELL * apart, c] += weights[BELL] * height
            out[SLOPE * apart, c] += (
                weights[SLOPE] * min(max(centre, -4.0), 4.0) * (near - min(max(centre, -4.0), 4.0) / 2)
            )


@step
def leave_number_out(space: Scratch, field: int, number: float, label: int, weight: float) -> None:
    """Reshape one class's bell as if it had not seen this number. A weight of zero puts it back."""
    numbers, mean, pooled_variance = space.by_number[field], space.pooled[field].mean, space.pooled[field].variance
    count, rest = numbers[COUNT, label], numbers[COUNT, label] - weight
    offset = variance = 0.0
    if rest > 1e-9 * count:
        gap = number - numbers[MEAN, label]
        offset = numbers[MEAN, label] - mean - weight * gap / rest
        variance = max(numbers[VARIANCE, label] - weight * gap * gap / rest, 0.0) * count / rest
    if pooled_variance:
        shape = bell(max(rest, 0.0), offset, variance, pooled_variance)
        numbers[CENTRE, label], numbers[STEEPNESS, label], numbers[HEIGHT, label] = shape
