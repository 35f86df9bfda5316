"""Protobuf as confluent-kafka's own serializer writes it."""

import base64
import sys
from contextlib import suppress

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import any_pb2, descriptor_pool, duration_pb2, struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2
from hypothesis import given
from hypothesis import strategies as st

from streamnb import exact_json
from streamnb.engine import LEARN
from streamnb.errors import Cause, SettingsError
from streamnb.settings.events import RegistrySettings
from streamnb.wire import decode as decode_package
from streamnb.wire.decode import protobuf
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import decode
from tests.wire.decode.loopback_registry import frame, serving
from tests.wire.making import FIELDS, LABELLED, knowledge, make_engine, make_records, predict, trained

SCALARS = ("string", "bytes", "bool", "int32", "int64", "uint64", "double")
STANDARD = any_pb2, duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2, date_pb2, meta_pb2, decimal_pb2


def message(name, more="", /, **fields):
    """A message's descriptor as text. A type in brackets is repeated."""
    lines = []
    for number, (field, kind) in enumerate(fields.items(), 1):
        label, kind = ("REPEATED", kind[0]) if isinstance(kind, list) else ("OPTIONAL", kind)
        written = f"type: TYPE_{kind.upper()}" if kind in SCALARS else f'type_name: "{kind}"'
        lines.append(f'field {{ name: "{field}" number: {number} label: LABEL_{label} {written} }}')
    return f'{{ name: "{name}" {" ".join(lines)} {more} }}'


def file(name, imports, *messages):
    text = f'name: "{name}" package: "shop" syntax: "proto3" dependency: {imports}'
    parsed = text_format.Parse(" message_type ".join([text, *messages]), FileDescriptorProto())
    return descriptor_pool.Default().AddSerializedFile(parsed.SerializeToString())


def class_of(name):
    return GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(f"shop.{name}"))


ROW = {"id": "string", "text": "string", "label": "string"}
file("shop/place.proto", [], message("Place", city="string"))
file("shop/customer.proto", ["shop/place.proto"], message("Customer", name="string", home="Place"))
file(
    "shop/events.proto",
    ["shop/customer.proto", "shop/place.proto"],
    message("First", **ROW),
    message("Second", f"nested_type {message('Other', n='int32')} nested_type {message('Inner', **ROW)}", **ROW),
    message("Order", customer="Customer", to="Place"),
    message("Wide", **{f"f{n}": "int32" for n in range(100)}, more=["Wide"]),
)
KINDS = file(
    "shop/kinds.proto",
    [module.DESCRIPTOR.name for module in STANDARD],
    message(
        "Kinds",
        'enum_type { name: "Channel" value { name: "MAIL" number: 0 } value { name: "CHAT" number: 1 } }'
        f" nested_type {message('SizesEntry', 'options { map_entry: true }', key='int32', value='double')}",
        **{kind: kind for kind in SCALARS},
        channels=["Channel"],
        channel="Channel",
        sizes=["SizesEntry"],
        at="google.protobuf.Timestamp",
        took="google.protobuf.Duration",
        count="google.protobuf.Int64Value",
        extra="google.protobuf.Struct",
        anything="google.protobuf.Any",
        day="google.type.Date",
        price="confluent.type.Decimal",
    ),
)
FULL = class_of("Kinds")(
    **{"string": "é", "bytes": b"\xff", "bool": True, "int32": -1, "int64": 2**62 + 1, "uint64": 2**64 - 1},
    double=float("nan"),
    channels=[1, 7],
    sizes={2: 0.5},
    at={"seconds": 1_714_521_600},
    took={"seconds": 1, "nanos": 500_000_000},
    count={"value": 0},
    extra={"tags": ["a", None, False], "empty": {}},
    anything={"type_url": "example/Unknown", "value": b"\xff"},
    day={"year": 2024},
    price={"value": (1250).to_bytes(2), "scale": 2},
)


@pytest.fixture
def registry():
    with serving() as registry:
        yield registry


@pytest.fixture
def settings(registry):
    return f'{FIELDS}[registry]\nurl = "{registry.url}"\n'


@pytest.fixture
def write(registry):
    """Serializes a message, and adds any headers to those given."""
    with SchemaRegistryClient({"url": registry.url}) as client:

        def write(message, field=MessageField.VALUE, headers=None, conf=None):
            conf = {"subject.name.strategy.type": "TOPIC"} | (conf or {})
            return ProtobufSerializer(type(message), client, conf)(
                message, SerializationContext("events", field, headers)
            )

        yield write


@pytest.fixture
def read(registry):
    return lambda *values: decode(make_records(values), Registry(RegistrySettings(url=registry.url)))


@pytest.mark.parametrize(("name", "indexes"), [("First", b"\0"), ("Second", b"\2\2"), ("Second.Inner", b"\4\2\2")])
def test_any_message_of_a_file_teaches_what_json_does(write, settings, name, indexes):
    values = [write(class_of(name)(**row)) for row in LABELLED]
    assert values[0][5:].startswith(indexes)
    assert knowledge(trained(values, settings)) == knowledge(trained())


