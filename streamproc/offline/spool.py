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
from streamproc.columns.texts import Rows

Floats = npt.NDArray[np.float64]

RUN_ROWS = 4_000_000
STRETCH_ROWS = 250_000
ITEM_BYTES = 8


class Counts(NamedTuple):
    buckets: Ints
    ads: Ints
    impressions: Floats
    events: Floats

    def take(self, rows: Rows) -> "Counts":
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


def _by_bucket(counts: Counts) -> Counts:
    if (counts.buckets[1:] >= counts.buckets[:-1]).all():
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
            edges = edges_of(counts.buckets)
            self._runs.append(_Run(counts.buckets[edges[:-1]], edges, counts, 0))
        self._unsorted = []

    def _spill(self) -> None:
        counts = _joined(self._unsorted + [run.held for run in self._runs if run.held])
        self._runs = [run for run in self._runs if not run.held]
        self._unsorted, self._held_rows = [], 0
        counts = self._arrange(counts)
        # The file has no name, so nothing is left behind however the process ends.
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        edges = edges_of(counts.buckets)
        self._runs.append(_Run(counts.buckets[edges[:-1]], edges, None, self._file.tell()))
        for column in counts[1:]:
            self._file.write(np.ascontiguousarray(column).data)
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
