"""The one pass over a batch: read each event, predict it, learn it.

Whatever is rare (a new class, a full table, a refit) is Python's to do. The pass stops, says why, and is called again.
It stops at the same events however the stream is cut into batches.
"""

from typing import NamedTuple

import numpy as np

from streamnb.kernels import Ints, Structs, kernel, step
from streamnb.model import textbook
from streamnb.model.batch import ANSWERED, LOW_CONFIDENCE, Ask
from streamnb.model.counting.packing import cost
from streamnb.model.counting.totals import LONGEST_STRETCH, Totals, count_event, weight_at
from streamnb.model.counting.vocabulary import Vocabulary, admit
from streamnb.model.decision import LEARNED, ROW, Results, decide, rival_of
from streamnb.model.reading.alphabet import Alphabets
from streamnb.model.reading.features import Cells, Event, add_buckets, read
from streamnb.model.reading.layout import Layout
from streamnb.model.weighted import scoring
from streamnb.model.weighted.fitting import Fit, is_stale
from streamnb.model.weighted.sample import Sample, is_full, offer
from streamnb.model.workspace import LAST_SERIAL, Workspace

DONE, NEW_CLASS, NO_ROOM, FAR_FUTURE, STALE_FIT, UNTIDY, EXPLAINED = range(7)  # why a pass stops
PENDING, TAUGHT, REFUSED = 0, -1, -2  # an event's status; a positive one is a fault that reading found
UNLABELLED, ALL = int(Ask.UNLABELLED), int(Ask.ALL)

LESSON = np.dtype(
    [
        ("label", np.int64),  # an index into the batch's labels, where 0 is none
        ("previous", np.int64),
        ("id", np.uint64),
        ("time", np.float64),  # in half-lives
        ("status", np.int32),
        ("culprit", np.int32),  # the field at fault
    ]
)
RULES = np.dtype(
    [
        ("textbook", np.int64),
        ("uniform", np.int64),
        ("smoothing", np.float64),
        ("min_confidence", np.float64),
        ("half_life", np.float64),  # in events, or zero
        ("budget", np.int64),  # bytes for the vocabulary
    ]
)
# Where a pass has got to.
NEXT_ROW, NEXT_TEXT, NEXT_NUMBER, PREDICTED, LEARNT, FAULTS, FEATURES = range(7)


class Parts(NamedTuple):
    """All of a model that compiled code sees."""

    rules: Structs  # one item
    layout: Layout
    alphabets: Alphabets
    vocabulary: Vocabulary
    totals: Totals
    sample: Sample
    fit: Fit
    event: Event
    space: Workspace
    slots: Ints  # those of the event being learned


@kernel
def run(
    parts: Parts, cells: Cells, lessons: Structs, classes: Ints, cursor: Ints, learn: bool, ask: int, explain: bool,
    results: Results,
) -> int:  # fmt: skip
    """Go on from the cursor. `classes` has the class of each of the batch's labels, or -1 if it has none yet."""
    return _run(parts, cells, lessons, classes, cursor, learn, ask, explain, results)


