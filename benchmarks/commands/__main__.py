"""Prints what each command costs as a Markdown table. Exits with 1 if one fails or its output is wrong."""

import argparse
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands.cases import CASES, Bench
from benchmarks.commands.inputs import Counts, made


def compile_kernels(bench: Bench) -> None:
    """The first run after an install compiles them, which is not what is measured."""
    counts = made(Counts(10, 24, ".csv"), bench.inputs).path
    bench.streamproc("backtest", "--counts", counts, "--campaign-field=campaign_id")
    for command in ("estimate --counts", "estimate --impressions"):
        CASES[command]["small, CSV"](bench)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose 'command: input' has it")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs from run to run")
    given, failed = parser.parse_args(), False
    with (
        TemporaryDirectory() as scratch,
        Bench((given.inputs or Path(scratch)).absolute(), Path(scratch, "out")) as bench,
    ):
        for folder in (bench.inputs, bench.out):
            folder.mkdir(parents=True, exist_ok=True)
        compile_kernels(bench)
        print("| Command | Input | Rows | Wall, s | CPU, s | Peak, MB | Rows a second |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for command, cases in CASES.items():
            for name, case in cases.items():
                if not re.search(given.pattern, f"{command}: {name}"):
                    continue
                shutil.rmtree(bench.out)
                bench.out.mkdir()
                try:
                    rows = case(bench)
                except AssertionError as problem:
                    print(f"{command}: {name}: {problem}", file=sys.stderr)
                    failed = True
                    continue
                wall, cpu, peak = (bench.cost[key] for key in ("wall_s", "cpu_s", "peak_mb"))
                figures = f"{rows:,} | {wall:.2f} | {cpu:.2f} | {peak:,.0f} | {rows / wall:,.0f}"
                print(f"| `{command}` | {name} | {figures} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
