"""Times `streamproc estimate` from the command line, start-up included.

    python benchmarks/files.py [CASE...] [--rows N] [-- OPTION...]

Options after `--` go to the command, as in `-- --estimator bank`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

START_MS, HOUR_MS = 1_735_689_600_000, 3_600_000
# A case's input, number of ads, file formats, and whether its rows are shuffled.
CASES = {
    "small": ("counts", 10, "csv", "csv", False),
    "long": ("counts", 5_000, "parquet", "parquet", False),
    "wide": ("counts", 1_000_000, "parquet", "parquet", False),
    "shuffled": ("counts", 5_000, "parquet", "parquet", True),
    "csv": ("counts", 5_000, "csv", "csv", False),
    "jsonl": ("counts", 5_000, "jsonl", "jsonl", False),
    "log-jsonl": ("log", 5_000, "jsonl", "parquet", False),
    "log-csv": ("log", 5_000, "csv", "parquet", False),
    "log-parquet": ("log", 5_000, "parquet", "parquet", False),
}


def make(path: Path, kind: str, ads: int, rows: int, shuffled: bool) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    row = rng.permutation(rows) if shuffled else np.arange(rows)
    if kind == "counts":
        impressions = rng.integers(1, 5_000, rows)
        ad, milliseconds = row % ads, row // ads * HOUR_MS
        name, rest = "hour", {"impressions": impressions, "events": rng.binomial(impressions, 0.002)}
    else:
        ad, milliseconds = rng.integers(0, ads, rows), row * 20
        name, rest = "timestamp", {"click": rng.binomial(1, 0.01, rows)}
    times = pl.Series(START_MS + milliseconds).cast(pl.Datetime("ms", "UTC"))
    table = pl.DataFrame({"ad_id": "ad-" + pl.Series(ad).cast(pl.String), name: times, **rest})
    {".csv": table.write_csv, ".jsonl": table.write_ndjson, ".parquet": table.write_parquet}[path.suffix](
        path
    )


def main() -> None:
    own, _, extra = " ".join(sys.argv[1:]).partition("-- ")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args(own.split())
    print(f"{'case':<12}{'rows':>12}{'wall s':>9}{'CPU s':>9}{'rows/s':>12}{'peak MB':>9}")
    for name in arguments.cases or CASES:
        kind, ads, source, target, shuffled = CASES[name]
        rows = 240 if name == "small" else arguments.rows
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"in.{source}")
            # A child's peak memory starts from its parent's, so this process must stay small.
            with ProcessPoolExecutor(1) as maker:
                maker.submit(make, path, kind, ads, rows, shuffled).result()
            log = [f"--impressions={path}", f"--events={path}", "--events-filter=click=1"]
            inputs = [f"--counts={path}"] if kind == "counts" else log
            command = [
                sys.executable,
                "-m",
                "streamproc",
                "estimate",
                *inputs,
                f"--out={folder}/out.{target}",
            ]
            start = time.perf_counter()
            child = subprocess.Popen([*command, *extra.split()], stderr=subprocess.PIPE, text=True)
            messages = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
            wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        if status:
            sys.exit(messages)
        print(f"{name:<12}{rows:>12,}{wall:>9.2f}{cpu:>9.2f}{rows / wall:>12,.0f}{usage.ru_maxrss >> 10:>9}")


if __name__ == "__main__":
    main()
