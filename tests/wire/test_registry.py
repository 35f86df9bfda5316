import base64
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamnb import engine as engine_module
from streamnb.settings.events import RegistrySettings
from streamnb.wire.registry import Registry, RegistryUnavailable
from tests.wire.loopback_registry import serving
from tests.wire.making import FIELDS, LESSONS, knowledge, make_engine, make_records, predict, taught


def record(name, **fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})


MESSAGE = record("Message", id="string", text="string", label=["null", "string"])


@pytest.fixture
def registry():
    with serving() as registry:
        yield registry


@pytest.fixture
def client(registry):
    with SchemaRegistryClient({"url": registry.url}) as client:
        yield client


@pytest.fixture
def settings(registry):
    return f'{FIELDS}[registry]\nurl = "{registry.url}"\n'


def serialized(serializer, events, field=MessageField.VALUE):
    return [serializer(event, SerializationContext("events", field)) for event in events]


def test_avro_teaches_what_json_does_and_its_schema_is_fetched_once(registry, client, settings):
    values = serialized(AvroSerializer(client, MESSAGE), LESSONS)
    registry.requests.clear()
    assert knowledge(taught(values, settings)) == knowledge(taught())
    assert registry.requests == ["/schemas/ids/1"]


def test_framed_json_needs_no_registry(client):
    values = serialized(JSONSerializer('{"title": "Message", "type": "object"}', client), LESSONS)
    assert values[0][:6] == b"\0\0\0\0\x01{"
    assert knowledge(taught(values)) == knowledge(taught())


def test_a_schema_may_be_named_in_a_header(client, settings):
    serializer = AvroSerializer(client, MESSAGE, conf={"schema.id.serializer": header_schema_id_serializer})
    contexts = [SerializationContext("events", MessageField.VALUE, []) for _ in LESSONS]
    values = list(map(serializer, LESSONS, contexts))
    engine = make_engine(settings)
    engine.learn(make_records(values, headers=[context.headers for context in contexts]), mixed=False)
    assert knowledge(engine) == knowledge(taught())


def test_a_debezium_envelope_that_refers_to_another_schema_is_read(client, settings):
    client.register_schema("rows/message", Schema(MESSAGE, "AVRO"))
    envelope = record("Envelope", before=["null", "Message"], after=["null", "Message"], op="string")
    serializer = AvroSerializer(client, Schema(envelope, "AVRO", [SchemaReference("Message", "rows/message", 1)]))
    values = serialized(serializer, [{"before": None, "after": row, "op": "c"} for row in LESSONS])
    assert knowledge(taught(values, settings + '[event]\nroot = "after"')) == knowledge(taught())


def test_an_avro_key_serves_as_the_id(client, settings):
    keys = serialized(AvroSerializer(client, record("Key", number="long")), [{"number": 7}], MessageField.KEY)
    assert predict(make_engine(settings), [{"text": "a"}], keys=keys)[0]["id"] == {"number": 7}
    assert predict(make_engine(settings + '[event]\nid = "@key.number"'), [{"text": "a"}], keys=keys)[0]["id"] == 7


def test_logical_types_become_plain_json(registry, client):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    schema = record("Sale", price=price, at={"type": "long", "logicalType": "timestamp-millis"}, blob="bytes")
    sale = {"price": Decimal("12.50"), "at": datetime(2024, 5, 1, tzinfo=UTC), "blob": b"\xff"}
    [value] = serialized(AvroSerializer(client, schema), [sale])
    read = Registry(RegistrySettings(url=registry.url)).read(value)
    assert read == {"price": 12.5, "at": "2024-05-01T00:00:00+00:00", "blob": "/w=="}


def test_a_record_that_no_schema_can_read_is_a_dead_letter(registry, client, settings):
    [good] = serialized(AvroSerializer(client, MESSAGE), LESSONS[:1])
    registry.register("proto", {"schemaType": "PROTOBUF", "schema": "message M {}"})
    registry.register("broken", {"schema": '{"type": "recrod"}'})
    values = [good[:-3], good + b"x", b"\0\0\0\0\x02a", b"\0\0\0\0\x03a", *[b"\0\0\0\0\x63a"] * 2, good]
    learned = make_engine(settings).learn(make_records(values), mixed=False)
    expected = ["does not fit", "does not fit", "PROTOBUF", "not valid Avro", "ids/99", "ids/99"]
    assert [words in str(problem) for words, problem in zip(expected, learned.answers.problems, strict=True)] == [
        True
    ] * 6
    assert (learned.taught, registry.requests.count("/schemas/ids/99")) == (1, 1)


@pytest.mark.parametrize(
    "outage",
    [
        (500, {"error_code": 50001}),
        (429, {}),
        (403, {}),
        (404, {"error_code": 404}),
        (502, b"<html>"),
        (200, b"<html>"),
    ],
)
def test_an_outage_teaches_nothing_of_the_batch_and_makes_no_dead_letter(
    registry, client, settings, monkeypatch, outage
):
    monkeypatch.setattr(engine_module, "CHUNK_BYTES", 1)
    records = make_records([*LESSONS[:3], *serialized(AvroSerializer(client, MESSAGE), LESSONS[3:])])
    engine, registry.outage = make_engine(settings), outage
    with pytest.raises(RegistryUnavailable):
        engine.learn(records, mixed=False)
    registry.outage = None
    assert engine.learn(records, mixed=False).answers.problems == []
    assert knowledge(engine) == knowledge(taught())


def test_a_registry_that_does_not_answer_is_unavailable(registry):
    registry.shutdown()  # its port stays open, so a request waits
    with pytest.raises(RegistryUnavailable, match="timed out"):
        Registry(RegistrySettings(url=registry.url, timeout="50ms")).read(b"\0\0\0\0\x01a")


def test_the_login_is_sent_and_never_shown(registry, client, settings):
    values = serialized(AvroSerializer(client, MESSAGE), LESSONS)
    registry.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert taught(values, settings + 'username = "me"\npassword = "hunter2"').model.learned == 4
    with pytest.raises(RegistryUnavailable, match="username and password") as raised:
        taught(values, settings + 'username = "me"\npassword = "hunter3"')
    assert "hunter" not in str(raised.value)
