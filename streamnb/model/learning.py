"""Learns one event. docs/events.md has the rules, under "Ids and corrections".

What is known of an event is worked out twice: as it stood before this copy came, and as it stands after. The counts
then lose what the first version had added, and gain what the second adds. A first label, a repeat, a move and a
retraction are all this one step. An event with no id is always new, and is not remembered.
"""

import math
from typing import Any

import numpy as np

from streamnb.arrays import Ints, Structs
from streamnb.features.tokenize import add_buckets
from streamnb.jit.decorators import step
from streamnb.model.batch import FIRST_COPY, LATER_COPY, NEW_HALF, NO_CLASS, NO_HALF, OLD_HALF
from streamnb.model.compiled import DONE, FAR_FUTURE, NO_ROOM, REPEATED, ModelArrays
from streamnb.model.counts.admission import hold_back_new_words, note_sightings
from streamnb.model.counts.compaction import KEPT_SHARE, cost
from streamnb.model.counts.identity import identify
from streamnb.model.counts.ids import add, is_older, must_grow
from streamnb.model.counts.index import NOT_FOUND, locate, prefetch_slot
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.counts.totals import LONGEST_STRETCH, count_event, weight_at
from streamnb.model.counts.vocabulary import Change, insert_rows, name_bytes
from streamnb.model.scratch import ScratchArrays
from streamnb.model.weighted.sample import (
    MAX_ADDED,
    Candidate,
    LabelSeed,
    has_room,
    holds,
    is_rich,
    is_small_enough,
    offer,
)


@step
def learn_event(model: ModelArrays, scratch: ScratchArrays, target: Any, spellings: Structs, count: int) -> int:
    """Learn the event that was just tokenized into so many features, or change no count and say why not."""
    layout, event, space = scratch.layout, scratch.event, scratch.learning
    rules, clock, vocabulary, ids = model.rules[0], model.totals.clock[0], model.vocabulary, model.ids
    before, after = space.before[0], space.after[0]
    label, previous = spellings[target.label].class_number, spellings[target.previous].class_number
    seeds = model.tag_sets.rows["hash"] if clock.has_tags else model.totals.classes["seed"]
    count, key_sum, identity = identify(ids, layout, event, count, target, (label, seeds))
    if target.id:
        prefetch_slot(ids.by_identity, identity)

    rich, held_back = is_rich(layout, count, event), 0
    if len(model.admission.blocks) and cost(vocabulary) > KEPT_SHARE * rules.vocabulary_budget:
        features = event.features[:count]
        count, held_back = hold_back_new_words(model.admission, vocabulary, layout.views, features, space.held_back)
    with_buckets = count if rules.is_textbook else add_buckets(layout, event, count)
    slots, entries = insert_rows(vocabulary, layout.views, event, with_buckets, space.slots)

    position = locate(ids.by_identity, ids.events, identity)[0] if target.id else NOT_FOUND
    if position == NOT_FOUND:
        before.identity, before.label, before.assumed = identity, NO_CLASS, NO_CLASS
        before.time, before.event_time, before.timestamp, before.offset = math.inf, 0.0, 0, 0
    else:
        space.before[0] = ids.events[position]
    labels_changed = classes_changed = 1 if position == NOT_FOUND and previous == NO_CLASS else MAX_ADDED
    if clock.has_tags:
        for number in (np.int64(label), np.int64(previous), np.int64(before.label), np.int64(before.assumed)):
            classes_changed += (
                0 if number == NO_CLASS else model.tag_sets.rows[number].end - model.tag_sets.rows[number].start
            )
    fits = _has_room(model, scratch, (count, with_buckets), (slots, entries), (labels_changed, classes_changed))
    if not fits or (target.id and position == NOT_FOUND and must_grow(ids)):
        return NO_ROOM

    time = clock.events / rules.half_life if rules.half_life else target.time
    older = is_older(target, label, before, seeds)
    may_be_counted = position == NOT_FOUND and (ids.status[0].unrecorded_until > -math.inf or not target.id)
    _revise_labels(scratch, target, label, previous, may_be_counted, older)
    is_new = _revise_time(scratch, target, label, time, position != NOT_FOUND)

    is_unchanged = after.label == before.label and after.assumed == before.assumed and after.time == before.time
    is_repeat = position != NOT_FOUND and is_unchanged
    if not is_repeat:
        if time - clock.origin > LONGEST_STRETCH:
            target.time = time
            return FAR_FUTURE
        if held_back:
            note_sightings(model.admission, space.held_back[:held_back])
        _recount(model, scratch, space.slots[:slots], Candidate(target.id, key_sum, rich, count))
        if not rules.half_life:
            weight_at(model.totals, time)  # a correction moves the present, though its event keeps its own time
        clock.updates += 1
        clock.events += is_new and after.label != NO_CLASS and after.assumed == NO_CLASS
        spellings[target.label].gained += after.label != before.label
        if previous != NO_CLASS:
            spellings[target.previous].gained -= (previous == before.label) | (previous == after.assumed)

    if target.id:
        if target.half == OLD_HALF and not older:  # an updated row counts from its own time
            space.old_row[0] = space.before[0]
            after.time, after.assumed = math.inf, NO_CLASS
        ids.events[add(ids, identity) if position == NOT_FOUND else position] = space.after[0]
    _note_copy(target, identity, position != NOT_FOUND)
    target.standing = seeds[after.label] if after.label != NO_CLASS else np.uint64(0)
    return REPEATED if is_repeat else DONE


