"""Runs a worker on librdkafka's mock broker, and plays the applications on either side of it."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import orjson

from streamnb.errors import StreamNBError
from streamnb.join.service import JoinService
from streamnb.join.topics import JoinNames
from streamnb.kafka.apis import MOCK_VERSION
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.join import JoinSettings
from streamnb.settings.kafka import KafkaSettings
from streamnb.settings.load import Settings
from streamnb.settings.snapshots import SnapshotSettings
from streamnb.worker.worker import Worker

LABELLED, UNLABELLED, PREDICTIONS, DEAD_LETTERS = "labels", "events", "predictions", "dead-letters"
FEEDBACK, JOINED, PARTITIONS = "feedback", "joined", 4  # the mock gives every topic that many
TIMEOUT = 120  # seconds


class DemoDeployment:
    def __init__(self, producer: Any, consumer: Any, worker: Worker, running: list[Future[None]]) -> None:
        self._producer, self._consumer, self._worker, self._running = producer, consumer, worker, running
        self._sent = {LABELLED: 0, UNLABELLED: 0, FEEDBACK: 0}

    def predict(self, events: list[bytes]) -> list[dict[str, Any]]:
        """Each event's prediction or dead letter."""
        first, answers = self._sent[UNLABELLED], {}
        self._send(UNLABELLED, events)

        def all_answered() -> bool:
            for message in self._consumer.consume(len(events), 0.02):
                if not message.error() and (answer := orjson.loads(message.value()))["source"]["topic"] == UNLABELLED:
                    answers[answer["source"]["offset"] - first] = answer
            return all(number in answers for number in range(len(events)))

        self._wait(all_answered)
        return [answers[number] for number in range(len(events))]

    def send_labelled(self, events: list[bytes]) -> None:
        """Returns once the worker has read them."""
        self._send(LABELLED, events)
        self._wait(lambda: self._worker.progress.offset(LABELLED, 0) >= self._sent[LABELLED])

    def send_feedback(self, feedback: bytes) -> dict[str, Any]:
        """The labelled event that the join makes of it, once the worker has learned that."""
        self._send(FEEDBACK, [feedback])
        joined: list[Any] = []

        def is_learned() -> bool:
            joined.extend(each for each in self._consumer.consume(1, 0.02) if not each.error() and _changes_label(each))
            return bool(joined) and self._worker.progress.offset(JOINED, joined[0].partition()) > joined[0].offset()

        self._wait(is_learned)
        return dict(orjson.loads(joined[0].value()))

    def _send(self, topic: str, events: list[bytes]) -> None:
        for event in events:
            self._producer.produce(topic, event, partition=0)
        self._producer.flush()
        self._sent[topic] += len(events)

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not done():
            for ended in filter(Future.done, self._running):
                ended.result()
            if time.monotonic() > deadline:
                raise StreamNBError("The demo's broker has stopped answering.", "Run the demo again.")
            time.sleep(0.01)


def _changes_label(message: Any) -> bool:
    """The join also writes an event again, under the same label, if its prediction comes late."""
    event = orjson.loads(message.value())
    return bool(event["label"] != event.get("previous_label"))


@contextmanager
def demo_deployment(settings: Settings, *, with_join: bool = False) -> Iterator[DemoDeployment]:
    """The settings' own brokers and snapshots are never touched."""
    import confluent_kafka

    quiet = logging.Logger("librdkafka", logging.CRITICAL + 1)
    producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "message.max.bytes": 4 << 20, "logger": quiet})
    for topic in (LABELLED, UNLABELLED, PREDICTIONS, DEAD_LETTERS, FEEDBACK, JOINED, *JoinNames.of("demo")[1:]):
        (broker,) = producer.list_topics(topic).brokers.values()  # the mock makes a topic when asked about it
    address = f"{broker.host}:{broker.port}"
    kafka = KafkaSettings(
        brokers=(address,),
        group="demo",
        labelled=(LABELLED, JOINED),
        unlabelled=(UNLABELLED,),
        predictions=PREDICTIONS,
        dead_letters=DEAD_LETTERS,
    )
    # The mock needs a version that users may not set, and lets every fetch wait its full time.
    kafka = kafka.model_copy(update={"client": {"api_version": "{}.{}".format(*MOCK_VERSION), "fetch_max_wait_ms": 20}})
    options = {"bootstrap.servers": address, "group.id": "demo-reader", "fetch.wait.max.ms": 20, "logger": quiet}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(confluent_kafka.Consumer(options | {"enable.auto.commit": False})) as consumer,
        ThreadPoolExecutor(2) as threads,
    ):
        watched = [(topic, 0) for topic in kafka.outputs] + [(JOINED, number) for number in range(PARTITIONS)]
        consumer.assign([confluent_kafka.TopicPartition(*partition, 0) for partition in watched])
        join = JoinSettings(feedback=(FEEDBACK,), output=JOINED, partitions=PARTITIONS, cache=f"{folder}/join")
        snapshots = SnapshotSettings(location=f"{folder}/snapshots")
        settings = settings.model_copy(update={"kafka": kafka, "snapshots": snapshots, "join": join})
        lifecycle, join_lifecycle = Lifecycle(), Lifecycle()
        worker = Worker(settings, lifecycle)
        jobs = [worker.run, JoinService(settings, join_lifecycle).run] if with_join else [worker.run]
        try:
            yield DemoDeployment(producer, consumer, worker, list(map(threads.submit, jobs)))
        finally:
            lifecycle.stop()
            join_lifecycle.stop()
