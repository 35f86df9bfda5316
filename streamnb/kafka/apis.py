"""Which of Kafka's APIs a server must offer, and which streamnb can do without.

A server is judged by the versions that it lists, since one that is not Apache Kafka fits no release.
"""

from typing import Any

from streamnb.errors import StreamNBError
from streamnb.kafka.internals.connections import newest_version

NEEDED = {
    "refuse the commit of a replica that lost its partitions": {"TxnOffsetCommit": 3},
    "make a partition's new owner wait for pending offsets": {"OffsetFetch": 7},
    "know a replica by its name (static membership)": {"JoinGroup": 5, "SyncGroup": 3, "Heartbeat": 3, "LeaveGroup": 3},
    "write transactions": {
        "Produce": 3,
        "FindCoordinator": 1,
        "InitProducerId": 0,
        "AddPartitionsToTxn": 0,
        "AddOffsetsToTxn": 0,
        "EndTxn": 0,
    },
    "hide aborted records": {"Fetch": 4, "ListOffsets": 2},
    "describe a topic without creating it": {"Metadata": 4},
}
OPTIONAL = (
    "CreateTopics",
    "DeleteRecords",
    "DescribeConfigs",
    "DescribeGroups",
    "DescribeTransactions",
    "OffsetForLeaderEpoch",
)


def require(admin: Any) -> None:
    problems = []
    for purpose, versions in NEEDED.items():
        if lacking := [f"{api} v{version}" for api, version in versions.items() if not offers(admin, api, version)]:
            problems.append(f"The brokers lack {', '.join(lacking)}, so they cannot {purpose}.")
    if problems:
        raise StreamNBError(" ".join(problems), "Use Kafka 2.5 or later, or a server that offers these versions.")


def offers(client: Any, api: str, version: int = 0) -> bool:
    """Whether the server has this version of an API, or a later one."""
    return newest_version(client, api) >= version
