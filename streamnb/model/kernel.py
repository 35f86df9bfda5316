"""The one pass over a batch: tokenize each event, predict it, learn it.

Whatever is rare (a new class, a full table, a refit) is Python's to do. The pass stops, says why, and is called again.
What it learns and predicts is the same however the stream is cut into batches.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from streamnb.arrays import Structs
from streamnb.features.tokenize import tokenize
from streamnb.jit.bind import entry_point, moved_to
from streamnb.jit.decorators import bare_kernel, step, tight_step
from streamnb.jit.simd import prefetch, prefetch_tuple
from streamnb.model import textbook
from streamnb.model.batch import ANSWERED, HELD, LOW_CONFIDENCE, NO_CLASS, OLD_HALF, ORDINARY, RELEASED, SAMPLED, Ask
from streamnb.model.cache import Counts
from streamnb.model.compiled import (
    DONE,
    EXPLAINED,
    FAULTY,
    NEW_CLASS,
    NO_MODEL,
    OTHER_LENGTH,
    OVER_LIMIT,
    REPEATED,
    SMALL_CACHE,
    STALE_FIT,
    ModelArrays,
)
from streamnb.model.counts.compaction import cost
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.counts.vocabulary import LAST_SERIAL
from streamnb.model.decision import decide, rival_of
from streamnb.model.learning import learn_event, recognise_event
from streamnb.model.request import Request
from streamnb.model.scratch import ScratchArrays
from streamnb.model.tag_decision import decide_tags, probability_of_set
from streamnb.model.trace import NOT_TRACING, is_tracing, start_tracing
from streamnb.model.weighted import scoring
from streamnb.model.weighted.fit import is_stale
from streamnb.model.weighted.sample import must_prune

UNLABELLED, ALL = int(Ask.UNLABELLED), int(Ask.ALL)


@cache
def compiled_pass() -> Callable[[int, int, int, int, int], tuple[int, int, int, int, int]]:
    """`_run`, to be called with the addresses of three Pointers. One of each kind must have been made."""
    return entry_point(_run, ModelArrays, ScratchArrays, Request, int, int)


@bare_kernel(gil=False)
def _run(
    model_pointer: Any, scratch_pointer: Any, request_pointer: Any, start: int, predicted: int
) -> tuple[int, int, int, int, int]:
    """Go through the events that are in the columns, from the batch's event `start` on.

    Return why the pass stopped, the event to go on from, and the predictions so far. Also return how many events this
    call has learned, and how many it knew already.
    """
    tenants, addresses = request_pointer[0].tenants, request_pointer[0].addresses
    event, last, learned, repeated = start, scratch_pointer[0].columns.span[0].end, 0, 0
    while event < last:
        end, pointer = last, model_pointer
        if len(tenants):
            if not addresses[tenants[event]]:
                return NO_MODEL, event, predicted, learned, repeated
            end, pointer = event + 1, moved_to(model_pointer, addresses[tenants[event]])
            while end < last and tenants[end] == tenants[event]:
                end += 1
            if end + 1 < last:  # among thousands of models, the next is in no cache of the CPU's
                prefetch_tuple(moved_to(model_pointer, addresses[tenants[end + 1]]))
                if addresses[tenants[end]]:
                    _prefetch_small_arrays(moved_to(model_pointer, addresses[tenants[end]])[0])
        stop, event, predicted, new, known = _run_model(
            pointer, scratch_pointer, request_pointer, event, end, predicted
        )
        learned, repeated = learned + new, repeated + known
        if stop != DONE:
            return stop, event, predicted, learned, repeated
    return DONE, last, predicted, learned, repeated


@step
def _prefetch_small_arrays(model: ModelArrays) -> None:
    """Those that every prediction reads."""
    prefetch(model.rules, 0)
    prefetch(model.totals.clock, 0)
    prefetch(model.totals.classes, 0)
    prefetch(model.totals.classes, 1)
    prefetch(model.vocabulary.usage, 0)
    prefetch(model.sample.usage, 0)
    prefetch(model.fit.weights, 0)
    prefetch(model.cache.status, 0)
    prefetch(model.cache.prior_scores, 0)
    prefetch(model.cache.by_view, 0)


@tight_step
def _run_model(
    model_pointer: Any, scratch_pointer: Any, request_pointer: Any, start: int, end: int, predicted: int
) -> tuple[int, int, int, int, int]:
    """The same for consecutive events of one model."""
    model: ModelArrays = model_pointer[0]
    scratch: ScratchArrays = scratch_pointer[0]
    request: Request = request_pointer[0]
    span, spellings, learned, repeated = scratch.columns.span[0], request.spellings, 0, 0
    for event in range(start, end):
        label, previous, role = 0, 0, ORDINARY
        if len(request.targets):
            target = request.targets[event]
            if target.half == OLD_HALF:  # if it cannot be used, its new half must not meet another update's
                scratch.learning.old_row[0].identity = 0
            if target.refused:
                continue
            label, previous, role = target.label, target.previous, target.role
        count = tokenize(scratch.layout, scratch.alphabets, scratch.columns, event - span.first, scratch.event)
        if scratch.columns.faults[event - span.first].kind:
            return FAULTY, event, predicted, learned, repeated
        is_labelled = label > 0 or previous > 0
        if _has_other_length(model, scratch, request.learn > 0 and is_labelled):
            return OTHER_LENGTH, event, predicted, learned, repeated
        if request.learn and is_labelled and _needs_a_class(request.targets[event], spellings):
            return NEW_CLASS, event, predicted, learned, repeated

        is_asked = request.ask >= UNLABELLED
        if is_labelled:
            is_asked = label > 0 and (role == SAMPLED or (request.ask == ALL and role != RELEASED))
        if is_asked and not (predicted and request.predictions[predicted - 1].row == event):  # as before a stop
            stop = _prepare(model, scratch, count, 2 * len(request.targets) if role == SAMPLED else 0)
            if stop:
                return stop, event, predicted, learned, repeated
            prediction, predicted = request.predictions[predicted], predicted + 1
            prediction.row, prediction.actual = event, spellings[label].class_number
            is_explained = _predict(model, scratch, count, request, predicted - 1)
            if len(request.tenants):
                _number_by_name(model.totals.classes, request, predicted - 1)
            if is_explained:
                return EXPLAINED, event, predicted, learned, repeated
        if role == HELD:
            recognise_event(model, scratch, request.targets[event], spellings, count)
        elif request.learn and is_labelled:
            stop = learn_event(model, scratch, request.targets[event], spellings, count)
            if stop != DONE and stop != REPEATED:
                return stop, event, predicted, learned, repeated
            learned, repeated = learned + (stop == DONE), repeated + (stop == REPEATED)
        if _is_over_a_limit(model):
            return OVER_LIMIT, event, predicted, learned, repeated
    return DONE, end, predicted, learned, repeated


@step
def _has_other_length(model: ModelArrays, scratch: ScratchArrays, is_learned: bool) -> bool:
    lengths, bounds = scratch.event.vector_lengths, model.sample.vector_bounds
    for slot in range(len(lengths)):
        known = bounds[slot + 1] - bounds[slot]
        if lengths[slot] and lengths[slot] != known and (known or is_learned):
            return True
    return False


@step
def _needs_a_class(target: Any, spellings: Structs) -> bool:
    """With no id, a retraction may come before its event, and needs a class to wait in."""
    if target.label and spellings[target.label].class_number == NO_CLASS:
        return True
    return bool(target.previous != 0 and target.id == 0 and spellings[target.previous].class_number == NO_CLASS)


@step
def _prepare(model: ModelArrays, scratch: ScratchArrays, count: int, patience: int) -> int:
    """Bring the cache up to date for an event with so many features, or say what Python must do first.

    A refit that is due waits for so many updates after the last, unless they have doubled. That keeps an estimate of
    quality from slowing a backlog.
    """
    rules, totals, status = model.rules[0], model.totals, model.cache.status[0]
    counts = Counts(scratch.layout, model.vocabulary, totals, model.cache)
    if not rules.is_textbook and not rules.refits_in_background and is_stale(totals):
        fitted_at = totals.clock[0].fitted_at
        if totals.clock[0].updates - fitted_at >= min(patience, fitted_at):
            return STALE_FIT
    if len(model.cache.prior) != len(totals.classes):
        scratch.scoring.cache_rows_needed[0] = scoring.cache_rows_for(counts, count)
        return SMALL_CACHE
    if status.updates != totals.clock[0].updates:
        status.updates, status.known_classes = totals.clock[0].updates, 0
        for c in range(len(totals.classes)):
            status.known_classes += totals.classes[c].events > 0
        if rules.is_textbook:
            textbook.prepare(counts, rules.smoothing, rules.has_uniform_prior > 0)
        else:
            scoring.prepare(counts, model.fit, rules.has_uniform_prior > 0)
    if not rules.is_textbook and scoring.should_grow_cache(counts, count):
        scratch.scoring.cache_rows_needed[0] = 4 * len(model.cache.evidence) + scoring.cache_rows_for(counts, count)
        return SMALL_CACHE
    return DONE


@step
def _predict(model: ModelArrays, scratch: ScratchArrays, count: int, request: Request, at: int) -> bool:
    """Fill in the request's prediction at this place.

    Return whether the scratch now holds an explanation. That takes scoring again, with the leaders known.
    """
    rules, classes, trace = model.rules[0], model.totals.classes, scratch.scoring.trace
    prediction, ranked, known = request.predictions[at], request.ranked[at], model.cache.status[0].known_classes
    counts = Counts(scratch.layout, model.vocabulary, model.totals, model.cache)
    features, values = scratch.event.features[:count], scratch.event.values
    prediction.learned, trace.comparison[0].leader = model.totals.clock[0].learned, NOT_TRACING
    while True:
        if rules.is_textbook:
            textbook.score(counts, rules.smoothing, features, values, scratch.scoring)
        else:
            scoring.score(counts, model.fit, scratch.event, count, rules.has_uniform_prior > 0, scratch.scoring)
        if is_tracing(trace):
            return True
        if model.totals.clock[0].has_tags:
            decide_tags(scratch.scoring, classes, known, prediction, ranked, request.tags[at])
            tag_set, prediction.actual, prediction.actual_probability = prediction.actual, NO_CLASS, 0.0
            if tag_set != NO_CLASS:
                prediction.actual_probability = probability_of_set(
                    scratch.scoring, len(classes), model.tag_sets, tag_set
                )
            if not request.explain or prediction.winner == NO_CLASS:
                return False
            start_tracing(trace, request.tags[at, trace.comparison[0].tag], EVERY_EVENT, count)
        else:
            leader = decide(scratch.scoring, classes, rules, known, prediction, ranked)
            if not request.explain or prediction.reason not in (ANSWERED, LOW_CONFIDENCE):
                return False
            start_tracing(trace, leader, rival_of(leader, scratch.scoring.probabilities, classes), count)


@step
def _number_by_name(classes: Structs, request: Request, at: int) -> None:
    """Each tenant numbers its classes itself, so a batch's predictions have the numbers of their names."""
    prediction, ranked, tags = request.predictions[at], request.ranked[at], request.tags[at]
    prediction.winner, prediction.actual = _name_of(classes, prediction.winner), _name_of(classes, prediction.actual)
    for k in range(len(ranked)):
        ranked[k].label = _name_of(classes, ranked[k].label)
    for k in range(len(tags)):
        tags[k] = _name_of(classes, tags[k])


@step
def _name_of(classes: Structs, number: int) -> int:
    return NO_CLASS if number == NO_CLASS else int(classes[number].name)


@step
def _is_over_a_limit(model: ModelArrays) -> bool:
    usage = model.vocabulary.usage[0]
    is_over_budget = cost(model.vocabulary) > model.rules[0].vocabulary_budget
    return bool(is_over_budget or must_prune(model.sample) or max(usage.last_visit, usage.last_cache_id) > LAST_SERIAL)
