"""Brokers' own rules for topics: those that they create unasked, and settings that they do not allow."""

import asyncio

import pytest

from streamproc.errors import BrokerError
from streamproc.kafka.admin import Admin
from streamproc.kafka.topics import Topic
from streamproc.local.broker import LocalKafka
from tests.integration.faults import PATIENT, feeding, last_words, wait_for_log
from tests.integration.harness import App


@pytest.mark.parametrize("creates", ["true", "false"])
def test_an_input_that_is_deleted_stops_the_worker_and_is_not_created_again(tmp_path, creates):
    with (
        LocalKafka(properties={"auto.create.topics.enable": creates}) as kafka,
        feeding(app := App(kafka.address, tmp_path).create_inputs()) as feed,
    ):
        worker = app.start(waits=PATIENT)
        wait_for_log(worker, "published")
        feed.stop()
        feed.flush()
        app.admin.delete_topics([app.events])[app.events].result()
        assert f"the topic {app.events} does not exist" in last_words(worker, code=2)
        assert app.events not in app.topics()


def create(app, required, advised):
    async def settings():
        async with Admin({"bootstrap_servers": app.broker}) as admin:
            await admin.create(
                [Topic(app.output, 1, False, {}, {}), Topic(app.dead, 1, False, required, advised)], None
            )
            return (await admin.configs([app.dead]))[app.dead]

    return asyncio.run(settings())


def test_only_the_advised_settings_that_a_cluster_refuses_are_left_to_it(app, caplog):
    advised = {"segment.ms": "0", "max.message.bytes": "-1", "delete.retention.ms": "7"}
    settings = create(app, {"cleanup.policy": "compact"}, advised)
    assert (settings["cleanup.policy"], settings["delete.retention.ms"]) == ("compact", "7")
    assert "gets the cluster's own max.message.bytes" in caplog.text


def test_a_required_setting_that_a_cluster_refuses_is_an_error(app):
    with pytest.raises(BrokerError, match=rf"cannot create the topic {app.dead}.*retention\.ms"):
        create(app, {"retention.ms": "-2"}, {"delete.retention.ms": "7"})
    assert app.dead not in app.topics()
