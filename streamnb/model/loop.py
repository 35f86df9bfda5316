"""The one pass over a batch: read each event, predict it, learn it.

Whatever is rare (a new class, a full table, a refit) is Python's to do. The pass stops, says why, and is called again.
It stops at the same events however the stream is cut into batches.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from streamnb.kernels import Floats, Ints, Keys, Structs, kernel, step
from streamnb.model import textbook
from streamnb.model.batch import ANSWERED, LOW_CONFIDENCE, Ask
from streamnb.model.counting.door import note, turn_away
from streamnb.model.counting.packing import KEPT_SHARE, cost
from streamnb.model.counting.totals import LONGEST_STRETCH, Totals, count_event, weight_at
from streamnb.model.counting.vocabulary import Vocabulary, admit
from streamnb.model.decision import LEARNED, ROW, Results, decide, rival_of
from streamnb.model.reading.alphabet import Alphabets, Letters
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
        ("thresholds", np.int64),  # whether any class has one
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
    door: Keys  # empty until the first eviction
    event: Event
    space: Workspace
    slots: Ints  # those of the event being learned
    strangers: Keys


@kernel
def boxed(parts: Parts) -> Any:
    """The parts in a form that costs a microsecond to pass to a kernel, where some fifty arrays would cost twenty."""
    box = List()
    box.append(parts)
    return box


@kernel
def run(
    box: Any, text: Letters, numbers: Floats, lessons: Structs, classes: Ints, cursor: Ints, learn: bool, ask: int,
    explain: bool, facts: Ints, figures: Floats, ranked: Ints, probabilities: Floats,
) -> int:  # fmt: skip
    """Go on from the cursor. `classes` has the class of each of the batch's labels, or -1 if it has none yet."""
    results = Results(facts, figures, ranked, probabilities)
    return _run(box[0], Cells(text, numbers), lessons, classes, cursor, learn, ask, explain, results)


@step
def _run(
    parts: Parts, cells: Cells, lessons: Structs, classes: Ints, cursor: Ints, learn: bool, ask: int, explain: bool,
    results: Results,
) -> int:  # fmt: skip
    clock, event = parts.totals.clock[0], parts.event
    for row in range(cursor[NEXT_ROW], len(lessons)):
        lesson, i = lessons[row], cursor[PREDICTED]
        text, number, count, fault, culprit = read(
            parts.layout, parts.alphabets, cells, cursor[NEXT_TEXT], cursor[NEXT_NUMBER], event
        )
        if fault and lesson.status == PENDING:
            lesson.status, lesson.culprit, cursor[FAULTS] = fault, culprit, cursor[FAULTS] + 1
        sound, labelled = lesson.status == PENDING, lesson.label > 0 or lesson.previous > 0
        learning = sound and labelled and learn
        if learning and (
            (lesson.label and classes[lesson.label] < 0) or (lesson.previous and classes[lesson.previous] < 0)
        ):
            return NEW_CLASS

        wanted = ask == ALL and lesson.label > 0 if labelled else ask >= UNLABELLED
        if sound and wanted and not (i and results.facts[ROW, i - 1] == row):  # it may be answered, before a stop
            if not parts.rules[0].textbook and is_stale(parts.totals):
                return STALE_FIT
            results.facts[ROW, i], results.facts[LEARNED, i], cursor[PREDICTED] = row, max(clock.learned, 0), i + 1
            if _predict(parts, event.features[:count], classes[lesson.label], explain, results, i):
                cursor[FEATURES] = count
                return EXPLAINED
        if learning:
            stop = _learn(parts, lessons, row, classes, count, cursor)
            if stop:
                return stop

        cursor[NEXT_ROW], cursor[NEXT_TEXT], cursor[NEXT_NUMBER] = row + 1, text, number
        if _is_untidy(parts):
            return UNTIDY
    return DONE


@step
def _predict(parts: Parts, features: Structs, actual: int, explain: bool, results: Results, i: int) -> bool:
    """Return whether the workspace now holds an explanation. That takes scoring again, with the leaders known."""
    layout, vocabulary, totals, space = parts.layout, parts.vocabulary, parts.totals, parts.space
    rules, memo, points = parts.rules[0], space.memo[0], parts.event.points
    if memo.lessons != totals.clock[0].lessons:
        memo.lessons, memo.known = totals.clock[0].lessons, 0
        for c in range(len(totals.classes)):
            memo.known += totals.classes[c].events > 0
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
        leader, reason = decide(space.scores, totals.classes, parts.rules, memo.known, actual, results, i)
        if not explain or reason not in (ANSWERED, LOW_CONFIDENCE):
            return False
        memo.leader, memo.rival, memo.lead = leader, rival_of(leader, space.scores, totals.classes), 0.0
        space.trace[: len(features) + len(points) + len(parts.fit.grids)] = 0.0
        space.trace[-1] = 0.0


@step
def _learn(parts: Parts, lessons: Structs, row: int, classes: Ints, count: int, cursor: Ints) -> int:
    """Learn the event that was just read, or change nothing and say why not."""
    layout, vocabulary, totals, event = parts.layout, parts.vocabulary, parts.totals, parts.event
    rules, clock, lesson, strangers = parts.rules[0], totals.clock[0], lessons[row], 0
    time = clock.lessons / rules.half_life if rules.half_life else lesson.time
    if time - clock.origin > LONGEST_STRETCH:
        lesson.time = time
        return FAR_FUTURE
    if len(parts.door) and cost(vocabulary) > KEPT_SHARE * rules.budget:
        count, strangers = turn_away(parts.door, vocabulary, layout.views, event.features[:count], parts.strangers)
    cursor[FEATURES] = count if rules.textbook else add_buckets(layout, event, count)
    listed = admit(vocabulary, layout.views, event, cursor[FEATURES], parts.slots)
    if listed < 0:
        return NO_ROOM

    if strangers:
        note(parts.door, parts.strangers[:strangers])
    weight = weight_at(totals, time)
    for sign in range(-1, 2, 2):
        code = lesson.label if sign > 0 else lesson.previous
        if code:
            count_event(layout, vocabulary, totals, parts.slots[:listed], event.points, classes[code], weight, sign)
            if not rules.textbook:
                offer(
                    parts.sample, totals, event.features[:count], event.points, lesson.id, classes[code], weight, sign
                )
    lesson.status, clock.lessons, cursor[LEARNT] = TAUGHT, clock.lessons + 1, cursor[LEARNT] + 1
    return DONE


@step
def _is_untidy(parts: Parts) -> bool:
    serial = max(parts.vocabulary.usage[0].visit, parts.space.memo[0].next_ticket)
    return bool(cost(parts.vocabulary) > parts.rules[0].budget or is_full(parts.sample) or serial > LAST_SERIAL)
