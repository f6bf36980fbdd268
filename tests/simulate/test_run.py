import csv
import json
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest

from streamproc.cli.main import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(line):
    main(["simulate", *line.split()])


def hour_of(milliseconds):
    return datetime.fromtimestamp(int(milliseconds) // 3_600_000 * 3_600, UTC).strftime("%FT%TZ")


def test_logs_hold_exactly_the_counts(tmp_path):
    simulate(
        "--ads 30 --hours 5 --volume 900 --rate 0.1 "
        "--out c.parquet --out-impressions i.jsonl --out-events e.csv"
    )
    logs = {
        "impressions": map(json.loads, (tmp_path / "i.jsonl").read_text().splitlines()),
        "events": csv.DictReader((tmp_path / "e.csv").read_text().splitlines()),
    }
    counts = pl.read_parquet("c.parquet").to_dicts()
    for name, log in logs.items():
        counted = Counter((record["ad_id"], hour_of(record["timestamp"])) for record in log)
        assert counted == {(row["ad_id"], row["bucket_start"]): row[name] for row in counts if row[name]}
        assert counted.total() > 100


def test_estimate_reads_the_counts_and_comes_near_the_truth():
    simulate("--scenario paper --out counts.csv")
    main(["estimate", "--counts", "counts.csv", "--out", "rates.csv"])
    rates, truth = pl.read_csv("rates.csv")["rate"], pl.read_csv("counts.csv")["true_rate"]
    assert len(rates) == 672
    assert (rates / truth).median() == pytest.approx(1, abs=0.1)


def test_buckets_are_aligned_and_start_where_asked():
    simulate("--scenario step --ads 1 --hours 2 --bucket 15m --from 2025-05-01T10:20 --out c.csv")
    assert pl.read_csv("c.csv")["bucket_start"].to_list() == ["2025-05-01T10:15:00Z", "2025-05-01T10:30:00Z"]


def test_buckets_with_no_traffic_leave_no_rows():
    simulate("--ads 2 --volume 1 --hours 48 --out c.parquet --out-impressions i.csv --out-events e.csv")
    counts = pl.read_parquet("c.parquet")
    assert 0 < counts["bucket_start"].n_unique() < 48
    assert counts["impressions"].sum() == len(pl.read_csv("i.csv"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--out-impressions i.csv", "go together"),
        ("--out-impressions i.csv --out-events ./i.csv", "of its own"),
        ("--live --out c.csv", "writes no files"),
        ("--scenario paper --rate 0.1 --out c.csv", "paper's own"),
        ("--hours 0 --out c.csv", "at least 1"),
        ("--from 2999-01-01 --out c.csv", "in the future"),
        ("--hours 900000 --bucket 365d --out c.csv", "before 2000"),
        ("--out c.csv --truth t.doc", "must end in"),
    ],
)
def test_a_bad_request_gets_one_line_and_leaves_no_file(line, message, capsys, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        simulate(line)
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said
    assert not list(tmp_path.iterdir())
