"""Learns one event. docs/events.md has the rules, under "Ids and corrections".

What is known of an event is worked out twice: as it stood before this copy came, and as it stands after. The counts
then lose what the first version had added, and gain what the second adds. A first label, a repeat, a move and a
retraction are all this one step. An event with no id is always new, and is not remembered.
"""

import math
from typing import Any

import numpy as np

from streamnb.features.hashing import blend
from streamnb.features.layout import BUCKETS
from streamnb.features.tokenize import add_buckets
from streamnb.jit.decorators import Ints, Structs, step
from streamnb.model.batch import NEW_HALF, OLD_HALF
from streamnb.model.counts.admission import hold_back_new_words, note_sightings
from streamnb.model.counts.compaction import KEPT_SHARE, cost
from streamnb.model.counts.ids import NO_CLASS, add, is_older
from streamnb.model.counts.index import NOT_FOUND, locate, prefetch_slot
from streamnb.model.counts.totals import LONGEST_STRETCH, count_event, weight_at
from streamnb.model.counts.vocabulary import admit
from streamnb.model.parts import DONE, FAR_FUTURE, NO_ROOM, Parts
from streamnb.model.targets import CHANGE, CLASS
from streamnb.model.weighted.sample import is_rich, offer

BEFORE, AFTER, OLD_ROW = range(3)  # the rows of Parts.versions


@step
def learn_event(parts: Parts, lessons: Structs, row: int, codes: Ints, count: int) -> tuple[int, int]:
    """Learn the event that was just read, or change no count and say why not. Also say how many rows it may need."""
    layout, vocabulary, event, ids = parts.layout, parts.vocabulary, parts.event, parts.ids
    rules, clock, lesson = parts.rules[0], parts.totals.clock[0], lessons[row]
    before, after = parts.versions[BEFORE], parts.versions[AFTER]
    label, previous = codes[lesson.label, CLASS], codes[lesson.previous, CLASS]
    count, key_sum, identity = _identify(parts, lesson, label, count)
    if lesson.id:
        prefetch_slot(ids.by_identity, identity)

    rich, strangers = is_rich(layout, count, event.points), 0
    if len(parts.door) and cost(vocabulary) > KEPT_SHARE * rules.budget:
        count, strangers = hold_back_new_words(
            parts.door, vocabulary, layout.views, event.features[:count], parts.strangers
        )
    needed = count if rules.textbook else add_buckets(layout, event, count)
    listed = admit(vocabulary, layout.views, event, needed, parts.slots)
    if listed < 0:
        return NO_ROOM, needed

    position = locate(ids.by_identity, ids.events, identity)[0] if lesson.id else NOT_FOUND
    if position == NOT_FOUND:
        before.identity, before.label, before.assumed = identity, NO_CLASS, NO_CLASS
        before.time, before.event_time, before.timestamp, before.offset = math.inf, 0.0, 0, 0
    else:
        parts.versions[BEFORE] = ids.events[position]
    time = clock.events / rules.half_life if rules.half_life else lesson.time
    older = is_older(lesson, label, before, parts.totals.classes)
    is_new = _revise(parts, lesson, (label, previous), time, position != NOT_FOUND, older)

    is_unchanged = after.label == before.label and after.assumed == before.assumed and after.time == before.time
    if position != NOT_FOUND and is_unchanged:
        ids.status[0].repeats += 1
    elif time - clock.origin > LONGEST_STRETCH:
        lesson.time = time
        return FAR_FUTURE, count
    else:
        if strangers:
            note_sightings(parts.door, parts.strangers[:strangers])
        _recount(parts, parts.slots[:listed], count, (lesson.id, key_sum, rich))
        if not rules.half_life:
            weight_at(parts.totals, time)  # a correction moves the present, though its event keeps its own time
        clock.lessons += 1
        clock.events += is_new and after.label != NO_CLASS and after.assumed == NO_CLASS
        codes[lesson.label, CHANGE] += after.label != before.label
        if previous != NO_CLASS:
            codes[lesson.previous, CHANGE] -= (previous == before.label) | (previous == after.assumed)

    if lesson.id:
        if lesson.half == OLD_HALF and not older:  # an updated row counts from its own time
            parts.versions[OLD_ROW] = parts.versions[BEFORE]
            after.time, after.assumed = math.inf, NO_CLASS
        ids.events[add(ids, identity) if position == NOT_FOUND else position] = parts.versions[AFTER]
    return DONE, needed