@step
def recognise_event(model: ModelArrays, scratch: ScratchArrays, target: Any, spellings: Structs, count: int) -> None:
    """Note which event this is a copy of, and learn nothing."""
    ids, label = model.ids, spellings[target.label].class_number
    seeds = model.tag_sets.rows["hash"] if model.totals.clock[0].has_tags else model.totals.classes["seed"]
    identity = identify(ids, scratch.layout, scratch.event, count, target, (label, seeds))[2]
    _note_copy(target, identity, target.id != 0 and locate(ids.by_identity, ids.events, identity)[0] != NOT_FOUND)


@step
def _note_copy(target: Any, identity: np.uint64, is_known: bool) -> None:
    """Without an id, only a correction can be told from a first copy."""
    is_later = is_known or not target.label or (not target.id and (target.previous or target.half != NO_HALF))
    target.identity, target["copy"] = identity, LATER_COPY if is_later else FIRST_COPY


@step
def _has_room(
    model: ModelArrays,
    scratch: ScratchArrays,
    features: tuple[int, int],
    rows: tuple[int, int],
    changed: tuple[int, int],
) -> bool:
    """Whether the event's counts can change under so many labels and in so many classes.

    What they need is noted in the scratch.
    `features` is how many it has without its numbers' buckets and with them. `rows` is what `insert_rows` returned.
    Room is settled before any count changes, so that an event is learned whole or not at all.
    """
    (count, with_buckets), (slots, entries), needed = features, rows, scratch.learning.needed[0]
    labels, classes = changed
    is_sampled = not model.rules[0].is_textbook and is_small_enough(model.sample, count)
    needed.sample_members, needed.sample_keys = labels * is_sampled, labels * count * is_sampled
    # Each new class of a feature may move its block of entries to one that is twice as large.
    needed.entries = 2 * entries + with_buckets if classes == 1 else 4 * entries + 4 * classes * with_buckets
    needed.rows = needed.name_bytes = 0
    if slots < 0 or model.vocabulary.usage[0].entries_end + needed.entries > len(model.vocabulary.entries):
        needed.rows = max(with_buckets, 1)
        for k in range(with_buckets):
            needed.name_bytes += name_bytes(scratch.event.features[k].length)
    return needed.rows == 0 and has_room(model.sample, needed.sample_members, needed.sample_keys)


