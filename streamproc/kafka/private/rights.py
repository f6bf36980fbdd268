"""Asks the cluster what we may do, without doing it.

aiokafka stops short of version 8 of the Metadata request, which tells a topic's allowed operations, so
that is declared here. For a group or transactional id we send a request that can have no effect, since
a broker checks the right before all else. Finding their coordinators could make it create topics.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import DescribeConfigsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
_BROKER_RESOURCE = 4
_TEXT, _NODES = String("utf-8"), Array(Int32)


class _Described(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 8
    _PARTITIONS = Array(
        ("error_code", Int16),
        ("partition", Int32),
        ("leader", Int32),
        ("leader_epoch", Int32),
        ("replicas", _NODES),
        ("isr", _NODES),
        ("offline_replicas", _NODES),
    )
    _TOPICS = Array(
        ("error_code", Int16),
        ("name", _TEXT),
        ("is_internal", Boolean),
        ("partitions", _PARTITIONS),
        ("operations", Int32),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("cluster_operations", Int32),
    )


class _Describing(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _Described
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
    )


class _Describe(Request[_Describing]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, struct: type[_Describing]) -> _Describing:
        return struct(self._topics, False, False, True)


class TopicRights(NamedTuple):
    allowed: set[str] | None
    """None if the broker does not say."""
    replicas: int
    """The fewest of any partition, or 0 if we see none."""
    leaderless: list[int]


class Rights:
    def __init__(self, client_options: dict[str, Any]) -> None:
        self._client = AIOKafkaClient(**client_options, request_timeout_ms=10_000)

    async def __aenter__(self) -> Self:
        await self._client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    @property
    def brokers(self) -> list[str]:
        places = sorted((broker.host, broker.port) for broker in self._client.cluster.brokers())
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in places]

    async def topics(self, names: Iterable[str]) -> dict[str, TopicRights]:
        found = {}
        for code, name, _, partitions, bits in (await self._send(_Describe(list(names)))).topics:
            allowed = {operation for operation, bit in _OPERATIONS.items() if bits >> bit & 1}
            is_told = bits >= 0 or code == errors.TopicAuthorizationFailedError.errno
            replicas = min((len(partition[4]) for partition in partitions), default=0)
            leaderless = sorted(partition[1] for partition in partitions if partition[2] < 0)
            found[name] = TopicRights(allowed if is_told else None, replicas, leaderless)
        return found

    async def may_join(self, group: str) -> bool:
        answer = await self._send(HeartbeatRequest(group, -1, "no-such-member"))
        return bool(answer.error_code != errors.GroupAuthorizationFailedError.errno)

    async def may_transact(self, unused_id: str) -> bool:
        answer = await self._send(EndTxnRequest(unused_id, -1, -1, False))
        return bool(answer.error_code != errors.TransactionalIdAuthorizationFailed.errno)

    async def broker_settings(self, names: list[str]) -> dict[str, str]:
        """Of any one broker. Empty if we may not read them."""
        node = self._client.get_random_node()
        answer = await self._client.send(node, DescribeConfigsRequest([(_BROKER_RESOURCE, str(node), names)]))
        return {entry[0]: entry[1] for entry in answer.resources[0][-1]}

    async def _send(self, request: Any) -> Any:
        return await self._client.send(self._client.get_random_node(), request)
