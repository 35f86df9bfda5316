from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.engine import LEARN
from streamnb.wire.decode.dates import AmbiguousDate, AmbiguousZone, NotATime, OtherDateOrder
from streamnb.wire.decode.times import all_seconds, seconds
from tests.wire.making import FIELDS, make_engine, make_records

MARCH = datetime(2024, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        *("1 Mar 2024", "March 1st, 2024", "01-MAR-24", "01/Mar/24 12:00 AM", "2024.03.01", "2024-3-1 0:00"),
        "Fri, 01 Mar 2024 01:00:00 +0100",
        "Fri Mar 01 00:00:00 UTC 2024",
        "Fri Mar 01 2024 01:00:00 GMT+0100 (Central European Standard Time)",
        "2024-02-29 19:00:00 -0500 EST",
    ],
)
def test_a_date_that_has_one_reading_is_read_in_any_order(text):
    assert [seconds(text, order) for order in (None, "dmy", "mdy")] == [MARCH] * 3


def test_the_setting_orders_a_day_and_a_month_and_no_date_overrules_it():
    assert seconds("01/03/2024", "dmy") == seconds("3/1/24 12:00 am", "mdy") == seconds("1.3.2024", "dmy") == MARCH
    assert seconds("13/03/2024") == seconds("03/13/2024") == seconds("2024-03-13")
    with pytest.raises(OtherDateOrder):
        seconds("03/13/2024", "dmy")


@pytest.mark.parametrize(
    ("text", "error"),
    [("01/03/2024", AmbiguousDate), ("10:15 1.3.24", AmbiguousDate), ("1 Mar 2024 10:00 CST", AmbiguousZone)]
    + [(text, NotATime) for text in ("March 2024", "1 Mar", "10:15", "Friday", "1.2.3", "31 Feb 2024", "31/31/2024")],
)
def test_nothing_is_guessed(text, error):
    with pytest.raises(NotATime) as raised:
        seconds(text)
    assert raised.type is error


def test_a_year_of_two_digits_does_not_depend_on_the_clock():
    assert [seconds("1 Mar 69"), seconds("1 Mar 68")] == [seconds("1969-03-01"), seconds("2068-03-01")]


PIECES = ["1", "13", "2024", "0001", "9999", "Mar", "Fri", "PM", "T", "Z", "UTC", "+9900", "1e9", "nan", "²", "\0"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*PIECES, *" /-.:,+()"]), max_size=12).map("".join))
def test_any_text_is_one_time_or_none(text):
    assert all_seconds([text]).shape == (1,)


def test_an_events_ambiguous_date_is_refused_with_its_cause_until_the_order_is_set():
    toml = FIELDS + '[model]\nhalf_life = "30d"\n[event]\ntime = "at"\n'
    records = make_records([{"text": "hello", "label": "ham", "at": "01/03/2024"}])
    [problem] = make_engine(toml).process(records, LEARN).problems.values()
    assert "the day or the month" in problem.problem
    assert "date_order" in problem.remedy
    assert make_engine(toml + 'date_order = "dmy"\n').process(records, LEARN).learned == 1
