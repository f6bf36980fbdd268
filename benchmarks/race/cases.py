"""What is raced. Peers run only where `peers` is set; the other cases compare streamproc with `dense`."""

from dataclasses import dataclass, replace

import polars as pl

from benchmarks.race.framed import as_avro, as_protobuf
from benchmarks.race.loads import AD_ID, CONTEXT, PLACEMENT, TIME, Load, as_json


@dataclass(frozen=True)
class Case:
    load: Load
    options: tuple[str, ...] = ()
    peers: bool = False
    command: str = "replay"
    workers: int = 1
    registry: bool = False


DENSE = Load("dense")
ISO_TIME = pl.from_epoch(TIME, "ms").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
SERVED = pl.col("request") % 11 > 0
TYPE = pl.when(SERVED).then(pl.lit("served")).otherwise(pl.lit("blocked")).alias("type")
MANY_ADS = Load("ads17m", ads=17_000_000, hours=2, scale=2, every_ad=True)

CASES = {
    "dense": Case(DENSE, peers=True),
    "wide": Case(Load("wide", ads=1_700_000, hours=6), peers=True),
    "small": Case(Load("small", scale=0.05), peers=True),
    "nested": Case(Load("nested", encode=as_json(CONTEXT, AD_ID, TIME)), peers=True),
    # A broker takes one batch of a partition per request, so this load is slow to send, and is shorter.
    "batch-5": Case(Load("batch5", batch_records=5, scale=0.25), peers=True),
    "unkeyed": Case(Load("unkeyed", keyed=False), peers=True),
    **{name: Case(Load(name, compression=name)) for name in ("gzip", "snappy", "zstd")},
    "iso-times": Case(Load("iso", encode=as_json(AD_ID, ISO_TIME))),
    "numeric-ids": Case(
        Load(
            "numeric",
            encode=as_json(pl.col("ad").alias("ad_id"), TIME),
            identity=pl.col("ad").cast(pl.String),
        )
    ),
    "nested-field": Case(
        Load("field", encode=as_json(pl.struct(id=AD_ID).alias("ad"), TIME)), ("--ad-field", "ad.id")
    ),
    # As many pairs of ad and placement as `dense` has ads, so that only the decoding differs.
    "repeated-field": Case(
        Load("pairs", ads=2_500, slots=4, identity=pl.format("{}|{}", AD_ID, PLACEMENT)),
        ("--ad-field", "ad_id", "--ad-field", "placement"),
    ),
    "filter": Case(
        Load("typed", encode=as_json(AD_ID, TIME, trailing=(TYPE,)), counted=SERVED),
        ("--filter", "type=served"),
    ),
    "avro": Case(Load("avro", encode=as_avro), registry=True),
    "protobuf": Case(Load("protobuf", encode=as_protobuf), registry=True),
    "bank": Case(DENSE, ("--estimator", "bank")),
    "key-and-timestamp": Case(DENSE, ("--ad-field", "kafka:key", "--time-field", "kafka:timestamp")),
    "run": Case(DENSE, command="run"),
    "two-workers": Case(DENSE, workers=2),
    "history-10x": Case(Load("history", hours=240, scale=10)),
    "ads-1.7m": Case(replace(MANY_ADS, name="ads1700k", ads=1_700_000, scale=0.2)),
    "ads-17m": Case(MANY_ADS),
}
