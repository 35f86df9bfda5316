"""A broker for the benchmarks: fills its topics, and reads back what a contender wrote."""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from numpy.typing import NDArray

from benchmarks.broker.job import Job
from benchmarks.broker.segments import write_one_record_batches
from benchmarks.plan import Plan
from benchmarks.streams import Stream, is_labelled, labels
from tests.broker.cluster import Cluster, eventually
from tests.broker.local import LocalKafka

PARTITIONS = 3
LARGE_BATCHES = {"linger.ms": 100, "batch.size": 500_000}


class Batches(NamedTuple):
    """How the events were produced."""

    one_record: bool = False
    zstd: bool = False


LARGE = Batches()


class Broker:
    def __init__(self, kafka: LocalKafka) -> None:
        self._address, self._folder, self._cluster = kafka.address(), kafka.folder, Cluster(kafka.brokers)

    @contextmanager
    def topic(self, values: Iterable[bytes], batches: Batches = LARGE) -> Iterator[str]:
        """Event n has the key n, and lies in partition n % PARTITIONS."""
        name = f"events-{uuid.uuid4().hex[:8]}"
        if batches.one_record:
            self._plant(name, list(values), batches.zstd)
        else:
            self._produce(name, values, {"compression.type": "zstd" if batches.zstd else "none"})
        yield name
        self._cluster.delete(name)

    @contextmanager
    def job(self, stream: Stream, events: str, label_every: int, *, live: bool = False) -> Iterator[Job]:
        name, folder = f"job-{uuid.uuid4().hex[:8]}", Path(tempfile.mkdtemp(dir=self._folder))
        with self.topic(map(orjson.dumps, stream.history)) as history:
            job = Job(name, folder, self._address, stream, history, events, label_every, live)
            outputs = [self._cluster.create(topic, PARTITIONS) for topic in (job.predictions, job.dead_letters)]
            yield job
            for topic in outputs:
                self._cluster.delete(topic)

    def producer(self, options: dict[str, Any]) -> Producer:
        return Producer(self._cluster.options | {"acks": 1, "socket.nagle.disable": True} | options)

    @contextmanager
    def reader(self, topic: str, options: dict[str, Any]) -> Iterator[Consumer]:
        reading = {"group.id": "reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
        with closing(Consumer(self._cluster.options | reading | options)) as consumer:
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(PARTITIONS)])
            yield consumer

    @contextmanager
    def commits(self, job: Job) -> Iterator[Callable[[], list[int]]]:
        """A function that says how many events of each partition the contender has finished."""
        # A read_committed consumer would wait for the transaction in hand; this one gets the last that was committed.
        options = {"group.id": job.name, "isolation.level": "read_uncommitted", "enable.auto.commit": False}
        partitions = [TopicPartition(job.events, number) for number in range(PARTITIONS)]
        with closing(Consumer(self._cluster.options | options)) as onlooker:

            def ask() -> list[int] | None:
                with suppress(KafkaException):  # a new broker has no group coordinator for a moment
                    return [max(partition.offset, 0) for partition in onlooker.committed(partitions, 60)]
                return None

            yield lambda: eventually(ask, what="The group's offsets cannot be read.")

    def audit(self, job: Job) -> float | None:
        """Fails unless each finished event without a label has exactly one prediction. Returns their accuracy."""
        keys, sample = list[int](), list[Any]()
        for messages in self._read(job.predictions):
            keys += [int(message.key()) for message in messages]
            sample += [orjson.loads(message.value()) for message in messages[::23]]
        with self.commits(job) as committed:
            check_once_each(np.array(keys), committed(), job.label_every)
        truth = labels(job.stream.held_back)
        right = [answer["label"] == truth[int(answer["id"]) % len(truth)] for answer in sample]
        return sum(right) / len(right) if right else None

    def _produce(self, topic: str, values: Iterable[bytes], options: dict[str, Any]) -> None:
        producer = self.producer(LARGE_BATCHES | options)
        producer.list_topics(self._cluster.create(topic, PARTITIONS))
        for number, value in enumerate(values):
            producer.produce(topic, value, b"%d" % number, number % PARTITIONS)
            while number % 10_000 == 0 and len(producer) > 80_000:
                producer.poll(0.01)
        producer.flush()

    def _plant(self, topic: str, values: list[bytes], zstd: bool) -> None:
        """A broker that creates a partition takes in, and checks, the segments that it finds in its folder."""
        for number in range(PARTITIONS):
            keys = range(number, len(values), PARTITIONS)
            write_one_record_batches(self._folder / "0" / f"{topic}-{number}", keys, values[number::PARTITIONS], zstd)
        self._cluster.create(topic, PARTITIONS)

    def _read(self, topic: str) -> Iterator[list[Any]]:
        options = {"enable.partition.eof": True, "fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 10}
        unfinished = set(range(PARTITIONS))
        with self.reader(topic, options) as consumer:
            while unfinished:
                messages = consumer.consume(20_000, 0.05)
                for notice, error in [(message, error) for message in messages if (error := message.error())]:
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    unfinished.discard(notice.partition())
                yield [message for message in messages if not message.error()]


def check_once_each(keys: NDArray[np.int64], committed: list[int], label_every: int) -> None:
    finished = np.concatenate([np.arange(count) * PARTITIONS + number for number, count in enumerate(committed)])
    expected = np.sort(finished[~is_labelled(finished, label_every)])
    if not np.array_equal(np.sort(keys), expected):
        missing = len(np.setdiff1d(expected, keys))
        raise RuntimeError(f"{len(expected):,} events got {len(keys):,} predictions, and {missing:,} got none.")


@contextmanager
def local_broker(plan: Plan) -> Iterator[Broker]:
    with (
        tempfile.TemporaryDirectory(dir=plan.scratch) as folder,
        LocalKafka(folder, settings={"log.segment.delete.delay.ms": 0}) as kafka,
    ):
        yield Broker(kafka)
