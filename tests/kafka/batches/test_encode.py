from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.kafka.batches.decode import decode_fetch
from streamnb.kafka.batches.encode import OVERHEAD, encode_batches, sizes, with_copied_headers
from tests.kafka.batches.building import HEADER, batch, edited, rows

BYTES = st.none() | st.binary(max_size=20) | st.integers(0, 300).map(bytes)
RECORD = st.tuples(st.integers(0, 1 << 45), BYTES, BYTES, st.lists(st.tuples(st.text(max_size=5), BYTES), max_size=3))


def records_of(written):
    return decode_fetch("t", 0, 0, batch(0, [(number, *record) for number, record in enumerate(written)])).records


@given(st.lists(RECORD, min_size=1, max_size=80), st.integers(200, 20_000))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_batches_hold_the_same_bytes_as_the_clients_own_and_fit_the_limit(written, limit):
    records, done = records_of(written), 0
    for encoded in encode_batches(records, limit):
        part = written[done : done + encoded.records]
        assert encoded.buffer[HEADER:] == batch(0, [(number, *record) for number, record in enumerate(part)])[HEADER:]
        assert (encoded.first_time, encoded.max_time) == (part[0][0], max(record[0] for record in part))
        assert len(encoded.buffer) <= limit or (encoded.records == 1 and sizes(records)[done] + OVERHEAD > limit)
        done += encoded.records
    assert done == len(written)


def test_only_trace_headers_are_kept():
    trace = [("traceparent", b"00-4bf9-01"), ("X-B3-TraceId", b"80f1"), ("tracestate", None), ("b3", b"")]
    others = [("content-type", b"avro"), ("", b"x"), ("trace", b"x"), ("x-b3", b"x")]
    many = [("baggage", b"k=v")] + [("other", b"")] * 200
    headers = [[others[0], *trace, *others], others, [], many, many[:1] * 100]

    kept = with_copied_headers(records_of([(0, None, b"v", each) for each in headers]))

    assert [row[4] for row in rows(kept)] == [trace, [], [], many[:1], many[:1] * 100]


def test_a_header_name_that_is_not_text_is_dropped():
    sound = batch(0, [(0, 0, None, b"v", [("x-b3-??", b"1")])])
    odd = decode_fetch("t", 0, 0, edited(sound, body=sound[HEADER:].replace(b"??", b"\xff\xfe"))).records
    assert odd.headers[0] is not None
    assert with_copied_headers(odd).headers[0] is None


def test_a_named_header_is_kept_only_under_its_exact_name():
    wanted = [("reply to", b"a"), ("größe", None), ("traceparent", b"t")]
    others = [(name, b"x") for name in ("reply", "reply to all", "Reply to", "")]
    records = records_of([(0, None, b"v", [*others, *wanted]), (0, None, b"v", wanted), (0, None, b"v", others)])
    kept = with_copied_headers(records, ["größe", "reply to"]).headers
    assert [kept[0], kept[2]] == [records.headers[1], None]
