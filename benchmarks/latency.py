"""How long an event waits for its committed prediction, at a steady and modest rate."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
from confluent_kafka import Consumer, Producer

from benchmarks.broker.job import Job
from benchmarks.broker.meter import LONGEST_SILENCE
from benchmarks.broker.topics import PARTITIONS, Broker, local_broker
from benchmarks.broker.workers import Workers
from benchmarks.plan import PEERS, STREAMNB, Plan
from benchmarks.report import Table, at_most
from benchmarks.streams import Stream, is_labelled

RATE = 1_000
EVENTS = 45_000  # long enough to take in several refits
LABEL_EVERY = 10
SLOW_TO_FIT = "letter"
TARGET = 50  # milliseconds
METHOD = """\
Milliseconds from producing an event of sms to reading its prediction with `read_committed`, at 1,000 events a second,
of which one in ten has a label. The first third is warm-up. streamnb has its defaults, but stores a snapshot every two
seconds; peers are set for small batches. Broker, worker, producer and reader share the machine. The row on letter,
whose trees take seconds to fit, shows whether a refit holds up answers."""


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("Latency", METHOD)
    rows = {name: (name, "sms") for name in [STREAMNB, *plan.among(*PEERS)]}
    if SLOW_TO_FIT in plan.stream_names:
        rows[f"{STREAMNB}, on {SLOW_TO_FIT}"] = (STREAMNB, SLOW_TO_FIT)
    if chosen := [row for row in rows if plan.wants(f"latency, {row}")]:
        with local_broker(plan) as broker, Workers(plan) as workers:
            for row in chosen:
                contender, name = rows[row]
                waits = partial(_waits, broker, workers, contender, plan.stream(name), plan.size(EVENTS))
                if workers.is_cold(contender) or not table.rows:  # rehearse, for a new JVM's sake or the broker's
                    waits()
                median, tail, worst = np.percentile(waits(), [50, 99, 100]) * 1000
                judged = at_most(tail, TARGET, " ms") if contender == STREAMNB else f"{tail:,.2f} ms"
                table.add({"Contender": row, "p50": f"{median:,.2f} ms", "p99": judged, "Most": f"{worst:,.0f} ms"})
    yield table


def _waits(broker: Broker, workers: Workers, contender: str, stream: Stream, events: int) -> list[float]:
    values = list(stream.traffic(events, LABEL_EVERY))
    expected = [number for number in range(events) if not is_labelled(number, LABEL_EVERY)]
    opening = LABEL_EVERY * PARTITIONS  # these wait in the topic, and their answers show that the worker is serving
    with (
        broker.topic(values[:opening]) as topic,
        broker.job(stream, topic, LABEL_EVERY, live=True) as job,
        broker.reader(job.predictions, {"socket.nagle.disable": True}) as reader,
        workers.working(contender, job),
        ThreadPoolExecutor(1) as sender,
    ):
        arrivals = _arrivals(reader)
        arrived = dict(islice(arrivals, opening - PARTITIONS))
        sending = sender.submit(_send, broker.producer({"linger.ms": 2}), job, values, opening)
        arrived.update(islice(arrivals, len(expected) - len(arrived)))
        sent = sending.result()
    return [arrived[number] - sent[number] for number in expected[len(expected) // 3 :]]


def _send(producer: Producer, job: Job, values: list[bytes], first: int) -> dict[int, float]:
    """When each event was due, so that a sender that falls behind hides no delay."""
    producer.list_topics(job.events)
    began = time.monotonic()
    due = {number: began + (number - first) / RATE for number in range(first, len(values))}
    for number, moment in due.items():
        time.sleep(max(moment - time.monotonic(), 0))
        producer.produce(job.events, values[number], b"%d" % number, number % PARTITIONS)
    producer.flush()
    return due


def _arrivals(reader: Consumer) -> Iterator[tuple[int, float]]:
    while (message := reader.poll(LONGEST_SILENCE)) is not None and not message.error():
        yield int(message.key() or b""), time.monotonic()
    raise RuntimeError("Predictions stopped coming.")
