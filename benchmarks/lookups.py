"""How long HTTP lookups take while a worker drains a backlog, and after: `python -m benchmarks.lookups`.

Requests go out on a fixed schedule and are timed from when they were due, so a stall counts against every
request that it holds up. On a machine that cannot keep the schedule the figures mean nothing.
"""

import argparse
import http.client
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.race.cases import CASES
from benchmarks.race.loads import prepare
from benchmarks.race.topics import Cluster
from streamproc.local.broker import LocalKafka, free_ports
from streamproc.local.java import cache_folder
from streamproc.local.tether import Tethered, unwind_on_termination

A_SECOND, IDLE_SECONDS, PATIENCE = 50, 5, 900


class Client:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def ask(self, path: str, body: object = None) -> tuple[int, bytes]:
        self._connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        response = self._connection.getresponse()
        return response.status, response.read()

    def is_ready(self) -> bool:
        with suppress(OSError):
            return self.ask("/readyz")[0] == 200
        self._connection.close()
        return False

    def rows_published(self) -> float:
        families = text_string_to_metric_families(self.ask("/metrics")[1].decode())
        return next(family.samples[0].value for family in families if family.name == "streamproc_rows")


def look_up(title: str, client: Client, ads: list[str], is_over: Callable[[float], bool]) -> None:
    began, timings = time.monotonic(), list[tuple[int, float, float]]()
    while len(timings) % A_SECOND or not is_over(len(timings) / A_SECOND):
        due, ad = began + len(timings) / A_SECOND, random.choice(ads)
        time.sleep(max(due - time.monotonic(), 0))
        sent = time.monotonic()
        status, body = client.ask(f"/ads/{ad}")
        timings.append((status, time.monotonic() - due, time.monotonic() - sent))
        if (status != 503 and json.loads(body)["ad_id"] != ad) or time.monotonic() - began > PATIENCE:
            raise SystemExit(f"a wrong answer, or no end of the backlog: {status} {body!r}")
    for kind, statuses in {"all": (200, 404, 503), "known ads": (200,), "refused": (503,)}.items():
        if times := [seconds for status, *seconds in timings if status in statuses]:
            median, tail, most = 1_000 * np.percentile(times, [50, 99, 100], axis=0)
            print(
                f"{title}, {kind} ({len(times):,}): median {median[0]:.1f}, p99 {tail[0]:.1f}, "
                f"most {most[0]:.0f} ms; timed from sending, p99 {tail[1]:.1f} ms"
            )


def timed(title: str, work: Callable[[], bool]) -> None:
    began = time.monotonic()
    if not work():
        raise SystemExit(f"{title} failed")
    print(f"{title}: {1_000 * (time.monotonic() - began):,.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("load", nargs="?", default="wide", choices=("dense", "wide"))
    parser.add_argument("--records", type=int, default=20_000_000)
    parser.add_argument("--broker", help="a running Kafka, as for the race. Default: a temporary one")
    options, app = parser.parse_args(), f"race-lookups-{uuid.uuid4().hex[:8]}"
    unwind_on_termination()
    with ExitStack() as cleanup:
        cluster = Cluster(options.broker or cleanup.enter_context(LocalKafka()).address)
        (cache := cache_folder() / "race").mkdir(parents=True, exist_ok=True)
        loaded = prepare(cluster, CASES[options.load].load, options.records, 1, cache)
        # The last hour stays open, since nothing follows it.
        rows = pl.read_parquet(loaded.truth).filter(pl.col("hour") < pl.col("hour").max())
        ads, port = rows["ad_id"].unique().to_list(), next(free_ports())
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        program = [sys.executable, "-m", "streamproc"]
        common = [
            *("--broker", cluster.broker, "--app-id", app, "--output-topic", f"{app}-rates"),
            *(f"--{side}-topic={loaded.prefix}-{side}" for side in ("impressions", "events")),
        ]
        subprocess.run([sys.executable, "-m", "streamproc.worker.warm"], check=True)
        cleanup.callback(cluster.delete, app)
        command = [*program, "run", *common, f"--data-dir={folder}", f"--web-port={port}"]
        worker = Tethered(command, folder / "log")
        cleanup.callback(worker.stop)
        client = Client(port)
        while not client.is_ready():
            if not worker.running:
                raise SystemExit((folder / "log").read_text())
            time.sleep(0.05)

        print(f"{loaded.records:,} records, {len(ads):,} ads")
        look_up("One ad, draining", client, ads, lambda _: client.rows_published() >= len(rows))
        look_up("One ad, caught up", client, ads, lambda seconds: seconds >= IDLE_SECONDS)
        timed("1,000 ads", lambda: client.ask("/lookup", {"ads": random.choices(ads, k=1_000)})[0] == 200)
        timed("The page with a history", lambda: b"<polyline" in client.ask(f"/?ad={ads[0]}")[1])
        explain = [*program, "explain", ads[0], *common]
        timed("explain", lambda: b"Rate" in subprocess.run(explain, capture_output=True, check=True).stdout)
        print(f"The worker's CPU time: {sum(psutil.Process(worker.process.pid).cpu_times()[:2]):.1f} s")


if __name__ == "__main__":
    main()
