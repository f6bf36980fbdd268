"""What operators do to an app: change its settings, its topics and its offsets, or replay beside it."""

import json

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamproc.kafka.topics import PLAN, POSITIONS, SMALLEST_MESSAGE_BYTES
from tests.integration import sabotage
from tests.integration.faults import (
    PATIENT,
    configure,
    ends,
    feeding,
    last_words,
    stop,
    times_logged,
    wait_for_log,
    written,
)
from tests.integration.harness import until
from tests.oracle_rows import assert_right


def run_for_a_while(app, feed):
    worker = app.start(waits=PATIENT)
    feed.wait_for_output()
    stop(worker)


def group_offsets(app):
    [listed] = app.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(app.id)]).values()
    return {(found.topic, found.partition): found.offset for found in listed.result().topic_partitions}


def test_new_parameters_apply_and_a_change_that_state_cannot_follow_is_refused(app, feed):
    """F9."""
    run_for_a_while(app, feed)
    before, old_rows = written(app), {(row["ad_id"], row["bucket_start"]) for row in app.rows()}
    for option, setting in (("--bucket", "30m"), ("--estimator", "bank")):
        refusal = app.call("run", option, setting, code=2)
        assert f"cannot go on with {setting}" in refusal
        assert "a new --app-id, with --seed-counts" in refusal
    assert written(app) == before

    app.start("--forgetting-min", "0.5", "--forgetting-max", "0.6", waits=PATIENT)
    hour = feed.wait_for_output()
    rows = [row for row in app.rows() if row["bucket_start"] < hour]
    expected = feed.expected(hour)
    for key in expected.keys() - old_rows:
        expected[key] |= dict.fromkeys(("rate", "lower", "upper"), pytest.approx(0.5, abs=0.5))
        # With no impressions an ad keeps its standing estimate, which may be from before the change.
        expected[key]["forgetting"] = pytest.approx(0.55, abs=0.051 if expected[key]["impressions"] else 0.45)
    assert len(expected) > len(old_rows)
    assert_right(rows, expected)


def test_a_replay_beside_production_touches_nothing_of_it(app, feed):
    """F10. It is given production's app id and disk."""
    production = app.start(waits=PATIENT)
    feed.wait_for_output()
    feed.stop()
    feed.flush()
    inputs = {(topic, n): end for topic in app.widths for n, end in app.offsets(topic).items()}
    until(lambda: inputs.items() <= group_offsets(app).items())
    joins = times_logged(production, "Running")

    assert "give another --output-topic" in app.call("replay", code=2)
    app.call("replay", "--output-topic", f"{app.id}-replayed")
    assert_right(app.rows(f"{app.id}-replayed"), feed.expected(before="9999"))
    assert inputs.items() <= group_offsets(app).items()
    assert times_logged(production, "Running") == joins
    feed.resume()
    feed.assert_right()


def test_state_of_a_newer_release_is_refused_before_any_write(app, feed):
    """O4. Either the app's plan or one shard's manifest may be the first to show it."""
    run_for_a_while(app, feed)
    for topic, partition, key in (
        (f"{app.id}-control", PLAN, b"plan"),
        (f"{app.id}-state-changelog", 2, b"manifest"),
    ):
        *_, ours = (m.value() for m in app.read(topic) if (m.partition(), m.key()) == (partition, key))
        record = {"key": key, "partition": partition}
        app.produce(topic, [record | {"value": json.dumps(json.loads(ours) | {"format": 2})}])
        before = written(app)
        assert "is in format 2" in last_words(app.start(waits=PATIENT), code=5)
        assert written(app) == before
        app.produce(topic, [record | {"value": ours}])
    app.start(waits=PATIENT)
    feed.assert_right()


def test_group_offsets_that_are_reset_or_gone_count_nothing_twice(app, feed):
    """O6."""
    run_for_a_while(app, feed)
    rewound = [TopicPartition(topic, number, 0) for topic, number in group_offsets(app)]
    assert len(rewound) == 3 + 2 + 4
    app.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(app.id, rewound)])[app.id].result()
    assert set(group_offsets(app).values()) == {0}
    run_for_a_while(app, feed)
    app.admin.delete_consumer_groups([app.id])[app.id].result()
    app.start(waits=PATIENT)
    feed.assert_right()


def test_the_counts_topic_is_trimmed_but_never_past_what_a_shard_has_committed(app, feed):
    """The grace keeps every bucket open, so shards read on and on without committing."""
    counts = f"{app.id}-counts"
    worker = sabotage.start(app, waits=PATIENT, TRIM_SECONDS=0.1)
    wait_for_log(worker, "published")
    until(lambda: all(app.offsets(counts, OffsetSpec.earliest).values()))
    stop(worker)

    worker = sabotage.start(app, "--grace", "1000d", waits=PATIENT, TRIM_SECONDS=0.1)
    wait_for_log(worker, "Running")

    def is_trimmed_to_the_positions():
        control = [message for message in app.read(f"{app.id}-control") if message.partition() == POSITIONS]
        positions = {message.key().decode(): json.loads(message.value())["next"] for message in control}
        return app.offsets(counts, OffsetSpec.earliest) == {n: positions[f"{counts}/{n}"] for n in range(4)}

    until(is_trimmed_to_the_positions)
    then = ends(app, counts)
    until(lambda: ends(app, counts)[0] > then[0] + 50)
    until(is_trimmed_to_the_positions)
    stop(worker)
    app.start(waits=PATIENT)
    feed.assert_right()


@pytest.mark.parametrize("codec", ["producer", "uncompressed"])
def test_counts_pages_and_rows_fit_the_smallest_message_limit(app, codec):
    small = {"max_message_bytes": str(SMALLEST_MESSAGE_BYTES)}
    app.create_inputs()
    app.create(f"{app.id}-control", 2, cleanup_policy="compact", **small)
    app.create(f"{app.id}-counts", 1, **small)
    app.create(f"{app.id}-state-changelog", 1, cleanup_policy="compact", **small)
    app.create(app.output, 1, compression_type=codec, **small)
    with feeding(app, ads=3_000, per_tick=60) as feed:
        worker = app.start("--shards", 1, waits=PATIENT)
        feed.wait_for_output()
        stop(worker)
        app.start("--shards", 1, waits=PATIENT, disk="empty")
        feed.assert_right(shards=1)
    assert b"state/0#1" in {message.key() for message in app.read(f"{app.id}-state-changelog")}


def test_an_internal_topic_that_would_lose_data_is_refused(app, feed):
    counts = f"{app.id}-counts"
    app.create(counts, 4, retention_ms="86400000")
    refusal = app.call("run", code=2)
    assert f"{counts} would lose data with retention.ms=86400000: set it to -1" in refusal
    assert not any(any(offsets.values()) for offsets in written(app).values())
    configure(app, counts, retention_ms="-1")
    app.start(waits=PATIENT)
    feed.assert_right()
