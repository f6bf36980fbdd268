"""Draws the cases in which peers ran: python -m benchmarks.race.chart race.json docs/race.svg"""

import json
import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.race.__main__ import is_right

NAMES = {"streamproc": "streamproc", "flink-heap-preagg": "Flink", "streams-heap": "Kafka Streams"}


def draw(results, path):
    speeds = {(r["case"], r["contestant"]): r["records_per_cpu_s"] / 1e6 for r in results if is_right(r)}
    cases = list(dict.fromkeys(case for case, name in speeds if name != "streamproc" and case != "small"))
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    for place, (name, label) in enumerate(NAMES.items()):
        heights = [speeds.get((case, name), 0) for case in cases]
        bars = axes.bar([n + (place - 1) * 0.28 for n in range(len(cases))], heights, 0.26, label=label)
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.set_xticks(range(len(cases)), cases)
    axes.set_ylabel("Million records per CPU-second")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text())["results"], sys.argv[2])
