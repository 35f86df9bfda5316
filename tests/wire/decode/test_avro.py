"""The Avro reader agrees with fastavro on sound records, keeps decimals exact, and trusts no record's bytes."""

import base64
import io
import json
import math
from contextlib import suppress
from datetime import UTC
from decimal import Decimal

import fastavro
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.engine import LEARN
from streamnb.errors import Cause, Problem
from streamnb.join.decode import JoinDecoder
from streamnb.settings.events import RegistrySettings
from streamnb.values import spell
from streamnb.wire.decode import avro
from streamnb.wire.decode.registry import Registry
from tests.join.test_decode import MAX_BYTES, NOW, settings_of
from tests.wire.decode.loopback_registry import frame, framed, record, serving
from tests.wire.making import make_engine, make_records, predict, varint


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def decimal(scale):
    return logical("bytes", "decimal", precision=60, scale=scale)


def array(items):
    return {"type": "array", "items": items}


def written(schema, value):
    return framed(1, schema, value)[5:]


LONGS = st.integers(-(2**63), 2**63 - 1)
KINDS = {
    "nothing": ("null", st.none()),
    "flag": ("boolean", st.booleans()),
    "small": ("int", st.integers(-(2**31), 2**31 - 1)),
    "large": ("long", LONGS),
    "single": ("float", st.floats(width=32)),
    "double": ({"type": "double"}, st.floats()),
    "blob": ("bytes", st.binary()),
    "text": (logical("string", "unheard-of"), st.text()),
    "pair": ({"type": "fixed", "name": "Pair", "size": 2}, st.binary(min_size=2, max_size=2)),
    "suit": ({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}, st.sampled_from("AB")),
    "suits": (array("Suit"), st.lists(st.sampled_from("AB"))),
    "counts": ({"type": "map", "values": ["null", "long"]}, st.dictionaries(st.text(), st.none() | LONGS)),
    "day": (logical("int", "date"), st.dates()),
    "clock": (logical("long", "time-micros"), st.times()),
    "moment": (logical("long", "timestamp-millis"), st.datetimes(timezones=st.just(UTC))),
    "local": (logical("long", "local-timestamp-micros"), st.datetimes()),
    "uuid": (logical("string", "uuid"), st.uuids()),
}
EVERYTHING = record("Everything", **{name: kind for name, (kind, _) in KINDS.items()}, next=["null", "Everything"])
FLAT = st.fixed_dictionaries({name: values for name, (_, values) in KINDS.items()})
SOUND = st.builds(lambda outer, inner: outer | {"next": inner}, FLAT, st.none() | FLAT)
CHAIN = record("Link", next=["null", "Link"])


def by_fastavro(schema, payload):
    def as_text(value):
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value.isoformat()

    value = fastavro.schemaless_reader(io.BytesIO(payload), json.loads(schema))
    return orjson.loads(orjson.dumps(value, default=as_text, option=orjson.OPT_PASSTHROUGH_DATETIME))


@pytest.fixture
def registry():
    with serving() as registry:
        yield registry


@given(SOUND)
def test_every_type_reads_as_fastavro_reads_it(value):
    payload = written(EVERYTHING, value)
    assert avro.reader([EVERYTHING])(payload) == by_fastavro(EVERYTHING, payload)


@settings(max_examples=200)
@given(SOUND, st.integers(0, 200), st.binary(max_size=12))
def test_a_damaged_record_is_read_as_json_values_or_refused(value, at, damage):
    payload = written(EVERYTHING, value)
    with suppress(ValueError):
        read = avro.reader([EVERYTHING])(payload[:at] + damage + payload[at + len(damage) :])
        assert orjson.loads(orjson.dumps(read)) == read


def test_an_array_may_come_in_several_blocks_that_state_their_size():
    payload = b"".join(map(varint, [-2, 2, 7, 8, 1, 9, 0]))
    assert avro.reader([json.dumps(array("long"))])(payload) == [7, 8, 9]


