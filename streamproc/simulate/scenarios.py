"""Endless, seeded streams of hourly counts, each count with the rate that it was drawn from.

>>> counts = table(paper(seed=1), hours=PAPER_HOURS)
>>> counts.columns
['ad_id', 'campaign_id', 'bucket_start', 'impressions', 'events', 'true_rate']
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

PAPER_HOURS = 4 * 7 * 24
ADS_PER_CAMPAIGN = 10
FRAME_ROWS = 100_000
START = datetime(2026, 1, 1, tzinfo=UTC)


class Hour(NamedTuple):
    """One element an ad, for every ad of the scenario, served or not."""

    impressions: npt.NDArray[np.int64]
    events: npt.NDArray[np.int64]
    true_rate: npt.NDArray[np.float64]


Scenario = Iterator[Hour]


def daily_cycle(hour: int) -> float:
    return float(1 + 0.8 * np.sin(2 * np.pi * hour / 24))


def paper(ads: int = 1, *, seed: int = 0, rates: tuple[float, float] = (1e-5, 5e-4)) -> Scenario:
    """The scenario of Karlsson, "Adaptive Estimation of Small Event Rates" (IEEE CDC 2016).

    Two weeks of 80,000 impressions an hour at the first rate, then two of 40,000 at the second, with
    a daily cycle; then it starts over. Each ad is an independent run of it.
    """
    random = np.random.default_rng(seed)
    for hour in count():
        late = hour % PAPER_HOURS >= PAPER_HOURS // 2
        impressions = np.full(ads, round((40_000 if late else 80_000) * daily_cycle(hour)))
        rate = np.full(ads, rates[late])
        yield Hour(impressions, random.binomial(impressions, rate), rate)


def step(
    ads: int = 4, *, seed: int = 0, impressions: float = 5_000, rate: float = 0.001, every: int = 48
) -> Scenario:
    """Steady ads, each busier than the next, and one change: ad 0 moves between `rate` and four times it.

    `impressions` is the hourly mean of all ads together, and `every` the hours between two moves.
    """
    random = np.random.default_rng(seed)
    share = 1 / np.arange(1, ads + 1) ** 2
    volume = impressions * share / share.sum()
    base = rate * (1 + np.arange(ads, dtype=np.float64) % 5)
    for hour in count():
        true_rate = base.copy()
        true_rate[0] *= 4 if hour // every % 2 else 1
        yield _draw(random, volume * daily_cycle(hour), true_rate)


def fleet(ads: int = 1_000, *, seed: int = 0, impressions: float = 100_000, rate: float = 0.005) -> Scenario:
    """Ads of very unequal size, whose rates scatter around `rate` and are alike within a campaign.

    A quarter each stay steady, jump about once a fortnight, wander by 10% a day, or wear off to half
    their first rate. `impressions` is the hourly mean of all ads together.
    """
    random = np.random.default_rng(seed)
    share = random.lognormal(0, 1.5, ads)
    volume = impressions * share / share.sum()
    campaigns = random.lognormal(0, 0.8, ads // ADS_PER_CAMPAIGN + 1)
    base = rate * campaigns[np.arange(ads) // ADS_PER_CAMPAIGN] * random.lognormal(0, 0.4, ads)
    jumping, wandering, wearing = (np.arange(kind, ads, 4) for kind in (1, 2, 3))
    log_shift = np.zeros(ads)
    for hour in count():
        yield _draw(random, volume * daily_cycle(hour), base * np.exp(log_shift))
        jumps = jumping[random.random(len(jumping)) < 1 / 336]
        log_shift[jumps] = random.normal(0, 0.7, len(jumps))
        # The slight pull towards zero keeps an endless run's rates plausible.
        log_shift[wandering] = 0.999 * log_shift[wandering] + random.normal(0, 0.02, len(wandering))
        log_shift[wearing] = np.log(0.5 + 0.5 * np.exp(-(hour + 1) / 168))


def _draw(
    random: np.random.Generator, volume: npt.NDArray[np.float64], rate: npt.NDArray[np.float64]
) -> Hour:
    impressions, rate = random.poisson(volume), np.minimum(rate, 1)
    return Hour(impressions, random.binomial(impressions, rate), rate)


def frames(
    scenario: Scenario, *, start: datetime = START, bucket: timedelta = timedelta(hours=1), rows: int = 1
) -> Iterator[pl.DataFrame]:
    """Frames of the ads that were served. An hour of the scenario lasts one `bucket`.

    Each has one hour, or as many whole ones as give about `rows` rows: a frame costs as much as 1,000 rows.
    """
    moment, length = round(start.timestamp() * 1_000), bucket // timedelta(milliseconds=1)
    for first in scenario:
        ads = len(first.impressions)
        hours = [first, *islice(scenario, max(rows // ads - 1, 0))]
        columns = dict(zip(Hour._fields, map(np.concatenate, zip(*hours, strict=True)), strict=True))
        (served,) = np.nonzero(columns["impressions"])
        hour, ad = np.divmod(served, ads)
        yield pl.DataFrame({"ad": ad, **{name: values[served] for name, values in columns.items()}}).select(
            pl.format("ad-{}", "ad").alias("ad_id"),
            pl.format("campaign-{}", pl.col("ad") // ADS_PER_CAMPAIGN).alias("campaign_id"),
            pl.Series("bucket_start", moment + hour * length).cast(pl.Datetime("ms", "UTC")),
            *columns,
        )
        moment += len(hours) * length


def table(scenario: Scenario, hours: int, *, start: datetime = START) -> pl.DataFrame:
    """The first `hours` of a scenario as one table of counts, with the column `true_rate`."""
    return pl.concat(frames(islice(scenario, hours), start=start, rows=FRAME_ROWS), rechunk=True)
