"""Sums a closing bucket's parts by ad, less repeated events, and scales samples up.

Counts that are late for a held bucket are shown, but like those of the held bucket they move no rate.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamproc.close.dedupe import Dedupe
from streamproc.columns.index import Index
from streamproc.columns.kernel import Ints
from streamproc.count.tally import Cells, scaled_up
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.messages import LATE, LATE_AND_HELD, ON_TIME, Part
from streamproc.state.pages import Pages


class Totals(NamedTuple):
    """The counts have a line for each input, and a column for each of `ads`."""

    bucket: int
    held: bool
    ads: Ints
    counts: Ints
    late: Ints
    trusted: Ints
    """Those that may move a rate."""


class Adder:
    """It keeps the ids of recent events in the shard's pages."""

    def __init__(self, settings: WorkerSettings, first_bucket: int, pages: Pages) -> None:
        """Buckets before `first_bucket` are a seed, whose counts are scaled up already."""
        self._first_bucket, self._pages = first_bucket, pages
        self._sample_rates = [settings.fields(side).sample_rate for side in Side]
        self._dedupe = Dedupe(settings.dedupe_window, settings.bucket)
        for name in pages.names("seen"):
            self._dedupe.seen[int(name.partition("/")[2])] = np.frombuffer(pages.read(name), "<i8")

    def totals(
        self, bucket: int, parts: Iterable[Part], held: bool, index: Index, outcomes: Counter[str]
    ) -> Totals | None:
        """`index` numbers the ads. None if every event was a repeat, and there is nothing else."""
        found: list[tuple[int, int, Ints, Ints]] = []
        singles: list[tuple[int, Cells]] = []
        for part in parts:
            cells = part.cells()
            if cells.event_ids is None:
                found.append((part.lateness, part.side, index.rows(cells.keys), cells.counts))
            else:
                singles.append((part.lateness, cells))
        for lateness, cells in self._first_copies(bucket, singles, outcomes):
            found.append((lateness, Side.EVENTS, index.rows(cells.keys), cells.counts))

        active = np.zeros(len(index), np.bool_)
        for _, _, rows, _ in found:
            active[rows] = True
        ads = np.flatnonzero(active)
        if not len(ads):
            return None
        place = np.empty(len(active), np.int32)
        place[ads] = np.arange(len(ads))
        # Sums of all counts, of the late ones, and of those that are late for a held bucket.
        sums = np.zeros((LATE_AND_HELD + 1, len(Side), len(ads)), np.int64)
        for lateness, side, rows, counts in found:
            for level in range(lateness + 1):
                np.add.at(sums[level, side], place[rows], counts)
        for side, rate in enumerate(self._sample_rates):
            if rate < 1 and bucket >= self._first_bucket:
                sums[:, side] = scaled_up(sums[:, side], rate)

        trusted = np.zeros_like(sums[ON_TIME]) if held else sums[ON_TIME] - sums[LATE_AND_HELD]
        return Totals(bucket, held, ads, sums[ON_TIME], sums[LATE], trusted)

    def save(self) -> None:
        stored = set(self._pages.names("seen"))
        wanted = {f"seen/{bucket}": ids for bucket, ids in self._dedupe.seen.items()}
        for name in sorted(stored - wanted.keys()):
            self._pages.delete(name)
        for name in sorted(wanted.keys() - stored):
            self._pages.write(name, wanted[name].tobytes())

    def _first_copies(
        self, bucket: int, singles: list[tuple[int, Cells]], outcomes: Counter[str]
    ) -> list[tuple[int, Cells]]:
        if not singles:
            return []
        singles.sort(key=lambda single: single[0])
        event_ids = np.concatenate([cells.event_ids for _, cells in singles if cells.event_ids is not None])
        counts = np.concatenate([cells.counts for _, cells in singles])
        firsts = self._dedupe.firsts(bucket, event_ids, counts)
        outcomes["duplicate"] += len(firsts) - int(firsts.sum())
        masks = np.split(firsts, np.cumsum([len(cells.counts) for _, cells in singles])[:-1])
        return [(lateness, cells.take(mask)) for (lateness, cells), mask in zip(singles, masks, strict=True)]
