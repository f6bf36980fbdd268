"""A case prepares its input, runs one command under the clock, checks the output, and returns its rows."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from benchmarks.commands.inputs import RATE, Counts, Input, Log, Made, Ranges, Report, made
from benchmarks.race import measure
from streamproc.local.broker import LocalKafka

SCANS = {".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson, ".parquet": pl.scan_parquet}


class Bench(ExitStack):
    """`inputs` lasts from case to case, and `out` does not. `cost` is that of the last command."""

    def __init__(self, inputs: Path, out: Path) -> None:
        super().__init__()
        self.inputs, self.out = inputs, out
        self.cost: dict[str, float] = {}

    @cached_property
    def broker(self) -> str:
        return f"--broker={self.enter_context(LocalKafka()).address}"

    def python(self, *arguments: object) -> str:
        command = [sys.executable, measure.__file__, self.out / "cost.json", sys.executable, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=self.out)
        assert not done.returncode, done.stdout + done.stderr
        self.cost = json.loads((self.out / "cost.json").read_text())
        return done.stdout

    def streamproc(self, *arguments: object) -> str:
        return self.python("-m", "streamproc", *arguments)

    def read(self, name: str) -> pl.LazyFrame:
        return SCANS[Path(name).suffix](self.out / name)


def _check_totals(rows: pl.LazyFrame, given: Made) -> None:
    totals = rows.select(pl.sum("impressions", "events")).collect().row(0)
    assert tuple(map(round, totals)) == (given.impressions, given.events), f"totals {totals} for {given}"


def _check_rates(rows: pl.LazyFrame, given: Made) -> None:
    _check_totals(rows, given)
    rate = pl.col("rate")
    ordered = rate.is_between("lower", "upper").all(ignore_nulls=False)
    inside, mean = rows.select(ordered, mean=rate.mean()).collect().row(0)
    assert inside, "a rate is outside its interval"
    assert RATE / 2 < mean < RATE * 2, f"the mean rate is {mean}"


def _named(source: Input, path: Path) -> list[object]:
    if isinstance(source, Log):
        return ["--impressions", path, "--events", path, "--events-filter=events=1"]
    return ["--counts", path]


def estimate(source: Counts | Log, options: str, bench: Bench) -> int:
    """A table of counts is written in its own format, and a log's counts as Parquet."""
    given, out = (
        made(source, bench.inputs),
        "out" + (".parquet" if isinstance(source, Log) else source.suffix),
    )
    bench.streamproc("estimate", *_named(source, given.path), "--out", out, *options.split())
    _check_rates(bench.read(out), given)
    return given.rows


def backtest(source: Counts, bench: Bench) -> int:
    given = made(source, bench.inputs)
    bench.streamproc("backtest", "--counts", given.path, "--scores=scores.csv")
    scores = bench.read("scores.csv").filter(impressions="all").collect()
    assert (scores["rows"] == given.rows - source.ads).all(), "not every row after an ad's first was scored"
    assert scores["calibration"].is_between(0.8, 1.25).all(), scores
    return given.rows


def standardize(source: Ranges | Counts, options: str, bench: Bench) -> int:
    given = made(source, bench.inputs)
    joined = (
        ["--targeting", made(Ranges(source.ads), bench.inputs).path] if isinstance(source, Counts) else []
    )
    bench.streamproc("standardize", given.path, "--out=out.csv", *joined, *options.split())
    _check_totals(bench.read("out.csv"), given)
    return given.rows


def simulate_counts(options: str, bench: Bench) -> int:
    bench.streamproc("simulate", "--out=out.parquet", *options.split())
    counts = bench.read("out.parquet").select("impressions", "events", "true_rate").collect()
    expected = counts["impressions"].dot(counts["true_rate"])
    assert abs(counts["events"].sum() - expected) < 5 * expected**0.5, "the events do not fit the true rates"
    return len(counts)


