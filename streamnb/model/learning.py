"""Learns one event. docs/events.md has the rules, under "Ids and corrections".

What is known of an event is worked out twice: as it stood before this copy came, and as it stands after. The counts
then lose what the first version had added, and gain what the second adds. A first label, a repeat, a move and a
retraction are all this one step. An event with no id is always new, and is not remembered.
"""

import math
from typing import Any

import numpy as np

from streamnb.kernels import Ints, Structs, step
from streamnb.model.batch import NEW_HALF, OLD_HALF
from streamnb.model.counting.door import note, turn_away
from streamnb.model.counting.index import NOT_FOUND, enter, locate
from streamnb.model.counting.known_ids import NO_CLASS, is_older
from streamnb.model.counting.packing import KEPT_SHARE, cost
from streamnb.model.counting.totals import LONGEST_STRETCH, count_event, weight_at
from streamnb.model.counting.vocabulary import admit, anticipate
from streamnb.model.lessons import CHANGE, CLASS
from streamnb.model.parts import DONE, FAR_FUTURE, NO_ROOM, Parts
from streamnb.model.reading.features import add_buckets
from streamnb.model.reading.hashing import blend
from streamnb.model.reading.layout import BUCKETS
from streamnb.model.weighted.sample import is_rich, offer

BEFORE, AFTER, OLD_ROW = range(3)  # the rows of Parts.versions


@step
def learn_event(parts: Parts, lessons: Structs, row: int, codes: Ints, count: int) -> tuple[int, int]:
    """Learn the event that was just read, or change nothing and say why not. Also say how many rows it may need."""
    rules, clock, lesson, status = parts.rules[0], parts.totals.clock[0], lessons[row], parts.ids.status[0]
    before, after = parts.versions[BEFORE], parts.versions[AFTER]
    time = clock.events / rules.half_life if rules.half_life else lesson.time
    key_sum = _sum_of_keys(parts.event.features[:count])
    position, slot = NOT_FOUND, np.uint64(0)
    if lesson.id:
        position, slot, count, key_sum = _recognise(parts, lesson, codes[lesson.label, CLASS], count, key_sum)
    if position == NOT_FOUND:
        before.label = before.assumed = NO_CLASS
        before.time, before.event_time, before.timestamp, before.offset = math.inf, 0.0, 0, 0
    else:
        parts.versions[BEFORE] = parts.ids.events[position]

    parts.versions[AFTER] = parts.versions[BEFORE]
    label, previous = codes[lesson.label, CLASS], codes[lesson.previous, CLASS]
    older = is_older(lesson, label, before, parts.totals.classes)
    if position == NOT_FOUND and (status.unrecorded_until > -math.inf or not lesson.id):
        after.assumed = previous
    elif older and before.assumed != NO_CLASS and (not lesson.previous or label == before.assumed):
        after.assumed = previous  # this is the label that a correction took back before it had come
    if not older:
        after.label, after.event_time = label, lesson.event_time
        after.timestamp, after.offset = lesson.timestamp, lesson.offset
    after.time, is_new = min(before.time, time), before.time == math.inf
    old_row = parts.versions[OLD_ROW]
    follows_old_row = lesson.half == NEW_HALF and position != NOT_FOUND and old_row.identity == after.identity
    if is_new and follows_old_row and old_row.label == label:
        after.time, is_new = min(old_row.time, time), False  # the update changed nothing that the model reads

    if (
        position != NOT_FOUND
        and after.label == before.label
        and after.assumed == before.assumed
        and after.time == before.time
    ):
        status.repeats += 1
    elif time - clock.origin > LONGEST_STRETCH:
        lesson.time = time
        return FAR_FUTURE, count
    else:
        needed = _recount(parts, lesson.id, count, key_sum)
        if needed:
            return NO_ROOM, needed
        if not rules.half_life:
            weight_at(parts.totals, time)  # a correction moves the present, though its event keeps its own time
        clock.lessons += 1
        clock.events += after.label != NO_CLASS and after.assumed == NO_CLASS and is_new
        if after.label != before.label:
            codes[lesson.label, CHANGE] += 1
        if previous != NO_CLASS and (previous == before.label or previous == after.assumed):
            codes[lesson.previous, CHANGE] -= 1

    if lesson.id:
        if lesson.half == OLD_HALF and not older:  # an updated row counts from its own time
            parts.versions[OLD_ROW] = parts.versions[BEFORE]
            after.time, after.assumed = math.inf, NO_CLASS
        if position == NOT_FOUND:
            position, status.count = status.count, status.count + 1
            enter(parts.ids.by_identity, slot, after.identity, position)
        parts.ids.events[position] = parts.versions[AFTER]
    return DONE, count


