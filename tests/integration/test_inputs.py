"""Inputs as real producers fill them, on real Kafka."""

import base64
import json
import random
import socket
import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.integration.harness import until, value
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, traffic

STAMP = NEW_YEAR * 1_000
BAD_VALUES = {
    b"not json": "not one JSON object",
    b"": "not one JSON object",
    b'{"ad_id":"a\xff","timestamp":%d}' % STAMP: "not UTF-8",
    b'{"ad_id":"a","x":"\xff","timestamp":%d}' % STAMP: "not UTF-8",
    b"[1, 2]": "not one JSON object",
    b'{"ad_id":"a","timesta': "not one JSON object",
    b'{"timestamp":%d}' % STAMP: "ad_id is missing",
    b'{"ad_id":"a"}': "timestamp is missing",
    b'{"ad_id":["a"],"timestamp":%d}' % STAMP: "ad_id is not a string",
    b'{"ad_id":"a","timestamp":"soon"}': "timestamp is no time",
    b'{"ad_id":"a","timestamp":0}': "timestamp is no time",
    b'{"ad_id":"a","timestamp":"2099-01-01T00:00:00Z"}': "more than a day ahead",
    value("a", NEW_YEAR) * 2: "not one JSON object",
    value("x" * 500_000, NEW_YEAR): "longer than 1024 bytes",
    b'{"ad_id":"a","x":' + b"[" * 100_000 + b"]" * 100_000 + b"}": "nested more than",
}


def one_line(text):
    assert len(text.strip().splitlines()) == 1, text
    return text


def test_rows_are_right_however_the_inputs_are_keyed_and_partitioned(app):
    """I1."""
    rng = random.Random(1)
    impressions, events = traffic(rng, records=6_000, rate=0.3)
    app.create_inputs(5, 3)
    by_ad, by_user, unkeyed = (impressions[n::3] for n in range(3))
    app.produce(app.impressions, [{"key": r[0], "value": value(*r)} for r in by_ad], partitioner="murmur2")
    app.produce(app.impressions, [{"key": f"user-{rng.random()}", "value": value(*r)} for r in by_user])
    app.produce(app.impressions, [{"value": value(*r)} for r in unkeyed])
    app.produce(app.events, [{"key": r[0], "value": value(*r)} for r in events], partitioner="consistent")
    app.call("replay")
    assert_right(app.rows(), expected_rows(impressions, events))


def test_each_bad_value_is_one_dead_letter_and_its_neighbours_are_counted(app, tmp_path):
    """I3, I5 and I8."""
    impressions, events = traffic(random.Random(2))
    records = [{"value": value(*record), "partition": 0} for record in impressions]
    offsets = {100 * number + 7: bad for number, bad in enumerate(BAD_VALUES)}
    for offset, bad in offsets.items():
        records.insert(offset, {"key": b"key\xfe%d" % offset, "value": bad, "partition": 0})
    app.create_inputs().send(events=events)
    app.produce(app.impressions, [*records, {"key": b"gone", "value": None, "partition": 0}])

    assert f"1 tombstone, {len(BAD_VALUES)} dead" in app.call("replay")
    assert_right(app.rows(), expected_rows(impressions, events))
    letters = app.read(app.dead)
    assert len(letters) == len(offsets)
    for letter, (offset, bad) in zip(letters, offsets.items(), strict=True):
        headers = {name: text.decode() for name, text in letter.headers()}
        assert (letter.key(), letter.value()) == (b"key\xfe%d" % offset, bad)
        assert BAD_VALUES[bad] in headers.pop("reason")
        assert headers == {"topic": app.impressions, "partition": "0", "offset": str(offset)}

    app.call("replay", "--out", tmp_path / "rates.csv")
    filed = map(json.loads, (tmp_path / "rates.csv.dead-letters.jsonl").read_text().splitlines())
    assert {letter["offset"]: base64.b64decode(letter["value_base64"]) for letter in filed} == offsets


