"""Counts go in in any order, and come out summed and in order of time.

What does not fit in memory waits in a temporary file, as sorted runs. A stretch of buckets is read
back from every run at once, so memory follows the number of ads and not the length of the history.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Selection

Floats = npt.NDArray[np.float64]

RUN_ROWS = 4_000_000
STRETCH_ROWS = 250_000
ITEM_BYTES = 8


class Counts(NamedTuple):
    buckets: Ints
    ads: Ints
    impressions: Floats
    events: Floats

    def take(self, rows: Selection) -> "Counts":
        return Counts(self.buckets[rows], self.ads[rows], self.impressions[rows], self.events[rows])


class _Run(NamedTuple):
    """Rows `edges[i]` to `edges[i + 1]` are of `buckets[i]`. They are `held`, or on disk at `offset`."""

    buckets: Ints
    edges: Ints
    held: Counts | None
    offset: int


def edges_of(values: Ints) -> Ints:
    """Where each stretch of equal values starts, and then where the last one ends."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return np.concatenate(([0], changes, [len(values)])) if len(values) else np.zeros(1, np.int64)


def _sort(codes: Ints) -> tuple[Ints, Ints]:
    """The sorted codes, and where each came from. A plain sort is several times as fast as an argsort."""
    bits = len(codes).bit_length()
    if int(codes.max()).bit_length() + bits > 63:
        order = np.argsort(codes, kind="stable")
        return codes[order], order
    packed = codes << bits
    packed |= np.arange(len(codes))
    packed.sort()
    return packed >> bits, packed & ((1 << bits) - 1)


def _in_order(values: Ints) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _by_bucket(counts: Counts) -> Counts:
    if _in_order(counts.buckets):
        return counts
    return counts.take(_sort(counts.buckets - counts.buckets.min())[1])


def _summed(counts: Counts) -> Counts:
    """In order of bucket and then ad, with one row for each pair."""
    first, bits = counts.buckets.min(), int(counts.ads.max()).bit_length()
    codes = (counts.buckets - first) << bits | counts.ads
    if (codes[1:] > codes[:-1]).all():
        return counts
    codes, order = _sort(codes)
    impressions, events = counts.impressions[order], counts.events[order]
    if (codes[1:] == codes[:-1]).any():
        starts = edges_of(codes)[:-1]
        codes, impressions, events = (
            codes[starts],
            np.add.reduceat(impressions, starts),
            np.add.reduceat(events, starts),
        )
    return Counts((codes >> bits) + first, codes & ((1 << bits) - 1), impressions, events)


def _joined(parts: Sequence[Counts]) -> Counts:
    return parts[0] if len(parts) == 1 else Counts(*map(np.concatenate, zip(*parts, strict=True)))


def _bucket_edges(parts: Sequence[Counts]) -> tuple[Ints, Ints]:
    """The buckets of parts that are in order, and their edges were the parts joined."""
    own = [edges_of(part.buckets) for part in parts]
    buckets = np.concatenate([part.buckets[edges[:-1]] for part, edges in zip(parts, own, strict=True)])
    rows, distinct = np.cumsum(np.concatenate([[0], *map(np.diff, own)])), edges_of(buckets)
    return buckets[distinct[:-1]], rows[distinct]


def _is_run(parts: Sequence[Counts]) -> bool:
    """In order of time, with no bucket that has more rows than there are ads, so that summing can wait."""
    if not all(_in_order(part.buckets) for part in parts):
        return False
    buckets, edges = _bucket_edges(parts)
    return _in_order(buckets) and np.diff(edges).max() <= 1 + max(part.ads.max() for part in parts)


class Spool:
    """Unless `summed`, rows are only put in order of bucket, and their numbers keep every bit."""

    def __init__(self, *, summed: bool = True) -> None:
        self._arrange = _summed if summed else _by_bucket
        self._runs: list[_Run] = []
        self._unsorted: list[Counts] = []
        self._held_rows = 0
        self._file: IO[bytes] | None = None

    def add(self, counts: Counts) -> None:
        if len(counts.buckets):
            self._unsorted.append(counts)
            self._held_rows += len(counts.buckets)
            if self._held_rows >= RUN_ROWS:
                self._spill()

    def sizes(self) -> tuple[Ints, Ints]:
        """The buckets that have counts, and how many rows are stored for each."""
        self._settle()
        none = np.zeros(0, np.int64)
        buckets, which = np.unique(
            np.concatenate([none, *(run.buckets for run in self._runs)]), return_inverse=True
        )
        rows = np.concatenate([none, *(np.diff(run.edges) for run in self._runs)])
        return buckets, np.bincount(which, rows).astype(np.int64)

    def stretches(self, renumber: Ints) -> Iterator[Counts]:
        """Whole buckets, a few at a time, with each ad called `renumber[ad]` and in that order."""
        buckets, rows = self.sizes()
        edges = edges_of((np.cumsum(rows) - rows) // STRETCH_ROWS)
        for first, last in zip(buckets[edges[:-1]], buckets[edges[1:] - 1], strict=True):
            counts = _joined([part for run in self._runs if (part := self._read(run, first, last))])
            yield self._arrange(counts._replace(ads=renumber[counts.ads]))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _settle(self) -> None:
        for counts in map(_by_bucket, self._unsorted):
            self._runs.append(_Run(*_bucket_edges([counts]), counts, 0))
        self._unsorted = []

    def _spill(self) -> None:
        parts = self._unsorted + [run.held for run in self._runs if run.held]
        self._runs = [run for run in self._runs if not run.held]
        self._unsorted, self._held_rows = [], 0
        if not _is_run(parts):
            parts = [_joined(parts)]  # Frees the pieces before the sort makes its copies.
            parts = [self._arrange(parts[0])]
        # The file has no name, so nothing is left behind however the process ends.
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        self._runs.append(_Run(*_bucket_edges(parts), None, self._file.tell()))
        for column in range(1, len(Counts._fields)):
            self._file.writelines(np.ascontiguousarray(part[column]).data for part in parts)
        self._file.flush()

    def _read(self, run: _Run, first: int, last: int) -> Counts | None:
        low, high = np.searchsorted(run.buckets, [first, last + 1])
        if low == high:
            return None
        start, end = int(run.edges[low]), int(run.edges[high])
        if run.held:
            return run.held.take(slice(start, end))
        assert self._file
        ads, impressions, events = (
            os.pread(
                self._file.fileno(),
                (end - start) * ITEM_BYTES,
                run.offset + (column * int(run.edges[-1]) + start) * ITEM_BYTES,
            )
            for column in range(3)
        )
        buckets = np.repeat(run.buckets[low:high], np.diff(run.edges[low : high + 1]))
        return Counts(
            buckets, np.frombuffer(ads, np.int64), np.frombuffer(impressions), np.frombuffer(events)
        )