def test_the_schema_and_the_indexes_may_be_in_a_header(write, settings):
    headers, conf = [[] for _ in LABELLED], {"schema.id.serializer": header_schema_id_serializer}
    rows = [class_of("Second.Inner")(**row) for row in LABELLED]
    values = [write(row, headers=own, conf=conf) for row, own in zip(rows, headers, strict=True)]
    engine = make_engine(settings)
    assert engine.process(make_records(values, headers=headers), LEARN).problems == {}
    assert knowledge(engine) == knowledge(trained())


def test_references_are_followed_to_any_depth_and_each_is_fetched_once(registry, write, read):
    value = write(class_of("Order")(customer={"name": "Ada", "home": {"city": "Izmir"}}))
    registry.requests.clear()
    assert read(value, value).objects == [{"customer": {"name": "Ada", "home": {"city": "Izmir"}}, "to": None}] * 2
    assert sum("place.proto" in path for path in registry.requests) == 1


def test_a_key_may_be_protobuf(write, settings):
    key = write(class_of("Place")(city="Izmir"), MessageField.KEY)
    assert predict(make_engine(settings + '[event]\nid = "@key.city"'), [{"text": "a"}], keys=[key])[0]["id"] == "Izmir"


@pytest.mark.parametrize("skips_known_types", [True, False])
def test_every_kind_of_value_becomes_plain_json(write, read, skips_known_types):
    assert read(write(FULL, conf={"skip.known.types": skips_known_types})).objects == [
        {
            **{"string": "é", "bytes": "/w==", "bool": True, "int32": -1, "int64": 2**62 + 1, "uint64": 2**64 - 1},
            **{"double": None, "channels": ["CHAT", 7], "channel": "MAIL", "sizes": {"2": 0.5}},
            **{"at": "2024-05-01T00:00:00+00:00", "took": 1.5, "count": 0, "price": 12.5},
            "extra": {"tags": ["a", None, False], "empty": {}},
            "anything": {"type_url": "example/Unknown", "value": "/w=="},
            "day": {"year": 2024, "month": 0, "day": 0},
        }
    ]


def test_a_zero_is_a_value_an_unset_message_is_missing_and_an_odd_time_spoils_nothing(write, read):
    [event] = read(write(class_of("Kinds")(at={"seconds": 2**62}))).objects
    assert [event[name] for name in ("int32", "bool", "channels", "count", "at")] == [0, False, [], None, 2**62]


def test_a_record_that_does_not_fit_is_a_dead_letter(write, read):
    good = write(class_of("First")(text="hello"))
    bad = [good[:-1], good[:5], good[:5] + b"\2\x20", good[:5] + b"\2\1", good[:5] + b"\xfe" * 20, good[:-1] + b"\xff"]
    objects, problems, _ = read(*bad, good)
    assert ["does not fit its schema" in str(problem) for problem in problems.values()] == [True] * len(bad)
    assert objects[-1]["text"] == "hello"


def test_a_short_record_that_stands_for_millions_of_values_is_refused(write, read):
    [problem] = read(write(class_of("Wide")(more=[{}] * 20_000))).problems.values()
    assert problem.cause == Cause.PAST_LIMIT


@given(st.integers(0, 150), st.binary(max_size=8))
def test_a_damaged_record_is_read_as_json_values_or_refused(at, damage):
    payload, read = (
        b"\0" + FULL.SerializeToString(),
        protobuf.reader(base64.b64encode(KINDS.serialized_pb).decode(), {}),
    )
    with suppress(ValueError):
        event = read(payload[:at] + damage + payload[at + len(damage) :])
        assert exact_json.loads(exact_json.dumps(event)) == event


@pytest.mark.parametrize("imported", ["unlisted.proto", "google/type/unheard_of.proto", "streamnb/schema.proto"])
def test_a_schema_that_cannot_be_built_is_a_dead_letter(registry, read, imported):
    schema = base64.b64encode(FileDescriptorProto(dependency=[imported]).SerializeToString()).decode()
    for text in (schema, "message M {}"):
        registry.register("events-value", {"schemaType": "PROTOBUF", "schema": text})
    problems = read(frame(1) + b"\0", frame(2) + b"\0").problems
    assert ["is not valid Protobuf" in str(problem) for problem in problems.values()] == [True, True]


def test_without_the_extra_the_command_ends_and_names_it(write, read, monkeypatch):
    value = write(class_of("First")(text="hello"))
    monkeypatch.delattr(decode_package, "protobuf")
    monkeypatch.delitem(sys.modules, protobuf.__name__)
    monkeypatch.setitem(sys.modules, "google.protobuf.message", None)
    with pytest.raises(SettingsError, match=r"\[protobuf\]"):
        read(value)


def test_a_schema_may_name_its_types_as_its_text_does():
    """Confluent's registry compiles a schema without resolving the names in it."""
    text = f'package: "shop" message_type {message("Outer", inner="Inner")} message_type {message("Inner", n="int32")}'
    schema = base64.b64encode(text_format.Parse(text, FileDescriptorProto()).SerializeToString()).decode()
    assert protobuf.reader(schema, {})(b"\0\x0a\2\x08\7") == {"inner": {"n": 7}}
