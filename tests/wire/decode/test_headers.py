from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.records import Column
from streamnb.wire.decode.headers import header
from tests.wire.making import packed_headers

PAIRS = st.lists(st.tuples(st.sampled_from(["id", "idx", "", "é"]), st.none() | st.binary(max_size=200)), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.none() | PAIRS, max_size=5))
def test_the_last_header_of_a_name_is_found(records):
    found = header(Column.of([packed_headers(pairs) for pairs in records]), "id")
    assert [found[row] for row in range(len(records))] == [dict(pairs or []).get("id") for pairs in records]


def test_headers_cut_short_are_never_read_past_their_end():
    whole = packed_headers([("other", b"x"), ("id", b"v" * 100)])
    found = header(Column.of([whole[:size] for size in range(len(whole))]), "id")
    assert found.starts.tolist() == [-1] * len(whole)
