"""A worker that reads Avro, among records whose bytes only look like it."""

import json

import pytest

from tests.broker.deployment import labelled, unlabelled
from tests.wire.decode.loopback_registry import framed, record, serving

TICKET = record("Ticket", text="string", label="string")


@pytest.fixture
def registry():
    with serving() as registry:
        yield registry


def test_a_schema_that_was_once_unknown_costs_no_later_label(deploy, registry):
    site = deploy(partitions=1, settings={"registry.url": registry.url})
    worker, label = site.embed().serving(), framed(1, TICKET, {"text": "a refund", "label": "billing"})
    site.cluster.write(site.labels, [label])
    site.answered(1, site.dead)

    registry.register("tickets-value", {"schema": TICKET})
    site.cluster.write(site.labels, [label] * 3)
    site.settle()

    assert (worker.stats.learned, len(site.answers(site.dead))) == (3, 1)


def test_no_key_or_value_holds_up_its_neighbours(deploy, registry):
    site = deploy(partitions=1, settings={"registry.url": registry.url})
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    registry.register("sales-value", {"schema": record("Sale", order_total=price)})
    registry.knows_guids = False
    keys = [bytes.fromhex("00f1e2d3c4b546978899aabbccddeeff"), (1_700_000_000_000).to_bytes(8)]
    nameless = json.dumps({"text": "a refund"}).encode()
    huge = framed(1, record("Sale", order_total="bytes"), {"order_total": b"\x7f" * 900_000})
    site.cluster.write(site.labels, labelled(10))
    site.cluster.write(site.events, [{"key": key, "value": nameless} for key in keys])
    site.cluster.write(site.events, [b"\0\xff\xff\xff\xffa", b"\1" * 20, huge, *unlabelled(1)])

    worker = site.embed()
    worker.until(lambda: worker.stats.predictions.total() == 3 or worker.stats.waiting_for == "the schema registry")

    assert worker.stats.waiting_for != "the schema registry"
    assert [answer["id"] for answer in site.answered(3, site.predictions)[:2]] == [key.hex() for key in keys]
    assert [letter["cause"] for letter in site.answered(3, site.dead)] == ["malformed", "malformed", "past_limit"]