@step
def _recognise(
    parts: Parts, lesson: Any, label: int, count: int, key_sum: np.uint64
) -> tuple[int, np.uint64, int, np.uint64]:
    """Look the event up. Return its position and slot, and the count and the sum of its features' keys.

    An event that was learned before a field was added to the settings is known without that field, and is cut down to
    the fields that it was counted by. Once it is retracted, a newer label counts it by them all.
    """
    id, ids, features, views = lesson.id, parts.ids, parts.event.features, parts.layout.views
    latest = 0
    for change in ids.added_in:
        latest = max(latest, change)
    identity = parts.versions[BEFORE].identity = _identity(parts, id, key_sum, latest)
    anticipate(parts.vocabulary.rows, features[:count])  # so that their cache misses overlap with the index's
    position, slot = locate(ids.by_identity, ids.events, identity)

    for change in range(latest if position == NOT_FOUND else 0):
        earlier_sum = np.uint64(0)
        for k in range(count):
            if ids.added_in[views[features[k].view_id].field] <= change:
                earlier_sum += features[k].key
        earlier, _ = locate(ids.by_identity, ids.events, _identity(parts, id, earlier_sum, change))
        if earlier == NOT_FOUND:
            continue
        known = ids.events[earlier]
        if known.label != NO_CLASS or is_older(lesson, label, known, parts.totals.classes):
            return earlier, slot, _drop_later_fields(parts, count, change), earlier_sum
    return position, slot, count, key_sum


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
def _recount(parts: Parts, id: np.uint64, count: int, key_sum: np.uint64) -> int:
    """Bring the counts from one version of the event to the other. If there is no room, return the rows needed."""
    layout, vocabulary, totals, event, rules = parts.layout, parts.vocabulary, parts.totals, parts.event, parts.rules[0]
    before, after = parts.versions[BEFORE], parts.versions[AFTER]
    rich, strangers, has_evicted = is_rich(layout, count, event.points), 0, len(parts.door) > 0
    if has_evicted and before.label == NO_CLASS and cost(vocabulary) > KEPT_SHARE * rules.budget:
        count, strangers = turn_away(parts.door, vocabulary, layout.views, event.features[:count], parts.strangers)
    needed = count if rules.textbook else add_buckets(layout, event, count)
    listed = admit(vocabulary, layout.views, event, needed, parts.slots)
    if listed < 0:
        return max(needed, 1)
    if strangers:
        note(parts.door, parts.strangers[:strangers])

    # A version counts the event once in its class, and minus once in the class that it assumed.
    for term in range(4):
        version, is_assumed = parts.versions[term // 2], term % 2 == 0
        label = version.assumed if is_assumed else version.label
        unchanged = before.assumed == after.assumed if is_assumed else before.label == after.label
        if label == NO_CLASS or (unchanged and before.time == after.time):
            continue
        sign = -1 if is_assumed == (term // 2 == AFTER) else 1
        # A time after that of every unrecorded event is the correction's own, and says nothing of what is left.
        is_undated = is_assumed and id and version.time > parts.ids.status[0].unrecorded_until
        weight = weight_at(totals, parts.ids.status[0].unrecorded_usually if is_undated else version.time)
        # Some of a recorded event's features may have been evicted since, and are not owed.
        stop_at_zero = has_evicted and not is_assumed
        count_event(layout, vocabulary, totals, parts.slots[:listed], event.points, label, sign, weight, stop_at_zero)
        if not rules.textbook:
            offer(parts.sample, totals, event, count, (id, key_sum, rich), label, sign * weight)
    return 0
