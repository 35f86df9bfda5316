"""Which binary keys are in Confluent's framing, and which only start like it."""

import random
import uuid

import pytest

from streamnb.join.decode import JoinDecoder
from tests.join.test_decode import MAX_BYTES, NOW, settings_of
from tests.wire.decode.loopback_registry import frame, framed, record, serving
from tests.wire.making import FIELDS, make_engine, make_records, predict

KEY, VALUE = record("Key", number="long"), record("Value", text="string")
JSON, AVRO = {"text": "a"}, framed(2, VALUE, {"text": "a"})


@pytest.fixture
def registry():
    with serving() as registry:
        registry.register("key", {"schema": KEY})
        registry.register("value", {"schema": VALUE})
        yield registry


def ids_of(registry, keys, value=JSON, place="id"):
    engine = make_engine(f'{FIELDS}[registry]\nurl = "{registry.url}"\n[event]\nid = "{place}"')
    return [answer["id"] for answer in predict(engine, [value] * len(keys), keys=keys)]


@pytest.mark.parametrize("place", ["id", "@key"])
def test_longs_uuids_and_hashes_need_no_registry(registry, place):
    rng, registry.outage = random.Random(0), (503, {})
    longs = [rng.getrandbits(bits).to_bytes(8) for bits in range(1, 57)]
    uuids = [uuid.UUID(int=rng.getrandbits(bits), version=4).bytes for bits in range(80, 121)]
    hashes = [b"\0" + bytes([second]) + rng.randbytes(18) for second in range(1, 256)]
    keys = [*longs, *uuids, *hashes]
    assert ids_of(registry, keys, place=place) == [key.hex() for key in keys]
    assert registry.requests == []


def test_an_avro_key_of_any_length_is_read_beside_an_avro_value(registry):
    numbers = [2**bits for bits in range(63)]
    keys = [framed(1, KEY, {"number": number}) for number in numbers]
    assert ids_of(registry, keys, AVRO) == [{"number": number} for number in numbers]


def test_a_key_is_read_alike_whether_or_not_its_schema_has_been_seen(registry):
    short, as_long_as_a_long = (framed(1, KEY, {"number": number}) for number in (7, 10_000))
    assert ids_of(registry, [short, as_long_as_a_long])[1:] == ids_of(registry, [as_long_as_a_long])


def test_naming_a_field_of_the_key_has_every_framed_key_read(registry):
    registry.interfere = lambda path: (200, {"schema": KEY}) if "/2000000000?" in path else None
    keys = [framed(schema_id, KEY, {"number": 10_000}) for schema_id in (1, 2_000_000_000)]
    assert ids_of(registry, keys, place="@key.number") == [10_000, 10_000]


def test_a_key_that_no_schema_reads_is_written_in_hexadecimal(registry):
    keys = [frame(1) + b"\2\2", frame(99) + b"\2", frame(99) + b"\4"]
    assert ids_of(registry, keys) == [key.hex() for key in keys]
    assert registry.requests.count("/schemas/ids/99?subject=events-key") == 1


def test_the_join_matches_one_key_beside_an_avro_event_and_a_json_verdict(registry):
    decoder = JoinDecoder(settings_of(more=f'[registry]\nurl = "{registry.url}"'))
    beside = {"keys": [framed(1, KEY, {"number": 10_000})], "timestamps": [NOW]}
    events = decoder.events(make_records([AVRO], **beside), NOW, MAX_BYTES, mixed=False)
    feedback = decoder.feedback(make_records([{"label": "ham"}], **beside), NOW, MAX_BYTES)
    assert events.ids == feedback.ids == [b'{"number":10000}']
