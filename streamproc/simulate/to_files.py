"""Writes simulated counts and logs as files that `estimate` reads."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

import numpy as np
import polars as pl

from streamproc.files.writer import Writer
from streamproc.publish.rows import TIME_FORMAT
from streamproc.simulate.records import PART_RECORDS, both_inputs, records


class Batched:
    """Gathers small frames, since each write has a cost of its own."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._parts: list[pl.DataFrame] = []
        self._rows = 0

    def write(self, part: pl.DataFrame) -> None:
        if self._rows >= PART_RECORDS:
            self.flush()
        self._parts.append(part)
        self._rows += len(part)

    def flush(self) -> None:
        self._writer.write(pl.concat(self._parts, rechunk=True))
        self._parts, self._rows = [], 0


def noting_counts(buckets: Iterable[pl.DataFrame], writer: Writer) -> Iterator[pl.DataFrame]:
    """Passes the buckets on, and writes their counts and true rates as they go by."""
    batched = Batched(writer)
    for counts in buckets:
        start = counts["bucket_start"].head(1).dt.to_string(TIME_FORMAT).first()
        batched.write(counts.with_columns(bucket_start=pl.repeat(start, len(counts), dtype=pl.String)))
        yield counts
    batched.flush()


def write_logs(
    buckets: Iterable[pl.DataFrame], bucket: timedelta, seed: int, impressions: Writer, events: Writer
) -> None:
    random = np.random.default_rng(seed)
    logs = Batched(impressions), Batched(events)
    for counts in buckets:
        for part in records(counts, bucket, random):
            for log, rows in zip(logs, both_inputs(part), strict=True):
                log.write(rows)
    for log in logs:
        log.flush()
