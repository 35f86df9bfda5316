"""Where partitions start and end, asked through an admin client."""

from collections.abc import Collection
from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import OffsetSpec

Offsets = dict[TopicPartition, int]


def partition_counts(admin: Any, names: Collection[str]) -> dict[str, int]:
    described = admin.describe_topics(list(names))
    for topic in described:
        if topic["error_code"]:
            raise errors.for_code(topic["error_code"])(topic["name"])
    return {topic["name"]: len(topic["partitions"]) for topic in described}


def partitions_of(admin: Any, names: Collection[str]) -> list[TopicPartition]:
    return [TopicPartition(name, n) for name, count in partition_counts(admin, names).items() for n in range(count)]


def starts(admin: Any, partitions: Collection[TopicPartition]) -> Offsets:
    return _ask(admin, partitions, OffsetSpec.EARLIEST, "read_uncommitted")


def ends(admin: Any, partitions: Collection[TopicPartition]) -> Offsets:
    """High watermarks. A consumer's end offsets stop at an open transaction, hiding committed records past it."""
    return _ask(admin, partitions, OffsetSpec.LATEST, "read_uncommitted")


def stable_ends(admin: Any, partitions: Collection[TopicPartition]) -> Offsets:
    """Where each partition's first open transaction begins, or else where it ends."""
    return _ask(admin, partitions, OffsetSpec.LATEST, "read_committed")


def _ask(admin: Any, partitions: Collection[TopicPartition], wanted: Any, isolation: str) -> Offsets:
    found = admin.list_partition_offsets(dict.fromkeys(partitions, wanted), isolation) if partitions else {}
    return {partition: found[partition].offset for partition in partitions}
