import time
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamnb import BadEvent, BadEvents, Classifier
from tests.model.made_up import MIXED, TEXT, counts, messages, trained

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas with its own gaps": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas with another index": lambda rows: pd.DataFrame(rows, index=range(len(rows), 0, -1)),
    "polars": pl.DataFrame,
}


def with_gaps(events):
    return [event | dict.fromkeys(("id", "colour", "amount")[n % 5 :][:1]) for n, event in enumerate(events)]


@pytest.mark.parametrize("kind", FRAMES)
def test_a_data_frame_is_learned_and_answered_as_its_rows_are(kind):
    rows = with_gaps(messages(1500))
    frame, expected = FRAMES[kind](rows), trained(MIXED, rows)
    assert counts(trained(MIXED, frame)) == counts(expected)
    assert list(expected.predict_many(frame)) == list(expected.predict_many(rows))
    for labels in (frame["label"], frame[["label"]]):
        classifier = Classifier(MIXED)
        classifier.learn_many(frame[["id", *MIXED]], labels)
        assert counts(classifier) == counts(expected)


def test_a_frames_numbered_and_nested_columns_are_fields():
    assert trained({"0": "number"}, pd.DataFrame({0: [1.5], "label": ["a"]})).learned == 1
    assert trained({"order.total": "number"}, pl.DataFrame([{"order": {"total": 3}, "label": "a"}])).learned == 1


def test_a_frame_that_cannot_be_read_says_what_to_pass():
    frame = pl.DataFrame(messages(3))
    with pytest.raises(TypeError, match="collect"):
        Classifier(TEXT).learn_many(frame.lazy())
    with pytest.raises(TypeError, match="one column"):
        Classifier(TEXT).learn_many(frame, frame)


@pytest.mark.parametrize("gap", [pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.timedelta64("NaT", "s")], ids=repr)
def test_a_gap_of_any_kind_is_missing_in_any_place(gap):
    fields = MIXED | {"vector": "vector"}
    event = {"id": gap, "text": "hi", "colour": ["red", gap], "amount": gap, "vector": gap, "previous_label": gap}
    classifier = Classifier(fields)
    with pytest.raises(BadEvents) as refusal:
        classifier.learn_many([event | {"label": label} for label in ("a", gap, "a")], times=[gap] * 3)
    assert {row: problem.cause for row, problem in refusal.value.problems.items()} == {1: "no_label"}
    assert counts(classifier) == counts(trained(fields, [{"text": "hi", "colour": ["red"], "label": "a"}] * 2))


@pytest.fixture
def _in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("_in_tokyo")
@pytest.mark.parametrize(
    "times",
    [
        [datetime(2024, 1, 1)],
        [datetime(2024, 1, 1, 9, tzinfo=timezone(timedelta(hours=9)))],
        [date(2024, 1, 1)],
        ["1 Jan 2024"],
        np.array(["2024-01-01"], "datetime64[ns]"),
        np.array([1704067200]),
        pd.Series(pd.to_datetime(["2024-01-01"])),
        pd.Series([pd.Timestamp("2024-01-01 09:00+09:00")]),
        pl.Series([datetime(2024, 1, 1)]),
    ],
)
def test_a_time_with_no_zone_is_utc_in_every_form(times):
    classifier = Classifier(TEXT, half_life="1d")
    classifier.learn_many([{"text": "x"}], ["old"], times=times)
    classifier.learn({"text": "x"}, "new", time=datetime(2024, 1, 2, tzinfo=UTC))
    assert counts(classifier)["weight", "old"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (pd.NaT, "missing"),
        (None, "missing"),
        ("soon", "not a time"),
        (10**400, "not a time"),
        ("1/2/2024", "the month"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_one_bad_time_spoils_one_event(bad, words):
    classifier, times = Classifier(TEXT, half_life="30d"), ["2024-01-01"] * 3000
    times[2000] = bad
    with pytest.raises(BadEvents, match=words) as refusal:
        classifier.learn_many([{"text": "hello"}] * 3000, ["x"] * 3000, times=times)
    assert (list(refusal.value.problems), classifier.learned) == ([2000], 2999)


def test_a_correction_with_a_bad_time_takes_nothing_back():
    classifier = trained(TEXT, [{"text": "hello", "label": "x"}])
    with pytest.raises(BadEvent, match="not a time"):
        classifier.learn({"text": "hello"}, "y", previous_label="x", time="soon")
    assert classifier.summary().classes == {"x": 1}
