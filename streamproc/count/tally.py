"""Sums observations by ad and bucket."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamproc.columns.arrays import grown
from streamproc.columns.index import Index
from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Selection, Texts
from streamproc.decode.selector import Observations


class Cells(NamedTuple):
    """Partial counts of one input. An ad and bucket may occur more than once."""

    keys: Texts
    buckets: Ints
    counts: Ints
    event_ids: Ints | None = None
    """With --event-id-field each event is a cell, until its bucket closes and repeats are dropped."""

    def take(self, rows: Selection) -> "Cells":
        event_ids = None if self.event_ids is None else self.event_ids[rows]
        return Cells(self.keys.take(rows), self.buckets[rows], self.counts[rows], event_ids)


def scaled_up(counts: Ints, sample_rate: float) -> Ints:
    """What a bucket's sampled counts stand for."""
    return counts if sample_rate == 1 else np.rint(counts / sample_rate).astype(np.int64)


class Tally:
    """Bucket `b` is the `bucket_seconds` from `b * bucket_seconds` on; `span` has those that count."""

    def __init__(self, bucket_seconds: int, span: range = range(2**62)) -> None:
        self._bucket_seconds, self._span = bucket_seconds, span
        self._index, self._counts = Index(), np.zeros(0, np.int64)
        self._singles: list[Cells] = []
        self._single_count = 0

    def __len__(self) -> int:
        return len(self._index) + self._single_count

    def add(self, seen: Observations) -> int:
        """Returns how many were left out for lying outside the span."""
        buckets = seen.times // self._bucket_seconds
        counts = np.ones(len(buckets), np.int64) if seen.counts is None else seen.counts
        cells = Cells(seen.keys, buckets, counts, seen.event_ids)
        inside = (buckets >= self._span.start) & (buckets < self._span.stop)
        wanted = inside if seen.counts is None else inside & (counts > 0)
        self.add_cells(cells if wanted.all() else cells.take(wanted))
        return len(inside) - int(np.count_nonzero(inside))

    def add_cells(self, cells: Cells) -> None:
        if cells.event_ids is None:
            rows = self._index.rows(cells.keys, cells.buckets)
            self._counts = grown(self._counts, len(self._index))
            np.add.at(self._counts, rows, cells.counts)
        else:
            self._singles.append(cells._replace(keys=cells.keys.packed()))
            self._single_count += len(cells.counts)

    def drain(self) -> Iterator[Cells]:
        """Everything added since the last call."""
        summed = Cells(self._index.keys, self._index.tags, self._counts[: len(self._index)])
        parts = [cells for cells in (summed, *self._singles) if len(cells.counts)]
        self._index, self._counts = Index(self._index), grown(np.zeros(0, np.int64), len(self._index))
        self._singles, self._single_count = [], 0
        return iter(parts)