@step
def _revise(parts: Parts, lesson: Any, classes: tuple[int, int], time: float, is_known: bool, older: bool) -> bool:
    """Work out the version after this copy from the one before. Return whether the event takes this copy's time."""
    before, after, old_row = parts.versions[BEFORE], parts.versions[AFTER], parts.versions[OLD_ROW]
    label, previous = classes
    parts.versions[AFTER] = parts.versions[BEFORE]
    if not is_known and (parts.ids.status[0].unrecorded_until > -math.inf or not lesson.id):
        after.assumed = previous
    elif older and before.assumed != NO_CLASS and (not lesson.previous or label == before.assumed):
        after.assumed = previous  # this is the label that a correction took back before it had come
    if not older:
        after.label, after.event_time = label, lesson.event_time
        after.timestamp, after.offset = lesson.timestamp, lesson.offset

    after.time, has_no_time = min(before.time, time), before.time == math.inf
    follows_old_row = has_no_time and is_known and lesson.half == NEW_HALF and old_row.identity == after.identity
    if follows_old_row and old_row.label == label:  # the update changed nothing that the model reads
        after.time = min(old_row.time, time)
        return False
    return bool(has_no_time)


@step
def _identify(parts: Parts, lesson: Any, label: int, count: int) -> tuple[int, np.uint64, np.uint64]:
    """The count and the sum of the event's features' keys, and if it has an id, the hash that it is known by.

    An event that was learned before a field was added to the settings is known without that field, and is cut down to
    the fields that it was counted by. Once it is retracted, a newer label counts it by them all.
    """
    ids, features, views = parts.ids, parts.event.features, parts.layout.views
    key_sum, latest = _sum_of_keys(features[:count]), 0
    if not lesson.id:
        return count, key_sum, np.uint64(0)
    for change in ids.added_in:
        latest = max(latest, change)
    identity = _identity(parts, lesson.id, key_sum, latest)
    if not latest or locate(ids.by_identity, ids.events, identity)[0] != NOT_FOUND:
        return count, key_sum, identity

    for change in range(latest):
        earlier_sum = np.uint64(0)
        for k in range(count):
            if ids.added_in[views[features[k].view_id].field] <= change:
                earlier_sum += features[k].key
        position = locate(ids.by_identity, ids.events, _identity(parts, lesson.id, earlier_sum, change))[0]
        if position != NOT_FOUND:
            known = ids.events[position]
            if known.label != NO_CLASS or is_older(lesson, label, known, parts.totals.classes):
                return _drop_later_fields(parts, count, change), earlier_sum, known.identity
    return count, key_sum, identity


@step
def _sum_of_keys(features: Structs) -> np.uint64:
    total = np.uint64(0)
    for k in range(len(features)):
        total += features[k].key
    return total


@step
def _identity(parts: Parts, id: np.uint64, key_sum: np.uint64, change: int) -> np.uint64:
    """A hash of an id, and the event's values after so many changes of settings. Numbers have no features yet."""
    for index in range(len(parts.layout.fields)):
        field, number = parts.layout.fields[index], parts.event.points[index]
        if field.kind == BUCKETS and not math.isnan(number) and parts.ids.added_in[index] <= change:
            key_sum += blend(parts.layout.views[field.view_id].seed, np.float64(number).view(np.uint64))
    return blend(id, key_sum + np.uint64(change))


@step
def _drop_later_fields(parts: Parts, count: int, change: int) -> int:
    features, added_in, kept = parts.event.features, parts.ids.added_in, 0
    for k in range(count):
        if added_in[parts.layout.views[features[k].view_id].field] <= change:
            features[kept], kept = features[k], kept + 1
    for index in range(len(added_in)):
        if added_in[index] > change:
            parts.event.points[index] = math.nan
    return kept


@step
def _recount(parts: Parts, slots: Ints, count: int, description: tuple[np.uint64, np.uint64, bool]) -> None:
    """Bring the counts and the sample from one version of the event to the other. `description` is for the sample."""
    totals, event, status = parts.totals, parts.event, parts.ids.status[0]
    before, after = parts.versions[BEFORE], parts.versions[AFTER]
    # A version counts the event once in its class, and minus once in the class that it assumed.
    for term in range(4):
        version, is_assumed = parts.versions[term // 2], term % 2 == 0
        label = version.assumed if is_assumed else version.label
        unchanged = before.assumed == after.assumed if is_assumed else before.label == after.label
        if label == NO_CLASS or (unchanged and before.time == after.time):
            continue
        sign = -1 if is_assumed == (term // 2 == AFTER) else 1
        # A time after that of every unrecorded event is the correction's own, and says nothing of what is left.
        is_undated = is_assumed and version.identity != 0 and version.time > status.unrecorded_until
        weight = weight_at(totals, status.unrecorded_usually if is_undated else version.time)
        # Some of a recorded event's features may have been evicted since, and are not owed.
        stop_at_zero = len(parts.door) > 0 and not is_assumed
        count_event(parts.layout, parts.vocabulary, totals, slots, event.points, label, sign, weight, stop_at_zero)
        if not parts.rules[0].textbook:
            offer(parts.sample, totals, event, count, description, label, sign * weight)
