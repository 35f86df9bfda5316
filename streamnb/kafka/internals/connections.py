"""Makes clients whose connections read replies quickly, and say why they failed."""

import logging
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.api_key import ApiKey
from kafka.protocol.frame import KafkaBytes

from streamnb.kafka.errors import fatal_error
from streamnb.kafka.internals.frames import Frame, FrameReader

# The client logs each retry as an error, and whole requests, passwords included, when debugging.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Remembers why a connection failed, which the client only logs, and reads replies without copying them."""

    failure: BaseException | None = None

    def get_connection(self, node_id: Any, **options: Any) -> Any:
        if self.cluster.is_bootstrap(node_id):
            self.raise_fatal_error()  # or the client would try the same password until its time is up
        is_new = node_id not in self._conns
        try:
            connection = super().get_connection(node_id, **options)
        except errors.UnknownBrokerIdError:  # the client would never fetch from that broker again
            self.cluster.request_update()
            raise errors.NodeNotReadyError(node_id) from None
        if is_new:
            connection.close_future.add_errback(lambda error: setattr(self, "failure", error))
        return connection

    def raise_fatal_error(self) -> None:
        if fatal := fatal_error(self.failure):
            raise fatal

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        frames = FrameReader(transport._sock, self.config["receive_message_max_bytes"])

        def receive() -> tuple[list[Any], Exception | None]:
            parser = transport._protocol.parser
            parser.receive_bytes = list  # what it is about to be given is parsed already
            try:
                # Some short replies are decoded in ways that need the client's own buffer.
                files = (KafkaBytes(reply) if len(reply) < 1 << 15 else Frame(reply) for reply in frames.read())
                return [parser._process_response(file) for file in files], None
            except OSError as error:
                lost = errors.KafkaConnectionError(error)
                lost.__cause__ = error
                return [], lost
            except errors.KafkaProtocolError as error:
                return [], error

        transport._sock_recv = receive
        return transport


def construct(kind: Any, options: dict[str, Any]) -> Any:
    """A consumer, producer or admin client that has reached the cluster. If it cannot, the error says why."""
    networks = []

    def network(**config: Any) -> Any:
        selector = NetworkSelector(**config)
        networks.append(KafkaNetClient(selector, Connections(selector, **config)))
        return networks[0]

    try:
        made = kind(**options, kafka_client=network)
    except BaseException as error:
        for client in networks:
            client._net.stop()  # a constructor that fails leaves its thread running
            client.close()
            if isinstance(error, errors.KafkaTimeoutError) and client._manager.failure:
                raise errors.KafkaConnectionError(*client._manager.failure.args) from client._manager.failure
        raise
    if kind is KafkaConsumer:
        _list_every_offset_or_none(made._fetcher)
    return made


def _list_every_offset_or_none(fetcher: Any) -> None:
    """The client leaves a leaderless partition out of ListOffsets, then fails on it or reports no offset for it."""
    by_leader = fetcher._group_list_offset_requests

    def all_by_leader(times: dict[TopicPartition, int]) -> Any:
        grouped = by_leader(times)
        return grouped if sum(map(len, grouped.values())) == len(times) else {}  # with none, it waits and asks again

    fetcher._group_list_offset_requests = all_by_leader


def newest_version(client: Any, api: str) -> int:
    """-1 if the server does not offer the API. The public `api_versions` fails on a key that it does not know."""
    _, newest = client._manager.broker_version_data.api_versions.get(ApiKey[api].value, (-1, -1))
    return int(newest)


def live_brokers(admin: Any) -> int:
    return len(admin._manager.cluster.brokers())
