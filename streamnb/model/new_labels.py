"""Makes the classes that an event's labels need, or refuses the event at their limit.

A class is made only for an event that is otherwise sound, so bad events cannot use up the limit.
"""

from collections.abc import Iterable

from streamnb.errors import Problem
from streamnb.limits import MAX_CLASSES, MAX_TAG_SETS, MAX_TAGS
from streamnb.model.batch_pass import BatchPass
from streamnb.model.labels import Labels, one_class_too_many
from streamnb.model.tables import Tables
from streamnb.model.tags import TOO_MANY_SETS, TagLabels, set_hash, tags_in
from streamnb.values import fold


def add_labels(labels: Labels, tables: Tables, work: BatchPass, event: int) -> None:
    while missing := work.targets.labels_without_a_class(event, labels):
        if isinstance(labels, TagLabels):
            problem = _add_tag_set(labels, tables, missing[0])
        else:
            problem = _add_class(labels, tables, missing[0], work, event)
        if problem:
            work.refuse(event, problem)
            return


def refuse_new_labels(labels: Labels, tables: Tables, work: BatchPass, events: Iterable[int]) -> None:
    """Refuse those of the events that `add_labels` would."""
    if isinstance(labels, TagLabels):
        if labels.sets < MAX_TAG_SETS and len(labels.names) + MAX_TAGS < MAX_CLASSES:
            return
    elif tables.vacant_class() is not None:
        return
    for event in events:
        for label in work.targets.labels_without_a_class(event, labels)[:1]:
            if problem := _past_a_limit(labels, label) if isinstance(labels, TagLabels) else one_class_too_many(label):
                work.refuse(event, problem)


def _add_class(labels: Labels, tables: Tables, label: str, work: BatchPass, event: int) -> Problem | None:
    number = tables.vacant_class(work.targets.classes_of(event))
    if number is None:
        return one_class_too_many(label)
    if number < len(labels.names):
        work.forget_class(number, labels.names, event)
        tables.replace_class(number, fold(label), labels.threshold(label))
    else:
        tables.add_class(fold(label), labels.threshold(label))
    labels.add(label, number)
    return None


def _add_tag_set(labels: TagLabels, tables: Tables, label: str) -> Problem | None:
    if problem := _past_a_limit(labels, label):
        return problem
    for name in labels.new_classes(label):
        tables.add_class(fold(name), labels.threshold(name))
        labels.add(name, len(labels.names))
    classes, hash = labels.classes_in(label), set_hash(tags_in(label))
    tables.tag_sets = tables.tag_sets.with_set(labels.add_set(classes), classes, hash, hash)
    return None


def _past_a_limit(labels: TagLabels, label: str) -> Problem | None:
    new_classes = labels.new_classes(label)
    if len(labels.names) + len(new_classes) > MAX_CLASSES:
        return one_class_too_many(new_classes[-1])
    return TOO_MANY_SETS if labels.sets >= MAX_TAG_SETS else None
