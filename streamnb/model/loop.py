"""The one pass over a batch: read each event, predict it, learn it.

Whatever is rare (a new class, a full table, a refit) is Python's to do. The pass stops, says why, and is called again.
It stops at the same events however the stream is cut into batches.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from streamnb.kernels import Floats, Ints, Keys, Structs, bare_kernel, step
from streamnb.model import textbook
from streamnb.model.batch import ACTUAL, ANSWERED, LEARNED, LOW_CONFIDENCE, REASON, ROW, Ask
from streamnb.model.binding import bind
from streamnb.model.counting.door import note, turn_away
from streamnb.model.counting.packing import KEPT_SHARE, cost
from streamnb.model.counting.totals import LONGEST_STRETCH, Totals, count_event, weight_at
from streamnb.model.counting.vocabulary import Vocabulary, admit
from streamnb.model.decision import decide, rival_of
from streamnb.model.lessons import CHANGE, CLASS, LESSON
from streamnb.model.reading.alphabet import Alphabets
from streamnb.model.reading.cells import FAULT, Cells
from streamnb.model.reading.features import EventFeatures, add_buckets, read
from streamnb.model.reading.layout import Layout
from streamnb.model.weighted import scoring
from streamnb.model.weighted.fitting import Fit, is_stale
from streamnb.model.weighted.sample import Sample, is_full, offer
from streamnb.model.workspace import LAST_SERIAL, OF_THE_PRIOR, Workspace

DONE, FAULTY, NEW_CLASS, NO_ROOM, FAR_FUTURE, STALE_FIT, UNTIDY, EXPLAINED = range(8)  # why a pass stops
UNLABELLED, ALL = int(Ask.UNLABELLED), int(Ask.ALL)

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
    cells: Cells
    event: EventFeatures
    space: Workspace
    slots: Ints  # those of the event being learned
    strangers: Keys


def runner(parts: Parts) -> Callable[..., tuple[int, int, int, int]]:
    """`_run`, bound to these parts."""
    ints, floats = numba.int64[:, ::1], numba.float64[:, ::1]
    return bind(_run, parts, (numba.from_dtype(LESSON)[::1], ints, ints, floats, *[numba.int64] * 5))


@bare_kernel(gil=False)
def _run(
    bound: Any, lessons: Structs, codes: Ints, facts: Ints, figures: Floats,
    start: int, predicted: int, learn: int, ask: int, explain: int,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Go through the events in the cells, from the batch's row `start` on.

    A batch with no labels has no `lessons`.
    Return why the pass stopped, the row to go on from, the predictions so far, and how many features that row has.
    """
    parts: Parts = bound[0]
    cells, event = parts.cells, parts.event
    for row in range(start, cells.span[1]):
        label = previous = 0
        if len(lessons):
            if lessons[row].refused:
                continue
            label, previous = lessons[row].label, lessons[row].previous
        count = read(parts.layout, parts.alphabets, cells, row - cells.span[0], event)
        if cells.rows[row - cells.span[0], FAULT]:
            return FAULTY, row, predicted, count
        labelled = label > 0 or previous > 0
        if learn and ((label and codes[label, CLASS] < 0) or (previous and codes[previous, CLASS] < 0)):
            return NEW_CLASS, row, predicted, count

        wanted = (ask == ALL and label > 0) or (ask >= UNLABELLED and not labelled)
        if wanted and not (predicted and facts[predicted - 1, ROW] == row):  # it may be answered, before a stop
            if not parts.rules[0].textbook and is_stale(parts.totals, 1.0):
                return STALE_FIT, row, predicted, count
            answer, predicted = facts[predicted], predicted + 1
            answer[ROW], answer[LEARNED], answer[ACTUAL] = (
                row,
                max(parts.totals.clock[0].learned, 0),
                codes[label, CLASS],
            )
            if _predict(parts, event.features[:count], explain > 0, answer, figures[predicted - 1]):
                return EXPLAINED, row, predicted, count
        if learn and labelled:
            stop, count = _learn(parts, lessons, row, codes, count)
            if stop:
                return stop, row, predicted, count
        if _is_untidy(parts):
            return UNTIDY, row + 1, predicted, 0
    return DONE, cells.span[1], predicted, 0


@step
def _predict(parts: Parts, features: Structs, explain: bool, facts: Ints, figures: Floats) -> bool:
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
        leader = decide(space.scores, space.marked, totals.classes, parts.rules, memo.known, facts, figures)
        if not explain or facts[REASON] not in (ANSWERED, LOW_CONFIDENCE):
            return False
        memo.leader, memo.rival, memo.lead = leader, rival_of(leader, space.scores, totals.classes), 0.0
        space.trace[: len(features) + len(points) + len(parts.fit.grids)] = 0.0
        space.trace[OF_THE_PRIOR] = 0.0


@step
def _learn(parts: Parts, lessons: Structs, row: int, codes: Ints, count: int) -> tuple[int, int]:
    """Learn the event that was just read, or change nothing and say why not. Also say how many rows it may need."""
    layout, vocabulary, totals, event = parts.layout, parts.vocabulary, parts.totals, parts.event
    rules, clock, lesson, strangers = parts.rules[0], totals.clock[0], lessons[row], 0
    time = clock.lessons / rules.half_life if rules.half_life else lesson.time
    if time - clock.origin > LONGEST_STRETCH:
        lesson.time = time
        return FAR_FUTURE, count
    if len(parts.door) and cost(vocabulary) > KEPT_SHARE * rules.budget:
        count, strangers = turn_away(parts.door, vocabulary, layout.views, event.features[:count], parts.strangers)
    needed = count if rules.textbook else add_buckets(layout, event, count)
    listed = admit(vocabulary, layout.views, event, needed, parts.slots)
    if listed < 0:
        return NO_ROOM, needed

    if strangers:
        note(parts.door, parts.strangers[:strangers])
    weight = weight_at(totals, time)
    for sign in range(-1, 2, 2):
        code = lesson.label if sign > 0 else lesson.previous
        if code:
            codes[code, CHANGE] += sign
            count_event(
                layout, vocabulary, totals, parts.slots[:listed], event.points, codes[code, CLASS], weight, sign
            )
            if not rules.textbook:
                offer(
                    parts.sample,
                    totals,
                    event.features[:count],
                    event.points,
                    lesson.id,
                    codes[code, CLASS],
                    weight,
                    sign,
                )
    clock.lessons += 1
    return DONE, needed


@step
def _is_untidy(parts: Parts) -> bool:
    serial = max(parts.vocabulary.usage[0].visit, parts.space.memo[0].next_ticket)
    return bool(cost(parts.vocabulary) > parts.rules[0].budget or is_full(parts.sample) or serial > LAST_SERIAL)
