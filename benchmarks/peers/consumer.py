"""A Python peer behind confluent-kafka: micro-batches, orjson, and one transaction for each batch.

It keeps its model in memory only, so it pays for no snapshots.
"""

import gc
import pickle
import signal
import sys
import time
from pathlib import Path
from threading import Event
from typing import Any

import orjson
from confluent_kafka import Consumer, Producer

from benchmarks.broker.job import Job
from benchmarks.peers.peer import Peer, fastest
from streamnb.runtime.allocator import keep_freed_buffers

FIRST_BATCH, LARGEST_BATCH = 200, 20_000
LONGEST_TURN = 0.5  # CPU-seconds; batches grow until they take this long


def serve(peer: Peer, job: Job, stopping: Event) -> None:
    reading = {"group.id": job.name, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    reading |= {"isolation.level": "read_committed", "max.partition.fetch.bytes": 4 << 20, "fetch.queue.backoff.ms": 10}
    writing = {"transactional.id": job.name, "linger.ms": 0 if job.live else 50, "retry.backoff.ms": 5}
    shared = {"bootstrap.servers": job.brokers, "socket.nagle.disable": True, "log_level": 3}
    consumer, producer = Consumer(shared | reading), Producer(shared | writing)
    producer.init_transactions()
    producer.list_topics(job.predictions)
    consumer.subscribe([job.events])
    size = FIRST_BATCH
    while not stopping.is_set():
        if messages := consumer.consume(size, 0.002 if job.live else 0.2):
            began = time.process_time()
            producer.begin_transaction()
            _handle(peer, messages, producer, job)
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.commit_transaction()
            if time.process_time() - began < LONGEST_TURN:
                size = min(size * 4, LARGEST_BATCH)
    consumer.close()


def _handle(peer: Peer, messages: list[Any], producer: Producer, job: Job) -> None:
    events = [orjson.loads(message.value()) for message in messages]
    if labelled := [event for event in events if "label" in event]:
        peer.teach(labelled)
        messages = [message for message, event in zip(messages, events, strict=True) if "label" not in event]
        events = [event for event in events if "label" not in event]
    topic, output, produce = job.events, job.predictions, producer.produce
    sources = [{"topic": topic, "partition": message.partition(), "offset": message.offset()} for message in messages]
    for message, prediction in zip(messages, peer.answer(events, sources), strict=True):
        produce(output, prediction, message.key())


def main(name: str, job_file: str) -> None:
    job: Job = pickle.loads(Path(job_file).read_bytes())
    peer, stopping = fastest(name, job.stream), Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    keep_freed_buffers()  # as streamnb does
    gc.freeze()
    gc.set_threshold(1_000_000)  # a batch's objects have no cycles, so collecting them is wasted time
    serve(peer, job, stopping)


if __name__ == "__main__":
    main(*sys.argv[1:])
