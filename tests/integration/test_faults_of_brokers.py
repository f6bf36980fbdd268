"""Brokers that restart, die, forget or are replaced. Each test has a Kafka of its own."""

import json
import signal
import time
from collections import Counter

from confluent_kafka.admin import OffsetSpec

from streamproc.local.broker import LocalKafka
from streamproc.worker.logs import BURST, WINDOW_SECONDS
from tests.integration.faults import (
    PATIENT,
    feeding,
    freeze_in_commit,
    last_words,
    stop,
    times_logged,
    wait_for_log,
)
from tests.integration.harness import App, until
from tests.oracle_rows import NEW_YEAR

FORGETFUL = {
    "transactional.id.expiration.ms": "12000",
    "transaction.remove.expired.transaction.cleanup.interval.ms": "300",
    "producer.id.expiration.ms": "5000",
    "producer.id.expiration.check.interval.ms": "300",
    "log.cleaner.backoff.ms": "300",
    "log.cleaner.min.cleanable.ratio": "0.01",
    "log.retention.ms": str(3 * 86_400_000),
    "log.retention.check.interval.ms": "300",
    "log.initial.task.delay.ms": "0",
}


def test_a_broker_restart_needs_no_operator_and_floods_no_log(tmp_path):
    """F5."""
    with LocalKafka() as kafka, feeding(app := App(kafka.address, tmp_path).create_inputs()) as feed:
        began, worker = time.monotonic(), app.start("--log-format", "json", waits=PATIENT)
        wait_for_log(worker, "published")
        assert freeze_in_commit(app, worker, app.output)
        kafka.kill()
        worker.process.send_signal(signal.SIGCONT)
        wait_for_log(worker, "Joining afresh", BURST)
        kafka.start()
        feed.assert_right()

        kafka.kill()
        stop(worker)
        lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
        assert all(line.keys() == {"time", "level", "logger", "message"} for line in lines)
        windows = (time.monotonic() - began) // WINDOW_SECONDS + 1
        assert 0 < Counter(line["level"] for line in lines)["warning"] <= 2 * BURST * windows


def test_losing_one_broker_of_three_needs_no_operator(tmp_path):
    """F5."""
    with LocalKafka(brokers=3) as kafka:
        app = App(kafka.address, tmp_path).create_inputs(replicas=3)
        with feeding(app) as feed:
            app.start(waits=PATIENT)
            feed.wait_for_output()
            counts = app.admin.list_topics(timeout=60).topics[f"{app.id}-counts"]
            kafka.nodes[counts.partitions[0].leader - 1].kill()
            feed.assert_right()


def test_a_recreated_cluster_is_never_mixed_with_the_old_one(tmp_path):
    """F7. One worker sleeps through it, and one starts on the old cluster's disk."""
    with LocalKafka() as kafka:
        app = App(kafka.address, tmp_path).create_inputs()
        with feeding(app) as feed:
            sleeper = app.start(waits=PATIENT, disk="sleeper")
            old = app.start(waits=PATIENT)
            until(lambda: all(times_logged(worker, "published") for worker in app.workers), what=app.logs)
            feed.stop()
            feed.flush()
            sleeper.process.send_signal(signal.SIGSTOP)
            stop(old)
            kafka.kill()

            with LocalKafka(port=kafka.nodes[0].ports["PLAINTEXT"]):
                again = App(kafka.address, tmp_path / "again")
                again.folder.mkdir()
                (again.folder / "disk").symlink_to(tmp_path / "disk")
                for name in ("id", "impressions", "events", "output", "dead"):
                    setattr(again, name, getattr(app, name))
                with feeding(again.create_inputs(), seed=1) as new_feed:
                    again.start(waits=PATIENT)
                    new_feed.wait_for_output()
                    sleeper.process.send_signal(signal.SIGCONT)
                    assert "were recreated under this worker" in last_words(sleeper, code=5)
                    new_feed.assert_right()


def test_expired_ids_compaction_and_short_retention_change_no_row(tmp_path):
    """O7, O5 and F6, on a broker that forgets whatever it may, at once."""
    with LocalKafka(properties=FORGETFUL) as kafka:
        app, began = App(kafka.address, tmp_path).create_inputs(), time.time()
        changelog, bait = f"{app.id}-state-changelog", f"{app.id}-bait"
        app.create(changelog, 4, cleanup_policy="compact", segment_ms="1000", delete_retention_ms="1000")
        app.create(bait, 1, retention_ms=FORGETFUL["log.retention.ms"])
        with feeding(app) as feed:
            worker = app.start(waits=PATIENT)
            feed.wait_for_output()
            feed.stop()
            year_old = {"value": b"no JSON", "partition": 0, "timestamp": NEW_YEAR * 1_000}
            for topic in (app.events, bait):
                app.produce(topic, [year_old])
            until(lambda: app.offsets(bait, OffsetSpec.earliest)[0] == 1)
            until(lambda: not _known_transactions(app))
            feed.resume()
            feed.assert_right()
            assert times_logged(worker, "Joining afresh")

            def is_compacted():
                manifests = [m for m in app.read(changelog) if (m.key(), m.partition()) == (b"manifest", 0)]
                return json.loads(manifests[0].value())["serial"] > 1

            until(is_compacted)
            stop(worker)
            app.start(waits=PATIENT, disk="empty")
            feed.assert_right()
            for topic in (app.output, app.dead, changelog, f"{app.id}-counts", f"{app.id}-control"):
                assert min(message.timestamp()[1] for message in app.read(topic)) >= began * 1_000, topic


def _known_transactions(app):
    """The broker writes a tombstone for each transactional id that it lets expire."""
    topic = "__transaction_state"
    app.topics, own = lambda: {topic: 1}, app.topics
    try:
        states = {message.key(): message.value() for message in app.read(topic)}
    finally:
        app.topics = own
    return [key for key, state in states.items() if state and app.impressions.encode() in key]
