"""`estimate` against sums made in plain Python and the slow oracle of the estimator."""

import csv
import json
import random
from collections import defaultdict
from datetime import UTC, datetime

import polars as pl
import pytest
from aiokafka.partitioner import murmur2

import streamproc
from streamproc import InputError, SettingsError, estimate_rates
from streamproc.cli.main import main
from streamproc.files import formats
from streamproc.offline import logs, spool
from streamproc.offline.progress import shown
from tests.oracle_rates import INTERVAL_TOLERANCE, RATE_TOLERANCE, rates

START = 1_767_225_600 // 3600  # 2026-01-01
ADS = ["007", "7", "=1+1", "Total", 'a,"b"', "é "]


def spelled(hour):
    return f"{datetime.fromtimestamp(hour * 3600, UTC):%Y-%m-%dT%H:%M:%SZ}"


def some_counts(seed=0):
    rng = random.Random(seed)
    rows = [
        (rng.choice(ADS), spelled(START + rng.randrange(30)), rng.randrange(900), rng.randrange(9))
        for _ in range(300)
    ]
    return pl.DataFrame(rows, schema=["ad_id", "hour", "impressions", "events"], orient="row")


def assert_agrees_with_the_oracle(rows, sums, shard_by=lambda ad: ad, **parameters):
    expected = rates(sums, lambda ad: (murmur2(shard_by(ad).encode()) & 0x7FFFFFFF) % 4, **parameters)
    assert len(rows) == len(sums)
    for row in rows.iter_rows(named=True):
        ad = (row["campaign_id"], row["ad_id"]) if "campaign_id" in row else row["ad_id"]
        key = ad, int(row["bucket_start"].timestamp()) // 3600
        assert [row["impressions"], row["events"]] == sums[key]
        assert row["rate"] == pytest.approx(expected[key][0], rel=RATE_TOLERANCE)
        assert row["upper"] == pytest.approx(expected[key][2], rel=INTERVAL_TOLERANCE)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_BYTES", 9_000)
    monkeypatch.setattr(formats, "PART_ROWS", 40)
    monkeypatch.setattr(spool, "RUN_ROWS", 70)
    monkeypatch.setattr(spool, "STRETCH_ROWS", 30)
    monkeypatch.setattr(logs, "TALLY_CELLS", 20)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="counts.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def test_counts_in_any_order_and_with_repeats_give_the_oracles_rates(little_memory):
    counts, sums = some_counts(), defaultdict(lambda: [0, 0])
    for ad, hour, *numbers in counts.rows():
        key = ad, int(datetime.fromisoformat(hour).timestamp()) // 3600
        sums[key] = [a + b for a, b in zip(sums[key], numbers, strict=True)]
    rows = estimate_rates(counts, expire_after="2h")
    assert_agrees_with_the_oracle(rows, sums, expiry_buckets=2)
    assert rows.equals(rows.sort("bucket_start", "ad_id"))
    assert rows.equals(estimate_rates(counts.reverse(), expire_after="2h"))


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_every_record_option_means_the_same_in_each_format(tmp_path, little_memory, extension):
    rng, records, sums, met = random.Random(1), [], defaultdict(lambda: [0, 0]), set()
    for second in sorted(rng.randrange(20 * 3600) for _ in range(600)):
        campaign, ad, slot, uid = rng.choice("xyz"), rng.randrange(2), rng.choice("tb"), rng.randrange(9)
        kind = rng.choice(["view", "view", "click", "hover"])
        n = rng.randint(20, 90) if kind == "view" else 1
        records.append({"ad": {"id": ad}, "c": campaign, "slot": slot, "type": kind, "n": n, "uid": uid})
        records[-1]["t"] = (START * 3600 + second) * 1000
        key = (campaign, f"{ad}|{slot}"), START + second // 3600
        if kind == "view":
            sums[key][0] += 10 * n
        elif kind == "click" and (key[0], uid) not in met:
            met.add((key[0], uid))
            sums[key][1] += 1
    rng.shuffle(records)
    table, path = pl.DataFrame(records), tmp_path / f"log.{extension}"
    flat = table.unnest("ad").rename({"id": "ad.id"})
    {"jsonl": table.write_ndjson, "parquet": table.write_parquet, "csv": flat.write_csv}[extension](path)
    rows = estimate_rates(
        impressions=path, events=path, ad_field=["ad.id", "slot"], campaign_field="c", time_field="t",
        impressions_filter="type=view", events_filter="type=click", impressions_count_field="n",
        impressions_sample_rate=0.1, event_id_field="uid",
    )  # fmt: skip
    assert_agrees_with_the_oracle(rows, sums, shard_by=lambda ad: ad[0])


