"""Everything that has been counted, to be gone through bucket by bucket, as often as needed.

    with read_history(settings) as history:         # from files: see sources.py
        fleet = history.fleet(estimator_settings)
        for bucket in history.buckets():
            estimates = bucket.update(fleet)

Ads are numbered in order of their keys, so nothing depends on the order in which counts arrived.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from streamproc.close.dedupe import Dedupe
from streamproc.columns.arrays import grown
from streamproc.columns.index import Index
from streamproc.columns.kernel import Ints
from streamproc.columns.keys import split_keys
from streamproc.columns.texts import Texts
from streamproc.count.tally import Cells, scaled_up
from streamproc.estimate.fleet import Estimates, Fleet
from streamproc.files.notes import counted
from streamproc.offline.spool import Counts, Floats, Spool, edges_of
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.history import SeedSettings
from streamproc.settings.records import Side
from streamproc.shuffle.shards import shards_of

DAY = 86_400


class CountRows(NamedTuple):
    """Rows of a counts file. Events may be fractional, as attributed conversions are."""

    keys: Texts
    buckets: Ints
    impressions: Floats
    events: Floats


class Ads(NamedTuple):
    """What is known of each ad, by its number."""

    ids: pl.Series
    campaign_ids: pl.Series | None
    shards: Ints
    campaigns: Ints | None


class Bucket(NamedTuple):
    """One row for each ad with any count. Counts are scaled up for sampling."""

    number: int
    ads: Ints
    impressions: Floats
    events: Floats
    shards: Ints
    campaigns: Ints | None

    def update(self, fleet: Fleet) -> Estimates:
        return fleet.update(
            self.number, self.ads, self.impressions, self.events, shard=self.shards, campaign=self.campaigns
        )


def span_of(settings: SeedSettings, bucket_seconds: int) -> range:
    """The buckets that start from `--from` and before `--until`."""
    first, stop = (
        default if moment is None else int(-(-moment.timestamp() // bucket_seconds))
        for moment, default in ((settings.from_, -(2**62)), (settings.until, 2**62))
    )
    return range(first, stop)


class History:
    """First add everything, then read. Buckets before `span` are a seed: they are not to be published."""

    def __init__(self, settings: SeedSettings) -> None:
        self.settings = settings
        self.bucket_seconds = settings.bucket
        self.notes: list[str] = []
        """Lines for the user on what was left out or assumed."""
        self.sample_rates = [settings.fields(side).sample_rate for side in Side]
        """By which counts within `span` have yet to be scaled up. A seed has been already."""
        self.whole = True
        """Whether every count is a whole number."""
        self._index = Index()
        self._counts, self._with_ids = Spool(), Spool(summed=False)
        self._logged = np.zeros(0, np.uint8)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._counts.close()
        self._with_ids.close()

    @property
    def span(self) -> range:
        return span_of(self.settings, self.bucket_seconds)

    def add_cells(self, side: Side, cells: Cells) -> None:
        """Partial counts of one input, as a `Tally` over `span` gives them."""
        ads, counts = self._index.rows(cells.keys), cells.counts.astype(np.float64)
        self._logged = grown(self._logged, len(self._index))
        self._logged[ads] |= 1 << side
        if cells.event_ids is not None:
            self._with_ids.add(Counts(cells.buckets, ads, cells.event_ids.view(np.float64), counts))
        else:
            none = np.zeros(len(ads))
            self._counts.add(Counts(cells.buckets, ads, *((none, counts) if side else (counts, none))))

    def add_rows(self, rows: CountRows) -> None:
        self.whole &= bool((rows.events == np.floor(rows.events)).all())
        self._counts.add(Counts(rows.buckets, self._index.rows(rows.keys), rows.impressions, rows.events))

    def ads_with_events(self) -> tuple[int, int]:
        """Of the ads in `add_cells`: how many have events, and how many of those have no impressions."""
        return int(np.count_nonzero(self._logged >> 1)), int(np.count_nonzero(self._logged == 2))

    def widen_if_daily(self) -> bool:
        """Makes buckets a day long if all that have counts start at midnight."""
        starts = self._counts.sizes()[0] * self.settings.bucket
        if len(starts) > 1 and not (starts % DAY).any() and self.settings.expire_after >= DAY:
            self.bucket_seconds = DAY
        return self.bucket_seconds != self.settings.bucket

    @cached_property
    def numbers(self) -> Ints:
        """The number of each bucket that has counts."""
        self._drop_repeated_events()
        return self._counts.sizes()[0] // (self.bucket_seconds // self.settings.bucket)

    @cached_property
    def _order(self) -> Ints:
        return self._index.keys.to_series().arg_sort().to_numpy().astype(np.int64)

    @cached_property
    def ads(self) -> Ads:
        keys = self._index.keys.take(self._order)
        ids, campaigns = split_keys(keys)
        if campaigns is None and self.settings.has_campaigns:
            campaigns = ids  # Both are empty.
        names, numbers = (
            (None, None) if campaigns is None else (campaigns.to_series(), Index().rows(campaigns))
        )
        return Ads(ids.to_series(), names, shards_of(keys, self.settings.shards), numbers)

    def fleet(self, estimator: EstimatorSettings) -> Fleet:
        """With no past, and set up as a worker's would be."""
        fleet = Fleet(
            estimator,
            bucket_seconds=self.bucket_seconds,
            expiry_buckets=self.settings.expire_after // self.bucket_seconds,
            shards=self.settings.shards,
            event_share=self.settings.fields(Side.EVENTS).sample_rate,
        )
        fleet.ads = np.zeros(len(self._index), fleet.ads.dtype)
        return fleet

    def stretches(self) -> Iterator[Counts]:
        """Several whole buckets at a time, in order of bucket and ad."""
        if not len(self.numbers):
            return
        renumber = np.empty_like(self._order)
        renumber[self._order] = np.arange(len(renumber))
        for counts in self._counts.stretches(renumber):
            buckets, ads, *sums = counts
            if self.bucket_seconds != self.settings.bucket:
                buckets = buckets // (self.bucket_seconds // self.settings.bucket)
            for side, rate in enumerate(self.sample_rates):
                if rate != 1:
                    sums[side] = np.where(buckets < self.span.start, sums[side], scaled_up(sums[side], rate))  # type: ignore[arg-type]
            yield Counts(buckets, ads, *sums)

    def buckets_of(self, counts: Counts) -> Iterator[Bucket]:
        shards = self.ads.shards[counts.ads]
        campaigns = None if self.ads.campaigns is None else self.ads.campaigns[counts.ads]
        for start, end in pairwise(edges_of(counts.buckets).tolist()):
            rows = slice(start, end)
            own = None if campaigns is None else campaigns[rows]
            yield Bucket(int(counts.buckets[start]), *counts.take(rows)[1:], shards[rows], own)

    def buckets(self) -> Iterator[Bucket]:
        for counts in self.stretches():
            yield from self.buckets_of(counts)

    def _drop_repeated_events(self) -> None:
        dedupe = Dedupe(self.settings.dedupe_window, self.bucket_seconds)
        repeats = 0
        for events in self._with_ids.stretches(np.arange(len(self._index))):
            ids, counts = events.impressions.view(np.int64), events.events.astype(np.int64)
            spans = pairwise(edges_of(events.buckets).tolist())
            firsts = np.concatenate(
                [dedupe.firsts(int(events.buckets[a]), ids[a:b], counts[a:b]) for a, b in spans]
            )
            self._counts.add(events._replace(impressions=np.zeros(len(ids))).take(firsts))
            repeats += len(ids) - int(firsts.sum())
        if repeats:
            self.notes.append(f"left out {counted(repeats, 'event{s}')} with a repeated id")
