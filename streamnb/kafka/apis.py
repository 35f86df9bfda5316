"""The one place that says what a server can do: which of Kafka's APIs it must offer, and which it does offer.

A server is judged by the API versions that it lists, since one that is not Apache Kafka fits no release. The exception
is librdkafka's mock broker, on which the demo runs. It is known by its pinned version, which users may not set.
"""

from typing import Any

from streamnb.errors import StreamNBError
from streamnb.kafka.internals.connections import newest_version

REQUIRED = {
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

MOCK_VERSION = (2, 3)
MOCK_LACKS = ("DescribeConfigs", "LeaveGroup")  # it closes the connection on a request that it does not know


def require(admin: Any) -> None:
    """Refuse a server on which output could not be exactly once. The demo has one replica, and needs no fencing."""
    if _is_mock(admin):
        return
    problems = []
    for purpose, versions in REQUIRED.items():
        if lacking := [f"{api} v{version}" for api, version in versions.items() if not offers(admin, api, version)]:
            problems.append(f"The brokers lack {', '.join(lacking)}, so they cannot {purpose}.")
    if problems:
        raise StreamNBError(" ".join(problems), "Use Kafka 2.5 or later, or a server that offers these versions.")


def offers(client: Any, api: str, version: int = 0) -> bool:
    """Whether the server has this version of an API, or a later one."""
    return newest_version(client, api) >= version and not (_is_mock(client) and api in MOCK_LACKS)


def checksums_markers(client: Any) -> bool:
    """Whether the server gives its transaction markers a CRC, as it does every other batch."""
    return not _is_mock(client)


def _is_mock(client: Any) -> bool:
    return bool(client.config["api_version"] == MOCK_VERSION)
