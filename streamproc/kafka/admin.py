"""Lists, describes, creates and trims topics."""

import asyncio
import logging
import re
from collections.abc import Iterable
from typing import Any, Self

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamproc.errors import BrokerError
from streamproc.kafka.topics import Topic

log = logging.getLogger(__name__)
_REFUSED_SETTING = (errors.PolicyViolationError.errno, errors.InvalidConfigurationError.errno)


class Admin:
    def __init__(self, client_options: dict[str, Any]) -> None:
        self._client = AIOKafkaAdminClient(**client_options, request_timeout_ms=15_000)

    async def __aenter__(self) -> Self:
        await self._client.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def widths(self) -> dict[str, int]:
        """Each topic's number of partitions. Asking for all of them cannot make a broker create one."""
        return {topic["topic"]: len(topic["partitions"]) for topic in await self._client.describe_topics()}

    async def configs(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        """Empty for a topic whose settings we may not read."""
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
        configs = {}
        for response in await self._client.describe_configs(resources):
            for code, _, _, topic, entries in response.resources:
                if code and code != errors.TopicAuthorizationFailedError.errno:
                    raise errors.for_code(code)(topic)
                configs[topic] = {entry[0]: entry[1] for entry in entries}
        return configs

    async def create(
        self, topics: list[Topic], replicas: int | None, validate_only: bool = False
    ) -> dict[str, int]:
        """Returns `widths` as told by a broker that has heard of them, which the next one may not have."""
        replicas = replicas or min(3, len((await self._client.describe_cluster())["brokers"]))
        await self._create(topics, replicas, validate_only)
        awaited = set() if validate_only else {topic.name for topic in topics}
        async with asyncio.timeout(15):
            while not awaited <= (widths := await self.widths()).keys():
                await asyncio.sleep(0.05)
        return widths

    async def _create(self, topics: list[Topic], replicas: int, validate_only: bool) -> None:
        """Hosted clusters limit topics' settings, and name one at a time. We drop those that we can spare."""
        by_name = {topic.name: topic for topic in topics}
        wanted = {topic.name: topic.config(replicas) for topic in topics}
        while wanted:
            response = await self._client.create_topics(
                [
                    NewTopic(name, by_name[name].partitions, replicas, topic_configs=wanted[name])
                    for name in wanted
                ],
                validate_only=validate_only,
            )
            asked, wanted = wanted, {}
            for name, code, message in response.topic_errors:
                if not code or code == errors.TopicAlreadyExistsError.errno:
                    continue
                named = re.findall(r"[a-z]+(?:\.[a-z]+)+", message or "") if code in _REFUSED_SETTING else ()
                if not (spared := by_name[name].dispensable.intersection(named, asked[name])):
                    raise BrokerError(
                        f"cannot create the topic {name}: {message or errors.for_code(code).__name__} "
                        "(see --replication-factor; `streamproc doctor` lists the topics and ACLs needed)"
                    )
                log.warning(
                    "The topic %s gets the cluster's own %s: %s", name, ", ".join(sorted(spared)), message
                )
                wanted[name] = {key: value for key, value in asked[name].items() if key not in spared}

    async def trim(self, topic: str, before: dict[int, int]) -> None:
        cuts = {TopicPartition(topic, number): RecordsToDelete(offset) for number, offset in before.items()}
        try:
            await self._client.delete_records(cuts)
        except errors.KafkaConnectionError:
            # A broker drops a connection whose login has expired when it is next used.
            await self._client.delete_records(cuts)
