import math
import shlex
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import gamma, nbinom

from streamproc.backtest import scoring
from streamproc.backtest.candidates import Candidate
from streamproc.backtest.comparison import Comparison
from streamproc.cli.main import main
from streamproc.offline import spool
from streamproc.offline.sources import read_history
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.history import HistorySettings
from streamproc.simulate import scenarios
from tests import oracle_rates

START = datetime(2026, 1, 1, tzinfo=UTC)
PRESENT = "adaptive, sigma_ref 0.14"


def frame(counts):
    rows = [(ad, START + timedelta(hours=hour), n, e) for (ad, hour), (n, e) in counts.items()]
    return pl.DataFrame(rows, ["ad_id", "hour", "impressions", "events"], orient="row")


def scores(counts, windows=(), **settings):
    with read_history(HistorySettings(**settings), frames={"counts": counts}) as history:
        return Comparison(history, EstimatorSettings(), windows=windows).table()


def row(table, estimator, impressions="all"):
    return table.row(
        by_predicate=(pl.col("estimator") == estimator) & (pl.col("impressions") == impressions), named=True
    )


def ragged():
    """Ads of every volume, with gaps and with events in hours that have no impressions."""
    random, counts = np.random.default_rng(0), {}
    for hour in range(80):
        for ad in np.flatnonzero(random.random(6) < 0.7):
            n = int(random.integers(1, 3 * 10**ad)) * (random.random() < 0.9)
            counts[f"ad-{ad}", hour] = n, int(random.poisson(0.02 * n)) if n else 2
    return counts


def forecasts(counts, rate_after, first=0):
    """Impressions, events and expected events of each row that is scored."""
    rate, waiting = {}, defaultdict(int)
    for ad, hour in sorted(counts, key=lambda key: key[1]):
        n, e = counts[ad, hour]
        waiting[ad] += e
        if n:
            e = waiting.pop(ad)
            if ad in rate and hour >= first:
                yield n, e, n * rate[ad]
            rate[ad] = rate_after(ad, hour)


def assert_scored_as(found, rows):
    deviance = [2 * (mu - e + (e and e * math.log(e / mu))) for _, e, mu in rows]
    assert found["rows"] == len(rows)
    assert found["deviance"] == pytest.approx(np.mean(deviance))
    assert found["calibration"] == pytest.approx(sum(r[2] for r in rows) / sum(r[1] for r in rows))


@pytest.mark.parametrize("stretch_rows", [7, 10**6])
def test_scores_equal_a_plain_loop_overall_and_by_volume(monkeypatch, stretch_rows):
    monkeypatch.setattr(spool, "STRETCH_ROWS", stretch_rows)
    counts = ragged()
    table, rates = scores(frame(counts), shards=1), oracle_rates.rates(counts)
    rows = list(forecasts(counts, lambda *key: rates[key][0]))
    for band, low, high in zip(("all", *scoring.BANDS), (0, 0, 100, 1e4), (1e9, 100, 1e4, 1e9), strict=True):
        assert_scored_as(row(table, PRESENT, band), [r for r in rows if low <= r[0] < high])


@pytest.mark.parametrize(("name", "hours"), [("trailing 6h", 6), ("all the past", 1_000)])
def test_a_trailing_window_is_events_over_impressions_with_the_prior(name, hours):
    counts = ragged()
    served = {key: (n, e * bool(n)) for key, (n, e) in counts.items()}
    centres = oracle_rates.rates(served | {(f"new-{hour}", hour): (0, 0) for hour in range(80)})

    def rate_after(ad, hour):
        n, e = np.sum([counts.get((ad, hour - age), (0, 0)) for age in range(hours)], axis=0)
        return (e + 0.25) / (n + 0.25 / centres[f"new-{hour}", hour][0])

    found = row(scores(frame(counts), [6 * 3_600], shards=1), name)
    assert_scored_as(found, list(forecasts(counts, rate_after)))


def test_a_seed_warms_the_estimators_and_is_not_scored(tmp_path):
    counts = ragged()
    frame(counts).write_parquet(tmp_path / "seed.parquet")
    table = scores(
        frame(counts), shards=1, seed_counts=tmp_path / "seed.parquet", from_=START + timedelta(hours=40)
    )
    rates = oracle_rates.rates(counts)
    assert_scored_as(row(table, PRESENT), list(forecasts(counts, lambda *key: rates[key][0], 40)))


@pytest.mark.parametrize("expected", [0.01, 1, 500])
def test_an_honest_interval_covers_ninety_percent_at_any_volume(expected):
    shape, size = 9.0, 100_000
    events = nbinom.rvs(shape, shape / (shape + expected), size=size, random_state=0).astype(float)
    lower = np.full(size, gamma.ppf(0.05, shape) / shape)
    assert scoring.coverage(events, np.full(size, expected), lower).mean() == pytest.approx(0.9, abs=0.005)


