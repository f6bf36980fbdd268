"""How each contestant is built, started, measured and checked."""

import compileall
import functools
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

import streamproc
from benchmarks.race import check, framed, oracles
from benchmarks.race.cases import Case
from benchmarks.race.loads import Loaded
from benchmarks.race.topics import Cluster
from streamproc.local.tether import Tethered

HERE = Path(__file__).parent
STREAMPROC = [sys.executable, "-m", "streamproc"]
LEADERS = ("streamproc", "streams-heap", "flink-heap-preagg")
CONTESTANTS = (*LEADERS, "streams-papi", "flink-heap", "flink-rocksdb-preagg")
ENGINES = {"streams": ("kafka-streams", "StreamsPeer"), "flink": ("flink", "FlinkPeer")}
JVM = ("-XX:+UseSerialGC", "-XX:+UseTransparentHugePages", "-Xms6g", "-Xmx6g", "-Xmn768m")


class Failure(Exception):
    """A contestant crashed or ran out of time."""


def build(folder: str, cache: Path) -> str:
    """Compiles a peer, once for each version of its source, and gives its class path."""
    pom = HERE / "peers" / folder / "pom.xml"
    sources = sorted([*pom.parent.glob("*.java"), HERE / "peers" / "common" / "Job.java"])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [pom, *sources])).hexdigest()
    target = cache / f"{folder}-{digest[:12]}"
    if not (target / "built").exists():
        if not (shutil.which("mvn") and shutil.which("javac")):
            raise SystemExit("the peers need Maven and a JDK, 17 or later; or use --contestants streamproc")
        print(f"Building the {folder} peer", flush=True)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        places = [f"-DoutputDirectory={target}/lib", f"-DmarkersDirectory={target}/markers"]
        subprocess.run(["mvn", "-q", "-B", "-f", pom, goal, *places], check=True)
        flags = [
            "-nowarn",
            "-Xlint:-removal",
            "-proc:none",
            "-cp",
            f"{target}/lib/*",
            "-d",
            f"{target}/classes",
        ]
        subprocess.run(["javac", *flags, *sources], check=True)
        (target / "built").touch()
    return f"{target}/classes:{target}/lib/*"


@functools.cache
def build_streamproc() -> None:
    """Compiles bytecode and kernels, as the image's build does. The peers' compiler is not timed either."""
    compileall.compile_dir(Path(streamproc.__file__).parent, quiet=1)
    subprocess.run([sys.executable, "-m", "streamproc.worker.warm"], check=True)


def command(name: str, case: Case, broker: str, prefix: str, app: str, state: Path, cache: Path) -> list[str]:
    if name == "streamproc":
        build_streamproc()
        return [
            *STREAMPROC, case.command, "--broker", broker, "--app-id", app, "--data-dir", str(state),
            "--impressions-topic", f"{prefix}-impressions", "--events-topic", f"{prefix}-events",
            "--output-topic", f"{app}-out", *case.options,
        ]  # fmt: skip
    engine, _, variant = name.partition("-")
    folder, main = ENGINES[engine]
    if engine == "streams" and not case.load.keyed:
        variant = "shuffle"
    return [
        "java", *JVM, f"-Djava.io.tmpdir={state.parent}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp", build(folder, cache), main, variant, broker, prefix, f"{app}-out", str(state),
    ]  # fmt: skip


def measure(
    commands: list[list[str]], work: Path, limit: float, drained: Callable[[], bool]
) -> dict[str, float]:
    """Runs the commands side by side until they exit, or until `drained` says that they may be stopped."""
    log, costs = work / "log", [work / f"cost-{number}" for number in range(len(commands))]
    with ExitStack() as cleanup:
        children = []
        for arguments, cost in zip(commands, costs, strict=True):
            children.append(Tethered([sys.executable, HERE / "measure.py", cost, *arguments], log))
            cleanup.callback(children[-1].kill)
        deadline = time.monotonic() + limit
        while any(child.running for child in children) and not drained():
            if time.monotonic() > deadline:
                raise Failure(f"stopped after {limit:g} s")
            time.sleep(0.5)
        for child in children:
            child.stop()
    if any(child.process.returncode for child in children):
        raise Failure(f"failed: {log.read_text(errors='replace')[-3000:]}")
    each = pl.DataFrame([json.loads(cost.read_text()) for cost in costs])
    return each.select(pl.sum("cpu_s"), pl.max("wall_s"), pl.max("peak_mb")).row(0, named=True)


def expected_rows(name: str, case: Case, loaded: Loaded, work: Path) -> pl.DataFrame:
    truth = check.read_truth(loaded.truth)
    if name != "streamproc":
        return oracles.peer_rows(truth)
    if "--estimator" not in case.options:
        return oracles.adaptive_rows(truth)
    # The race has no second implementation of other estimators: it feeds them the true counts from a file.
    out = work / "estimates.parquet"
    arguments = ["estimate", "--counts", loaded.truth, "--out", out, *case.options]
    subprocess.run([*STREAMPROC, *arguments], check=True, capture_output=True)
    hour = pl.col("bucket_start").cast(pl.String).str.slice(0, 13).str.replace("T", " ") + ":00"
    rates = check.read_truth(out).select(
        "ad",
        "rate",
        "lower",
        "upper",
        "forgetting",
        hour=hour.str.to_datetime("%F %R", time_unit="ms", time_zone="UTC"),
    )
    return truth.join(rates, on=check.KEY)


def race(
    name: str, case: Case, cluster: Cluster, loaded: Loaded, cache: Path, limit: float
) -> dict[str, Any]:
    """One contestant on one case: its cost and its faults."""
    app = f"race-app-{uuid.uuid4().hex[:8]}"
    output = f"{app}-out"
    # Only a contestant that knows where its input ends can close the last hour at once.
    flushes = case.command == "replay" and not name.startswith("streams")
    rows = (
        pl.scan_parquet(loaded.truth).select((pl.col("hour") < pl.col("hour").max()).sum()).collect().item()
    )
    with tempfile.TemporaryDirectory(prefix="race-") as folder, ExitStack() as cleanup:
        work = Path(folder)
        cleanup.callback(cluster.delete, app)
        cluster.create(output, f"{output}-shuffle")
        commands = [
            command(name, case, cluster.broker, loaded.prefix, app, work / f"state-{number}", cache)
            for number in range(case.workers)
        ]
        if case.registry:
            url = cleanup.enter_context(framed.registry())
            commands = [[*arguments, "--schema-registry", url] for arguments in commands]

        def drained() -> bool:
            return case.command == "run" and cluster.records(output) >= rows

        cost = measure(commands, work, limit, drained)
        published = check.read_output(cluster.broker, output)
        expected = expected_rows(name, case, loaded, work)
    faults = check.faults(published, expected, flushes=flushes)
    return {"records_per_cpu_s": loaded.records / cost["cpu_s"], **cost, "rows": len(published), **faults}
