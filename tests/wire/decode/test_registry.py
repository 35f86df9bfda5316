import base64
import itertools
import json
import threading
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamnb import records as records_module
from streamnb.engine import LEARN
from streamnb.errors import Cause
from streamnb.settings.events import RegistrySettings
from streamnb.wire.decode.registry import Registry, RegistryUnavailable
from streamnb.wire.decode.values import decode
from tests.wire.decode.loopback_registry import frame, framed, record, serving
from tests.wire.making import FIELDS, LABELLED, knowledge, make_engine, make_records, predict, trained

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


@pytest.fixture
def schemas(registry):
    return Registry(RegistrySettings(url=registry.url))


def serialized(serializer, events, field=MessageField.VALUE):
    return [serializer(event, SerializationContext("events", field)) for event in events]


def test_avro_teaches_what_json_does_and_its_schema_is_fetched_once(registry, client, settings):
    values = serialized(AvroSerializer(client, MESSAGE), LABELLED)
    registry.requests.clear()
    assert knowledge(trained(values, settings)) == knowledge(trained())
    assert registry.requests == ["/schemas/ids/1?subject=events-value"]


def test_framed_json_needs_no_registry(client):
    values = serialized(JSONSerializer('{"title": "Message", "type": "object"}', client), LABELLED)
    assert values[0][:6] == b"\0\0\0\0\x01{"
    assert knowledge(trained(values)) == knowledge(trained())


def test_a_schema_may_be_named_in_a_header(client, settings):
    serializer = AvroSerializer(client, MESSAGE, conf={"schema.id.serializer": header_schema_id_serializer})
    contexts = [SerializationContext("events", MessageField.VALUE, []) for _ in LABELLED]
    values = list(map(serializer, LABELLED, contexts))
    engine = make_engine(settings)
    engine.process(make_records(values, headers=[context.headers for context in contexts]), LEARN)
    assert knowledge(engine) == knowledge(trained())


def test_a_debezium_envelope_that_refers_to_another_schema_is_read(client, settings):
    client.register_schema("rows/message", Schema(MESSAGE, "AVRO"))
    envelope = record("Envelope", before=["null", "Message"], after=["null", "Message"], op="string")
    serializer = AvroSerializer(client, Schema(envelope, "AVRO", [SchemaReference("Message", "rows/message", 1)]))
    values = serialized(serializer, [{"before": None, "after": row, "op": "c"} for row in LABELLED])
    assert knowledge(trained(values, settings + '[event]\nroot = "after"')) == knowledge(trained())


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
    [good] = serialized(AvroSerializer(client, MESSAGE), LABELLED[:1])
    registry.register("thrift", {"schemaType": "THRIFT", "schema": "struct M {}"})
    registry.register("broken", {"schema": '{"type": "recrod"}'})
    values = [good[:-3], good + b"x", b"\0\0\0\0\x02a", b"\0\0\0\0\x03a", *[b"\0\0\0\0\x63a"] * 2, good]
    done = make_engine(settings).process(make_records(values), LEARN)
    expected = ["does not fit", "does not fit", "THRIFT", "not valid Avro", "ids/99", "ids/99"]
    assert [words in str(problem) for words, problem in zip(expected, done.problems.values(), strict=True)] == [
        True
    ] * 6
    assert (done.learned, registry.requests.count("/schemas/ids/99?subject=events-value")) == (1, 1)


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
    monkeypatch.setattr(records_module, "CHUNK_BYTES", 1)
    records = make_records([*LABELLED[:3], *serialized(AvroSerializer(client, MESSAGE), LABELLED[3:])])
    engine, registry.outage = make_engine(settings), outage
    with pytest.raises(RegistryUnavailable):
        engine.process(records, LEARN)
    registry.outage = None
    assert engine.process(records, LEARN).problems == {}
    assert knowledge(engine) == knowledge(trained())


def test_a_registry_that_does_not_answer_is_unavailable(registry):
    registry.shutdown()  # its port stays open, so a request waits
    with pytest.raises(RegistryUnavailable, match="timed out"):
        Registry(RegistrySettings(url=registry.url, timeout="50ms")).read(b"\0\0\0\0\x01a")


def test_the_login_is_sent_and_never_shown(registry, client, settings):
    values = serialized(AvroSerializer(client, MESSAGE), LABELLED)
    registry.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert trained(values, settings + 'username = "me"\npassword = "hunter2"').model.learned == 4
    with pytest.raises(RegistryUnavailable, match="username and password") as raised:
        trained(values, settings + 'username = "me"\npassword = "hunter3"')
    assert "hunter" not in str(raised.value)


def test_a_schema_that_was_not_found_is_asked_for_again_for_later_records(registry, settings):
    engine, records = make_engine(settings), make_records([framed(1, MESSAGE, example) for example in LABELLED])
    assert engine.process(records, LEARN).learned == 0
    registry.register("messages", {"schema": MESSAGE})
    assert engine.process(records, LEARN).learned == 4
    assert registry.requests == ["/schemas/ids/1?subject=events-value"] * 2


def test_a_reference_that_was_not_found_is_asked_for_again(registry, schemas):
    reference = {"name": "Message", "subject": "messages", "version": 1}
    registry.register("envelopes", {"schema": record("Envelope", after="Message"), "references": [reference]})
    records = make_records([framed(1, MESSAGE, LABELLED[0])])
    assert "subjects/messages" in decode(records, schemas).problems[0].problem
    registry.register("messages", {"schema": MESSAGE})
    assert decode(records, schemas).objects == [{"after": LABELLED[0]}]


