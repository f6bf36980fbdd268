"""`demo`: simulated traffic goes through a local Kafka and the real worker, and is shown beside its truth."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console

from streamproc.errors import SettingsError, StreamprocError
from streamproc.local.broker import HOST, LocalKafka, free_ports
from streamproc.local.findings import STEPPING_AD, beside_truth, live_line, terminal_table, write_report
from streamproc.local.worker import Worker, committed, read_topic
from streamproc.settings.connection import ConnectionSettings
from streamproc.simulate import scenarios
from streamproc.simulate.to_topics import create_missing, fill

INPUTS, OUTPUT, PARTITIONS = ("impressions", "events"), "ad-rates", 4
HOURS, HOUR = 96, timedelta(hours=1)

LIVE_BUCKET = timedelta(seconds=10)
LIVE_OPTIONS = ("--bucket", "10s", "--grace", "2s", "--settle", "2s", "--idle-after", "4s")
# The first step comes in the second live bucket, and another every two minutes.
LIVE_HISTORY, LIVE_STEP, LIVE_KEPT = 11, 12, 360


def demo(report: Path, seed: int, live: bool) -> None:
    if report.is_dir() or not report.parent.is_dir():
        raise SettingsError(f"--report {report} must name a file, in a folder that exists")
    console = Console(highlight=False, markup=False, soft_wrap=True)
    console.print("Starting Apache Kafka")
    with LocalKafka() as kafka:
        # Built without reading the environment, which may hold another cluster's login.
        connection = ConnectionSettings.model_construct(broker=kafka.address)
        (_live if live else _history)(console, kafka.folder, connection, report, seed)


def _started_ago(buckets: int, bucket: timedelta) -> datetime:
    seconds = bucket.total_seconds()
    return datetime.fromtimestamp((time.time() // seconds - buckets) * seconds, UTC)


def _history(console: Console, folder: Path, connection: ConnectionSettings, report: Path, seed: int) -> None:
    truth = list(islice(scenarios.frames(scenarios.step(seed=seed), start=_started_ago(HOURS, HOUR)), HOURS))
    console.print(
        f"Sending {HOURS} hours of traffic, in which the click rate of {STEPPING_AD} jumps fourfold"
    )
    sent = asyncio.run(fill(connection, INPUTS, PARTITIONS, truth, HOUR, seed))
    console.print(f"Running the worker on {sent:,} records: streamproc replay --output-topic {OUTPUT}")
    with console.status("The first run compiles its kernels"):
        Worker("replay", connection.broker, folder, ["--output-topic", OUTPUT]).wait()
    rows = beside_truth([json.loads(record.value) for record in read_topic(connection.broker, OUTPUT)], truth)
    expected = sum(map(len, truth))
    if not len(rows) == rows["counted_right"].sum() == rows.n_unique(["ad_id", "bucket_start"]) == expected:
        raise StreamprocError("the worker's counts differ from what was sent; please report this as a bug")
    console.print(terminal_table(rows))
    console.print(f"All {expected} published rows have exactly the impressions and clicks that were sent.")
    write_report(rows, report)
    console.print(f"Report with plots: {report.absolute()}")


def _live(console: Console, folder: Path, connection: ConnectionSettings, report: Path, seed: int) -> None:
    truth: deque[pl.DataFrame] = deque(maxlen=LIVE_KEPT)
    published: deque[dict[str, Any]] = deque(maxlen=4 * LIVE_KEPT)

    def remembered(buckets: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for counts in buckets:
            truth.append(counts)
            yield counts

    async def show() -> None:
        scenario, start = scenarios.step(seed=seed, every=LIVE_STEP), _started_ago(LIVE_HISTORY, LIVE_BUCKET)
        buckets = remembered(scenarios.frames(scenario, start=start, bucket=LIVE_BUCKET))
        sending = asyncio.create_task(fill(connection, INPUTS, PARTITIONS, buckets, LIVE_BUCKET, seed))
        async for records in committed(connection.broker, OUTPUT, follow=True):
            if sending.done():
                sending.result()
            if not worker.running:
                worker.wait()
                return
            published.extend(rows := [json.loads(record.value) for record in records])
            if stepping := [row for row in rows if row["ad_id"] == STEPPING_AD]:
                for row in beside_truth(stepping, truth).iter_rows(named=True):
                    console.print(live_line(row))

    asyncio.run(create_missing(connection, [*INPUTS, OUTPUT], PARTITIONS))
    port = next(free_ports())
    worker = Worker("run", connection.broker, folder, [*LIVE_OPTIONS, "--web-port", str(port)])
    try:
        console.print(
            f"Kafka is at {connection.broker}, and the worker's status page at http://{HOST}:{port}/"
        )
        console.print(f"An hour passes in 10 seconds, and the rate of {STEPPING_AD} jumps every 2 minutes.")
        console.print("Ctrl-C writes the report and stops everything.")
        asyncio.run(show())
    finally:
        worker.kill()
        if published:
            write_report(beside_truth(published, truth), report)
            console.print(f"Report with plots: {report.absolute()}")
