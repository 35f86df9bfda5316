import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamnb.settings.events import RegistrySettings
from streamnb.wire.registry import Registry
from streamnb.wire.values import MAX_DEPTH, decode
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