@step
def _revise_labels(
    scratch: ScratchArrays, target: Any, label: int, previous: int, may_be_counted: bool, older: bool
) -> None:
    """Work out the event's classes after this copy. It `may_be_counted` already though there is no record of it."""
    scratch.learning.after[0] = scratch.learning.before[0]
    before, after = scratch.learning.before[0], scratch.learning.after[0]
    if may_be_counted:
        after.assumed = previous
    elif older and before.assumed != NO_CLASS and (not target.previous or label == before.assumed):
        after.assumed = previous  # this is the label that a correction took back before it had come
    if not older:
        after.label, after.event_time = label, target.event_time
        after.timestamp, after.offset = target.timestamp, target.offset


@step
def _revise_time(scratch: ScratchArrays, target: Any, label: int, time: float, is_known: bool) -> bool:
    """Work out the event's time after this copy. Return whether it is new, and so takes the copy's."""
    before, after, old_row = scratch.learning.before[0], scratch.learning.after[0], scratch.learning.old_row[0]
    after.time, has_no_time = min(before.time, time), before.time == math.inf
    follows_old_row = has_no_time and is_known and target.half == NEW_HALF and old_row.identity == after.identity
    if follows_old_row and old_row.label == label:  # the update changed nothing that the model reads
        after.time = min(old_row.time, time)
        return False
    return bool(has_no_time)


@step
def _recount(model: ModelArrays, scratch: ScratchArrays, slots: Ints, candidate: Candidate) -> None:
    """Bring the counts and the sample from one version of the event to the other.

    A version counts the event once in its class, and minus once in the class that it assumed. So there are up to four
    changes: those two undone for the version before, and done for the version after.
    """
    totals, status = model.totals, model.ids.status[0]
    before, after = scratch.learning.before[0], scratch.learning.after[0]
    for is_after in (False, True):
        for is_assumed in (True, False):
            version = after if is_after else before
            label = version.assumed if is_assumed else version.label
            is_same = before.assumed == after.assumed if is_assumed else before.label == after.label
            is_same &= _time_counted(before, is_assumed, status) == _time_counted(after, is_assumed, status)
            if label == NO_CLASS or is_same:
                continue
            weight = weight_at(totals, _time_counted(version, is_assumed, status))
            # Some of a recorded event's features may have been evicted since, and are not owed.
            stop_at_zero = len(model.admission.blocks) > 0 and not is_assumed
            change = Change(int(np.int64(label)), weight, -1 if is_assumed == is_after else 1, stop_at_zero)
            _count_under_label(model, scratch, slots, candidate, change)


@step
def _count_under_label(
    model: ModelArrays, scratch: ScratchArrays, slots: Ints, candidate: Candidate, change: Change
) -> None:
    """The change's label is a class, or with tags a set of them."""
    totals, event, (label, weight, sign, stop_at_zero) = model.totals, scratch.event, change
    has_tags = totals.clock[0].has_tags > 0
    start, end = (model.tag_sets.rows[label].start, model.tag_sets.rows[label].end) if has_tags else (0, 1)
    for at in range(start, end):
        in_class = Change(model.tag_sets.classes[at] if has_tags else label, weight, sign, stop_at_zero)
        count_event(scratch.layout, model.vocabulary, totals, slots, event.values, in_class)
    if model.rules[0].is_textbook:
        return
    seed = model.tag_sets.rows[label].seed if has_tags else totals.classes[label].seed
    for former in model.former_seeds:
        if former[0] == label and holds(model.sample, totals, event, candidate, former[1], sign):
            seed = former[1]
    sampled = Change(EVERY_EVENT if has_tags else label, weight, sign, stop_at_zero)
    offer(model.sample, totals, event, candidate, sampled, LabelSeed(seed, label if has_tags else 0))


@step
def _time_counted(version: Any, is_assumed: bool, status: Any) -> float:
    """A time after that of every unrecorded event is the correction's own, and says nothing of what is left of it.

    A correction to the same label puts back just what it takes.
    """
    is_unrecorded = version.identity != 0 and version.time > status.unrecorded_until
    is_undated = is_unrecorded and (is_assumed or version.label == version.assumed)
    return float(status.unrecorded_usually if is_undated else version.time)
