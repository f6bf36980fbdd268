"""The little administration that the race needs."""

import asyncio
import time

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from streamproc.kafka.private.reader import Reader
from tests.offsets import offsets

PARTITIONS = 4


class Cluster:
    def __init__(self, broker: str) -> None:
        self.broker = broker
        self._admin = AdminClient({"bootstrap.servers": broker, "log_level": 0})

    def names(self) -> set[str]:
        try:
            return set(self._admin.list_topics(timeout=15).topics)
        except KafkaException:
            raise SystemExit(f"no answer from Kafka at {self.broker}") from None

    def create(self, *names: str) -> None:
        topics = [NewTopic(name, PARTITIONS, config={"retention.ms": "-1"}) for name in names]
        for created in self._admin.create_topics(topics).values():
            created.result()
        while not self.names().issuperset(names):
            time.sleep(0.05)

    def delete(self, prefix: str) -> None:
        if doomed := [name for name in self.names() if name.startswith(prefix)]:
            for deleted in self._admin.delete_topics(doomed).values():
                deleted.result()

    def records(self, *names: str) -> int:
        """The sum of the committed end offsets, which transaction markers add to."""
        if not self.names().issuperset(names):
            return 0
        return sum(sum(offsets(self._admin, name, PARTITIONS, committed=True).values()) for name in names)

    def warm(self, *names: str) -> None:
        """Reads the topics through. Otherwise the first contestant alone would meet a cold page cache."""

        async def read() -> None:
            async with Reader({"bootstrap_servers": self.broker}) as reader:
                partitions = [(name, number) for name in names for number in range(PARTITIONS)]
                for partition, end in (await reader.offsets(partitions, "stable")).items():
                    async for _ in reader.read(partition, 0, end):
                        pass

        asyncio.run(read())
