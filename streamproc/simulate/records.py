"""Turns a bucket's counts into the single impressions and events that they stand for."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl

PART_RECORDS = 250_000


def records(counts: pl.DataFrame, bucket: timedelta, random: np.random.Generator) -> Iterator[pl.DataFrame]:
    """One bucket's impressions in order of time, in bounded parts. `is_event` marks the events."""
    start = counts["bucket_start"].dt.epoch("ms")[0] if len(counts) else 0
    length = bucket // timedelta(milliseconds=1)
    events = counts["events"].to_numpy()
    # Row 2i is ad i's impressions that led to nothing, and row 2i + 1 the others.
    left = np.column_stack([counts["impressions"].to_numpy() - events, events]).ravel()
    parts = 1 + int(left.sum()) // max(PART_RECORDS, len(left))
    edges = (start + length * part // parts for part in range(parts + 1))
    for done, (begin, end) in enumerate(pairwise(edges)):
        taken = random.binomial(left, 1 / (parts - done))
        left = left - taken
        rows = random.permutation(np.repeat(np.arange(len(left)), taken))
        yield counts.select("ad_id", "campaign_id")[rows >> 1].with_columns(
            timestamp=np.sort(random.integers(begin, max(end, begin + 1), len(rows))),
            is_event=(rows & 1).astype(bool),
        )


def both_inputs(part: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The impressions and the events of a part."""
    return part.drop("is_event"), part.filter("is_event").drop("is_event")
