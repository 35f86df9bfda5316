"""The batch path against the clients' public APIs, on a real broker."""

import random
import time

import numpy as np
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from streamnb.errors import Cause, StreamNBError
from streamnb.kafka import clients
from streamnb.kafka.batches.decode import decode_fetch
from streamnb.kafka.batches.encode import encode_batches
from streamnb.kafka.internals.reader import FetchReader
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.sampling import sample_topic
from streamnb.kafka.waiting import retry_brokers, wait_for
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings
from tests.kafka.batches.building import batch, rows
from tests.waiting import eventually

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def settings_for(cluster, **client):
    return KafkaSettings(brokers=cluster.brokers, group="g", labelled=["in"], predictions="out", client=client)


def varied(count, seed=0):
    chance = random.Random(seed)
    return [
        {
            "key": chance.choice([None, b"", b"key %d" % chance.randrange(20)]),
            "value": chance.choice([None, b"", b"text " * chance.randrange(400), chance.randbytes(30)]),
            "headers": chance.choice([[], [("a", b"1"), ("é", b""), ("a", b"2")]]),
            "timestamp": round(time.time() * 1000) - chance.randrange(100_000),
        }
        for _ in range(count)
    ]


def fetched_whole(cluster, topic, start=0, **client):
    partition, lifecycle, found, position = TopicPartition(topic, 0), Lifecycle(), [], start
    with clients.consumer(settings_for(cluster, **client)) as consumer:
        reader = FetchReader(consumer, [topic], lifecycle.wake_up)
        consumer.assign([partition])
        consumer.seek(partition, start)
        deadline = time.monotonic() + 60
        while position < reader.ends.get(partition, float("inf")):
            assert time.monotonic() < deadline
            lifecycle.wait_for_work()
            for fetched in reader.take():
                found.append(fetched)
                position = fetched.next_offset
        assert consumer.position(partition) == position
    return found


def by_batches(cluster, topic, start=0, **client):
    return [row for fetched in fetched_whole(cluster, topic, start, **client) for row in rows(fetched.records)]


def by_public_api(cluster, topic, start=0):
    partition, found = TopicPartition(topic, 0), []
    with KafkaConsumer(bootstrap_servers=cluster.brokers, isolation_level="read_committed") as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        end = consumer.end_offsets([partition])[partition]
        while consumer.position(partition) < end:
            found += consumer.poll(100).get(partition, [])
    return [(record.offset, record.timestamp, record.key, record.value, record.headers) for record in found]


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_is_read_as_the_public_api_reads_it(cluster, codec):
    topic, recompressed = (
        cluster.create(),
        cluster.create(settings={"compression.type": codec.replace("none", "uncompressed")}),
    )
    cluster.write(topic, varied(300), cluster.producer(compression_type=codec, batch_num_messages=100))
    cluster.write(topic, varied(100, seed=1), cluster.producer(compression_type=codec, batch_num_messages=1))
    cluster.write(recompressed, varied(400))  # by Java's codecs, which frame their output in other ways

    for each in (topic, recompressed):
        assert len(expected := by_public_api(cluster, each, start=42)) == 358
        assert by_batches(cluster, each, start=42) == expected
        assert by_batches(cluster, each, start=42, max_partition_fetch_bytes=3000) == expected


def test_aborted_and_open_transactions_are_left_out(cluster):
    topic, chance, kept = cluster.create(), random.Random(0), []
    producers = [cluster.producer(transactional_id=f"{topic}{n}", retry_backoff_ms=10) for n in range(2)]
    for turn in range(6):
        for number, producer in enumerate(producers):
            producer.begin_transaction()
            cluster.write(topic, [b"%d %d" % (turn, number)] * 3, producer)
        for number, producer in enumerate(producers):
            if chance.random() < 0.5:
                producer.abort_transaction()
            else:
                producer.commit_transaction()
                kept += [b"%d %d" % (turn, number)] * 3
    producers[0].begin_transaction()
    cluster.write(topic, [b"open"], producers[0])
    cluster.write(topic, [b"behind the open one"])

    assert 0 < len(kept) < 36
    eventually(lambda: [row[3] for row in by_batches(cluster, topic)] == kept)
    for start in (0, 1, 10, 29):
        assert by_batches(cluster, topic, start, max_partition_fetch_bytes=200) == by_public_api(cluster, topic, start)
    producers[0].abort_transaction()


