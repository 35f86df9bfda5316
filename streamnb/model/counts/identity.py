"""The hash that an event is known by: of its id, together with the values of its fields."""

import math
from typing import Any

import numpy as np

from streamnb.arrays import Keys
from streamnb.features.hashing import blend
from streamnb.features.layout import BUCKETS, VECTOR, Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.jit.decorators import step
from streamnb.model.batch import NO_CLASS
from streamnb.model.counts.ids import KnownIds, is_older
from streamnb.model.counts.index import NOT_FOUND, locate


@step
def identify(
    ids: KnownIds, layout: Layout, event: EventFeatures, count: int, target: Any, label: tuple[int, Keys]
) -> tuple[int, np.uint64, np.uint64]:
    """The count and the sum of the event's features' keys, and if it has an id, the hash that it is known by.

    An event that was learned before a field was added to the settings is known without that field, and is cut down to
    the fields that it was counted by. Once it is retracted, a newer label counts it by them all. `label` is the
    event's, with the seeds of all the model's labels.
    """
    features, key_sum, latest = event.features, np.uint64(0), 0
    for k in range(count):
        key_sum += features[k].key
    if not target.id:
        return count, key_sum, np.uint64(0)
    for change in ids.added_in:
        latest = max(latest, change)
    identity = _hash(ids, layout, event, target.id, key_sum, latest)
    if not latest or locate(ids.by_identity, ids.events, identity)[0] != NOT_FOUND:
        return count, key_sum, identity

    for change in range(latest):
        earlier_sum = np.uint64(0)
        for k in range(count):
            if ids.added_in[layout.views[features[k].view_id].field] <= change:
                earlier_sum += features[k].key
        position = locate(ids.by_identity, ids.events, _hash(ids, layout, event, target.id, earlier_sum, change))[0]
        if position != NOT_FOUND:
            known = ids.events[position]
            if known.label != NO_CLASS or is_older(target, label[0], known, label[1]):
                return _drop_later_fields(ids, layout, event, count, change), earlier_sum, known.identity
    return count, key_sum, identity


@step
def _hash(
    ids: KnownIds, layout: Layout, event: EventFeatures, id: np.uint64, key_sum: np.uint64, change: int
) -> np.uint64:
    """By the fields that there were after so many changes of settings. Numbers and vectors are added here."""
    for index in range(len(layout.fields)):
        field, number = layout.fields[index], event.values[index]
        if field.kind in (BUCKETS, VECTOR) and not math.isnan(number) and ids.added_in[index] <= change:
            key_sum += blend(layout.views[field.view_id].seed, np.float64(number).view(np.uint64))
    return blend(id, key_sum + np.uint64(change))


@step
def _drop_later_fields(ids: KnownIds, layout: Layout, event: EventFeatures, count: int, change: int) -> int:
    features, kept = event.features, 0
    for k in range(count):
        if ids.added_in[layout.views[features[k].view_id].field] <= change:
            features[kept], kept = features[k], kept + 1
    for field in range(len(ids.added_in)):
        if ids.added_in[field] > change:
            event.values[field] = math.nan
    for slot in range(len(layout.vector_fields)):
        if ids.added_in[layout.vector_fields[slot]] > change:
            event.vector_lengths[slot] = 0
    return kept
