"""What the worker makes of events, good and bad."""

import gc
import json
import random
import threading
import time
import tracemalloc

import numpy as np
import pytest
from kafka import KafkaProducer

from streamnb.demo.tickets import tickets
from streamnb.engine import Engine
from streamnb.errors import StreamNBError
from streamnb.wire.decode.registry import RegistryUnavailable
from streamnb.worker.label_consumer import LabelConsumer
from tests.broker.deployment import BAD, labelled, unlabelled
from tests.waiting import eventually


@pytest.fixture
def owner_reads(monkeypatch):
    """The records that the owner has decoded, by topic."""
    read, answer = [], Engine.process

    def noting(engine, records, task):
        if not task.learn:
            read.extend([records.topic] * len(records))
        return answer(engine, records, task)

    monkeypatch.setattr(Engine, "process", noting)
    return read


def test_the_worker_catches_up_before_it_predicts(deploy):
    site = deploy(settings={"model.method": None, "kafka.client.max_partition_fetch_bytes": 1000})
    site.cluster.write(site.labels, labelled(2000), site.cluster.producer(batch_num_messages=50))
    site.ask(200)

    worker = site.embed()
    predictions = site.answered(200)

    truth = {event["id"]: event["label"] for event in tickets(200, seed=1)}
    assert {prediction["learned"] for prediction in predictions} == {2000}
    assert np.mean([prediction["label"] == truth[prediction["id"]] for prediction in predictions]) > 0.85
    site.finish()
    stats = worker.stats
    assert (stats.learned, stats.predictions.total(), stats.unlabelled_lag, stats.aborts) == (2000, 200, 0, 0)
    assert stats.latencies


def test_a_prediction_keeps_the_key_the_partition_and_the_trace(deploy):
    site, headers = deploy(), [("content-type", b"json"), ("traceparent", b"00-ab-01"), ("x", None)]
    site.cluster.write(
        site.events, [{"value": unlabelled(1)[0], "key": b"k", "partition": 1, "headers": headers, "timestamp": 1}]
    )

    site.embed()
    site.answered(1)

    (message,) = site.cluster.read(site.predictions)
    assert (message.key(), message.partition(), message.headers()) == (b"k", 1, [("traceparent", b"00-ab-01")])
    assert message.timestamp()[1] / 1000 > time.time() - 600


def test_bad_events_become_dead_letters_and_their_neighbours_go_through(deploy):
    site = deploy(partitions=1)
    site.cluster.write(site.labels, [*labelled(5), BAD, None, unlabelled(1)[0], *labelled(5)])
    site.cluster.write(site.events, [*unlabelled(2), b"", {"value": None, "key": b"gone"}, b"[1]", *unlabelled(2)])

    worker = site.embed()
    site.settle()

    letters = {(d["source"]["topic"], d["source"]["offset"]): d["cause"] for d in site.answered(3, site.dead)}
    assert (letters[site.labels, 5], letters[site.labels, 7]) == ("malformed", "no_label")
    assert (site.events, 4) in letters
    assert len(site.answered(4, site.predictions)) == 4
    assert (worker.stats.learned, worker.stats.dead_letters.total()) == (10, len(letters))
    assert worker.stats.skipped + len(letters) == 6


def test_a_topic_in_both_lists_is_split_by_whether_an_event_has_a_label(deploy):
    site = deploy()
    site.configure({"kafka.labelled": [site.events]})
    site.cluster.write(site.events, [*labelled(30), BAD, *unlabelled(20)])

    worker = site.embed().has_learned(30)
    worker.until(lambda: worker.stats.predictions.total() == 20)

    assert len(site.answered(20, site.predictions)) == 20
    assert len(site.answered(1, site.dead)) == 1


def test_a_labelled_partition_is_decoded_once_and_its_bad_events_are_reported_once(deploy, owner_reads):
    site = deploy(partitions=1)
    site.cluster.write(site.labels, [*labelled(50), BAD])
    site.embed().serving()
    site.cluster.write(site.labels, [BAD, *labelled(50)])

    site.finish()

    assert site.labels not in owner_reads


def test_a_bad_label_behind_the_snapshot_is_still_reported(deploy, owner_reads, monkeypatch):
    site = deploy(partitions=1)
    site.cluster.write(site.labels, [*labelled(50), BAD])
    with monkeypatch.context() as patch:
        patch.setattr(LabelConsumer, "_has_reached", lambda *_: False)  # so it never joins the group
        site.embed().has_learned(50).stop()
    site.cluster.write(site.labels, [BAD, *labelled(5)])

    site.embed().serving()
    site.settle()
    read_twice = owner_reads.count(site.labels)
    site.cluster.write(site.labels, [BAD, *labelled(5)])

    site.finish()
    assert owner_reads.count(site.labels) == read_twice >= 51


def test_records_at_the_size_limit_get_answers_that_fit(deploy):
    small = {"max.message.bytes": "20000"}
    site = deploy(partitions=1, topic_settings={"predictions": small, "dead": small})
    huge = json.dumps({"text": "refund " * 140_000}).encode()
    long_key = {"value": unlabelled(1)[0], "key": b"k" * 19_950}
    site.cluster.write(site.events, [huge, long_key, random.Random(0).randbytes(990_000), *unlabelled(1000)])
    site.teach(20)

    worker = site.embed()
    site.finish()

    letters = {letter["source"]["offset"]: letter for letter in site.answers(site.dead)}
    assert (letters[1]["cause"], letters[2]["truncated"]) == ("past_limit", True)
    assert (worker.stats.aborts, worker.stats.predictions.total()) == (0, 1003 - len(letters))


