"""The little administration that the race needs."""

import time

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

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
        asked = {TopicPartition(name, p): OffsetSpec.latest() for name in names for p in range(PARTITIONS)}
        ends = self._admin.list_offsets(asked, isolation_level=IsolationLevel.READ_COMMITTED)
        return sum(end.result().offset for end in ends.values())
