import gzip
import random
import struct
import tracemalloc

import cramjam
import lz4.frame
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.errors import Cause, StreamNBError
from streamnb.kafka.batches import decode
from streamnb.kafka.batches.decode import decode_fetch
from tests.kafka.batches.building import CODECS, HEADER, batch, edited, marker, rows

BYTES = st.none() | st.binary(max_size=20) | st.integers(0, 300).map(lambda size: b"abc" * size)
RECORD = st.tuples(
    st.integers(1, 200), st.integers(0, 1 << 45), BYTES, BYTES, st.lists(st.tuples(st.text(), BYTES), max_size=3)
)
LOG = st.lists(
    st.tuples(st.sampled_from(list(CODECS)), st.lists(RECORD, min_size=1, max_size=5)), min_size=1, max_size=5
)


def values(fetched):
    return [row[3] for row in rows(fetched.records)]


@given(LOG, st.data())
@settings(derandomize=True, deadline=None, max_examples=80)
def test_records_come_back_as_written_from_any_offset(log, data):
    offset, written, fetched = 1 << 33, [], b""
    for codec, records in log:
        first, numbered = offset, []
        for gap, *rest in records:  # the gaps that compaction leaves
            numbered.append((offset + gap - 1, *rest))
            offset += gap
        fetched += batch(first, numbered, codec)
        written += numbered
    start = data.draw(st.integers(1 << 33, offset - 1))

    unpacked = decode_fetch("t", 0, start, fetched)

    assert rows(unpacked.records) == [record for record in written if record[0] >= start]
    assert (unpacked.next_offset, unpacked.unreadable) == (offset, [])


def test_a_fetch_cut_at_any_byte_gives_its_whole_batches():
    first, second = batch(0, [b"a", b"b"], epoch=3), batch(2, [b"c" * 200], "lz4", epoch=4)
    for cut in range(len(first + second) + 1):
        unpacked = decode_fetch("t", 0, 0, (first + second)[:cut])
        expected = (0, -1) if cut < len(first) else (2, 3) if cut < len(first + second) else (3, 4)
        assert (unpacked.next_offset, unpacked.leader_epoch) == expected
        assert len(unpacked.records) == unpacked.next_offset


def test_aborted_records_and_markers_move_the_position_and_nothing_else():
    fetched = [
        batch(0, [b"kept 1"], producer=7),
        batch(1, [b"dropped"], producer=8),
        marker(2, 7, commit=True),
        batch(3, [b"dropped" * 50], "gzip", producer=7),
        batch(4, [b"plain"]),
        marker(5, 8, commit=False),
        batch(6, [b"kept 2"], producer=8),
        batch(7, [b"dropped"], producer=7),
        marker(8, 7, commit=False),
        marker(9, 8, commit=True),
    ]
    unpacked = decode_fetch("t", 0, 0, b"".join(fetched), aborted=[(3, 7), (1, 8)])
    assert (values(unpacked), unpacked.next_offset) == ([b"kept 1", b"plain", b"kept 2"], 10)
    unpacked = decode_fetch("t", 0, 7, b"".join(fetched[7:]), aborted=[(3, 7)])
    assert (values(unpacked), unpacked.next_offset) == ([], 10)


def test_a_batch_that_compaction_emptied_or_shortened_is_passed_whole():
    emptied = edited(batch(0, [b"a" * 99] * 3, "gzip"), body=b"", count=0)
    unpacked = decode_fetch("t", 0, 0, emptied + edited(batch(3, [b"kept"]), last_delta=9))
    assert (values(unpacked), unpacked.next_offset, unpacked.unreadable) == ([b"kept"], 13, [])


def test_the_brokers_time_stands_for_every_record_when_the_topic_keeps_it():
    stamped = edited(batch(0, [(0, 5, None, b"a", []), (1, 900, None, b"b", [])]), attributes=8)
    assert decode_fetch("t", 0, 0, stamped).records.timestamps.tolist() == [900, 900]


def test_a_flipped_bit_anywhere_under_a_crc_stops_the_reader():
    batches = [batch(0, [b"a"]), batch(1, [b"b" * 80], "zstd"), batch(2, [b"c"])]
    for number, original in enumerate(batches):
        for at in range(17, len(original)):
            damaged = original[:at] + bytes([original[at] ^ 1 << at % 8]) + original[at + 1 :]
            with pytest.raises(StreamNBError, match=r"t\[4\] holds a damaged batch"):
                decode_fetch("t", 4, 0, b"".join([*batches[:number], damaged, *batches[number + 1 :]]))


