"""Which of an event's labels stands, and what it weighs, follow from the labelled records alone."""

import time
from copy import deepcopy
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from streamnb.engine import ANSWER, ANSWER_MIXED, LEARN, LEARN_MIXED
from streamnb.model.model import Model
from tests.wire.decode.test_events import DAY, DEBEZIUM, MAY, change, inserts
from tests.wire.making import FIELDS, LABELLED, knowledge, make_engine, make_records, trained

TIMED = FIELDS + '[event]\ntime = "at"\n'
DECAYING = FIELDS + '[model]\nhalf_life = "1d"'
FUTURE = round(time.time()) + 900 * DAY


def record(label, written, at=None, partition=0, offset=0, id="m", key=None):
    one = make_records([{"id": id, "text": "hi", "label": label, "at": at}], [key], timestamps=[written * 1000])
    return replace(one, partition=partition, offsets=np.array([offset]))


def fed(engine, *records):
    for each in records:
        engine.process(each, LEARN_MIXED)
    return engine


def classes(*records, settings=TIMED):
    return fed(make_engine(settings), *records).model.summary().classes


def weights(engine):
    state = engine.model.state()
    names = [next(iter(spellings)) for spellings in state.meta["spellings"]]
    return dict(zip(names, state.arrays["classes.weight"] * state.meta["clock"]["scale"], strict=True))


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (record("old", MAY + 9, at=MAY + 1, offset=9), record("new", MAY + 5, at=MAY + 2, offset=5)),
        (record("old", MAY + 1, at=MAY, offset=9), record("new", MAY + 2, at=MAY, offset=5)),
        (record("old", MAY, offset=0), record("new", MAY, offset=1)),
        (record("old", FUTURE, offset=0), record("new", MAY, offset=1)),
        (record("old", MAY + 1, at="unreadable"), record("new", MAY + 2)),
    ],
    ids=["event time", "record timestamp", "offset", "from the future", "no time"],
)
def test_the_newer_label_stands_whichever_is_read_first(older, newer):
    assert classes(older, newer) == classes(newer, older) == {"new": 1}


def test_labels_of_one_age_in_two_partitions_end_alike_in_any_order():
    tied = [record(label, MAY, partition=number) for number, label in enumerate("abc")]
    assert len({str(classes(*order)) for order in permutations(tied)}) == 1


def test_a_records_key_does_not_make_two_events_one():
    assert classes(*(record("a", MAY, offset=offset, id=None, key=b"user") for offset in range(2))) == {"a": 2}


def test_a_label_from_the_future_takes_the_time_of_the_label_before_it_in_its_partition():
    own = [record("a", MAY, id=1), record("b", FUTURE, id=2)]
    other = record("c", MAY + 2 * DAY, partition=1, id=3)
    unlabelled = record(None, MAY + 9 * DAY)
    expected = pytest.approx({"a": 0.25, "b": 0.25, "c": 1})
    for order in ([*own, other], [other, *own], [own[0], unlabelled, other, own[1]]):
        assert weights(fed(make_engine(DECAYING), *order)) == expected

    latest_times = {}
    answering = fed(make_engine(DECAYING, latest_times=latest_times), own[0], other)
    answering.process(unlabelled, ANSWER)
    answering.process(record("a", MAY + 9 * DAY), ANSWER_MIXED)
    restarted = make_engine(DECAYING, answering.model, deepcopy(latest_times))
    assert weights(fed(restarted, own[1])) == expected


def test_a_label_from_the_future_with_none_before_it_is_a_dead_letter():
    [problem] = make_engine(DECAYING).process(record("a", FUTURE), LEARN).problems.values()
    assert "future" in str(problem)


def test_a_clock_that_runs_an_hour_ahead_gives_the_same_weights_whenever_its_labels_are_read(monkeypatch):
    now = round(time.time())
    records = record("a", now - DAY, id=1), record("b", now + 3600, id=2)
    at_once = weights(fed(make_engine(DECAYING), *records))
    monkeypatch.setattr(time, "time", lambda: now + 7 * DAY)
    assert weights(fed(make_engine(DECAYING), *records)) == at_once


def test_a_correction_in_a_file_needs_no_time_if_it_has_an_id():
    settings, rows = (
        TIMED + '[model]\nhalf_life = "1d"',
        [row | {"at": MAY + k * DAY} for k, row in enumerate(LABELLED)],
    )
    corrected = trained([rows[0] | {"label": "ham"}, *rows[1:], LABELLED[0] | {"previous_label": "ham"}], settings)
    assert knowledge(corrected) == knowledge(trained(rows, settings))


@pytest.mark.parametrize("half_life", ["", "half_life = 100", 'half_life = "1d"'])
def test_a_debezium_stream_that_is_delivered_twice_counts_each_row_once(half_life):
    first, last = LABELLED[0] | {"text": "first draft", "label": "ham"}, LABELLED[0]
    values = [*inserts([first, *LABELLED[1:]]), change(first, last), *(change(None, row, "r") for row in LABELLED)] * 2
    engine = make_engine(f"{DEBEZIUM}[model]\n{half_life}")
    done = engine.process(make_records(values, timestamps=[MAY * 1000] * len(values)), LEARN)
    assert done.problems == {}
    assert (engine.model.summary().classes, engine.model.features) == ({"ham": 2, "spam": 2}, trained().model.features)


@pytest.mark.parametrize("times", [[1, 2, 3], [3, 1, 1]], ids=["rising", "set back"])
def test_a_row_follows_its_updates_whichever_way_its_time_goes(times):
    states = [LABELLED[0] | {"label": label, "at": MAY + at} for label, at in zip("abc", times, strict=True)]
    engine = trained([*inserts(states[:1]), *map(change, states, states[1:])], DEBEZIUM + 'time = "at"')
    assert engine.model.summary().classes == {"c": 1}


def test_an_update_of_the_id_retracts_the_row_under_its_old_one():
    engine = trained([*inserts(LABELLED), change(LABELLED[0], LABELLED[0] | {"id": "9"})], DEBEZIUM)
    assert knowledge(engine) == knowledge(trained())


@pytest.mark.parametrize("half_life", ["half_life = 3", 'half_life = "1d"'])
def test_an_update_of_a_column_that_the_model_does_not_read_leaves_the_row_as_old_as_it_was(half_life):
    def after(last):
        engine, stamps = make_engine(f"{DEBEZIUM}[model]\n{half_life}"), [(MAY + day * DAY) * 1000 for day in range(4)]
        engine.process(make_records([*inserts(LABELLED), last], timestamps=[*stamps, stamps[-1]]), LEARN)
        return weights(engine)

    assert after(change(LABELLED[0], LABELLED[0] | {"views": 2})) == pytest.approx(after(None))


def test_an_update_that_fills_in_a_new_field_is_counted_by_it():
    wider = make_engine(FIELDS + 'country = "category"\n[event]\nroot = "after"')
    wider.model = Model.restore(trained().model.state(), wider.model.fields, wider.model.spec)
    filled = [row | {"country": row["label"]} for row in LABELLED]
    wider.process(make_records(list(map(change, LABELLED, filled))), LEARN)
    assert wider.model.learned == 4
    assert wider.model.features == trained().model.features + 2


def test_an_event_can_be_retracted_with_its_own_time_after_a_correction_that_had_none():
    retraction = [{"id": "m", "text": "hi", "previous_label": "b", "at": MAY}]
    last = make_records(retraction, timestamps=[(MAY + 3) * 1000])
    assert classes(record("a", MAY + 1, at=MAY), record("b", MAY + 2), last) == {}