@pytest.mark.parametrize("extension", ["csv", "csv.gz", "jsonl", "parquet"])
def test_the_output_is_a_counts_file_that_gives_itself(tmp_path, extension):
    some_counts().with_columns(slot=pl.lit("a|b"), c=pl.lit("-1")).write_parquet(tmp_path / "in.parquet")
    options = [
        "--ad-field=ad_id",
        "--ad-field=slot",
        "--campaign-field=c",
        "--time-field=hour",
        "--sample-rate=0.5",
    ]
    for source, target in [("in.parquet", "one"), (f"one.{extension}", "two")]:
        main(
            ["estimate", f"--counts={tmp_path / source}", f"--out={tmp_path / target}.{extension}", *options]
        )
    read = {"jsonl": pl.read_ndjson, "parquet": pl.read_parquet}.get(extension, pl.read_csv)
    one, two = (read(tmp_path / f"{name}.{extension}") for name in ("one", "two"))
    assert one.equals(two)
    assert one["events"].sum() == 2 * some_counts()["events"].sum()


@pytest.mark.parametrize("estimator", ["adaptive", "bank"])
def test_a_seeded_run_continues_as_an_unbroken_one(little_memory, estimator):
    options = {"estimator": estimator, "events_sample_rate": 0.5}
    whole, cut = estimate_rates(some_counts(), **options), datetime.fromisoformat(spelled(START + 12))
    held = whole.head(3).with_columns(held=True)
    rest = estimate_rates(some_counts(), seed_counts=pl.concat([whole, held]), from_=cut, **options)
    assert rest.equals(whole.filter(pl.col("bucket_start") >= cut))


def test_from_and_until_take_the_buckets_that_start_between_them():
    rows = estimate_rates(some_counts(), from_="2026-01-01T02:30", until="2026-01-01T04:01")
    assert rows.equals(estimate_rates(some_counts().filter(pl.col("hour").str.contains("01T0[34]"))))


def test_a_daily_table_has_daily_buckets_unless_told_otherwise(caplog):
    counts = {
        "ad_id": ["a"] * 3,
        "Day": ["2026-01-01", "2026-01-02", "2026-01-03"],
        "Impr.": [900] * 3,
        "Clicks": [9, 30, 9],
    }
    rows = estimate_rates(counts, estimator="bank")
    assert "buckets are days" in caplog.text
    assert rows.equals(estimate_rates(counts, estimator="bank", bucket="1d"))
    assert not rows.equals(estimate_rates(counts, estimator="bank", bucket="1h"))


def test_a_date_and_an_hour_of_the_day_make_one_time(saved):
    path = saved("ad_id,date,hour,impressions,events\na,1/2/2026,0,5,1\na,1/13/2026,13,5,1.5\n")
    rows = estimate_rates(path, time_zone="Europe/Berlin").select(
        pl.col("bucket_start").dt.strftime("%F %H"), "events"
    )
    assert rows.rows() == [("2026-01-01 23", 1), ("2026-01-13 12", 1.5)]


def test_every_real_export_gives_its_true_totals(shared_data):
    exports = json.loads((shared_data / "exports" / "expected.json").read_text())
    for name, truth in exports.items():
        time = {"time_field": truth["date_column"]} if truth["date_column"] else {"as_of": "2026-01-01"}
        rows = estimate_rates(
            shared_data / "exports" / name, ad_field=truth["key_column"],
            impressions_column=truth["impressions_column"],
            events_column=truth["clicks_column"] or truth["impressions_column"], **time,
        )  # fmt: skip
        assert rows["impressions"].sum() == truth["impressions"], name
        assert rows["events"].sum() == (truth["clicks"] or truth["impressions"]), name


HEADER = "ad_id,hour,impressions,events\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ad_id,impressions,events\na,1,1\n", {}, "--as-of"),
        (HEADER + "a,2026-01-01,1,1\na,soon,1,1\n", {}, "line 3, column 'hour': 'soon' is not a time"),
        (HEADER + "a,2026-01-01,,1\n", {}, "line 2 has events, but its impressions are blank"),
        (HEADER + "a,3,1,1\n", {}, "'3' is not a time"),
        (HEADER + "a,01/02/2026,1,1\n", {}, "--date-order dmy or --date-order mdy"),
        (HEADER + "a,2026-01-01,2.5,1\n", {}, "not a whole number"),
        (HEADER + "a,2026-01-01,1e19,1\n", {}, "too large"),
        (HEADER + "a\x01b,2026-01-01,1,1\n", {}, "U\\+0001"),
        (HEADER + "a,2026-01-01,1,0\n,2026-01-02,2,0\n,2026-01-03,4,0\n", {}, "line 3: this row has no ad"),
        (HEADER + "a,2026-01-01,1,1\n", {"ad_field": "add_id"}, "no column 'add_id': use --ad-field"),
        (HEADER + "a,2026-01-01,1,1\n", {"count_field": "events"}, "--count-field is for logs"),
        (HEADER + "a,2026-01-01,1,1\n", {"sigma": 1}, "sigma"),
        ("ad_id,day,impressions,clicks,conversions\n", {}, "--events-column"),
    ],
    ids=range(13),
)
def test_counts_that_cannot_be_trusted_are_refused(saved, text, options, message):
    with pytest.raises((InputError, SettingsError), match=message):
        estimate_rates(saved(text), **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("i.jsonl", '{"ad_id":"a","timestamp":1767225600}\n \n'
                    '{"ad_id":"a","timestamp":"soon"}\n{"timestamp":1767225600}\n'),
        ("i.csv", "ad_id,timestamp\na,2026-01-01\na,soon\n,2026-01-01\n"),
    ],
)  # fmt: skip
def test_bad_records_are_left_out_and_reported_with_a_line(saved, caplog, name, text):
    rows = estimate_rates(impressions=saved(text, name), events=saved("", "e.jsonl"))
    assert rows["impressions"].to_list() == [1]
    assert "left out 2 of 3 records" in caplog.text
    assert f"{name}, line 3: timestamp is no time: 'soon'" in caplog.text


