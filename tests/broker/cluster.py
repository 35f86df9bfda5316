"""A test's own hands on a cluster. Records go through librdkafka, which shares no code with what it checks."""

import logging
import time
import uuid
from contextlib import closing

import confluent_kafka
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.waiting import eventually

QUIET = logging.getLogger("tests.librdkafka")
QUIET.disabled = True


class Cluster:
    def __init__(self, brokers):
        self.brokers = brokers
        self.options = {"bootstrap.servers": ",".join(brokers), "logger": QUIET, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.options)

    def create(self, name=None, partitions=1, settings=None):
        name = name or f"t{uuid.uuid4().hex[:10]}"
        self.admin.create_topics([NewTopic(name, partitions, config=settings or {})])[name].result(60)
        self._wait_for_leaders(name, partitions)
        return name

    def place(self, topic, brokers):
        """Create a topic with one partition on each of these brokers, and no copy elsewhere."""
        spec = NewTopic(topic, len(brokers), replica_assignment=[[broker] for broker in brokers])
        self.admin.create_topics([spec])[topic].result(60)
        self._wait_for_leaders(topic, len(brokers))

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result(60)
        eventually(lambda: not self.partitions(topic))

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(60)
        self._wait_for_leaders(topic, partitions)

    def configure(self, topic, name, value):
        change = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[change])
        self.admin.incremental_alter_configs([resource])[resource].result(60)
        eventually(lambda: self.setting(topic, name) == str(value))

    def setting(self, topic, name):
        resource = ConfigResource("topic", topic)
        return self.admin.describe_configs([resource])[resource].result(60)[name].value

    def expire(self, topic, partition, before):
        """What retention does: drop the records before an offset."""
        (deleted,) = self.admin.delete_records([TopicPartition(topic, partition, before)]).values()
        deleted.result(60)

    def expire_all(self, topic):
        for partition in self.partitions(topic):
            self.expire(topic, partition, confluent_kafka.OFFSET_END)

    def forget_group(self, group):
        """What offsets.retention.minutes does to a group that has no members."""
        eventually(lambda: not self.members(group))
        self._ask_coordinator(lambda admin: admin.delete_groups([group]))
        assert not self.committed(group)

    def partitions(self, topic):
        return self.admin.list_topics(topic, timeout=60).topics[topic].partitions

    def committed(self, group):
        found = self._ask_coordinator(lambda admin: admin.list_group_offsets({group: None}))[group]
        return {tuple(partition): committed.offset for partition, committed in found.items()}

    def members(self, group):
        def describe(admin):
            found = admin.describe_groups([group])[group]
            return None if "Coordinator" in str(found["error"]) else found

        return self._ask_coordinator(describe)["members"]

    def producer(self, **options):
        options = {name.replace("_", "."): value for name, value in options.items()}
        producer = confluent_kafka.Producer({**self.options, "enable.idempotence": True, **options})
        if "transactional.id" in options:
            producer.init_transactions(60)
        return producer

    def write(self, topic, records, producer=None):
        """Each record is a value, or the arguments of `produce`. Returns where each went: (partition, offset)."""
        producer, places = self.producer() if producer is None else producer, {}
        producer.list_topics(topic, timeout=60)
        for number, record in enumerate(records):
            arguments = record if isinstance(record, dict) else {"value": record}
            producer.produce(topic, **arguments, on_delivery=lambda *report, n=number: places.update({n: report}))
        assert producer.flush(120) == 0
        assert [error for error, _ in places.values() if error] == []
        return [(places[number][1].partition(), places[number][1].offset()) for number in range(len(places))]

    def read(self, topic, isolation="read_committed"):
        """Every record up to each partition's end, or its first open transaction."""
        options = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        options |= {"isolation.level": isolation, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        unfinished, messages, deadline = set(self.partitions(topic)), [], time.monotonic() + 120
        with closing(confluent_kafka.Consumer(self.options | options)) as consumer:
            consumer.assign([TopicPartition(topic, number, confluent_kafka.OFFSET_BEGINNING) for number in unfinished])
            while unfinished:
                assert time.monotonic() < deadline, f"The end of {topic}{sorted(unfinished)} was not reached."
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                    elif message.error().fatal():
                        raise KafkaException(message.error())
        return messages

    def _ask_coordinator(self, ask):
        """Through a new kafka-python client: after a failover, librdkafka's may ask the old coordinator, or crash."""

        def attempt():
            timeouts = {"bootstrap_timeout_ms": 5000, "request_timeout_ms": 5000}
            with KafkaAdminClient(bootstrap_servers=list(self.brokers), **timeouts) as admin:
                return ask(admin)

        return eventually(attempt, ignoring=KafkaError)

    def _wait_for_leaders(self, topic, count):
        eventually(lambda: sum(partition.leader >= 0 for partition in self.partitions(topic).values()) == count)
