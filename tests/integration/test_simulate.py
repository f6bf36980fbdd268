import json
import sys
import time
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest
from aiokafka.partitioner import murmur2
from confluent_kafka import Consumer, Producer, TopicPartition

from streamproc.cli.main import main
from streamproc.local.tether import Tethered


def arguments(inputs, line):
    topics = ["--impressions-topic", inputs.impressions_topic, "--events-topic", inputs.events_topic]
    return ["simulate", "--broker", inputs.broker, *topics, *line.split()]


def read(broker, topic):
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topic, "fetch.wait.max.ms": 10})
    places = [
        TopicPartition(topic, number, 0) for number in consumer.list_topics(topic).topics[topic].partitions
    ]
    size = sum(consumer.get_watermark_offsets(place)[1] for place in places)
    consumer.assign(places)
    messages = consumer.consume(size, 30) if size else []
    consumer.close()
    return messages


def test_new_topics_get_exactly_the_true_counts_partitioned_as_java_would(streamproc_inputs, tmp_path):
    inputs = streamproc_inputs
    inputs.impressions_topic += "-new"
    main(
        arguments(
            inputs, f"--ads 40 --hours 6 --volume 2000 --rate 0.05 --partitions 3 --truth {tmp_path}/t.csv"
        )
    )
    truth = pl.read_csv(tmp_path / "t.csv").to_dicts()
    for name, topic, partitions in (
        ("impressions", inputs.impressions_topic, 3),
        ("events", inputs.events_topic, 2),
    ):
        counted = Counter()
        for message in read(inputs.broker, topic):
            record = json.loads(message.value())
            assert message.key().decode() == record["ad_id"]
            assert message.partition() == (murmur2(message.key()) & 0x7FFFFFFF) % partitions
            counted[
                record["ad_id"], f"{datetime.fromtimestamp(record['timestamp'] // 1000, UTC):%FT%H}:00:00Z"
            ] += 1
        assert counted == {(row["ad_id"], row["bucket_start"]): row[name] for row in truth if row[name]}


def test_a_topic_may_be_filled_again_but_not_one_with_real_records(streamproc_inputs, capsys):
    inputs = streamproc_inputs
    again = arguments(inputs, "--ads 3 --hours 1 --volume 50 --rate 1e-9")
    main(again)
    once = len(read(inputs.broker, inputs.impressions_topic))
    main(again)
    producer = Producer({"bootstrap.servers": inputs.broker})
    producer.produce(inputs.events_topic, b'{"ad_id": "real", "timestamp": 1767225600000}')
    assert producer.flush(30) == 0
    with pytest.raises(SystemExit, match="2"):
        main(again)
    assert f"topic {inputs.events_topic} holds records that are not simulated" in capsys.readouterr().err
    assert len(read(inputs.broker, inputs.impressions_topic)) == 2 * once > 0


def test_live_records_keep_coming_and_never_ahead_of_their_time(streamproc_inputs, tmp_path):
    inputs = streamproc_inputs
    command = [
        sys.executable,
        "-m",
        "streamproc",
        *arguments(inputs, "--live --bucket 1s --volume 200 --ads 5"),
    ]
    simulator = Tethered(command, tmp_path / "log")
    seconds = set()
    while len(seconds) < 3:
        assert simulator.running, (tmp_path / "log").read_text()
        time.sleep(0.5)
        messages = read(inputs.broker, inputs.impressions_topic)
        seconds = {message.timestamp()[1] // 1000 for message in messages}
    simulator.stop()
    assert all(json.loads(message.value())["timestamp"] <= message.timestamp()[1] for message in messages)
    assert simulator.process.returncode == 143
    assert len((tmp_path / "log").read_text().splitlines()) == 1