ODD = {
    "never": (logical("long", "timestamp-millis"), varint(2**63 - 1), 2**63 - 1),
    "before year one": (logical("long", "local-timestamp-micros"), varint(-(2**63)), -(2**63)),
    "infinite date": (logical("int", "date"), varint(2**31 - 1), 2**31 - 1),
    "end of the day": (logical("int", "time-millis"), varint(86_400_000), 86_400_000),
    "empty uuid": (logical("string", "uuid"), varint(0), ""),
    "other id": (logical("string", "uuid"), varint(3) + b"A-1", "A-1"),
    "short uuid": (logical("fixed", "uuid", size=1) | {"name": "Id"}, b"\xff", "/w=="),
    "long duration": (logical("fixed", "duration", size=12) | {"name": "Span"}, b"\xff" * 12, "/" * 16),
    "decimal with no precision": (logical("bytes", "decimal", scale=1), b"\2\x0f", 1.5),
    "decimal with a scale past its precision": (logical("bytes", "decimal", precision=1, scale=2), b"\2\1", 0.01),
}


@pytest.mark.parametrize("name", ODD)
def test_a_value_that_its_logical_type_cannot_hold_is_read_as_its_plain_type(name):
    kind, payload, value = ODD[name]
    read = avro.reader([record("Event", odd=kind, text="string")])
    assert read(payload + b"\2a") == {"odd": value, "text": "a"}


@pytest.mark.parametrize(
    ("kind", "default"),
    [("long", None), ("long", "0"), (["long", "null"], None), ({"type": "long", "connect.default": 1}, [])],
)
def test_a_default_of_the_wrong_type_does_not_matter_to_a_reader(kind, default):
    schema = {"type": "record", "name": "Event", "fields": [{"name": "n", "type": kind, "default": default}]}
    assert avro.reader([json.dumps(schema)])(b"\0" * isinstance(kind, list) + varint(7)) == {"n": 7}


def test_a_short_name_means_the_type_in_the_nearest_namespace():
    def enum(name, symbol, **more):
        return {"type": "enum", "name": name, "symbols": [symbol], **more}

    inner = json.loads(record("b.Inner", own=enum("Kind", "B"), again="Kind", other="a.Kind", bare="Bare"))
    outer = json.loads(record("Outer", kind=enum("Kind", "A"), inner=inner, again="Kind")) | {"namespace": "a"}
    read = avro.reader([json.dumps(enum("Bare", "C", namespace=None)), json.dumps(outer)])
    assert read(bytes(6)) == {"kind": "A", "inner": {"own": "B", "again": "B", "other": "A", "bare": "C"}, "again": "A"}


@pytest.mark.parametrize("schema", ["{", "7", '"Unknown"', "{}", '{"type": "array"}', '{"type": "record", "name": 7}'])
def test_a_schema_that_no_reader_could_follow_is_refused(schema):
    with pytest.raises(ValueError, match=r"type|line 1"):
        avro.reader([schema])