def test_a_schema_that_cannot_be_used_is_fetched_once(registry, schemas):
    registry.register("thrift", {"schemaType": "THRIFT", "schema": "struct M {}"})
    assert [len(decode(make_records([frame(1)]), schemas).problems) for _ in range(2)] == [1, 1]
    assert registry.requests == ["/schemas/ids/1?subject=events-value"]


def test_an_id_that_no_registry_can_have_is_never_asked_for(registry, schemas):
    problems = decode(make_records([frame(2**31) + b"a", frame(2**32 - 1)]), schemas).problems
    assert ([problem.cause for problem in problems.values()], registry.requests) == ([Cause.MALFORMED] * 2, [])


@pytest.mark.parametrize("rejection", [(404, {"error_code": 404}), (400, b"<html>"), (405, []), (422, {})])
def test_a_frame_that_a_working_registry_rejects_is_a_dead_letter(registry, schemas, rejection):
    registry.register("messages", {"schema": MESSAGE})
    registry.interfere = lambda path: rejection if "guids" in path or "/99?" in path else None
    objects, problems, _ = decode(make_records([b"\1" * 20, frame(99), framed(1, MESSAGE, LABELLED[0])]), schemas)
    assert (list(problems), objects[2]) == ([0, 1], LABELLED[0])


def test_an_unknown_id_is_a_dead_letter_behind_a_gateway_with_error_pages_of_its_own(registry, schemas):
    registry.interfere = lambda path: (200, ["JSON", "AVRO"]) if path == "/schemas/types" else (404, b"<html>")
    assert list(decode(make_records([frame(99)]), schemas).problems) == [0]


@pytest.mark.parametrize("status", [401, 403, 429, 500, 503])
def test_a_refused_login_or_a_failure_for_one_frame_means_waiting(registry, schemas, status):
    registry.interfere = lambda path: (status, {}) if path.endswith("/1") else None
    with pytest.raises(RegistryUnavailable):
        schemas.read(frame(1))


def test_a_wrong_url_means_waiting(registry):
    with pytest.raises(RegistryUnavailable, match="status 404"):
        Registry(RegistrySettings(url=f"{registry.url}/mistyped")).read(frame(1))


def test_a_404_at_the_very_end_of_an_outage_makes_no_dead_letter(registry, schemas):
    registry.register("messages", {"schema": MESSAGE})
    registry.interfere = lambda _: (404, b"<html>") if len(registry.requests) == 1 else None
    assert schemas.read(framed(1, MESSAGE, LABELLED[0])) == LABELLED[0]


def test_a_fetch_with_more_unknown_ids_than_a_rate_limit_allows_gets_through(registry, schemas):
    allowed, refusals = threading.Semaphore(20), itertools.count(1)

    def limit(_):
        if allowed.acquire(blocking=False):
            return None
        if next(refusals) % 4 == 0:
            allowed.release(20)
        return 429, {}

    registry.interfere = limit
    assert len(decode(make_records([frame(number) for number in range(1, 61)]), schemas).problems) == 60


def test_an_outage_in_the_middle_of_many_lookups_means_waiting(registry):
    registry.interfere = lambda _: (503, {}) if len(registry.requests) > 10 else None
    schemas = Registry(RegistrySettings(url=registry.url, timeout="300ms"))
    with pytest.raises(RegistryUnavailable):
        decode(make_records([frame(number) for number in range(1, 1000)]), schemas)
    assert len(set(registry.requests)) < 100


def test_json_under_a_schema_keeps_long_whole_numbers(registry, schemas):
    guid = uuid.UUID(registry.register("plain", {"schemaType": "JSON", "schema": "{}"})["guid"])
    event = {"id": 10**30 + 1}
    text = json.dumps(event).encode()
    values = [b"\1" + guid.bytes + text, frame(1) + b" " + text, text]
    records = make_records(values, headers=[None, None, [("__value_schema_id", b"\1" + guid.bytes)]])
    assert decode(records, schemas).objects == [event] * 3


def test_each_topic_is_read_with_the_schemas_of_its_own_context(registry, schemas):
    order, part = record("Order", total="long"), {"name": "Part", "subject": "parts", "version": 1}
    registry.register("orders-value", {"schema": order})
    registry.register("parts", {"schema": record("Part", weight="double")})
    registry.register(":.staging:events-value", {"schema": record("Event", part="Part"), "references": [part]})
    registry.register(":.staging:parts", {"schema": record("Part", size="long")})
    records = make_records([framed(1, order, {"total": 7})])

    assert decode(replace(records, topic="orders"), schemas).objects == [{"total": 7}]
    assert decode(records, schemas).objects == [{"part": {"size": 7}}]
    assert decode(replace(records, topic="named-by-record"), schemas).objects == [{"total": 7}]


def test_a_key_is_looked_up_under_its_own_subject(registry, settings):
    registry.register(":.staging:events-key", {"schema": (key := record("Key", number="long"))})
    [answer] = predict(make_engine(settings), [{"text": "a"}], keys=[framed(1, key, {"number": 7})])
    assert answer["id"] == {"number": 7}


def test_a_topic_of_several_types_is_read_through_a_union_of_references(registry, settings):
    kinds = {"shop.Mail": record("shop.Mail", id="string", text="string", label="string")}
    kinds["shop.Chat"] = record("shop.Chat", label="string", text="string", id="string")
    references = [{"name": name, "subject": name, "version": 1} for name in kinds]
    registry.register("events-value", {"schema": json.dumps(list(kinds)), "references": references})
    for name, schema in kinds.items():
        registry.register(name, {"schema": schema})
    union = f"[{', '.join(kinds.values())}]"
    values = [framed(1, union, (name, event)) for name, event in zip(list(kinds) * 2, LABELLED, strict=True)]
    assert knowledge(trained(values, settings)) == knowledge(trained())
