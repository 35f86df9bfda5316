"""The benchmarks' own arithmetic and checks. Nothing here is timed."""

import tomllib
from dataclasses import replace

import numpy as np
import orjson
import pytest

from benchmarks.broker.meter import Reading, pace
from benchmarks.broker.topics import check_once_each
from benchmarks.memory import flood
from benchmarks.peers.features import character_ngrams, text_tokens
from benchmarks.report import Table, at_least, at_most
from benchmarks.scores import score
from benchmarks.synthetic import texts


@pytest.fixture
def stream():
    return texts("small", events=50, classes=3, words=6, vocabulary=200)


def test_a_slow_start_is_left_out_of_the_cost_of_an_event():
    readings = [Reading(100, 9, 20, 5), Reading(200, 15, 30, 9), Reading(400, 16, 31, 7), Reading(900, 17, 33, 7)]
    warm = pace(readings)
    assert (warm.events, warm.cpu_per_event, warm.events_per_second, warm.peak_memory) == (900, 1 / 500, 250, 9)


@pytest.mark.parametrize("keys", [[1, 2], [1, 2, 3, 3], [1, 2, 2], [0, 1, 2, 3]])
def test_the_audit_finds_a_prediction_that_is_lost_doubled_or_uncalled_for(keys):
    committed = [2, 1, 1]  # events 0 to 3, of which 0 has a label
    check_once_each(np.array([3, 1, 2]), committed, label_every=10)
    with pytest.raises(RuntimeError, match="3 events got"):
        check_once_each(np.array(keys), committed, label_every=10)


def test_traffic_repeats_only_held_back_events_under_distinct_ids(stream):
    events = [orjson.loads(line) for line in stream.traffic(100, label_every=10)]
    assert [event["id"] for event in events] == [str(number) for number in range(100)]
    assert [number for number, event in enumerate(events) if "label" in event] == list(range(0, 100, 10))
    assert {event["text"] for event in events} == {event["text"] for event in stream.held_back}


def test_ten_dialects_have_ten_times_the_words(stream):
    usual, wide = ({word for e in s.events for word in e["text"].split()} for s in (stream, stream.in_dialects(10)))
    assert len(wide) == pytest.approx(10 * len(usual), rel=0.05)


@pytest.mark.parametrize("repeats", [1, 7])
def test_a_flood_holds_as_many_distinct_tokens_as_it_says(repeats):
    events = list(flood([{"text": "hello"}] * 3, repeats, 1000))
    assert len(events) == 3 * repeats
    assert len({word for event in events for word in event["text"].split()} - {"hello"}) == 1000


def test_a_table_marks_each_missed_target_and_each_contender_left_out():
    table = Table("Title", "Method.")
    table.add({"Row": "a", "Speed": at_least(4.99, 5)})
    table.add({"Row": "b", "Speed": at_least(5, 5), "Wait": at_most(51, 50, " ms")})
    assert str(table).splitlines()[-2:] == [
        "| a | **4.99x (missed: at least 5x)** | - |",
        "| b | 5.00x (at least 5x) | **51.00 ms (missed: at most 50 ms)** |",
    ]


def test_a_peer_reads_words_pairs_and_stems():
    words, pairs = ["refund", "250", "!"], ["<start>_refund", "refund_250", "250_!", "!_<end>"]
    assert text_tokens("Refund 250!") == [*words, *pairs, "stem_refu", "digits_3", "stem_!"]
    assert "triple_送餐慢" in text_tokens("送餐慢")
    assert character_ngrams("a card") == ["ngram_<car", "ngram_card", "ngram_ard>"]


def test_an_abstention_counts_as_a_miss_at_the_floor():
    quality = score(np.array([[0.0, 0.0], [0.0, 1.0]]), [{"label": "a"}, {"label": "b"}], ["a", "b"])
    assert quality == pytest.approx((0.5, -np.log(1e-6) / 2, 0))


def test_a_field_with_options_is_written_as_toml(stream):
    fields = {"text": {"kind": "text", "embed": "a/b"}}
    assert tomllib.loads(replace(stream, fields=fields).settings())["fields"] == fields
