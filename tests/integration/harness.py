"""An app on real Kafka, driven from outside: confluent-kafka for the topics, processes for streamproc."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
import uuid

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from streamproc.kafka.admin import Admin
from streamproc.local.tether import Tethered
from tests.offsets import offsets
from tests.oracle_rows import java_partition

# The closing rule's waits, shortened so that a test takes seconds.
BRISK = (
    "--idle-after",
    "3s",
    "--settle",
    "1.5s",
    "--checkpoint-interval",
    "300ms",
    "--session-timeout",
    "6s",
)


def value(ad, seconds, **more):
    return json.dumps({"ad_id": ad, "timestamp": int(seconds * 1_000), **more}).encode()


def until(condition, seconds=120, what=None, pause=0.25):
    """The first true result. The limit is generous, since it only tells a hang from a slow machine."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out: {what() if callable(what) else what or condition}"
        time.sleep(pause)
    return result


class App:
    def __init__(self, broker, folder):
        self.broker, self.folder, self.id = broker, folder, f"t{uuid.uuid4().hex[:10]}"
        self.impressions, self.events, self.output, self.dead = (
            f"{self.id}-{name}" for name in ("impressions", "events", "rates", "dead")
        )
        self.client = {"bootstrap.servers": broker, "log_level": 0}
        self.admin = AdminClient(self.client)
        self.workers, self.widths, self._numbers = [], {}, itertools.count()

    def create(self, topic, partitions, replicas=1, **config):
        settings = {"retention.ms": "-1"} | {key.replace("_", "."): value for key, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, replicas, config=settings)])[topic].result()
        until(lambda: topic in self.topics())
        self.widths[topic] = partitions

    def create_inputs(self, impressions=3, events=2, **config):
        self.create(self.impressions, impressions, **config)
        self.create(self.events, events, **config)
        return self

    def topics(self):
        """This app's topics, each with its number of partitions."""
        listed = self.admin.list_topics(timeout=30).topics
        return {name: len(topic.partitions) for name, topic in listed.items() if name.startswith(self.id)}

    def offsets(self, topic, edge=OffsetSpec.latest):
        return offsets(self.admin, topic, self.topics()[topic], edge)

    def trim(self, topic, before):
        """Removes each partition's records before an offset, as retention does."""

        async def delete():
            async with Admin({"bootstrap_servers": self.broker}) as admin:
                await admin.trim(topic, dict.fromkeys(range(self.widths[topic]), before))

        asyncio.run(delete())
        until(lambda: set(self.offsets(topic, OffsetSpec.earliest).values()) == {before})

    def committed(self, topic):
        """How many of a topic's offsets the app's group has committed."""
        asked = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.id)])
        return sum(found.offset for found in asked[self.id].result().topic_partitions if found.topic == topic)

    def producer(self, **config):
        settings = {key.replace("_", "."): value for key, value in config.items()}
        return Producer(self.client | {"enable.idempotence": True} | settings)

    def produce(self, topic, records, **config):
        """Each is a value, sent unkeyed to the partitions in turn, or a dict of arguments to `produce`."""
        self._deliver([(topic, number, record) for number, record in enumerate(records)], config)

    def send(self, impressions=(), events=(), **config):
        """Records given as (ad, time in seconds). Both topics fill at the same pace."""
        queued = sorted(
            (number / len(records), topic, number, value(*record))
            for topic, records in ((self.impressions, impressions), (self.events, events))
            for number, record in enumerate(records)
        )
        self._deliver([entry[1:] for entry in queued], config)

    def _deliver(self, entries, config):
        producer, failures = self.producer(**config), []
        for topic, number, record in entries:
            if not isinstance(record, dict):
                record = {"value": record, "partition": number % self.widths[topic]}
            producer.produce(topic, on_delivery=lambda error, _: error and failures.append(error), **record)
        assert producer.flush(120) == 0
        assert not failures

    def read(self, topic):
        """Every committed message so far, in order within each partition."""
        unread = set(range(self.topics().get(topic, 0)))
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(
            self.client | settings | {"isolation.level": "read_committed", "fetch.wait.max.ms": 20}
        )
        consumer.assign([TopicPartition(topic, number, -2) for number in unread])
        messages, deadline = [], time.monotonic() + 120
        while unread:
            assert time.monotonic() < deadline, f"cannot read {topic} to its end"
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
                elif message.error().fatal():
                    raise KafkaException(message.error())
        consumer.close()
        return messages

    def rows(self, topic=None):
        """The output, having checked each row's key and partition."""
        topic = topic or self.output
        messages = self.read(topic)
        rows, width = [json.loads(message.value()) for message in messages], self.topics().get(topic)
        for message, row in zip(messages, rows, strict=True):
            assert message.key().decode() == row["ad_id"]
            assert message.partition() == java_partition(row["ad_id"], width)
        return rows

    def wait_for_rows(self, count, seconds=120):
        def enough():
            assert any(worker.running for worker in self.workers), f"no worker is left:\n{self.logs()}"
            return len(rows := self.rows()) >= count and rows

        return until(enough, seconds, lambda: f"{len(self.rows())} of {count} rows\n{self.logs()}")

    def command(self, name, *options, disk="disk"):
        return [
            *(sys.executable, "-m", "streamproc", name, "--broker", self.broker, "--app-id", self.id),
            *("--impressions-topic", self.impressions, "--events-topic", self.events),
            *("--output-topic", self.output, "--dead-letter-topic", self.dead),
            *("--data-dir", str(self.folder / disk), *map(str, options)),
        ]

    def call(self, name, *options, code=0, env=None):
        """Runs a command to its end, and returns what it wrote to standard error."""
        result = subprocess.run(
            self.command(name, *options),
            capture_output=True,
            text=True,
            timeout=240,
            env=os.environ | (env or {}),
        )
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    def start(self, *options, name="run", disk="disk", waits=BRISK, env=None):
        """A worker in the background, with its `log` file."""
        log = self.folder / f"worker-{next(self._numbers)}.log"
        worker = Tethered(self.command(name, *waits, *options, disk=disk), log, os.environ | (env or {}))
        worker.log = log
        self.workers.append(worker)
        return worker

    def logs(self):
        return "\n".join(f"{worker.log.name}:\n{worker.log.read_text()[-3_000:]}" for worker in self.workers)

    def close(self):
        for worker in self.workers:
            worker.kill()
