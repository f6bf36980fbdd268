"""`simulate`: the chosen scenario, placed in time and sent where it was asked for."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from streamproc.errors import SettingsError
from streamproc.files.writer import Writer, spelled
from streamproc.settings.simulation import SimulationSettings
from streamproc.simulate import scenarios
from streamproc.simulate.records import both_inputs, records

HOURS = {"fleet": 24, "paper": scenarios.PAPER_HOURS, "step": 96}
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC).timestamp()


def buckets_of(settings: SimulationSettings) -> Iterator[pl.DataFrame]:
    """The counts, some whole buckets at a time. They never end with `live`."""
    hours = settings.hours or (0 if settings.live else HOURS[settings.scenario])
    end = scenarios.START.timestamp() if settings.to_files else time.time()
    wanted = settings.from_.timestamp() if settings.from_ else end - hours * settings.bucket
    start = int(wanted // settings.bucket) * settings.bucket
    if start < EARLIEST:
        raise SettingsError("the history would start before 2000, where times count as unreadable")
    if start + hours * settings.bucket > time.time():
        raise SettingsError("the history would end in the future; give fewer --hours, or an earlier --from")
    sizes: dict[str, Any] = {"ads": settings.ads, "impressions": settings.volume, "rate": settings.rate}
    chosen = getattr(scenarios, settings.scenario)
    scenario = chosen(seed=settings.seed, **{name: size for name, size in sizes.items() if size})
    return scenarios.frames(
        scenario if settings.live else islice(scenario, hours),
        start=datetime.fromtimestamp(start, UTC),
        bucket=timedelta(seconds=settings.bucket),
        rows=1 if settings.live else scenarios.FRAME_ROWS,
    )


def simulate(settings: SimulationSettings) -> str:
    """Returns a line for each thing that was made."""
    buckets, bucket = buckets_of(settings), timedelta(seconds=settings.bucket)
    lines = []
    with ExitStack() as files:
        writers = {
            name: files.enter_context(Writer(path, option=f"--{name.replace('_', '-')}"))
            for name in ("out", "truth", "out_impressions", "out_events")
            if (path := getattr(settings, name))
        }
        for name in writers.keys() & {"out", "truth"}:
            buckets = _written(buckets, writers[name])
        if settings.out_impressions:
            random = np.random.default_rng(settings.seed)
            for part in (part for counts in buckets for part in records(counts, bucket, random)):
                for name, rows in zip(("out_impressions", "out_events"), both_inputs(part), strict=True):
                    writers[name].write(rows)
        elif settings.out:
            deque(buckets, maxlen=0)
        else:
            from streamproc.simulate.to_topics import fill

            topics = settings.impressions_topic, settings.events_topic
            where = f"{' and '.join(topics)} at {settings.broker}"
            if settings.live:
                print(f"Sending to {where}. Ctrl-C stops it.", file=sys.stderr)
            sent = asyncio.run(fill(settings, topics, settings.partitions, buckets, bucket, settings.seed))
            lines.append(f"Sent {sent:,} records to {where}")
    return "\n".join(
        [*lines, *(f"Wrote {writer.rows:,} rows to {writer.path}" for writer in writers.values())]
    )


def _written(buckets: Iterable[pl.DataFrame], writer: Writer) -> Iterator[pl.DataFrame]:
    """Passes the buckets on, and writes their counts and true rates as they go by."""
    for counts in buckets:
        writer.write(counts.with_columns(spelled(counts["bucket_start"])))
        yield counts