def test_coverage_tells_an_honest_interval_from_an_overconfident_one():
    counts = scenarios.table(scenarios.paper(30), scenarios.PAPER_HOURS)
    table = scores(counts)
    assert row(table, "bank")["coverage"] == pytest.approx(0.9, abs=0.02)
    assert row(table, "all the past")["coverage"] < 0.55


def backtest(capsys, tmp_path, *arguments):
    main(["backtest", "--report", str(tmp_path / "report.html"), *map(str, arguments)])
    return capsys.readouterr().out


def test_the_settings_that_it_prints_give_the_deviance_that_it_reports(capsys, tmp_path):
    hostile = pl.col("ad_id") + "<img src=x>$\\nosuch{$"
    counts = scenarios.table(scenarios.fleet(20, seed=3), 200).with_columns(hostile)
    counts.write_csv(tmp_path / "counts.csv")
    given = ["--counts", str(tmp_path / "counts.csv"), "--campaign-field", "campaign_id"]
    out = backtest(
        capsys, tmp_path, *given, "--scores", tmp_path / "scores.jsonl", "--sigma-refs", "0.1,0.25"
    )
    table = pl.read_ndjson(tmp_path / "scores.jsonl")
    assert "adaptive, sigma_ref 0.25" in out
    assert "Settings to use: --estimator bank\n" in out
    assert table["estimator"][0] == "bank, by campaign"

    main(["estimate", *given, *shlex.split(table["options"][0]), "--out", str(tmp_path / "rates.parquet")])
    expected = pl.col("impressions") * pl.col("rate").shift().over("ad_id")
    rows = pl.read_parquet(tmp_path / "rates.parquet").select("impressions", "events", mu=expected)
    assert_scored_as(table.row(0, named=True), rows.drop_nulls().rows())

    html = (tmp_path / "report.html").read_text("utf-8")
    assert html.count("<img") == html.count('<img src="data:image/png') == 3
    assert f"{table['deviance'][0]:.4f}" in html


def test_raw_logs_score_as_their_counts_do(capsys, tmp_path):
    counts = frame({("a", hour): (20 + hour, hour % 3) for hour in range(12)})
    counts.write_csv(tmp_path / "counts.csv")
    for side in ("impressions", "events"):
        log = [{"ad_id": "a", "timestamp": r["hour"]} for r in counts.to_dicts() for _ in range(r[side])]
        pl.DataFrame(log).write_csv(tmp_path / f"{side}.csv")
    logs = "--impressions", tmp_path / "impressions.csv", "--events", tmp_path / "events.csv"
    out = backtest(capsys, tmp_path, *logs, "--as-printed")
    assert out == backtest(capsys, tmp_path, "--counts", tmp_path / "counts.csv", "--as-printed")
    assert "the ranking says little" in out


@pytest.mark.parametrize(
    ("counts", "arguments", "code", "message"),
    [
        ({("a", 1): (9, 1), ("b", 2): (9, 1)}, [], 3, "nothing to forecast"),
        ({("a", 1): (9, 0), ("a", 2): (9, 0)}, [], 3, "no events"),
        (ragged(), ["--windows", "90m"], 2, "--windows 90m"),
        (ragged(), ["--sigma-refs", "0.1,fast"], 2, "--sigma-refs"),
        (ragged(), ["--report", "scores.csv"], 2, "must end in .html"),
        (ragged(), ["--report", "no/such/report.html"], 2, "no folder"),
    ],
)
def test_what_cannot_be_compared_gets_one_clear_line(capsys, tmp_path, counts, arguments, code, message):
    frame(counts).write_csv(tmp_path / "counts.csv")
    with pytest.raises(SystemExit) as stop:
        backtest(capsys, tmp_path, "--counts", tmp_path / "counts.csv", *arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert (stop.value.code, message in line) == (code, True)


def test_on_real_daily_tables_the_bank_is_better_on_average_and_never_much_worse(shared_data):
    tables = [pl.read_csv(path) for path in sorted((shared_data / "rates").glob("*_daily.csv.gz"))]
    ratios = [row(scores(table), "bank")["relative_deviance"] for table in tables]
    assert np.mean(ratios) < 1
    assert max(ratios) < 1.03


def test_the_hour_of_day_term_helps_on_real_hourly_data(shared_data):
    settings = HistorySettings(
        counts=[str(shared_data / "rates" / "flights_cancelled_carrier_hourly.csv.gz")]
    )
    with read_history(settings) as history:
        with_term, without = (
            scoring.Score(history, Candidate("", bank), np.zeros(0, int), lambda bucket: None).deviance
            for bank in (EstimatorSettings(estimator="bank", hour_of_day=on) for on in (True, False))
        )
    assert with_term < 0.99 * without
