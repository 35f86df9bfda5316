"""What the cluster says about the topics and the group, asked through a short-lived admin client."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import structlog
from kafka import TopicPartition, errors
from kafka.admin import ConfigResource

from streamnb.errors import StreamNBError
from streamnb.kafka import apis
from streamnb.kafka.errors import MissingTopics
from streamnb.kafka.internals.connections import live_brokers

DEFAULT_MAX_BYTES = 1_048_588  # Kafka's own max.message.bytes, assumed when we may not read the topic's
# A topic works with the cluster's own values for these, and some managed clusters let nobody set them.
TUNINGS = ("segment.ms", "delete.retention.ms", "min.insync.replicas")
SETTING_REFUSALS = (errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    partitions: int
    replication_factor: int
    allowed: Collection[str] | None  # operations, such as "READ"; None if the broker does not say
    settings: dict[str, str]  # empty if we may not read them, or the server cannot tell
    leaderless: Collection[int] = ()  # the partitions that have no leader

    @property
    def max_bytes(self) -> int:
        return int(self.settings.get("max.message.bytes", DEFAULT_MAX_BYTES))

    @property
    def is_compacted(self) -> bool:
        return "compact" in self.settings.get("cleanup.policy", "")

    def allows(self, operation: str) -> bool:
        return self.allowed is None or operation in self.allowed or "ALL" in self.allowed


def describe(admin: Any, names: Collection[str]) -> dict[str, Topic]:
    """The topics that exist. One that we may not even describe is taken to exist, and allows nothing."""
    topics = {}
    for found in admin.describe_topics(list(names)):
        name, error, partitions = found["name"], errors.for_code(found["error_code"]), found["partitions"]
        if error is errors.TopicAuthorizationFailedError:
            topics[name] = Topic(name, 0, 0, (), {})
        elif error is errors.NoError:
            replication_factor = min((len(partition["replica_nodes"]) for partition in partitions), default=0)
            leaderless = [partition["partition_index"] for partition in partitions if partition["leader_id"] < 0]
            allowed = found.get("authorized_operations")
            topics[name] = Topic(name, len(partitions), replication_factor, allowed, _settings(admin, name), leaderless)
        elif error is not errors.UnknownTopicOrPartitionError:
            raise error(name)
    return topics


def require(admin: Any, *, read: Collection[str] = (), write: Collection[str] = ()) -> dict[str, Topic]:
    """These topics, if all exist and allow what is asked."""
    names = list(dict.fromkeys([*read, *write]))
    deadline = time.monotonic() + 2  # a new topic's metadata takes a moment to reach every broker
    while len(topics := describe(admin, names)) < len(names):
        if time.monotonic() > deadline:
            raise MissingTopics([name for name in names if name not in topics])
        time.sleep(0.2)
    refused = {name for name in read if not topics[name].allows("READ")}
    if refused := refused | {name for name in write if not topics[name].allows("WRITE")}:
        raise errors.TopicAuthorizationFailedError(refused)
    return topics


def partition_name(partition: TopicPartition) -> str:
    return f"{partition.topic}[{partition.partition}]"


def has_committed(admin: Any, group: str, topics: Collection[Topic]) -> bool:
    partitions = [TopicPartition(topic.name, number) for topic in topics for number in range(topic.partitions)]
    offsets = admin.list_group_offsets({group: partitions})[group] if partitions else {}
    return any(committed.offset >= 0 for committed in offsets.values())


def count_brokers(admin: Any) -> int:
    """Includes those that are down, if the server lists them. The client cannot read DescribeCluster v0."""
    return len(admin.describe_cluster()["brokers"]) if apis.offers(admin, "DescribeCluster", 1) else live_brokers(admin)


def describe_group(admin: Any, group: str) -> dict[str, Any]:
    """A server without DescribeGroups shows no members."""
    if not apis.offers(admin, "DescribeGroups"):
        admin.list_group_offsets({group: []})  # this too fails if the group is denied, or has no coordinator
        return {"members": []}
    found: dict[str, Any] = admin.describe_groups([group])[group]
    allowed = found.get("authorized_operations")
    if "GroupAuthorizationFailed" in str(found["error"]) or (allowed and not {"READ", "ALL"} & set(allowed)):
        raise errors.GroupAuthorizationFailedError(group)
    return found


def create(admin: Any, name: str, spec: dict[str, Any]) -> None:
    """`spec` has num_partitions, replication_factor and configs. Tunings that the cluster refuses are left out."""
    if not apis.offers(admin, "CreateTopics"):
        raise StreamNBError(
            f'The topic "{name}" could not be created: the brokers lack CreateTopics.',
            f"Create it by other means, with {_in_words(spec, spec['configs'])}.",
        )
    for left_out in _subsets([setting for setting in TUNINGS if setting in spec["configs"]]):
        configs = {setting: value for setting, value in spec["configs"].items() if setting not in left_out}
        (made,) = admin.create_topics({name: spec | {"configs": configs}}, raise_errors=False)["topics"]
        if (error := errors.for_code(made["error_code"])) not in SETTING_REFUSALS:
            break
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        remedy = "Grant this user Create on the topic, or create it by other means."
        raise StreamNBError(
            f'The topic "{name}" could not be created: {made["error_message"] or error.__name__}',
            f"Create it by other means, with {_in_words(spec, configs)}." if error in SETTING_REFUSALS else remedy,
        )
    if left_out:
        log.warning("The cluster refused settings, so a new topic has its defaults", topic=name, settings=left_out)
    admin.wait_for_topics([name], timeout_ms=30_000)


def _subsets(items: list[str]) -> list[tuple[str, ...]]:
    """Smallest first. A refusal names its setting only in words, which differ between vendors."""
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]


def _in_words(spec: dict[str, Any], configs: dict[str, str]) -> str:
    settings = ", ".join(f"{setting}={value}" for setting, value in configs.items())
    return f"{spec['num_partitions']} partitions and {settings}"


def _settings(admin: Any, name: str) -> dict[str, str]:
    if not apis.offers(admin, "DescribeConfigs"):
        return {}
    described = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")["topic"][name]
    return {setting: about["value"] for setting, about in described.items()}
