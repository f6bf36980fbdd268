"""The rows that records should give, by the slow and obvious way. It shares no code with streamproc."""

from collections import defaultdict
from datetime import UTC, datetime

from aiokafka.partitioner import murmur2
from pytest import approx  # noqa: PT013

from tests.oracle_rates import INTERVAL_TOLERANCE, RATE_TOLERANCE, rates

NEW_YEAR = 1_767_225_600
HOUR = 3_600


def java_partition(key, partitions):
    return (murmur2(key.encode()) & 0x7FFFFFFF) % partitions


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def traffic(rng, *, ads=20, records=2_000, start=NEW_YEAR, seconds=6 * HOUR, rate=0.1):
    """Impressions and events as (ad, time in seconds), in order of time. `rng` is a random.Random."""
    times = sorted(start + rng.randrange(seconds) for _ in range(records))
    impressions = [(f"ad-{int(ads * rng.random() ** 2)}", time) for time in times]
    return impressions, [seen for seen in impressions if rng.random() < rate]


def expected_rows(impressions, events, *, bucket=HOUR, shards=4, **parameters):
    """{(ad, bucket_start): row} for records given as (ad, time in seconds), when nothing is late."""
    counts = defaultdict(lambda: [0, 0])
    for side, records in enumerate((impressions, events)):
        for ad, time in records:
            counts[ad, int(time // bucket)][side] += 1
    shard_of = {ad: java_partition(ad, shards) for ad in {ad for ad, _ in counts}}
    parameters.setdefault("expiry_buckets", 90 * 86_400 // bucket)
    return {
        (ad, iso(number * bucket)): {
            "ad_id": ad,
            "bucket_start": iso(number * bucket),
            "impressions": counts[ad, number][0],
            "events": counts[ad, number][1],
            "late_impressions": 0,
            "late_events": 0,
            "rate": approx(rate, rel=RATE_TOLERANCE, abs=0),
            "lower": approx(lower, rel=INTERVAL_TOLERANCE, abs=0),
            "upper": approx(upper, rel=INTERVAL_TOLERANCE, abs=0),
            "forgetting": approx(forgetting, rel=RATE_TOLERANCE, abs=0),
            "held": False,
        }
        for (ad, number), (rate, lower, upper, forgetting) in rates(
            counts, shard_of.get, **parameters
        ).items()
    }


def assert_right(rows, expected):
    """`rows` are in the order of publishing: none twice, each ad's in order of time, and all as expected."""
    last = {}
    for row in rows:
        assert row["bucket_start"] > last.get(row["ad_id"], ""), f"twice or out of order: {row}"
        last[row["ad_id"]] = row["bucket_start"]
    found = {(row["ad_id"], row["bucket_start"]): row for row in rows}
    assert expected, "the test expects no rows, so it checks nothing"
    assert not (missing := sorted(expected.keys() - found.keys())), f"{len(missing)} missing: {missing[:3]}"
    assert not (extra := sorted(found.keys() - expected.keys())), f"{len(extra)} extra: {extra[:3]}"
    for key, row in found.items():
        assert row == expected[key], f"{row} != {expected[key]}"
