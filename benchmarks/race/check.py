"""Compares a contestant's committed output with the rows that it should have published."""

from pathlib import Path

import polars as pl
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from benchmarks.race.topics import PARTITIONS

KEY = ["ad", "hour"]
# streamproc approximates the interval's ends, so they get more room.
TOLERANCES = {"impressions": 0, "events": 0, "rate": 1e-6, "forgetting": 1e-6, "lower": 1e-3, "upper": 1e-3}
ROW = pl.Struct(
    dict.fromkeys(("ad_id", "hour", "bucket_start"), pl.String) | dict.fromkeys(TOLERANCES, pl.Float64)
)


def read_truth(path: Path) -> pl.DataFrame:
    """Ids are replaced by their hashes here and in the output, so that 17 million of them fit."""
    return pl.scan_parquet(path).with_columns(ad=pl.col("ad_id").hash()).drop("ad_id").collect()


def parse(keys: list[bytes], values: list[bytes], partition: int) -> pl.DataFrame:
    rows = pl.Series(values, dtype=pl.Binary).cast(pl.String).str.json_decode(ROW).struct.unnest()
    return rows.select(
        *TOLERANCES,
        ad=pl.col("ad_id").hash(),
        hour=pl.coalesce("bucket_start", "hour").str.to_datetime("%+", time_unit="ms", time_zone="UTC"),
        key_is_id=pl.col("ad_id") == pl.Series(keys, dtype=pl.Binary).cast(pl.String),
        partition=pl.repeat(partition, len(rows)),
    )


def read_output(broker: str, topic: str) -> pl.DataFrame:
    consumer = Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": "race-check",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 20,
        }
    )
    frames = []
    for partition in range(PARTITIONS):
        consumer.assign([TopicPartition(topic, partition, 0)])
        ended = False
        while not ended:
            messages = consumer.consume(100_000, 0.2)
            for error in filter(None, (message.error() for message in messages)):
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                ended = True
            rows = [message for message in messages if not message.error()] if ended else messages
            frames.append(parse([row.key() for row in rows], [row.value() for row in rows], partition))
    consumer.close()
    return pl.concat(frames)


def faults(output: pl.DataFrame, expected: pl.DataFrame, *, flushes: bool) -> dict[str, int]:
    """Counts of bad rows by kind. A contestant that never `flushes` may leave out the last hour."""
    distinct = output.unique(KEY)
    agreements = [
        ((pl.col(name) - pl.col(f"{name}_due")).abs() <= 1e-15 + tolerance * pl.col(f"{name}_due"))
        | (pl.col(name).is_null() & pl.col(f"{name}_due").is_null())
        for name, tolerance in TOLERANCES.items()
    ]
    paired = distinct.lazy().join(expected.lazy(), on=KEY, suffix="_due")
    right = paired.filter(*agreements, "key_is_id", pl.col("partition") == pl.col("shard"))
    due = expected if flushes else expected.filter(pl.col("hour") < pl.col("hour").max())
    return {
        "wrong": len(distinct) - right.select(pl.len()).collect().item(),
        "missing": len(due.select(KEY).join(distinct.select(KEY), on=KEY, how="anti")),
        "doubled": len(output) - len(distinct),
    }