def test_a_compacted_topic_is_read_across_its_holes(cluster):
    eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = cluster.create(settings=eager)
    cluster.write(topic, [{"key": b"%d" % (n % 7 if n % 5 else n), "value": b"v%d" % n} for n in range(200)])
    time.sleep(0.2)
    cluster.write(topic, [{"key": b"last", "value": b"rolls the segment"}])
    eventually(lambda: len(cluster.read(topic)) < 100)

    assert by_batches(cluster, topic, start=1) == by_public_api(cluster, topic, start=1)


def test_the_brokers_own_timestamps_are_read(cluster):
    topic = cluster.create(settings={"message.timestamp.type": "LogAppendTime"})
    cluster.write(topic, varied(20))
    assert [row[1] for row in by_batches(cluster, topic)] == [m.timestamp()[1] for m in cluster.read(topic)]


def test_headers_that_stall_the_public_api_are_read(cluster):
    topic = cluster.create()
    cluster.write(topic, [{"value": b"a", "headers": [("null", None), ("", b"\xff")]}, b"b"])
    assert [row[3:] for row in by_batches(cluster, topic)] == [(b"a", [("null", None), ("", b"\xff")]), (b"b", [])]


def test_a_batch_that_decompresses_past_the_limit_is_set_aside(cluster):
    topic = cluster.create()
    huge = {"max_request_size": 1 << 30, "compression_type": "zstd"}
    with KafkaProducer(bootstrap_servers=cluster.brokers, **huge) as producer:
        for value in (b"before", bytes(70 << 20), b"after"):
            producer.send(topic, value).get(60)

    found = fetched_whole(cluster, topic)

    assert [row[3] for fetched in found for row in rows(fetched.records)] == [b"before", b"after"]
    ((records, problem),) = [refused for fetched in found for refused in fetched.unreadable]
    assert (records.offsets.tolist(), problem.cause) == ([1], Cause.PAST_LIMIT)


@pytest.mark.parametrize("codec", CODECS)
def test_written_batches_are_read_back_by_the_public_api(cluster, codec):
    topic = cluster.create(settings={"max.message.bytes": "5000"})
    written = [(n, r["timestamp"], r["key"], r["value"], r["headers"]) for n, r in enumerate(varied(200))]
    records = decode_fetch("t", 0, 0, batch(0, written)).records
    client = {} if codec == "none" else {"compression_type": codec}
    writer = Writer(clients.producer(settings_for(cluster, **client), transactional_id=topic))
    lifecycle, deadline = Lifecycle(), time.monotonic() + 60

    retry_brokers(lifecycle, lambda: writer.initialise([topic]))
    writer.begin()
    sends = [writer.send(TopicPartition(topic, 0), encoded) for encoded in encode_batches(records, 5000)]
    for done in [writer.commit(), *sends]:
        wait_for(lifecycle, done, deadline)
    writer.force_close()

    assert len(sends) > 5
    assert eventually(lambda: by_public_api(cluster, topic)) == written


def test_a_sample_is_the_newest_records_however_the_partitions_are_filled(cluster):
    topic = cluster.create(partitions=3)
    cluster.write(topic, [{"value": b"%d" % n, "partition": 1} for n in range(500)] + [{"value": b"x", "partition": 2}])

    sample = sample_topic(settings_for(cluster), topic, 100)

    assert sum(map(len, sample)) == 100
    assert np.concatenate([records.offsets for records in sample if records.partition == 1]).max() == 499
    assert sum(map(len, sample_topic(settings_for(cluster), topic, 10_000))) == 501
    assert sample_topic(settings_for(cluster), cluster.create(), 100) == []
    with pytest.raises(StreamNBError, match='no topic named "absent"'):
        sample_topic(settings_for(cluster), "absent", 100)
