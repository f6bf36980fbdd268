import asyncio
import json
import time
import uuid

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from streamproc.cli.main import main
from streamproc.errors import BrokerError
from streamproc.inspect.doctor import access, examine
from streamproc.kafka.private.rights import Rights
from streamproc.local.broker import free_ports

NOW = int(time.time())


class App:
    def __init__(self, broker, folder, capsys):
        self.name, self.folder, self._capsys = uuid.uuid4().hex[:8], folder, capsys
        self.admin = AdminClient({"bootstrap.servers": broker})
        self._producer = Producer({"bootstrap.servers": broker})
        self.options = ["--broker", broker, "--app-id", self.name, "--data-dir", str(folder / "data")]
        for topic in ("impressions", "events", "output"):
            self.options += [f"--{topic}-topic", f"{self.name}.{topic}"]

    def fill(self, topic, records, partitions=1, **config):
        topic = f"{self.name}.{topic}"
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        for record in records:
            value = record if isinstance(record, bytes) else json.dumps(record)
            self._producer.produce(topic, value, b"key", timestamp=NOW * 1000)
        assert self._producer.flush(30) == 0

    def doctor(self, *options):
        """The exit code and the report."""
        try:
            main(["doctor", *self.options, *options])
            code = 0
        except SystemExit as end:
            code = end.code
        out, err = self._capsys.readouterr()
        assert len(err.splitlines()) == bool(code)
        return code, out


@pytest.fixture
def app(kafka_broker, tmp_path, capsys):
    return App(kafka_broker, tmp_path, capsys)


def records(count=30, ad="ad-{}", age=60, **more):
    return [{"ad_id": ad.format(n % 3), "timestamp": NOW - age, **more} for n in range(count)]


def test_a_sound_set_up_is_shown_and_left_as_it_was(app):
    app.fill("impressions", records())
    app.fill("events", records(4))

    def own():
        topics = [topic for topic in app.admin.list_topics().topics if topic.startswith(app.name)]
        ends = app.admin.list_offsets({TopicPartition(topic, 0): OffsetSpec.latest() for topic in topics})
        groups = [group.group_id for group in app.admin.list_consumer_groups().result().valid]
        return {place.topic: end.result().offset for place, end in ends.items()}, app.name in groups

    code, report = app.doctor()
    assert code == 0
    assert "impressions: 30 records of 3 ads, such as 'ad-0', 'ad-1', 'ad-2'" in report
    assert f"times: from {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(NOW - 60))}" in report
    assert "delay until Kafka's timestamp: 1m in the median" in report
    assert report.endswith("Ready to run, with 0 warning(s).\n")
    assert own() == ({f"{app.name}.impressions": 30, f"{app.name}.events": 4}, False)
    assert not list(app.folder.iterdir())


@pytest.mark.parametrize(
    ("impressions", "options", "code", "words"),
    [
        (records(), ["--ad-field", "ad"], 3, "offset 0 (ad is missing): check --ad-field"),
        (records(type="view"), ["--filter", "type=VIEW"], 3, "(type=VIEW); type is 'view': check the filter"),
        ([b"\0\0\0\0\1x"] * 9, [], 3, "set --schema-registry"),
        ([*records(), b"\x1b[2J"], [], 0, "they will be dead letters\n        its value: '\\x1b[2J'"),
        (records(age=-7200), [], 0, "timestamp is 2h ahead of Kafka's timestamp"),
        (records() + records(10, age=3660), [], 0, "25% of impressions are more than 5m late"),
        (records(1) + records(1, age=-7200) + records(), [], 0, "up to 0s behind earlier records; 0.0% by"),
        (records(ad="{}"), [], 0, "no sampled event is for an ad with a sampled impression"),
        (records(n=0), ["--impressions-count-field", "n"], 0, "n is 0, or unset, in every sampled record"),
        ([], [], 0, "has no committed records"),
        (records(), ["--data-dir", __file__], 2, "choose another --data-dir"),
        (records(), ["--replication-factor", "3"], 4, "see --replication-factor"),
    ],
)
def test_each_fault_is_found_with_its_cure(app, impressions, options, code, words):
    app.fill("impressions", impressions)
    app.fill("events", records())
    found, report = app.doctor(*options)
    assert words in report
    assert found == code


def test_one_fault_does_not_hide_the_others(app):
    app.fill(
        "impressions", records(), **{"cleanup.policy": "compact", "unclean.leader.election.enable": "true"}
    )
    app.fill("event", records())
    code, report = app.doctor("--time-field", "at", "--no-create-topics")
    assert code == 2
    for words in (f"is {app.name}.event meant?", "at is missing", "is compacted", "create it as below"):
        assert words in report
    assert "may lose records in an election" in report


def test_an_output_that_another_app_has_filled_is_refused(app):
    for topic in ("impressions", "events", "output"):
        app.fill(topic, records())
    code, report = app.doctor()
    assert (code, "has rows from another app" in report) == (2, True)


def test_a_registry_that_is_down_is_a_failure_and_not_bad_records(app, monkeypatch):
    monkeypatch.setattr(examine, "REGISTRY_SECONDS", 0)
    app.fill("impressions", [b"\0\0\0\0\1x"] * 9)
    app.fill("events", records())
    code, report = app.doctor("--schema-registry", f"http://127.0.0.1:{next(free_ports())}")
    assert (code, "a worker would wait, since the Schema Registry" in report) == (2, True)
    assert "cannot be read" not in report


def test_ids_are_not_compared_where_partitions_go_unsampled(app, monkeypatch):
    monkeypatch.setattr(examine, "MOST_PARTITIONS", 1)
    app.fill("impressions", records(ad="{}"), partitions=2)
    app.fill("events", records())
    assert app.doctor()[1].endswith("with 0 warning(s).\n")


def test_a_cluster_too_small_for_kafkas_own_topics_is_named(kafka_broker, monkeypatch):
    async def check():
        async with Rights({"bootstrap_servers": kafka_broker}) as rights:
            await access.check_cluster(rights, {})

    asyncio.run(check())
    monkeypatch.setattr(Rights, "brokers", [])
    with pytest.raises(BrokerError, match=r"replication.factor=1, and there are only 0"):
        asyncio.run(check())
