"""A topic's offsets by confluent-kafka, whose own query fails while a leader is being elected."""

import time

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec


def offsets(admin, topic, partitions, edge=OffsetSpec.latest, *, committed=False, patience=60):
    asked = {TopicPartition(topic, number): edge() for number in range(partitions)}
    isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    deadline = time.monotonic() + patience
    while True:
        try:
            answers = admin.list_offsets(asked, isolation_level=isolation, request_timeout=5)
            return {key.partition: answer.result().offset for key, answer in answers.items()}
        except KafkaException:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)
        admin.list_topics(timeout=patience)  # It has the new leaders.