def test_every_spelling_of_an_id_and_a_time_counts_as_one_ad_in_its_utc_hour(app):
    """I4, T7, T10 and T12."""
    ten, year = NEW_YEAR + 10 * HOUR, 365 * 24 * HOUR
    times = [
        ten,
        ten * 10**3,
        ten * 10**6,
        ten * 10**9,
        str(ten * 10**3),
        ten + 0.5,
        "2026-01-01T10:00:00.000Z",
    ]
    times += ["2026-01-01T15:30:00+05:30", "2026-01-01 10:59:59.999999999", "2026-01-01T02:00:00-0800"]
    spelt = [json.dumps({"ad_id": ad, "timestamp": t}, indent=2).encode() for t in times for ad in (7, "7")]
    name = 'реклама "広告"\n😀'
    spelt += [
        json.dumps({"ad_id": name, "timestamp": ten}, ensure_ascii=plain).encode() for plain in (True, False)
    ]
    plain = [("7", ten - 0.001), ("returns", ten - year), ("returns", ten)]
    events = [("7", ten), ("7", ten + HOUR), ("never shown", ten), ("returns", ten)]
    app.create_inputs().send(plain, events)
    app.produce(app.impressions, spelt)

    app.call("replay", env={"TZ": "Asia/Kolkata"})
    assert_right(app.rows(), expected_rows([("7", ten)] * 20 + [(name, ten)] * 2 + plain, events))


def test_aborted_transactions_every_codec_and_a_huge_record_give_right_rows(app):
    """I7."""
    impressions, events = traffic(random.Random(3), records=3_000)
    app.create_inputs(2, 1, max_message_bytes="6000000")
    for number, codec in enumerate(("none", "gzip", "snappy", "lz4", "zstd")):
        app.send(impressions[number::6], compression_type=codec)
    app.send(events=events, batch_num_messages=1)

    producer = app.producer(transactional_id=app.id)
    producer.init_transactions()
    for records, end in (
        (impressions[:50], producer.abort_transaction),
        (impressions[5::6], producer.commit_transaction),
        (impressions[:70], producer.abort_transaction),
    ):
        producer.begin_transaction()
        for record in records:
            producer.produce(app.impressions, value(*record), record[0])
        producer.flush()
        end()
    padding = random.Random(0).randbytes(2_500_000).hex()
    huge = [value("huge", NEW_YEAR, padding=padding), b"{" + padding.encode()]
    app.produce(app.impressions, huge, message_max_bytes=6_000_000)

    app.call("replay")
    assert_right(app.rows(), expected_rows([*impressions, ("huge", NEW_YEAR)], events))
    assert [letter.value() for letter in app.read(app.dead)] == huge[1:]


def test_a_compacted_inputs_gaps_change_nothing(app):
    """I7."""
    impressions, events = traffic(random.Random(9), records=600)
    app.create(app.impressions, 1, cleanup_policy="compact", segment_ms="100", min_cleanable_dirty_ratio="0")
    app.create(app.events, 1)
    app.send(events=events)
    for records in (impressions, impressions[::3]):
        app.produce(
            app.impressions, [{"key": f"{r}/{impressions.index(r)}", "value": value(*r)} for r in records]
        )
        time.sleep(0.3)
    app.produce(app.impressions, [{"key": "rolls the segment", "value": None}])
    until(lambda: len(app.read(app.impressions)) == len(set(impressions)) + 1, pause=1)
    app.call("replay")
    assert_right(app.rows(), expected_rows(set(impressions), events))


def test_a_change_of_schema_stops_the_worker_and_loses_nothing(app):
    """I6."""
    impressions, events = traffic(random.Random(4), records=4_000, rate=0.5)
    app.create_inputs(2, 2).send(impressions, events[:1_000])
    app.produce(app.events, [json.dumps({"ad": ad, "timestamp": t}).encode() for ad, t in events[1_000:]])

    message = app.call("replay", code=3).splitlines()[-1]
    assert "offset 500" in message
    assert "ad_id is missing" in message
    assert app.rows() == []

    app.call("replay", "--events-ad-field", "ad")
    assert_right(app.rows(), expected_rows(impressions, events))
    assert app.read(app.dead) == []


def test_a_wrong_field_name_is_refused_before_anything_is_written(app):
    """I6."""
    impressions, events = traffic(random.Random(5), records=200)
    app.create_inputs().send(impressions, events)
    assert "when is missing" in one_line(app.call("run", "--events-time-field", "when", code=3))
    assert app.topics().keys() == {app.impressions, app.events}