def test_logs_that_would_give_only_wrong_rates_are_refused(saved):
    log, other = saved('{"ad":"a","timestamp":1767225600}\n', "i.jsonl"), saved("", "e.jsonl")
    with pytest.raises(InputError, match=r"line 1: ad_id is missing.*--ad-field"):
        estimate_rates(impressions=log, events=other)
    with pytest.raises(SettingsError, match="--events-filter"):
        estimate_rates(impressions=log, events=log)
    with pytest.raises(SettingsError, match="both --impressions FILE and --events FILE"):
        estimate_rates(impressions=log)


def test_a_folder_stands_for_its_files(tmp_path, saved):
    for name in ("1.csv", "2.csv", "_SUCCESS"):
        saved(HEADER + "a,2026-01-01,5,1\n", name)
    assert estimate_rates(tmp_path)["impressions"].to_list() == [10]


def test_no_rows_give_a_file_with_only_its_header(tmp_path, saved, capsys):
    main(["estimate", f"--counts={saved(HEADER)}", f"--out={tmp_path / 'out.csv'}", "--campaign-field=ad_id"])
    (header,) = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:3] == ["ad_id", "campaign_id", "bucket_start"]
    assert "Wrote 0 rows" in capsys.readouterr().err


def test_progress_shows_only_once_work_has_become_long(capsys):
    now = 0
    with shown(lambda: now) as progress:
        for now in (1, 4, 5, 15):
            progress("Reading", now / 20)
    assert capsys.readouterr().err == "Reading: 20%\nReading: 75%\n"


def test_every_public_name_can_be_imported():
    assert [getattr(streamproc, name).__name__ for name in streamproc.__all__] == streamproc.__all__


def test_a_filter_finds_a_number_however_a_table_spells_it(saved):
    cells = ["1", "1.0", "1E+00", "TRUE", "0", "01", ""]
    log = saved(
        "ad_id,timestamp,click,impressions,events\n" + "".join(f"a,2026-01-01,{c},1,1\n" for c in cells)
    )
    assert estimate_rates(impressions=log, events=log, events_filter="click=1")["events"].to_list() == [4]
    assert estimate_rates(log, filter="click=1")["events"].to_list() == [4]


def test_a_log_that_goes_bad_midway_is_refused_unless_that_is_allowed():
    log = {"ad_id": ["a"] * 50 + [None] * 150, "timestamp": [1_767_225_600] * 200, "n": [1] + [None] * 199}
    options = {"impressions": log, "events": log, "events_count_field": "n"}
    with pytest.raises(InputError, match=r"row 51: too many.*ad_id is missing.*--max-dead-share"):
        estimate_rates(**options)
    assert estimate_rates(**options, max_dead_share=1).select("impressions", "events").rows() == [(50, 1)]


def test_an_ad_called_total_is_counted_in_a_report_and_in_a_log(saved):
    report = saved("ad_id,impressions,events\na,100,1\nTotal,70,2\nb,300,3\nTotal,470,6\n")
    rows = estimate_rates(report, as_of="2026-01-01")
    assert rows.select("ad_id", "impressions").rows() == [("Total", 70), ("a", 100), ("b", 300)]
    log = saved("ad_id,timestamp,click\nTotal,2026-01-01T10:00Z,\nTotal,2026-01-01T10:01Z,1\n", "log.csv")
    rows = estimate_rates(impressions=log, events=log, events_filter="click=1")
    assert rows.select("ad_id", "impressions", "events").rows() == [("Total", 2, 1)]


def test_a_logs_row_with_neither_ad_nor_time_is_reported(saved, caplog):
    log = saved("ad_id,timestamp,click,user\na,2026-01-01T10:00Z,1,u1\n,,,u2\n", "log.csv")
    assert estimate_rates(impressions=log, events=log, events_filter="click=1")["impressions"].to_list() == [
        1
    ]
    assert "left out 1 blank row (line 3)" in caplog.text
