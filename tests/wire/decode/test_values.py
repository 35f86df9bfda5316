import json

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamnb.settings.events import RegistrySettings
from streamnb.wire.decode.json_text import MAX_DEPTH
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import decode
from tests.wire.making import make_records

SCRAPS = ["{}", '{"a":1}', '{"a":[', '{"a":"', '{"a":[{}', "{}]}", "]}", '"}', ",", "1", "\n", " ", "]", "["]


def alone(value):
    try:
        found = orjson.loads(value)
    except orjson.JSONDecodeError:
        return None
    return found if isinstance(found, dict) else None


def decoded(values):
    objects, problems, _ = decode(make_records(values), Registry(RegistrySettings()))
    return [None if row in problems else found for row, found in enumerate(objects)]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(SCRAPS), max_size=3).map("".join).map(str.encode), max_size=5))
@example([b'{"a":[{}', b"{}]}", b"{},1,{}"])  # as a plain list, these would be as many objects as values
@example([b'{"a":"', b'{"}', b"{},1,{}"])
def test_each_value_reads_as_it_would_alone_whatever_its_neighbours_hold(values):
    assert decoded(values) == list(map(alone, values))


@pytest.mark.parametrize(("depth", "is_read"), [(MAX_DEPTH, True), (MAX_DEPTH + 1, False)])
def test_nesting_is_refused_just_past_the_limit(depth, is_read):
    deep, plain = decoded([b'{"a":' * depth + b"1" + b"}" * depth, b"{}"])
    assert (deep is not None, plain) == (is_read, {})


@given(
    st.integers(-(10**45), 10**45) | st.sampled_from([2**64, -(2**63) - 1]),
    st.text("0123456789 x", max_size=45),
    st.sampled_from(['{"text":"%s","n":%d}', '{"text": "%s", "n": [ %d ]}', '{"text":"%s","n":[1,%d,2.5]}']),
)
def test_a_whole_number_is_exact_wherever_it_lies_in_the_value(number, text, shape):
    value = (shape % (text, number)).encode()
    for each in (value, b"\0\0\0\0\1" + value, json.dumps(value.decode()).encode()):
        assert repr(decoded([b"{}", each])[1]) == repr(json.loads(value))


@pytest.mark.parametrize(
    ("value", "event"),
    [
        (rb'{"a": NaN, "b": [Infinity, -Infinity], "c": "NaN"}', {"a": None, "b": [None, None], "c": "NaN"}),
        (rb'{"a": "\" NaN \\", "b": NaN}', {"a": '" NaN \\', "b": None}),
        (rb'{"a": "cut \ud83d", "b": "\uDE00 cut"}', {"a": "cut \ufffd", "b": "\ufffd cut"}),
        (rb'{"a": "\ud83d\ud83d\ude00 \\ud83d"}', {"a": "\ufffd😀 \\ud83d"}),
        (rb'{"id": 20270102130000000001, "\ud83d": NaN}', {"id": 20270102130000000001, "\ufffd": None}),
        (b'{"a": NaNa}', None),
        (b'{"a": "' + rb"\"" * 200_000, None),
    ],
    ids=range(7),
)
def test_nan_is_missing_and_half_an_emoji_spoils_nothing(value, event):
    framed, in_a_string = b"\0\0\0\0\1" + value, json.dumps(value.decode()).encode()
    assert decoded([value, b"{}", framed, in_a_string]) == [event, {}, event, event]
