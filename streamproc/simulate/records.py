"""Turns counts into the single impressions and events that they stand for."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

import numpy as np
import numpy.typing as npt
import polars as pl

Ints = npt.NDArray[np.int64]

PART_RECORDS = 250_000


def records(counts: pl.DataFrame, bucket: timedelta, random: np.random.Generator) -> Iterator[pl.DataFrame]:
    """The impressions of whole buckets in order of time, in bounded parts. `is_event` marks the events."""
    none = np.zeros(0, np.int64)
    drawn, held = [(none, none)], 0
    for cells, times in _drawn(counts, bucket // timedelta(milliseconds=1), random):
        if held + len(cells) > PART_RECORDS and held:
            yield _part(counts, drawn)
            drawn, held = [], 0
        drawn.append((cells, times))
        held += len(cells)
    yield _part(counts, drawn)


def _drawn(counts: pl.DataFrame, length: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
    """Records' cells and times. Cell 2i is row i's impressions that led to nothing, and 2i + 1 the others."""
    starts, events = counts["bucket_start"].dt.epoch("ms").to_numpy(), counts["events"].to_numpy()
    sizes = np.column_stack([counts["impressions"].to_numpy() - events, events]).ravel()
    for first, stop in pairwise([0, *counts["bucket_start"].rle().struct["len"].cum_sum()]):
        left, cells = sizes[2 * first : 2 * stop], np.arange(2 * first, 2 * stop)
        parts = 1 + int(left.sum()) // max(PART_RECORDS, len(left))
        edges = (int(starts[first]) + length * part // parts for part in range(parts + 1))
        for done, (begin, end) in enumerate(pairwise(edges)):
            taken = random.binomial(left, 1 / (parts - done))
            left = left - taken
            shuffled = random.permutation(np.repeat(cells, taken))
            yield shuffled, np.sort(random.integers(begin, max(end, begin + 1), len(shuffled)))


def _part(counts: pl.DataFrame, drawn: list[tuple[Ints, Ints]]) -> pl.DataFrame:
    cells, times = map(np.concatenate, zip(*drawn, strict=True))
    ads: pl.DataFrame = counts.select("ad_id", "campaign_id")[cells >> 1]
    return ads.with_columns(timestamp=times, is_event=(cells & 1).astype(bool))


def both_inputs(part: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The impressions and the events of a part."""
    return part.drop("is_event"), part.filter("is_event").drop("is_event")