@step
def _run(
    parts: Parts, cells: Cells, lessons: Structs, classes: Ints, cursor: Ints, learn: bool, ask: int, explain: bool,
    results: Results,
) -> int:  # fmt: skip
    rules, clock, event = parts.rules[0], parts.totals.clock[0], parts.event
    for row in range(cursor[NEXT_ROW], len(lessons)):
        lesson, stop = lessons[row], DONE
        text, number, count, fault, culprit = read(
            parts.layout, parts.alphabets, cells, cursor[NEXT_TEXT], cursor[NEXT_NUMBER], event
        )
        if fault and lesson.status == PENDING:
            lesson.status, lesson.culprit, cursor[FAULTS] = fault, culprit, cursor[FAULTS] + 1
        sound, labelled = lesson.status == PENDING, lesson.label > 0 or lesson.previous > 0
        learning = sound and labelled and learn
        asking = sound and (ask >= UNLABELLED if not labelled else ask == ALL and lesson.label > 0)

        # First, all that may stop the pass, since this event will then be taken again from the top.
        if asking and not rules.textbook and is_stale(parts.totals):
            return STALE_FIT
        listed = 0
        if learning:
            if rules.half_life:
                lesson.time = clock.lessons / rules.half_life
            if (lesson.label and classes[lesson.label] < 0) or (lesson.previous and classes[lesson.previous] < 0):
                return NEW_CLASS
            if lesson.time - clock.origin > LONGEST_STRETCH:
                return FAR_FUTURE
            cursor[FEATURES] = count if rules.textbook else add_buckets(parts.layout, event, count)
            listed = admit(parts.vocabulary, parts.layout.views, event, cursor[FEATURES], parts.slots)
            if listed < 0:
                return NO_ROOM

        if asking:
            results.facts[ROW, cursor[PREDICTED]], results.facts[LEARNED, cursor[PREDICTED]] = (
                row,
                max(clock.learned, 0),
            )
            if _predict(parts, event.features[:count], classes[lesson.label], explain, results, cursor[PREDICTED]):
                stop, cursor[FEATURES] = EXPLAINED, count
            cursor[PREDICTED] += 1
        if learning:
            weight = weight_at(parts.totals, lesson.time)
            for sign in range(-1, 2, 2):
                label = lesson.label if sign > 0 else lesson.previous
                if label:
                    _learn(parts, event.features[:count], parts.slots[:listed], lesson.id, classes[label], weight, sign)
            lesson.status, clock.lessons, cursor[LEARNT] = TAUGHT, clock.lessons + 1, cursor[LEARNT] + 1

        cursor[NEXT_ROW], cursor[NEXT_TEXT], cursor[NEXT_NUMBER] = row + 1, text, number
        if stop or _is_untidy(parts):
            return stop or UNTIDY
    return DONE


@step
def _predict(parts: Parts, features: Structs, actual: int, explain: bool, results: Results, i: int) -> bool:
    """Return whether the workspace now holds an explanation. That takes scoring again, with the leaders known."""
    layout, vocabulary, totals, space = parts.layout, parts.vocabulary, parts.totals, parts.space
    rules, memo, points = parts.rules[0], space.memo[0], parts.event.points
    if memo.lessons != totals.clock[0].lessons:
        memo.lessons = totals.clock[0].lessons
        if rules.textbook:
            textbook.prepare(layout, vocabulary, totals, rules.smoothing, rules.uniform > 0, space)
        else:
            scoring.prepare(layout, totals, parts.fit, rules.uniform > 0, space)
    memo.leader = -1
    while True:
        if rules.textbook:
            textbook.score(layout, vocabulary, totals, rules.smoothing, features, points, space)
        else:
            scoring.score(layout, vocabulary, totals, parts.fit, features, points, space)
        if memo.leader >= 0:
            return True
        leader, reason = decide(space.scores, totals.classes, rules.min_confidence, actual, results, i)
        if not explain or reason not in (ANSWERED, LOW_CONFIDENCE):
            return False
        memo.leader, memo.rival, memo.lead = leader, rival_of(leader, space.scores, totals.classes), 0.0
        space.trace[: len(features) + len(points) + len(parts.fit.grids)] = 0.0
        space.trace[-1] = 0.0


@step
def _learn(parts: Parts, features: Structs, slots: Ints, id: np.uint64, label: int, weight: float, sign: int) -> None:
    count_event(parts.layout, parts.vocabulary, parts.totals, slots, parts.event.points, label, weight, sign)
    if not parts.rules[0].textbook:
        offer(parts.sample, parts.totals, features, parts.event.points, id, label, weight, sign)


@step
def _is_untidy(parts: Parts) -> bool:
    serial = max(parts.vocabulary.usage[0].visit, parts.space.memo[0].next_ticket)
    return bool(cost(parts.vocabulary) > parts.rules[0].budget or is_full(parts.sample) or serial > LAST_SERIAL)