def _true_records(bench: Bench) -> int:
    return sum(bench.read("truth.parquet").select(pl.sum("impressions", "events")).collect().row(0))


def simulate_logs(options: str, bench: Bench) -> int:
    logs = ["--out-impressions=shown.jsonl", "--out-events=clicked.jsonl"]
    bench.streamproc("simulate", *logs, "--truth=truth.parquet", *options.split())
    rows = sum(
        bench.read(name).select(pl.len()).collect().item() for name in ("shown.jsonl", "clicked.jsonl")
    )
    assert rows == _true_records(bench), "the logs do not hold the true counts"
    return rows


def _topics(name: str, bench: Bench) -> list[str]:
    return [bench.broker, f"--impressions-topic={name}-shown", f"--events-topic={name}-clicked"]


def simulate_topics(options: str, bench: Bench, name: str = "simulate") -> int:
    topics = _topics(name + re.sub(r"\W", "", options), bench)
    said = bench.streamproc("simulate", *topics, "--truth=truth.parquet", *options.split())
    assert f"Sent {_true_records(bench):,} records" in said, said
    return _true_records(bench)


def _filled(name: str, options: str, bench: Bench) -> list[str]:
    """A worker's options, for topics of simulated traffic."""
    simulate_topics(options, bench, name)
    name += re.sub(r"\W", "", options)
    return [*_topics(name, bench), f"--app-id={name}", f"--output-topic={name}-rates"]


def doctor(options: str, bench: Bench) -> int:
    said = bench.streamproc("doctor", *_filled("doctor", options, bench))
    assert "Ready to run" in said, said
    return sum(int(rows.replace(",", "")) for rows in re.findall(r"all ([\d,]+) sampled", said))


def explain(options: str, bench: Bench) -> int:
    worker = _filled("explain", options, bench)
    bench.streamproc("replay", *worker)
    truth = bench.read("truth.parquet").collect()
    ad = truth["ad_id"][0]
    said = bench.streamproc("explain", ad, *worker)
    assert f"from its {len(truth.filter(ad_id=ad)):,} rows" in said, said
    return len(truth)


def explain_file(source: Counts, bench: Bench) -> int:
    rows = estimate(source, "", bench)
    said = bench.streamproc("explain", "ad-1", "--file", "out" + source.suffix)
    assert f"from its {source.hours:,} rows" in said, said
    return rows


def library(source: Input, call: str, bench: Bench) -> int:
    """`call` makes a DataFrame from `table`. Reading the one and writing the other are timed too."""
    given = made(source, bench.inputs)
    script = f"import polars, streamproc; table = polars.read_parquet({str(given.path)!r})"
    bench.python("-c", f"{script}; streamproc.{call}.write_parquet('out.parquet', compression='snappy')")
    (_check_totals if isinstance(source, Ranges) else _check_rates)(bench.read("out.parquet"), given)
    return given.rows


def _estimate(source: Counts | Log, options: str = "") -> Callable[[Bench], int]:
    return partial(estimate, source, options)


_LARGE = Counts(5_000, 2_000, ".parquet")
_RATES, _BANDS = "estimate_rates(table)", "standardize(table, ['impressions', 'events']).table"