@pytest.mark.parametrize("length", [-12, -1, 0, 48])
def test_a_batch_shorter_than_its_header_is_damaged(length):
    with pytest.raises(StreamNBError, match="damaged"):
        decode_fetch("t", 0, 0, bytes(8) + struct.pack(">i", length) + batch(0, [b"a"])[12:])


def test_the_format_before_kafka_0_11_is_named():
    old = batch(0, [b"a"])
    with pytest.raises(StreamNBError, match=r"Kafka 0\.10 or older"):
        decode_fetch("t", 0, 0, old[:16] + b"\1" + old[17:])


@pytest.mark.parametrize("codec", CODECS)
def test_garbage_under_a_sound_crc_never_reaches_outside_its_batch(codec):
    chance, refused = random.Random(codec), 0
    sound = batch(1, [(n, 9, b"key", b"value" * 30, [("name", b"x")]) for n in (1, 2)], codec)
    for _ in range(300):
        body = bytearray(sound[HEADER:])
        for _ in range(chance.randint(1, 3)):
            body[chance.randrange(len(body))] = chance.choice([0, 1, 127, 128, 255, chance.randrange(256)])
        body = body[: chance.choice([len(body), chance.randrange(len(body))])]
        count = chance.choice([2, 2, 2, 1, 3, -1, 2**31 - 1])
        fetched = batch(0, [b"before"]) + edited(sound, body=bytes(body), count=count) + batch(3, [b"after"])

        first = decode_fetch("t", 0, 0, fetched)
        rest = decode_fetch("t", 0, first.next_offset, fetched)

        found = values(first) + values(rest)
        assert (found[0], found[-1]) == (b"before", b"after")
        assert len(found) == (2 if first.unreadable else 2 + count)
        refused += bool(first.unreadable)
    assert refused > 100


def test_a_codec_from_the_future_makes_dead_letters():
    unpacked = decode_fetch("t", 0, 6, edited(batch(5, [b"a", b"b", b"c"]), attributes=7))
    ((records, problem),) = unpacked.unreadable
    assert (records.offsets.tolist(), problem.cause, unpacked.next_offset) == ([6, 7], Cause.MALFORMED, 8)


def test_snappy_is_read_without_javas_framing_too():
    plain = batch(0, [b"a" * 100])
    raw = edited(plain, attributes=2, body=bytes(cramjam.snappy.compress_raw(plain[HEADER:])))
    assert values(decode_fetch("t", 0, 0, raw)) == [b"a" * 100]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_that_decompresses_past_the_limit_is_refused_in_bounded_memory(codec, monkeypatch):
    monkeypatch.setattr(decode, "MAX_BATCH_BYTES", 1 << 20)
    compress = {"gzip": gzip, "lz4": lz4.frame, "zstd": zstandard}.get(codec)
    zeros = bytes(40 << 20)
    body = compress.compress(zeros) if compress else bytes(cramjam.snappy.compress_raw(zeros))
    fetched = batch(0, [b"before"]) + edited(batch(1, [b"a", b"b"]), attributes=CODECS[codec], body=body)
    decode_fetch("t", 0, 0, batch(0, [b"a" * 99], codec))

    tracemalloc.start()
    unpacked = decode_fetch("t", 0, 0, fetched)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    ((records, problem),) = unpacked.unreadable
    assert (values(unpacked), records.offsets.tolist(), problem.cause) == ([b"before"], [1, 2], Cause.PAST_LIMIT)
    assert peak < 10 << 20


def test_a_fetch_that_decompresses_to_a_lot_is_taken_in_parts(monkeypatch):
    monkeypatch.setattr(decode, "ENOUGH_BYTES", 2500)
    fetched = b"".join(batch(n, [bytes([n]) * 1000], "zstd") for n in range(5))
    first = decode_fetch("t", 0, 0, fetched)
    second = decode_fetch("t", 0, first.next_offset, fetched)
    assert (first.records.offsets.tolist(), second.records.offsets.tolist()) == ([0, 1, 2], [3, 4])


def test_only_a_marker_may_come_without_a_crc_and_only_from_a_server_that_gives_it_none():
    def without_crc(whole):
        return whole[:17] + bytes(4) + whole[21:]

    committed = batch(0, [b"a"], producer=1) + without_crc(marker(1, 1, commit=True))
    assert decode_fetch("t", 0, 0, committed, check_markers=False).next_offset == 2
    with pytest.raises(StreamNBError, match="damaged"):
        decode_fetch("t", 0, 0, committed)
    with pytest.raises(StreamNBError, match="damaged"):
        decode_fetch("t", 0, 0, without_crc(batch(0, [b"a"])), check_markers=False)
