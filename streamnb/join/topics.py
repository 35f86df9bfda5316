"""Names and creates the join's own group and topics, and refuses to start if they have lost state."""

import re
import zlib
from collections.abc import Collection
from datetime import timedelta
from typing import Any, NamedTuple, Self

import structlog
from kafka import TopicPartition

from streamnb.errors import SettingsError, StreamNBError
from streamnb.join.messages import milliseconds
from streamnb.kafka import topics
from streamnb.kafka.errors import Gap
from streamnb.kafka.offsets import ends
from streamnb.settings import join, kafka
from streamnb.settings.load import Settings

TOMBSTONE_RETENTION = timedelta(days=7)

log = structlog.get_logger()


class JoinNames(NamedTuple):
    group: str
    by_id: str
    changelog: str

    @classmethod
    def of(cls, worker_group: str) -> Self:
        stem = re.sub(r"[^A-Za-z0-9._-]", "-", worker_group)
        if stem != worker_group:  # a group's name may hold what a topic's cannot, and two must not end up alike
            stem += f"-{zlib.crc32(worker_group.encode()):08x}"
        return cls(f"{worker_group}.join", f"{stem}.join.by-id", f"{stem}.join.changelog")


def prepare(admin: Any, settings: Settings, *, accept_gap: bool) -> timedelta:
    """Check the user's topics and make the internal ones. Returns how long the changelog keeps its tombstones."""
    join_config, kafka_config = join.required(settings.join), kafka.required(settings.kafka)
    names, inputs = JoinNames.of(kafka_config.group), [*kafka_config.unlabelled, *join_config.feedback]
    internal = names.by_id, names.changelog
    user_topics = topics.require(admin, read=inputs, write=[join_config.output, kafka_config.dead_letters])
    _check_output(output := user_topics[join_config.output], settings)

    # In this order, because a replica that starts at the same time creates the topics before it commits.
    has_run = topics.has_committed(admin, names.group, [user_topics[name] for name in inputs])
    found = topics.describe(admin, internal)
    if has_run and not accept_gap and (lost := [name for name in internal if name not in found]):
        raise Gap(
            f'The topic "{lost[0]}" is gone, and with it events that were waiting for their labels.',
            "Start again with --accept-gap to go on without them.",
        )
    may_have_run = not has_run and names.changelog in found
    shared = {"max.message.bytes": str(output.max_bytes), "segment.ms": str(milliseconds(timedelta(days=1)))}
    if min_in_sync := output.settings.get("min.insync.replicas"):
        shared["min.insync.replicas"] = min_in_sync
    policies = {
        names.changelog: {"cleanup.policy": "compact", "delete.retention.ms": str(milliseconds(TOMBSTONE_RETENTION))},
        # The join trims this one itself.
        names.by_id: {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    }
    for name, policy in policies.items():
        if name not in found:
            spec = {"num_partitions": join_config.partitions, "replication_factor": output.replication_factor}
            topics.create(admin, name, spec | {"configs": shared | policy})
            log.info("Created a topic", topic=name)

    found = topics.require(admin, read=internal, write=internal)
    for name, topic in found.items():
        _check_internal(topic, join_config.partitions, policies[name]["cleanup.policy"])
    if may_have_run and not accept_gap:
        _check_unused(admin, names, found)
    tombstones = found[names.changelog].settings.get("delete.retention.ms")
    return timedelta(milliseconds=min(int(tombstones), 1 << 40)) if tombstones else timedelta(days=1)


def why_unreadable(admin: Any, names: Collection[str]) -> str | None:
    """What keeps the join from reading topics that it can do without, and the remedy. None if nothing does."""
    found = topics.describe(admin, names)
    for name in names:
        if name not in found:
            return f'"{name}" does not exist. Run `streamnb check --create-topics`.'
        if not found[name].allows("READ"):
            return f'This user may not read "{name}". Grant Read on the topic.'
    return None


def _check_unused(admin: Any, names: JoinNames, found: dict[str, topics.Topic]) -> None:
    """Kafka drops an empty group's offsets after a week. Starting over would hide a gap, and emit forgotten ids twice.

    The changelog is asked first, because another replica commits offsets before it writes there.
    """
    changelog = [TopicPartition(names.changelog, number) for number in range(found[names.changelog].partitions)]
    if any(ends(admin, changelog).values()) and not topics.has_committed(admin, names.group, [found[names.by_id]]):
        raise Gap(
            f'The join has run before, but the offsets of its group "{names.group}" have expired or were deleted.',
            "Start again with --accept-gap to read the inputs from their start. "
            "An event that the join read more than [join] keep ago is then learned again.",
        )


def _check_output(output: topics.Topic, settings: Settings) -> None:
    """A labelled event keeps its original's timestamp, which is the time that a half-life goes by."""
    stamped = output.settings.get("message.timestamp.type") == "LogAppendTime"
    if stamped and isinstance(settings.model.half_life, timedelta):
        raise StreamNBError(
            f'The topic "{output.name}" replaces timestamps, so a correction would not carry its event\'s time.',
            "Set its message.timestamp.type to CreateTime.",
        )
    keep = milliseconds(join.required(settings.join).keep)
    if not stamped and 0 <= int(output.settings.get("retention.ms", -1)) < keep:
        log.warning("The output's retention is shorter than keep, and counts from each event's time", topic=output.name)


def _check_internal(topic: topics.Topic, partitions: int, policy: str) -> None:
    if topic.partitions != partitions:
        raise SettingsError(
            f'[join] partitions is {partitions}, but "{topic.name}" has {topic.partitions}.',
            "An id's partition depends on that number, so keep the one that the join first ran with.",
        )
    if topic.settings.get("cleanup.policy", policy) != policy:
        raise StreamNBError(f'The topic "{topic.name}" would lose events.', f"Set its cleanup.policy to {policy}.")
