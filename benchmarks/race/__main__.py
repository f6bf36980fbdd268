"""Races streamproc against Kafka Streams and Flink, and checks every row that each publishes."""

import argparse
import json
import os
import platform
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.race.cases import CASES
from benchmarks.race.contestants import CONTESTANTS, LEADERS, Failure, race
from benchmarks.race.loads import prepare
from benchmarks.race.topics import Cluster
from streamproc.local.broker import LocalKafka
from streamproc.local.java import cache_folder
from streamproc.local.tether import unwind_on_termination

Result = dict[str, Any]
FAULTS = ("wrong", "missing", "doubled")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    add = parser.add_argument
    add(
        "cases", nargs="*", metavar="CASE", help=f"default: dense wide. Or all, or any of: {', '.join(CASES)}"
    )
    add("--contestants", nargs="*", choices=CONTESTANTS, default=LEADERS, metavar="NAME",
        help=f"default: the first three of {', '.join(CONTESTANTS)}. With none, it only loads")  # fmt: skip
    add("--records", type=int, default=20_000_000, help="impressions in dense; other loads scale with it")
    add("--rounds", type=int, default=1, help="runs of each contestant, in turns; the median counts")
    add("--seed", type=int, default=1)
    add("--broker", help="a running Kafka, which keeps the loads for next time. Default: a temporary one")
    add("--limit", type=float, default=1800, help="seconds after which a contestant is stopped")
    add("--json", type=Path, default=Path("race.json"), help="where results go. Default: race.json")
    options = parser.parse_args()
    options.cases = list(CASES) if options.cases == ["all"] else options.cases or ["dense", "wide"]
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}")
    return options


def is_right(result: Result) -> bool:
    return "failure" not in result and not any(result[kind] for kind in FAULTS)


def verdict(result: Result) -> str:
    if is_right(result):
        return f"{result['rows']:,} right"
    return result.get("failure") or ", ".join(f"{result[kind]:,} {kind}" for kind in FAULTS if result[kind])


def comparison(result: Result, results: list[Result]) -> str:
    """streamproc's speed over the fastest peer's, or else over its own on `dense`. Only right runs count."""
    if result["contestant"] != "streamproc" or not is_right(result):
        return ""
    others = [other for other in results if other is not result and is_right(other)]
    peers = [other for other in others if other["case"] == result["case"]]
    dense = [other for other in others if (other["case"], other["contestant"]) == ("dense", "streamproc")]
    if not (peers or dense):
        return ""
    best = max(other["records_per_cpu_s"] for other in peers or dense)
    return f"{result['records_per_cpu_s'] / best:.2f}x {'the fastest peer' if peers else 'dense'}"


def medians(runs: list[Result]) -> list[Result]:
    """For each case and contestant the run of median cost, unless one of its runs was not right."""
    alike = defaultdict(list)
    for run in runs:
        alike[run["case"], run["contestant"]].append(run)
    return [
        next((run for run in own if not is_right(run)), None)
        or sorted(own, key=lambda run: run["cpu_s"])[len(own) // 2]
        for own in alike.values()
    ]


def without_warm_up(results: list[Result]) -> list[Result]:
    """What `dense` cost beyond `small`, which has the same ads and hours."""
    small = {r["contestant"]: r for r in results if r["case"] == "small" and is_right(r)}
    derived = []
    for dense in results:
        if dense["case"] == "dense" and is_right(dense) and (less := small.get(dense["contestant"])):
            rest = {name: dense[name] - less[name] for name in ("records", "cpu_s", "wall_s")}
            speed = rest["records"] / rest["cpu_s"]
            derived.append(dense | rest | {"case": "dense less small", "records_per_cpu_s": speed})
    return derived


def table(results: list[Result]) -> str:
    lines = [
        "| Case | Contestant | Records | Per CPU-second | CPU s | Wall s | Peak MB | Rows | Speed |",
        "|---|---|--:|--:|--:|--:|--:|---|---|",
    ]
    shapes = {"records": ",", "records_per_cpu_s": ",.0f", "cpu_s": ".1f", "wall_s": ".1f", "peak_mb": ",.0f"}
    for result in results:
        numbers = [format(result[name], shape) if name in result else "" for name, shape in shapes.items()]
        cells = [result["case"], result["contestant"], *numbers, verdict(result), comparison(result, results)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    options = arguments()
    unwind_on_termination()
    cache = cache_folder() / "race"
    cache.mkdir(parents=True, exist_ok=True)
    machine = {"platform": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()}
    results: list[Result] = []
    with ExitStack() as cleanup:
        cluster = Cluster(options.broker or cleanup.enter_context(LocalKafka()).address)
        for title in options.cases:
            case = CASES[title]
            loaded = prepare(cluster, case.load, options.records, options.seed, cache)
            cluster.warm(f"{loaded.prefix}-impressions", f"{loaded.prefix}-events")
            names = [name for name in options.contestants if case.peers or name == "streamproc"]
            for name in names * options.rounds:
                result = {"case": title, "contestant": name, "records": loaded.records}
                try:
                    result |= race(name, case, cluster, loaded, cache, options.limit)
                except Failure as failure:
                    print(failure, file=sys.stderr)
                    result["failure"] = str(failure).partition(":")[0]
                results.append(result)
                print(table([result]).splitlines()[-1], flush=True)
                options.json.write_text(
                    json.dumps({"machine": machine, "results": medians(results), "runs": results}, indent=1)
                )
    print(f"\n{table(medians(results) + without_warm_up(medians(results)))}")
    sys.exit(not all(map(is_right, results)))


if __name__ == "__main__":
    main()
