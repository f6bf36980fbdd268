import pytest

from streamproc.errors import BrokerError, SettingsError
from streamproc.kafka import topics
from streamproc.settings.worker import WorkerSettings

SETTINGS = WorkerSettings(app_id="app")
NEEDED = {topic.name: topic for topic in topics.needed(SETTINGS, topics.Names.of(SETTINGS, replay=False))}


@pytest.mark.parametrize(
    ("name", "key", "setting"),
    [
        ("app-counts", "retention.ms", "604800000"),
        ("app-counts", "retention.bytes", "1000000"),
        ("app-counts", "cleanup.policy", "compact"),
        ("app-state-changelog", "cleanup.policy", "compact,delete"),
        ("app-state-changelog", "unclean.leader.election.enable", "true"),
        ("app-control", "cleanup.policy", "delete"),
        ("app-control", "max.message.bytes", "1000"),
        ("app-dead-letters", "cleanup.policy", "compact"),
    ],
)
def test_a_setting_that_would_lose_data_is_refused(name, key, setting):
    topic = NEEDED[name]
    assert topics.check(topic, topic.partitions, topic.required).topic == name
    with pytest.raises(SettingsError, match=f"{name}.*{key}"):
        topics.check(topic, topic.partitions, topic.required | {key: setting})


def test_an_internal_topic_of_another_width_or_with_hidden_settings_is_refused():
    topic = NEEDED["app-state-changelog"]
    with pytest.raises(SettingsError, match="has 1 partitions and needs 4"):
        topics.check(topic, 1, topic.required)
    with pytest.raises(BrokerError, match="DescribeConfigs"):
        topics.check(topic, 4, {})


def test_the_changelog_keeps_its_tombstones_for_a_broker_that_is_down_for_days():
    assert int(NEEDED["app-state-changelog"].config(3)["delete.retention.ms"]) >= 3 * 86_400_000


@pytest.mark.parametrize(
    ("codec", "kept"),
    [("producer", True), ("lz4", True), ("uncompressed", False), ("snappy", False), (None, False)],
)
def test_batches_are_sized_as_compressed_only_where_the_broker_is_known_to_keep_them_so(codec, kept):
    config = {"compression.type": codec} if codec else {}
    assert topics.check(NEEDED[SETTINGS.output_topic], 4, config).stays_packed == kept
