"""Three workers on three brokers, under live traffic and random faults. Then every row is checked.

    python -m benchmarks.soak --seed 1

The seed fixes the traffic and the order of the faults. It exits with 1 unless every row is right and
no worker gave up.
"""

import argparse
import json
import math
import random
import re
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from benchmarks.soak_faults import Chaos
from streamproc.local.broker import LocalKafka
from streamproc.local.tether import unwind_on_termination
from tests.integration.faults import ends
from tests.integration.harness import App, value
from tests.oracle_rates import INTERVAL_TOLERANCE, RATE_TOLERANCE, rates
from tests.oracle_rows import java_partition

BUCKET, SHARDS, ADS, RECORDS_A_TICK = 5, 4, 50_000, 60
# The grace outlasts a leader's election, so that the producer's retries are never late.
OPTIONS = ("--bucket", f"{BUCKET}s", "--grace", "30s", "--settle", "3s", "--checkpoint-interval", "1s")
EAGER_CLEANER = {"log.cleaner.backoff.ms": "2000", "log.cleaner.min.cleanable.ratio": "0.05"}


class Traffic(threading.Thread):
    """Unkeyed records with the time of the wall clock. `counts` is what was sent."""

    def __init__(self, app, seed):
        super().__init__(daemon=True)
        self.app, self.random, self.finish = app, random.Random(seed), threading.Event()
        self.counts, self.failures = defaultdict(lambda: [0, 0]), []
        self.producer = app.producer(message_timeout_ms=0, reconnect_backoff_max_ms=500)

    def run(self):
        while not self.finish.wait(0.1):
            for _ in range(RECORDS_A_TICK):
                ad, now = f"ad-{int(ADS * self.random.random() ** 4)}", time.time()
                self.send(0, self.app.impressions, ad, now)
                if self.random.random() < 0.1:
                    self.send(1, self.app.events, ad, now)
            self.producer.poll(0)
        self.producer.flush()

    def send(self, side, topic, ad, now):
        self.counts[ad, int(now * 1_000) // 1_000 // BUCKET][side] += 1
        self.producer.produce(
            topic,
            value(ad, now),
            partition=self.random.randrange(self.app.widths[topic]),
            on_delivery=lambda error, _: error and self.failures.append(error),
        )


def read_rows(app, wanted, chaos, patience=180):
    """Until `wanted` rows have come and nothing follows them, or none has come for `patience` seconds."""
    consumer = Consumer(app.client | {"group.id": "soak", "isolation.level": "read_committed"})
    consumer.assign([TopicPartition(app.output, number, -2) for number in range(SHARDS)])
    rows, last = [], time.monotonic()
    while time.monotonic() - last < (patience if len(rows) < wanted else 10):
        chaos.revive()
        if messages := [message for message in consumer.consume(10_000, 1) if not message.error()]:
            rows += [json.loads(message.value()) for message in messages]
            last = time.monotonic()
    consumer.close()
    return rows


def check(rows, counts):
    shard_of = {ad: java_partition(ad, SHARDS) for ad in {ad for ad, _ in counts}}
    expected = rates(counts, shard_of.get, expiry_buckets=90 * 86_400 // BUCKET)
    names = ("rate", "lower", "upper", "forgetting")
    tolerances = (RATE_TOLERANCE, INTERVAL_TOLERANCE, INTERVAL_TOLERANCE, RATE_TOLERANCE)
    result, seen, latest = Counter(checked=len(rows), wrong=0, missing=0, doubled=0), set(), {}
    for row in rows:
        key = ad, bucket = (
            row["ad_id"],
            int(datetime.fromisoformat(row["bucket_start"]).timestamp()) // BUCKET,
        )
        is_right = (
            key in expected
            and bucket > latest.get(ad, 0)
            and [row["impressions"], row["events"]] == counts[key]
            and not (row["late_impressions"] or row["late_events"] or row["held"])
            and all(
                math.isclose(row[name], number, rel_tol=tolerance)
                for name, number, tolerance in zip(names, expected[key], tolerances, strict=True)
            )
        )
        result["doubled"] += key in seen
        result["wrong"] += key not in seen and not is_right
        seen.add(key)
        latest[ad] = bucket
    result["missing"] = len(expected.keys() - seen)
    return result


def compacted_share(app, changelog):
    """How much of the changelog, markers aside, the cleaner has removed."""
    written = sum(ends(app, changelog).values())
    messages = app.read(changelog)
    checkpoints = sum(
        max(
            json.loads(m.value())["serial"]
            for m in messages
            if (m.key(), m.partition()) == (b"manifest", shard)
        )
        for shard in range(SHARDS)
    )
    kept = sum(message.key() == b"manifest" for message in messages)
    return f"{kept} of {checkpoints} manifests are left after compaction, in {written:,} offsets"


def soak(kafka, folder, seed, faults):
    app = App(kafka.address, folder).create_inputs(5, 3, replicas=3)
    changelog = f"{app.id}-state-changelog"
    # Short segments and short-lived tombstones, so that restores meet a log that the cleaner has been at.
    app.create(
        changelog, SHARDS, 3, cleanup_policy="compact", segment_ms="10000", delete_retention_ms="60000"
    )
    traffic, chaos = Traffic(app, seed), Chaos(app, kafka, random.Random(seed), OPTIONS)
    traffic.start()
    try:
        chaos.run(faults)
        traffic.finish.set()
        traffic.join()
        assert not traffic.failures, traffic.failures[0]
        result = check(read_rows(app, len(traffic.counts), chaos), dict(traffic.counts))
    finally:
        app.close()
    logs = "".join(worker.log.read_text() for worker in app.workers)
    print(f"seed {seed}: {sum(map(sum, traffic.counts.values())):,} records, {chaos.done.total()} faults")
    print(", ".join(f"{times} {name}" for name, times in sorted(chaos.done.items())))
    print(compacted_share(app, changelog))
    print(
        f"workers rejoined {len(re.findall('Joining afresh', logs))} times, found their disk damaged", end=" "
    )
    print(f"{len(re.findall('is not whole', logs))} times, and gave up {len(chaos.gave_up)} times")
    print("rows: " + ", ".join(f"{number:,} {name}" for name, number in result.items()))
    return result["checked"] and result.total() == result["checked"] and not chaos.gave_up


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--only", choices=["kills"], help="nothing but kill -9, mostly inside commits")
    options = parser.parse_args()
    unwind_on_termination()
    folder, began = Path(tempfile.mkdtemp(prefix="streamproc-soak-")), time.monotonic()
    print(f"logs are in {folder}", flush=True)
    with LocalKafka(brokers=3, properties=EAGER_CLEANER) as kafka:
        passed = soak(kafka, folder, options.seed, Chaos.schedule(options.seed, options.faults, options.only))
    print(f"{'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s")
    if passed:
        shutil.rmtree(folder)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
