"""The race's traffic. It is sent by confluent-kafka and counted by polars, so it owes streamproc nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from aiokafka.partitioner import murmur2
from confluent_kafka import Producer

from benchmarks.race.topics import PARTITIONS, Cluster

HOUR_MS = 3_600_000
START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z
SLICE = 100_000

AD_ID = pl.format("ad-{}", "ad").alias("ad_id")
TIME = pl.col("timestamp")
CAMPAIGN = pl.format("c-{}", pl.col("ad") // 20).alias("campaign_id")
REQUEST = pl.col("request").cast(pl.String).alias("request_id")
PLACEMENT = pl.format("slot-{}", "slot").alias("placement")
CONTEXT = pl.struct(
    device=pl.struct(os=pl.lit("Android 15"), agent=pl.format('Mozilla/5.0 (Linux; "{}") Mobile', PLACEMENT)),
    geo=pl.struct(city=pl.lit("São Paulo"), lat=TIME % 9000 / -100),
    page=pl.format("https://news.example/{}?ref={}", CAMPAIGN, REQUEST),
    segments=pl.concat_list(CAMPAIGN, PLACEMENT),
).alias("context")

Encoder = Callable[[pl.DataFrame], list[bytes]]


def as_json(*leading: pl.Expr, trailing: tuple[pl.Expr, ...] = ()) -> Encoder:
    value = pl.struct(*leading, CAMPAIGN, REQUEST, PLACEMENT, *trailing).struct.json_encode()
    return lambda records: records.select(value.cast(pl.Binary)).to_series().to_list()


PLAIN, EVERY_RECORD = as_json(AD_ID, TIME), pl.lit(True)


@dataclass(frozen=True, eq=False)
class Load:
    """`encode` turns rows of ad, slot, request and timestamp into values: another format is one more of them.

    `identity` is the id that a contestant should publish, and `counted` the records that it should count.
    """

    name: str
    ads: int = 10_000
    hours: int = 24
    scale: float = 1
    slots: int = 40
    every_ad: bool = False
    keyed: bool = True
    compression: str = "lz4"
    batch_records: int = 10_000
    encode: Encoder = PLAIN
    identity: pl.Expr = AD_ID
    counted: pl.Expr = EVERY_RECORD


@dataclass(frozen=True)
class Loaded:
    """Topics `<prefix>-impressions` and `<prefix>-events`, and a file of their true hourly counts."""

    prefix: str
    records: int
    truth: Path


def traffic(load: Load, size: int, seed: int) -> Iterator[pl.DataFrame]:
    """Each hour's impressions, with up to two seconds of disorder; `clicked` ones are also events."""
    random = np.random.default_rng(seed)
    share = random.lognormal(0, 1.5, load.ads)
    share /= share.sum()
    rate = np.minimum(random.lognormal(np.log(0.005), 1, load.ads), 0.2)
    size //= load.hours
    for hour in range(load.hours):
        sure = np.arange(load.ads) < (size if load.every_ad else 0)
        ad = np.repeat(np.arange(load.ads), sure + random.multinomial(size - sure.sum(), share))
        random.shuffle(ad)
        offset = np.sort(random.integers(0, HOUR_MS, size)) - random.integers(0, 2_000, size)
        yield pl.DataFrame(
            {
                "ad": ad,
                "timestamp": np.maximum(START_MS + hour * HOUR_MS + offset, START_MS),
                "request": random.integers(0, 2**62, size),
                "slot": random.integers(0, load.slots, size),
                "clicked": random.random(size) < rate[ad],
            }
        )


def send(producer: Producer, topic: str, records: pl.DataFrame, load: Load) -> None:
    produce = producer.produce
    # Small batches leave slowly, and in a long queue they would time out.
    step = min(SLICE, 1_000 * load.batch_records)
    for part in records.iter_slices(step):
        while len(producer) > step:
            producer.poll(0.002)
        if load.keyed:
            keys = part.select(AD_ID.cast(pl.Binary)).to_series().to_list()
            partitions = [-1] * len(part)
        else:
            keys, partitions = [None] * len(part), (part["request"] % PARTITIONS).to_list()
        times = part["timestamp"].to_list()
        for value, key, partition, time in zip(load.encode(part), keys, partitions, times, strict=True):
            produce(topic, value, key, partition, None, None, time)


def prepare(cluster: Cluster, load: Load, records: int, seed: int, cache: Path) -> Loaded:
    """Fills the load's topics, unless the broker already holds all of it."""
    size = round(records * load.scale)
    prefix = f"race-{load.name}-{size}-{seed}"
    topics = impressions, events = f"{prefix}-impressions", f"{prefix}-events"
    truth, total = cache / f"{prefix}.parquet", cache / f"{prefix}.records"
    if not (total.exists() and truth.exists() and cluster.records(*topics) == int(total.read_text())):
        print(f"Loading {prefix}", flush=True)
        cluster.delete(f"{prefix}-")
        cluster.create(*topics)
        producer = Producer(
            {
                "bootstrap.servers": cluster.broker,
                "partitioner": "murmur2_random",
                "compression.type": load.compression,
                "enable.idempotence": True,
                "linger.ms": 50,
                "log_level": 3,
                "batch.size": 131_072,
                "batch.num.messages": load.batch_records,
                "queue.buffering.max.messages": 3 * SLICE,
                "delivery.report.only.error": True,
            }
        )
        counts, sent = [], 0
        for hour in traffic(load, size, seed):
            send(producer, impressions, hour, load)
            send(producer, events, hour.filter("clicked"), load)
            sent += len(hour) + hour["clicked"].sum()
            counts.append(count(hour, load))
        producer.flush()
        if cluster.records(*topics) != sent:
            raise SystemExit(f"the broker did not take every record of {prefix}")
        with_shards(pl.concat(counts)).write_parquet(truth)
        total.write_text(str(sent))
    return Loaded(prefix, int(total.read_text()), truth)


def count(records: pl.DataFrame, load: Load) -> pl.DataFrame:
    return (
        records.filter(load.counted)
        .group_by(ad_id=load.identity, hour=TIME // HOUR_MS * HOUR_MS)
        .agg(impressions=pl.len(), events=pl.col("clicked").sum())
    )


def with_shards(counts: pl.DataFrame) -> pl.DataFrame:
    ids = counts["ad_id"].unique()
    shards = [(murmur2(key) & 0x7FFFFFFF) % PARTITIONS for key in ids.cast(pl.Binary)]
    return (
        counts.group_by("ad_id", "hour")
        .sum()
        .join(pl.DataFrame({"ad_id": ids, "shard": shards}), on="ad_id")
        .with_columns(pl.col("hour").cast(pl.Datetime("ms", "UTC")))
    )
