"""The state of many ads, and the rules that hold whichever estimator runs.

- Only ads with a row are touched, so a bucket costs nothing for a silent ad.
- Events of a bucket with no impressions are carried to the ad's next bucket that has some.
- An ad that was idle for longer than the expiry starts afresh.
- Results are the same to the bit whatever the order of rows and the numbering of ads.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from streamproc.columns.arrays import grown
from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate import prior
from streamproc.estimate.bank import Bank
from streamproc.estimate.estimator import Ads, Batch, Estimator, Floats
from streamproc.estimate.interval import bound
from streamproc.estimate.paper import Paper
from streamproc.settings.estimator import EstimatorSettings

ESTIMATORS: dict[str, type[Estimator]] = {"adaptive": Paper, "static": Paper, "bank": Bank}

SMALLEST_COUNT, LARGEST_COUNT = 1e-20, 1e30
PROBLEMS = (
    "",
    "is negative",
    "has a shard outside range(shards)",
    "has a count that is negative, not a number, or absurdly large or small",
    "appears twice: sum its counts first",
    "already has this bucket or a later one: pass each bucket once, in order",
)


class Estimates(NamedTuple):
    """Rates with their 90% intervals: 0 <= lower <= rate <= upper <= 1."""

    rate: Floats
    lower: Floats
    upper: Floats
    forgetting: Floats | None


class Fleet:
    """Estimates for ads numbered from 0.

    `event_share` is the events' sample rate: counts arrive scaled up, and are that much less evidence.
    `ads` and `pooled` are the whole state; assign them to restore it.

    >>> fleet = Fleet(EstimatorSettings(), bucket_seconds=3600, expiry_buckets=2160)
    >>> fleet.update(0, rows=[0, 1], impressions=[1000, 1000], events=[30, 10]).rate.round(3)
    array([0.03, 0.01])
    """

    def __init__(
        self,
        settings: EstimatorSettings,
        *,
        bucket_seconds: int,
        expiry_buckets: int,
        shards: int = 1,
        event_share: float = 1.0,
    ) -> None:
        self.settings = settings
        self._estimator = ESTIMATORS[settings.estimator](settings, bucket_seconds)
        self._expiry, self._shards, self._share = int(expiry_buckets), int(shards), float(event_share)
        own = np.dtype(self._estimator.fields).descr
        self._blank = np.zeros(1, [("seen", "i8"), ("carried", "f4"), *own])
        self._ads = self._blank[:0].copy()
        self._pooled = np.zeros(shards * prior.WIDTH)

    @property
    def ads(self) -> Ads:
        """One element an ad, perhaps with spare ones. `seen` is its last bucket; all zero is a new ad."""
        return self._ads

    @ads.setter
    def ads(self, ads: Ads) -> None:
        if ads.dtype != self._blank.dtype or ads.ndim != 1:
            raise ValueError(f"these ads are not the state of the {self.settings.estimator} estimator")
        self._ads = np.require(ads, requirements=["C", "W"])

    @property
    def pooled(self) -> Floats:
        """The sums behind each shard's prior."""
        return self._pooled

    @pooled.setter
    def pooled(self, pooled: Floats) -> None:
        self._pooled = np.array(pooled, np.float64).reshape(self._pooled.shape)

    def update(
        self,
        bucket: int,
        rows: npt.ArrayLike,
        impressions: npt.ArrayLike,
        events: npt.ArrayLike,
        *,
        shard: npt.ArrayLike | None = None,
        campaign: npt.ArrayLike | None = None,
    ) -> Estimates:
        """Take one bucket's counts, for distinct ads. Buckets must rise from call to call.

        A row with no impressions gets the ad's standing estimate. A refused call changes nothing.
        """
        bucket, rows = int(bucket), _numbers(rows)
        shards = np.zeros(len(rows), np.int64) if shard is None else _numbers(shard)
        campaigns = None if campaign is None else _numbers(campaign)
        # Scaling both counts by the share leaves the rate alone, and the events that were really seen.
        n = np.multiply(impressions, self._share, dtype=np.float64)
        e = np.multiply(events, self._share, dtype=np.float64)
        if any(column.shape != (len(rows),) for column in (n, e, shards, campaigns) if column is not None):
            raise ValueError("rows, impressions, events, shard and campaign must be equally long")
        self._ads = grown(self._ads, int(rows.max(initial=-1)) + 1)
        problem, row = _check(self._ads, bucket, rows, n, e, shards, self._shards)
        if problem:
            raise ValueError(f"in bucket {bucket}, ad number {row} {PROBLEMS[problem]}")
        carried = _admit(self._ads, self._blank, bucket, self._expiry, rows, n, e)
        prior.learn(self._pooled, bucket, shards, n, e)
        batch = Batch(bucket, rows, n, e, carried, shards, campaigns, self._prior_impressions())
        return self._step(self._ads, batch)

    def fallback(self, shard: int = 0) -> Estimates:
        """One row: what to assume for an ad never seen."""
        first, none = np.zeros(1, np.int64), np.zeros(1)
        batch = Batch(0, first, none, none, none, first, None, self._prior_impressions()[[shard]])
        return self._step(self._blank.copy(), batch)

    def _prior_impressions(self) -> Floats:
        if self.settings.prior_impressions is None and not self.settings.as_printed:
            return self.settings.prior_events / prior.centres(self._pooled)
        return np.full(self._shards, prior.fixed_impressions(self.settings))

    def _step(self, ads: Ads, batch: Batch) -> Estimates:
        rate, upper, forgetting = self._estimator.step(ads, batch)
        lower = np.empty_like(rate)
        bound(rate, lower, upper)
        return Estimates(rate, lower, upper, forgetting)


def _numbers(values: npt.ArrayLike) -> Ints:
    """One array type for the kernels, which would be compiled again for each other one."""
    numbers = np.ascontiguousarray(values, np.int64)
    return numbers if numbers.flags.writeable else numbers.copy()


@kernel
def _check(
    ads: Ads, bucket: int, rows: Ints, n: Floats, e: Floats, shard: Ints, shards: int
) -> tuple[int, int]:
    """The first of `PROBLEMS` that a row has, and that row's ad."""
    met = np.zeros(len(ads) // 64 + 1, np.int64)
    for i in range(len(rows)):
        row = rows[i]
        if row < 0:
            return 1, row
        if not 0 <= shard[i] < shards:
            return 2, row
        if not ((n[i] == 0 or SMALLEST_COUNT <= n[i] <= LARGEST_COUNT) and 0 <= e[i] <= LARGEST_COUNT):
            return 3, row
        if met[row >> 6] >> (row & 63) & 1:
            return 4, row
        met[row >> 6] |= 1 << (row & 63)
        if ads[row]["seen"] != 0 and ads[row]["seen"] >= bucket:
            return 5, row
    return 0, 0


@kernel
def _admit(ads: Ads, blank: Ads, bucket: int, expiry: int, rows: Ints, n: Floats, e: Floats) -> Floats:
    """Restart expired ads, and move events with no impressions to a bucket with some. Returns those moved."""
    carried = np.zeros(len(rows))
    for i in range(len(rows)):
        if bucket - ads[rows[i]]["seen"] > expiry:
            ads[rows[i]] = blank[0]
        ad = ads[rows[i]]
        ad["seen"] = bucket
        if n[i] == 0:
            ad["carried"], e[i] = min(ad["carried"] + e[i], LARGEST_COUNT), 0.0
        elif ad["carried"]:
            carried[i], ad["carried"] = ad["carried"], 0.0
            e[i] += carried[i]
    return carried