CASES: dict[str, dict[str, Callable[[Bench], int]]] = {
    "estimate --counts": {
        "small, CSV": _estimate(Counts(10, 24, ".csv")),
        "small, JSON Lines": _estimate(Counts(10, 24, ".jsonl")),
        "small, Parquet": _estimate(Counts(10, 24, ".parquet")),
        "5,000 ads, Parquet": _estimate(_LARGE),
        "5,000 ads, CSV": _estimate(Counts(5_000, 2_000, ".csv")),
        "5,000 ads, JSON Lines": _estimate(Counts(5_000, 600, ".jsonl")),
        "5,000 ads, Parquet, bank by campaign": _estimate(
            Counts(5_000, 600, ".parquet"), "--estimator=bank --campaign-field=campaign_id"
        ),
        "50,000 UUIDs, shuffled, Parquet": _estimate(Counts(50_000, 100, ".parquet", True, "shuffled")),
        "50,000 UUIDs, ad by ad, CSV": _estimate(Counts(50_000, 60, ".csv", True, "ad")),
        "a million UUIDs, 5 hours, Parquet": _estimate(Counts(1_000_000, 5, ".parquet", True)),
        "3 ads, 11 years, Parquet": _estimate(Counts(3, 100_000, ".parquet")),
        "a folder of 1,000 CSV files": _estimate(Counts(1_000, 1_000, ".csv", files=1_000)),
        "a spreadsheet's CSV": _estimate(Report(1_000, 1_000, ".csv", order="ad")),
    },
    "estimate --impressions": {
        "small, CSV": _estimate(Log(10, 5_000, ".csv")),
        "5,000 UUIDs, shuffled, Parquet": _estimate(Log(5_000, 5_000_000, ".parquet")),
        "5,000 UUIDs, shuffled, CSV": _estimate(Log(5_000, 3_000_000, ".csv")),
        "5,000 UUIDs, shuffled, JSON Lines": _estimate(Log(5_000, 3_000_000, ".jsonl")),
        "a million numeric ids, Parquet": _estimate(Log(1_000_000, 3_000_000, ".parquet", uuids=False)),
    },
    "backtest": {
        "small": partial(backtest, Counts(10, 24, ".csv")),
        "1,000 ads": partial(backtest, Counts(1_000, 1_000, ".parquet")),
        "300,000 UUIDs, 3 hours": partial(backtest, Counts(300_000, 3, ".parquet", True)),
        "3 ads, 2 years": partial(backtest, Counts(3, 17_520, ".parquet")),
    },
    "standardize": {
        "small": partial(standardize, Ranges(100), ""),
        "1.7 million ads": partial(standardize, Ranges(1_700_000), ""),
        "1.7 million ads, --per-ad": partial(standardize, Ranges(1_700_000), "--per-ad"),
        "100 groups": partial(standardize, Ranges(100_000), "--by=country"),
        "hourly rows, --targeting": partial(standardize, _LARGE, ""),
    },
    "simulate": {
        "small, counts": partial(simulate_counts, "--ads=10"),
        "a million ads, counts": partial(simulate_counts, "--ads=1000000 --hours=5 --volume=1e9"),
        "3 ads, 2 years, counts": partial(simulate_counts, "--ads=3 --hours=17520"),
        "small, logs": partial(simulate_logs, "--ads=10 --volume=100"),
        "1,000 ads, logs": partial(simulate_logs, "--volume=200000"),
        "3 ads, half a year, logs": partial(simulate_logs, "--ads=3 --hours=4380 --volume=100"),
        "small, topics": partial(simulate_topics, "--ads=10 --volume=100"),
        "100,000 ads, topics": partial(simulate_topics, "--ads=100000 --volume=200000"),
    },
    "doctor": {
        "small": partial(doctor, "--ads=10 --volume=100"),
        "96 partitions": partial(doctor, "--ads=100000 --volume=50000 --partitions=96"),
    },
    "explain": {
        "small, topic": partial(explain, "--ads=10 --volume=1000"),
        "50,000 ads, topic": partial(explain, "--ads=50000 --volume=100000"),
        "5,000 ads, Parquet": partial(explain_file, Counts(5_000, 600, ".parquet")),
        "3 ads, 11 years, Parquet": partial(explain_file, Counts(3, 100_000, ".parquet")),
    },
    "library": {
        "estimate_rates, small": partial(library, Counts(10, 24, ".parquet"), _RATES),
        "estimate_rates, 5,000 ads": partial(library, _LARGE, _RATES),
        "standardize, small": partial(library, Ranges(100, ".parquet"), _BANDS),
        "standardize, 1.7 million ads": partial(library, Ranges(1_700_000, ".parquet"), _BANDS),
    },
}
