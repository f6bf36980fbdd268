import json

import polars as pl
import pytest

from benchmarks.race import check, loads, oracles
from benchmarks.race.__main__ import comparison, without_warm_up
from benchmarks.race.cases import CASES


@pytest.fixture(scope="module")
def expected():
    load = loads.Load("test", ads=50, hours=3)
    hours = [loads.count(hour, load) for hour in loads.traffic(load, 30_000, seed=3)]
    truth = loads.with_shards(pl.concat(hours))
    return oracles.adaptive_rows(truth.with_columns(ad=pl.col("ad_id").hash()))


def published(rows):
    frames = []
    for (partition,), part in rows.group_by("shard"):
        values = part.select("ad_id", *check.TOLERANCES, bucket_start=pl.col("hour").dt.to_string("%FT%TZ"))
        keys = [ad.encode() for ad in part["ad_id"]]
        frames.append(check.parse(keys, [json.dumps(row).encode() for row in values.to_dicts()], partition))
    return pl.concat(frames)


def test_right_output_has_no_faults(expected):
    assert check.faults(published(expected), expected, flushes=True) == {
        "wrong": 0,
        "missing": 0,
        "doubled": 0,
    }


@pytest.mark.parametrize(
    "damage",
    [
        *(pl.col(name) * 1.002 + 1e-9 for name in check.TOLERANCES),
        pl.lit(None, pl.Float64).alias("rate"),
        pl.lit(float("nan")).alias("rate"),
        pl.col("partition") + 1,
        ~pl.col("key_is_id"),
    ],
    ids=str,
)
def test_one_damaged_row_is_found(expected, damage):
    output = published(expected)
    output = pl.concat([output.head(1).with_columns(damage), output.slice(1)], how="vertical_relaxed")
    assert check.faults(output, expected, flushes=True) == {"wrong": 1, "missing": 0, "doubled": 0}


def test_missing_and_doubled_rows_are_found(expected):
    output = published(expected)
    output = pl.concat([output.slice(2), output.tail(3)])
    assert check.faults(output, expected, flushes=True) == {"wrong": 0, "missing": 2, "doubled": 3}


def test_only_a_contestant_that_never_flushes_may_omit_the_last_hour(expected):
    output = published(expected.filter(pl.col("hour") < pl.col("hour").max()))
    assert check.faults(output, expected, flushes=False)["missing"] == 0
    assert check.faults(output, expected, flushes=True)["missing"] == len(expected) - len(output) > 0


def result(case, contestant, records, cpu_s, wrong=0):
    costs = {"records": records, "cpu_s": cpu_s, "wall_s": cpu_s, "records_per_cpu_s": records / cpu_s}
    return {"case": case, "contestant": contestant, "wrong": wrong, "missing": 0, "doubled": 0, **costs}


def test_speed_is_compared_with_the_fastest_peer_that_was_right():
    ours = result("dense", "streamproc", 100, 10)
    peers = [
        result("dense", "a", 100, 50),
        result("dense", "b", 100, 20),
        result("dense", "c", 100, 1, wrong=1),
    ]
    assert comparison(ours, [ours, *peers]) == "2.00x the fastest peer"


def test_warm_up_is_the_cost_of_the_small_load():
    (derived,) = without_warm_up([result("dense", "a", 2_100, 14), result("small", "a", 100, 4)])
    assert derived["records_per_cpu_s"] == 200


def test_every_load_has_topics_of_its_own():
    distinct = {id(case.load): case.load.name for case in CASES.values()}
    assert len(set(distinct.values())) == len(distinct)
