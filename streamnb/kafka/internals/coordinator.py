"""Asks the coordinators how a transaction ended, over the producer's own connections and on its I/O thread."""

from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.protocol.admin import DescribeTransactionsRequest
from kafka.protocol.consumer import OffsetFetchRequest
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from streamnb.runtime.lifecycle import T

FIRST_PAUSE, LONGEST_PAUSE = 0.001, 0.1  # seconds


class Leader(NamedTuple):
    broker: int
    epoch: int  # it grows with each change of leader, to or from none as well


class Coordinator:
    """Leaders are as the transaction coordinator knows them, since that decides where it sends markers."""

    def __init__(self, producer: Any) -> None:
        self._transactions, self._manager = producer._transaction_manager, producer._sender._client._manager

    def start(self, requests: Callable[[], Awaitable[T]]) -> Future[T]:
        answer = Future[T]()

        async def ask() -> None:
            try:
                answer.set_result(await requests())
            except Exception as error:
                answer.set_exception(error)

        self._manager.call_soon(ask)
        return answer

    async def leaders(self, topics: Collection[str]) -> dict[TopicPartition, Leader]:
        """Partitions with no leader are left out."""
        return _leaders(await self._send(_metadata_request(topics)))

    async def leaders_once_complete(
        self, topics: Collection[str], group: str, consumed: TopicPartition | None
    ) -> dict[TopicPartition, Leader]:
        """Wait until each marker of the transaction that was just ended has been either written or skipped.

        Fails if the group's offset for `consumed` is then still pending, or with none given, if the group has no
        coordinator. The three requests share a round trip: a broker answers those of a connection in order.
        """
        pause = FIRST_PAUSE
        while True:
            await self._manager._net.sleep(pause)
            described = self._send(DescribeTransactionsRequest(transactional_ids=[self._transactions.transactional_id]))
            metadata, offsets = self._send(_metadata_request(topics)), self._ask_about_offsets(group, consumed)
            (transaction,) = (await described).transaction_states
            _raise_error(transaction.error_code)
            leaders, error_code = _leaders(await metadata), _offsets_error(await offsets)
            if not transaction.transaction_state.startswith("Prepare"):
                break
            pause = min(2 * pause, LONGEST_PAUSE)
        if error_code:  # the group coordinator may have answered just before its marker came
            _raise_error(_offsets_error(await self._ask_about_offsets(group, consumed)))
        return leaders

    def _ask_about_offsets(self, group: str, consumed: TopicPartition | None) -> Any:
        """Few users may describe __consumer_offsets. But if the group has a coordinator, its partition has a leader."""
        if consumed is None:
            kind = CoordinatorType.GROUP.value
            return self._send(FindCoordinatorRequest(key=group, key_type=kind, coordinator_keys=[group]))
        topic = OffsetFetchRequest.OffsetFetchRequestTopic(name=consumed.topic, partition_indexes=[consumed.partition])
        request = OffsetFetchRequest(group_id=group, topics=[topic], require_stable=True, min_version=7, max_version=7)
        return self._send(request, CoordinatorType.GROUP)

    def _send(self, request: Any, to: CoordinatorType = CoordinatorType.TRANSACTION) -> Any:
        if (node := self._transactions.coordinator(to)) is None:
            raise errors.CoordinatorNotAvailableError
        return self._manager.send(request, node_id=node)


def _metadata_request(topics: Collection[str]) -> Any:
    named = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
    return MetadataRequest(topics=named, allow_auto_topic_creation=False)


def _leaders(metadata: Any) -> dict[TopicPartition, Leader]:
    return {
        TopicPartition(topic.name, partition.partition_index): Leader(partition.leader_id, partition.leader_epoch)
        for topic in metadata.topics
        for partition in topic.partitions
        if partition.leader_id >= 0
    }


def _offsets_error(reply: Any) -> int:
    if reply.API_KEY == FindCoordinatorRequest.API_KEY:
        return int((reply.coordinators or [reply])[0].error_code)
    return int(reply.error_code or reply.topics[0].partitions[0].error_code)


def _raise_error(code: int) -> None:
    if code:
        raise errors.for_code(code)()