def test_a_size_limit_that_is_lowered_under_a_running_worker_is_found_out(deploy):
    site = deploy(partitions=1)
    worker = site.embed().serving()
    site.cluster.configure(site.predictions, "max.message.bytes", 5000)

    site.cluster.write(site.events, unlabelled(500), site.cluster.producer(linger_ms=500))

    site.finish()
    assert worker.stats.aborts


def test_each_record_of_a_batch_that_decompresses_too_far_gets_a_dead_letter(deploy):
    site = deploy(partitions=1)
    roomy = {"max_request_size": 1 << 30, "batch_size": 1 << 30, "linger_ms": 10_000, "compression_type": "zstd"}
    with KafkaProducer(bootstrap_servers=site.cluster.brokers, **roomy) as producer:
        for topic in (site.labels, site.events):
            producer.send(topic, bytes(40 << 20))
            producer.send(topic, bytes(40 << 20))
            producer.flush()
    site.teach(3)
    site.ask(3)

    site.embed().has_learned(3)

    assert [letter["cause"] for letter in site.answered(4, site.dead)] == ["past_limit"] * 4
    assert len(site.answered(3, site.predictions)) == 3


def test_a_turns_buffers_are_freed_without_the_garbage_collector(deploy):
    site = deploy(partitions=1)
    site.teach(10)
    worker, event = site.embed().serving(), {"value": unlabelled(1)[0], "key": bytes(500_000)}

    def held_after(turns):
        for _ in range(turns):
            count = worker.stats.predictions.total()
            site.cluster.write(site.events, [event], producer)
            worker.until(lambda count=count: worker.stats.predictions.total() > count)
        return tracemalloc.get_traced_memory()[0]

    producer = site.cluster.producer()
    gc.disable()
    tracemalloc.start()
    try:
        before = held_after(2)
        assert held_after(12) - before < 3_000_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_new_group_can_start_at_the_end_and_then_misses_nothing(deploy):
    site = deploy(settings={"kafka.start": "latest"})
    site.ask(10)
    site.teach(10)
    site.embed().serving().stop()
    site.cluster.grow(site.events, 3)
    site.partitions = 3
    expected = site.ask(9)

    site.embed()
    site.settle()

    assert sorted((p["source"]["partition"], p["source"]["offset"]) for p in site.answered(9)) == sorted(expected)


@pytest.mark.parametrize("missing", ["labelled", "unlabelled"])
def test_a_worker_may_only_learn_or_only_predict(deploy, missing):
    site = deploy(settings={f"kafka.{missing}": []})
    site.teach(10)
    site.ask(10)

    worker = site.embed().serving()
    site.settle()

    expected = (0, 10) if missing == "labelled" else (10, 0)
    worker.until(lambda: (worker.stats.learned, worker.stats.predictions.total()) == expected)


def test_a_registry_outage_pauses_the_worker_and_makes_no_dead_letter(deploy, monkeypatch):
    site = deploy()
    worker, learn = site.embed().serving(), Engine.process

    back = threading.Event()

    def learn_once_it_is_back(*arguments, **flags):
        if not back.is_set():
            raise RegistryUnavailable("It is down.", "Wait.")
        return learn(*arguments, **flags)

    monkeypatch.setattr(Engine, "process", learn_once_it_is_back)
    site.teach(10)
    worker.until(lambda: worker.stats.waiting_for == "the schema registry")
    back.set()

    worker.serving()
    site.finish()


def test_a_stop_between_two_partitions_of_a_fetch_stores_just_what_was_learned(deploy, monkeypatch):
    site, learn, results = deploy(), Engine.process, []
    site.teach(10)

    def learn_only_once(engine, records, task):
        if results:
            raise RegistryUnavailable("It is down.", "Wait.")
        learned = learn(engine, records, task)
        if records.topic == site.labels:  # and not the warm-up's
            results.append(learned)
        return learned

    with monkeypatch.context() as patch:
        patch.setattr(Engine, "process", learn_only_once)
        worker = site.embed()
        worker.until(lambda: worker.stats.waiting_for == "the schema registry").stop()

    assert 0 < site.snapshots()[0][0].learned == results[0].learned < 10
    site.embed()
    site.finish()


def test_a_missing_topic_ends_the_worker_with_the_remedy(deploy):
    site = deploy()
    worker = site.embed().serving()
    site.cluster.delete(site.events)

    for error in (worker.failure(), site.embed().failure()):
        assert isinstance(error, StreamNBError)
        assert site.events in error.problem
        assert "--create-topics" in error.remedy


def test_a_compacted_output_topic_that_refuses_a_record_with_no_key_is_explained(deploy):
    site = deploy(topic_settings={"predictions": {"cleanup.policy": "compact"}})
    site.ask(1)

    assert "compacted topic needs" in site.embed().failure().remedy
    assert eventually(lambda: site.cluster.committed(site.group)).get((site.events, 0), 0) == 0