def test_input_removed_before_it_was_read_stops_the_worker_until_it_is_told_to_go_on(app):
    """I9."""
    impressions, events = traffic(random.Random(6), start=NEW_YEAR, seconds=3 * HOUR, records=900, rate=0.02)
    app.create_inputs(1, 1).send(impressions[:100], events)
    worker = app.start(waits=("--checkpoint-interval", "300ms"))
    until(lambda: app.committed(app.impressions) == 100, what=app.logs)
    worker.stop()
    app.send(impressions[100:] + [("last", NEW_YEAR + 4 * HOUR)] * 3)
    app.trim(app.impressions, 350)

    message = app.call("run", code=3).splitlines()[-1]
    assert "250 offsets" in message
    assert "--skip-lost-input" in message

    app.start("--skip-lost-input")
    expected = expected_rows(impressions[:100] + impressions[350:], events)
    assert_right(app.wait_for_rows(len(expected)), expected)


def test_partitions_added_to_an_input_are_read_with_no_restart(app):
    """I2."""
    impressions, events = traffic(random.Random(7), seconds=4 * HOUR, rate=0.02)
    first, second = (
        [r for r in impressions if (r[1] < NEW_YEAR + 2.5 * HOUR) == early] for early in (True, False)
    )
    app.create_inputs(2, 1).send(first, [r for r in events if r[1] < NEW_YEAR + 2.5 * HOUR])
    app.start()
    app.wait_for_rows(1)

    app.admin.create_partitions([NewPartitions(app.impressions, 5)])[app.impressions].result()
    until(lambda: app.topics()[app.impressions] == 5)
    app.widths[app.impressions] = 5
    until(lambda: "6 input partition(s)" in app.logs(), what=app.logs)
    app.send(
        second + [("last", NEW_YEAR + 4.5 * HOUR)] * 15, [r for r in events if r[1] >= NEW_YEAR + 2.5 * HOUR]
    )
    expected = expected_rows(impressions, events)
    assert_right(app.wait_for_rows(len(expected)), expected)


@pytest.mark.parametrize("command", ["run", "replay"])
def test_a_misspelt_topic_or_a_dead_broker_gives_one_line_and_creates_nothing(app, command):
    """I10."""
    app.create_inputs()
    message = one_line(app.call(command, "--events-topic", app.events[:-1], code=2))
    assert f"{app.events[:-1]} does not exist" in message
    assert f"is {app.events} meant" in message
    assert app.topics().keys() == {app.impressions, app.events}

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach Kafka at {address}" in one_line(app.call(command, "--broker", address, code=4))
    assert "--bucket 'often'" in one_line(app.call(command, "--bucket", "often", code=2))


def test_one_topic_can_carry_both_inputs_nested_sampled_counted_and_repeated(app, tmp_path):
    impressions, events = traffic(random.Random(8), ads=5, records=1_500)

    def record(kind, ad, seconds, **more):
        fields = {"type": kind, "ad": {"id": ad}, "slot": seconds % 2, **more}
        return {"value": json.dumps(fields).encode(), "timestamp": seconds * 1_000}

    app.events = app.impressions
    app.create(app.impressions, 3)
    clicks = [record("click", *event, id=number) for number, event in enumerate(events)]
    repeats = [record("click", ad, seconds + 2 * HOUR, id=n) for n, (ad, seconds) in enumerate(events[:40])]
    views = [record("view", *impression, n=3) for impression in impressions]
    app.produce(
        app.impressions, [*views, *clicks, *clicks[::2], *repeats, {"value": b'{"type":"bid","ad":3}'}]
    )
    options = ["--ad-field", "ad.id", "--ad-field", "slot", "--time-field", "kafka:timestamp"]
    options += [
        "--impressions-filter",
        "type=view",
        "--events-filter",
        "type=click",
        "--event-id-field",
        "id",
    ]
    options += ["--impressions-count-field", "n", "--impressions-sample-rate", "0.5"]

    assert "1 filtered" in app.call("replay", *options)
    app.call("replay", *options, "--out", tmp_path / "rates.jsonl")
    by_slot = [[(f"{ad}|{t % 2}", t) for ad, t in records] for records in (impressions * 6, events)]
    assert_right(app.rows(), expected_rows(*by_slot))
    assert_right(list(map(json.loads, (tmp_path / "rates.jsonl").open())), expected_rows(*by_slot))
