"""When `run` closes buckets, on real Kafka and the real clock. The waits are shortened."""

import json
import random
import time

from tests.integration.harness import until, value
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso, traffic

LIVE = ("--bucket", "4s", "--grace", "1s")


def hours(rng, first, count, records=300, rate=0.2):
    return traffic(
        rng, ads=8, records=records * count, start=NEW_YEAR + first * HOUR, seconds=count * HOUR, rate=rate
    )


def before(expected, hour):
    return {key: row for key, row in expected.items() if key[1] < iso(NEW_YEAR + hour * HOUR)}


def test_the_last_bucket_is_published_after_traffic_stops_with_most_partitions_empty(app):
    """T1 and T2."""
    app.create_inputs(4, 3).start("--bucket", "10s", "--grace", "5s")
    until(lambda: "Running" in app.logs(), what=app.logs)
    now = time.time()
    impressions = [(f"ad-{number % 3}", now) for number in range(30)]
    app.produce(app.impressions, [{"value": value(*record), "partition": 1} for record in impressions])
    assert_right(app.wait_for_rows(3), expected_rows(impressions, [], bucket=10))
    assert time.time() > (now // 10 + 1) * 10 + 5


def test_piped_history_gives_a_replays_rows_and_stragglers_show_as_late(app):
    """T11, T6 and T8."""
    app.create_inputs().start()
    until(lambda: "Running" in app.logs(), what=app.logs)
    impressions, events = hours(random.Random(1), 0, 24)
    next_week = ("wild", NEW_YEAR + 8 * 24 * HOUR)
    half_past = [("last", NEW_YEAR + 24.5 * HOUR)] * 9
    app.send(
        [*impressions[:3_000], next_week, *impressions[3_000:], *half_past], events, batch_num_messages=100
    )
    expected = expected_rows(impressions, events)
    assert_right(app.wait_for_rows(len(expected)), expected)

    app.send(
        [("ad-0", NEW_YEAR)] * 5 + [("last", NEW_YEAR + 25.5 * HOUR)] * 9, [("ad-0", NEW_YEAR + HOUR)] * 2
    )
    rows = app.wait_for_rows(len(expected) + 2)
    [late] = [row for row in rows if row["late_impressions"]]
    assert late["bucket_start"] == iso(NEW_YEAR + 24 * HOUR)
    assert [late[name] for name in ("impressions", "late_impressions", "events", "late_events")] == [
        5,
        5,
        2,
        2,
    ]


def test_hours_wait_for_a_dead_click_feed_and_then_equal_a_replays(app):
    """T14."""
    impressions, events = hours(random.Random(2), 0, 9)
    delivered = [event for event in events if event[1] < NEW_YEAR + 2.5 * HOUR]
    app.create_inputs().send(impressions, delivered)
    app.start()
    expected = expected_rows(impressions, events)
    until(lambda: "waiting for the events" in app.logs(), what=app.logs)
    app.wait_for_rows(len(before(expected, 2)))
    time.sleep(6)
    assert_right(app.rows(), before(expected, 2))

    app.send(events=events[len(delivered) :])
    assert_right(app.wait_for_rows(len(before(expected, 8))), before(expected, 8))


def test_an_open_upstream_transaction_is_not_taken_for_silence(app):
    """T3."""
    impressions, events = hours(random.Random(3), 0, 3, rate=0.02)
    app.create_inputs(2, 1).send([*impressions, *[("last", NEW_YEAR + 3.5 * HOUR)] * 6])
    producer = app.producer(transactional_id=app.id, transaction_timeout_ms=300_000)
    producer.init_transactions()
    producer.begin_transaction()
    for event in events:
        producer.produce(app.events, value(*event))
    producer.flush()
    app.start()
    until(lambda: app.committed(app.impressions) == len(impressions) + 6, what=app.logs)
    time.sleep(8)
    assert app.rows() == []

    producer.commit_transaction()
    expected = expected_rows(impressions, events)
    assert_right(app.wait_for_rows(len(expected)), expected)


def test_open_buckets_are_published_after_a_restart_with_no_new_input(app):
    """T9."""
    app.create_inputs()
    first = app.start(*LIVE, waits=("--checkpoint-interval", "300ms", "--idle-after", "1h"))
    until(lambda: "Running" in app.logs(), what=app.logs)
    impressions = [(f"ad-{number % 4}", time.time()) for number in range(30)]
    app.send(impressions)
    until(lambda: app.committed(app.impressions) == 30, what=app.logs)
    time.sleep(1)
    first.stop()
    assert app.rows() == []

    app.start(*LIVE)
    expected = expected_rows(impressions, [], bucket=4)
    assert_right(app.wait_for_rows(len(expected)), expected)


def test_a_seeded_app_fills_the_latest_topic_and_tombstones_expired_ads(app, tmp_path):
    impressions, events = hours(random.Random(4), 0, 8)
    impressions = [("gone", NEW_YEAR), ("paused", NEW_YEAR + 3 * HOUR), *impressions]
    expected = expected_rows(impressions, events, expiry_buckets=6)
    seed = before(expected, 4)
    lines = [f"{ad},{hour},{row['impressions']},{row['events']}" for (ad, hour), row in seed.items()]
    (tmp_path / "seed.csv").write_text("\n".join(["ad_id,hour,impressions,events", *lines]))
    app.create_inputs().send(
        *([*records, *[("last", NEW_YEAR + 8.5 * HOUR)] * 9] for records in (impressions, events))
    )
    latest = f"{app.id}-latest"
    options = ("--seed-counts", tmp_path / "seed.csv", "--from", iso(NEW_YEAR + 4 * HOUR))
    app.start(*options, "--latest-topic", latest, "--expire-after", "6h")

    published = {key: row for key, row in expected.items() if key not in seed}
    assert_right(app.wait_for_rows(len(published)), published)
    newest = {ad: row for (ad, _), row in sorted(expected.items())} | {"gone": None}
    found = {message.key().decode(): json.loads(message.value() or "null") for message in app.read(latest)}
    fallback = found.pop("__fallback__")
    assert found == newest
    assert fallback["lower"] < 0.1 < fallback["rate"] < 0.3 < fallback["upper"]
