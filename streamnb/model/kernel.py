"""The one pass over a batch: read each event, predict it, learn it.

Whatever is rare (a new class, a full table, a refit) is Python's to do. The pass stops, says why, and is called again.
It stops at the same events however the stream is cut into batches.
"""

from collections.abc import Callable
from typing import Any

import numba

from streamnb.features.columns import FAULT
from streamnb.features.tokenize import read
from streamnb.jit.bind import bind
from streamnb.jit.decorators import Floats, Ints, Structs, bare_kernel, step
from streamnb.model import textbook
from streamnb.model.batch import ACTUAL, ANSWERED, LEARNED, LOW_CONFIDENCE, REASON, ROW, Ask
from streamnb.model.counts.compaction import cost
from streamnb.model.counts.ids import must_grow
from streamnb.model.decision import decide, rival_of
from streamnb.model.learning import learn_event
from streamnb.model.parts import DONE, EXPLAINED, FAULTY, NEW_CLASS, STALE_FIT, UNTIDY, Parts
from streamnb.model.scratch import LAST_SERIAL, OF_THE_PRIOR
from streamnb.model.targets import CLASS, TARGET
from streamnb.model.weighted import scoring
from streamnb.model.weighted.fitting import is_stale
from streamnb.model.weighted.sample import is_full

UNLABELLED, ALL = int(Ask.UNLABELLED), int(Ask.ALL)


def runner(parts: Parts) -> Callable[..., tuple[int, int, int, int]]:
    """`_run`, bound to these parts."""
    ints, floats = numba.int64[:, ::1], numba.float64[:, ::1]
    return bind(_run, parts, (numba.from_dtype(TARGET)[::1], ints, ints, floats, *[numba.int64] * 5))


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
        # With no id, a retraction may come before its event, and needs a class to wait in.
        if learn and (
            (label and codes[label, CLASS] < 0) or (previous and codes[previous, CLASS] < 0 and not lessons[row].id)
        ):
            return NEW_CLASS, row, predicted, count

        wanted = (ask == ALL and label > 0) or (ask >= UNLABELLED and not labelled)
        if wanted and not (predicted and facts[predicted - 1, ROW] == row):  # it may be answered, before a stop
            if not parts.rules[0].textbook and is_stale(parts.totals, 1.0):
                return STALE_FIT, row, predicted, count
            answer, predicted = facts[predicted], predicted + 1
            answer[ROW], answer[LEARNED], answer[ACTUAL] = row, parts.totals.clock[0].learned, codes[label, CLASS]
            if _predict(parts, event.features[:count], explain > 0, answer, figures[predicted - 1]):
                return EXPLAINED, row, predicted, count
        if learn and labelled:
            stop, count = learn_event(parts, lessons, row, codes, count)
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
def _is_untidy(parts: Parts) -> bool:
    serial = max(parts.vocabulary.usage[0].visit, parts.space.memo[0].next_ticket)
    is_over_budget = cost(parts.vocabulary) > parts.rules[0].budget
    return bool(is_over_budget or is_full(parts.sample) or must_grow(parts.ids) or serial > LAST_SERIAL)
