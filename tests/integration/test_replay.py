"""`replay` on real Kafka, against the oracle."""

import csv
import gzip
import json
import random
import subprocess
import sys
from datetime import datetime

import polars as pl

from tests.integration.harness import until, value
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso, traffic


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def by_key(rows):
    return {(row["ad_id"], row["bucket_start"]): row for row in rows}


def test_the_open_bandit_log_replays_to_the_oracles_rows(app, shared_data):
    with gzip.open(shared_data / "logs" / "open_bandit_sample.csv.gz", "rt") as file:
        log = list(csv.DictReader(file))
    clicks = [line for line in log if line["click"] == "1"]
    app.create_inputs(5, 3)
    for topic, lines in ((app.impressions, log), (app.events, clicks)):
        app.produce(topic, [json.dumps(line | {"item_id": int(line["item_id"])}).encode() for line in lines])

    app.call("replay", "--ad-field", "item_id")

    impressions, events = (
        [(line["item_id"], datetime.fromisoformat(line["timestamp"]).timestamp()) for line in lines]
        for lines in (log, clicks)
    )
    assert (len(impressions), len(events)) == (60_000, 287)
    assert_right(app.rows(), expected_rows(impressions, events))


def test_any_order_and_batching_gives_the_same_rows_in_a_topic_a_file_and_estimate(app, tmp_path):
    """T4."""
    rng = random.Random(4)
    impressions, events = traffic(rng, ads=200, records=20_000, seconds=60 * HOUR)
    app.create_inputs(4, 1).send(impressions, events, compression_type="lz4")
    app.call("replay")
    in_order = app.rows()
    assert_right(in_order, expected_rows(impressions, events))

    rng.shuffle(impressions)
    rng.shuffle(events)
    app.impressions, app.events, app.output = (f"{app.id}-other-{n}" for n in range(3))
    app.create_inputs(2, 5).send(impressions, events, batch_num_messages=7)
    app.call("replay")
    assert by_key(app.rows()) == by_key(in_order)

    before = app.topics()
    app.call("replay", "--out", tmp_path / "replayed.jsonl")
    assert by_key(json_lines(tmp_path / "replayed.jsonl")) == by_key(in_order)
    assert app.topics() == before

    for name, records in (("impressions", impressions), ("events", events)):
        (tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(value(*record) for record in records))
    files = ["--impressions", "impressions.jsonl", "--events", "events.jsonl", "--out", "estimated.jsonl"]
    subprocess.run([sys.executable, "-m", "streamproc", "estimate", *files], cwd=tmp_path, check=True)
    assert by_key(json_lines(tmp_path / "estimated.jsonl")) == by_key(in_order)


def test_a_replay_killed_in_mid_run_resumes_and_leaves_later_records_alone(app):
    impressions, events = traffic(random.Random(5), ads=300, records=15_000, seconds=1_500 * HOUR)
    app.create_inputs().send(impressions, events)
    worker = app.start(name="replay", waits=("--checkpoint-interval", "50ms", "--session-timeout", "6s"))

    def has_counted():
        counts = [topic for topic in app.topics() if topic.endswith("-counts")]
        return counts and any(app.offsets(counts[0]).values())

    until(has_counted, what=app.logs, pause=0.01)
    worker.kill()
    assert worker.process.returncode == -9
    app.send([("later", NEW_YEAR)] * 10)

    app.call("replay")
    assert_right(app.rows(), expected_rows(impressions, events))
    assert "0 rows" in app.call("replay")
    assert "--sigma-ref 0.14" in app.call("replay", "--sigma-ref", "0.2", code=2)
    assert_right(app.rows(), expected_rows(impressions, events))


def test_two_workers_share_one_replay(app):
    impressions, events = traffic(random.Random(6), records=10_000)
    app.create_inputs().send(impressions, events)
    workers = [app.start(name="replay", disk=disk) for disk in ("one", "two")]
    until(lambda: not any(worker.running for worker in workers), what=app.logs)
    assert [worker.process.returncode for worker in workers] == [0, 0], app.logs()
    assert_right(app.rows(), expected_rows(impressions, events))


def test_a_seeded_replay_continues_an_earlier_one_as_if_unbroken(app, tmp_path):
    impressions, events = traffic(random.Random(7), records=5_000, seconds=10 * HOUR)
    app.create_inputs().send(impressions, events)
    cut, first_half = iso(NEW_YEAR + 4 * HOUR), tmp_path / "first.csv"
    app.call("replay", "--until", cut, "--out", first_half)
    app.call("replay", "--from", cut, "--seed-counts", first_half)

    earlier = pl.read_csv(first_half).to_dicts()
    assert max(row["bucket_start"] for row in earlier) < cut <= min(row["bucket_start"] for row in app.rows())
    assert_right(earlier + app.rows(), expected_rows(impressions, events))


def test_no_row_comes_from_before_both_trimmed_inputs_are_whole(app):
    """T15."""
    impressions, events = traffic(random.Random(8), records=14_000, seconds=7 * 24 * HOUR)
    app.create_inputs(2, 2).send(impressions, events)
    trimmed_to = NEW_YEAR + 96 * HOUR + 600
    gone = sum(time < trimmed_to for _, time in impressions) // 2
    app.trim(app.impressions, gone)

    whole_from = NEW_YEAR + 97 * HOUR
    assert iso(whole_from) in app.call("replay")
    kept = ([record for record in records if record[1] >= whole_from] for records in (impressions, events))
    assert_right(app.rows(), expected_rows(*kept))