HOSTILE = {
    "huge decimal": (decimal(2), varint(900_000) + b"\x7f" * 900_000, Cause.PAST_LIMIT),
    "huge negative decimal": (decimal(0), varint(900_000) + b"\x80" * 900_000, Cause.PAST_LIMIT),
    "endless nulls": (array("null"), varint(2**62) + b"\0", Cause.PAST_LIMIT),
    "more nulls than bytes": (array("null"), varint(100_000) + b"\0", Cause.PAST_LIMIT),
    "nulls in a sized block": (array("null"), varint(-(2**62)) + b"\0\0", Cause.PAST_LIMIT),
    "nulls in many blocks": (array("null"), varint(63) * 900_000 + b"\0", Cause.PAST_LIMIT),
    "nulls in many arrays": (array(array("null")), varint(9000) + b"\x7e\0" * 9000 + b"\0", Cause.PAST_LIMIT),
    "empty records": (array(json.loads(record("Empty"))), varint(9_000_000) + b"\0", Cause.PAST_LIMIT),
    "endless map": ({"type": "map", "values": "null"}, varint(2**62) + b"\0" * 9, Cause.PAST_LIMIT),
    "deep chain": (["null", "Event"], b"\2" * 900_000 + b"\0", Cause.PAST_LIMIT),
    "deep tree": (array("Event"), b"\2" * 400_000 + b"\0" * 400_001, Cause.PAST_LIMIT),
    "record inside itself": ("Event", b"\0" * 1000, Cause.PAST_LIMIT),
    "huge length": ("string", varint(2**62) + b"a", Cause.MALFORMED),
    "negative length": ("bytes", varint(-1), Cause.MALFORMED),
    "endless number": ("long", b"\xff" * 900_000 + b"\1", Cause.MALFORMED),
    "number past 64 bits": ("long", b"\xff" * 9 + b"\x7f", Cause.MALFORMED),
    "negative branch": (["null", "boolean"], varint(-1) + b"\1", Cause.MALFORMED),
    "missing branch": (["null", "boolean"], varint(2), Cause.MALFORMED),
    "not UTF-8": ("string", b"\2\xff", Cause.MALFORMED),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_bytes_that_would_exhaust_or_mislead_a_reader_are_refused(registry, name):
    kind, payload, cause = HOSTILE[name]
    registry.register("events", {"schema": record("Event", field=kind)})
    [problem] = Registry(RegistrySettings(url=registry.url)).read_all([frame(1) + payload])
    assert (type(problem), problem.cause) == (Problem, cause)


def test_nesting_is_refused_just_past_the_limit():
    assert avro.reader([CHAIN])(b"\2" * (avro.MAX_DEPTH - 1) + b"\0")
    with pytest.raises(ValueError, match="nested"):
        avro.reader([CHAIN])(b"\2" * avro.MAX_DEPTH + b"\0")


@given(st.integers(-(10**45), 10**45) | st.integers(-999, 999), st.integers(0, 40))
def test_a_decimal_is_exact_and_spelled_as_any_other_decimal(unscaled, scale):
    exact, schema = Decimal(f"{unscaled}e-{scale}"), json.dumps(decimal(scale))
    read = avro.reader([schema])(written(schema, exact))
    assert (Decimal(str(read)), spell(read)) == (exact, spell(exact))
    assert (type(read) is int) == (exact == math.floor(exact))


LONG_PAIRS = [(0, "12345678901234567890123456788", "12345678901234567890123456789")]
LONG_PAIRS += [(2, "9007199254740992.00", "9007199254740993.00"), (20, "0.1", "0.10000000000000000001")]


@pytest.mark.parametrize(("scale", "first", "second"), LONG_PAIRS)
def test_the_join_keeps_two_long_decimal_ids_apart(registry, scale, first, second):
    schema = record("Message", id=decimal(scale), text="string")
    registry.register("messages", {"schema": schema})
    decoder, times = JoinDecoder(settings_of(more=f'[registry]\nurl = "{registry.url}"')), [NOW, NOW]
    events = [framed(1, schema, {"id": Decimal(id), "text": "a"}) for id in (first, second)]
    feedback = [{"id": id.removesuffix(".00"), "label": "ham"} for id in (first, second)]

    ids = decoder.events(make_records(events, timestamps=times), NOW, MAX_BYTES, mixed=False).ids

    assert len(set(ids)) == 2
    assert ids == decoder.feedback(make_records(feedback, timestamps=times), NOW, MAX_BYTES).ids


@pytest.mark.parametrize(("scale", "first", "second"), LONG_PAIRS)
def test_long_decimals_are_distinct_ids_and_categories_and_still_numbers(registry, scale, first, second):
    schema = record("Sale", id=decimal(scale), label="string", code=decimal(scale), total=decimal(scale))
    registry.register("sales", {"schema": schema})
    engine = make_engine(f'[fields]\ncode = "category"\ntotal = "number"\n[registry]\nurl = "{registry.url}"')
    sales = [
        dict.fromkeys(["id", "code", "total"], Decimal(text)) | {"label": f"is {text}"} for text in (first, second)
    ]
    values = [framed(1, schema, sale) for sale in sales]

    assert engine.process(make_records(values * 5), LEARN).problems == {}

    answers = [(Decimal(str(answer["id"])), answer["label"]) for answer in predict(engine, values)]
    assert answers == [(sale["id"], sale["label"]) for sale in sales]
