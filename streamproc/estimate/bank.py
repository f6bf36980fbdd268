"""The filter bank: our own estimator, for when accuracy matters more than a simple rule.

`filters` follow each ad's level, `daily` adds its hour-of-day cycle, and `campaigns` pools ads.
The result is a forecast for the coming bucket. Because the filters believe a large change at once,
this module guards them on both sides:

- Events that cannot belong to this bucket's impressions wait in a backlog, which is spread over the
  next day or so of traffic. Those are carried events, and any surplus when traffic has collapsed.
- A sudden large change is published only in part. If the next bucket confirms it, it stands in full.

The filters start from a fixed prior, which is swapped for the shard's present one on the way out. Were
they to start from the shard's, a first hour with no events would hold its ads down for weeks.
"""

import math
from typing import ClassVar

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate import campaigns, daily, filters, prior
from streamproc.estimate.estimator import Ads, Batch, Beliefs, Floats
from streamproc.settings.estimator import EstimatorSettings

BLOCK = 2_048  # rows whose state stays in the CPU's cache through all the stages

COLLAPSE = 0.1  # of recent traffic
BACKLOG_BUCKETS = 24
DAMPING = 0.25  # the power to which a change beyond the limit is believed
WELL_KNOWN = 0.1  # a vaguer rate, by relative variance, may fall as fast as it likes


class Bank:
    fields: ClassVar[npt.DTypeLike] = [
        ("variance", "f4"),  # relative, as last published with `rate`
        ("rate", "f8"),
        *filters.FIELDS,
        *daily.FIELDS,
        *campaigns.FIELDS,
        ("first_b0", "f4"),
        ("traffic", "f4"),
        ("backlog", "f4"),
    ]

    def __init__(self, settings: EstimatorSettings, bucket_seconds: int) -> None:
        self._a0, self._spike_factor = settings.prior_events, settings.spike_factor
        self._first_b0, self._seconds = prior.fixed_impressions(settings), bucket_seconds
        self._daily = settings.hour_of_day and bucket_seconds <= daily.LONGEST_BUCKET

    def step(self, ads: Ads, batch: Batch) -> Beliefs:
        served = np.flatnonzero(batch.impressions)
        if len(served):
            self._learn(ads, batch, served)
        mean, spread = _published(ads, batch.rows, self._a0, batch.prior_impressions, batch.shard)
        return Beliefs(mean, spread, None)

    def _learn(self, ads: Ads, batch: Batch, served: Ints) -> None:
        rows = batch.rows[served]
        campaign, count = (rows, 0) if batch.campaign is None else campaigns.numbered(batch.campaign[served])
        votes = daily.campaign_votes(ads, rows if count and self._daily else rows[:0], campaign, count)
        now, then = (daily.phases((batch.bucket + ahead) * self._seconds) for ahead in (0, 1))
        kept = daily.KEPT_HOURLY ** (self._seconds / 3_600)
        (mean, spread), b0 = np.empty((2, len(rows))), batch.prior_impressions[batch.shard[served]]
        blocks = [slice(start, start + BLOCK) for start in range(0, len(rows), BLOCK)]

        for block in blocks:
            at, own = served[block], rows[block]
            n = batch.impressions[at]
            e = _attribute(ads, own, n, batch.events[at], batch.carried[at])
            if self._daily:
                cycle, doubt = daily.cycles(ads, own, campaign[block], votes, now)
                n *= daily.factors(cycle, now)
            facts = filters.step(ads, batch.bucket, own, n, e, self._a0, self._first_b0)
            _damp(facts, self._spike_factor, mean[block], spread[block])
            _swap_prior(ads, own, self._first_b0, b0[block], mean[block])
            if self._daily:
                before, *rest = facts.T[
                    [filters.BEFORE, filters.BEFORE_SPREAD, filters.SCATTER, filters.GAIN]
                ]
                daily.learn(ads, own, cycle, now, kept, e, n * before, *rest)
                mean[block] *= daily.factors(cycle, then)
                spread[block] += doubt

        if count:
            events, impressions = campaigns.totals(ads, rows, campaign, count)
            for block in blocks:
                totals = events[campaign[block]], impressions[campaign[block]]
                campaigns.pull(ads, rows[block], *totals, self._a0, b0[block], mean[block], spread[block])
        _publish(ads, rows, mean, spread)


@kernel
def _attribute(ads: Ads, rows: Ints, n: Floats, e: Floats, carried: Floats) -> Floats:
    """The events that count for this bucket, which also join the ad's totals."""
    for i in range(len(rows)):
        ad, late = ads[rows[i]], carried[i]
        if n[i] < COLLAPSE * ad["traffic"]:
            late = max(late, e[i] - np.ceil(2 * n[i] * ad["rate"]))
        traffic, backlog = max(n[i], 0.5 * ad["traffic"]), ad["backlog"] + late
        released = backlog if backlog < 0.01 else backlog * n[i] / (BACKLOG_BUCKETS * traffic)
        ad["traffic"], ad["backlog"] = traffic, backlog - released
        e[i] = max(e[i] - late, 0.0) + released
        ad["events"] = campaigns.KEPT * ad["events"] + e[i]
        ad["impressions"] = campaigns.KEPT * ad["impressions"] + n[i]
    return e


@kernel
def _damp(facts: Floats, spike_factor: float, mean: Floats, spread: Floats) -> None:
    for i in range(len(facts)):
        before, usual, full = facts[i, filters.BEFORE], facts[i, filters.USUAL], facts[i, filters.MEAN]
        mean[i], spread[i] = full, facts[i, filters.SPREAD]
        # Neither a return to the usual level nor a move within the ad's uncertainty is sudden.
        limit = max(spike_factor, 1 + 3 * math.sqrt(facts[i, filters.BEFORE_SPREAD]))
        ceiling, floor = max(before, usual) * limit, min(before, usual) / limit
        if usual and (full > ceiling or (full < floor and facts[i, filters.BEFORE_SPREAD] < WELL_KNOWN)):
            edge = ceiling if full > ceiling else floor
            mean[i] = edge * (full / edge) ** DAMPING
            spread[i] += (1 - min(full / mean[i], mean[i] / full)) ** 2


@kernel
def _swap_prior(ads: Ads, rows: Ints, first_b0: float, b0: Floats, mean: Floats) -> None:
    for i in range(len(rows)):
        ad = ads[rows[i]]
        if ad["first_b0"] == 0:
            ad["first_b0"] = first_b0
        mean[i] *= (ad["impressions"] + ad["first_b0"]) / (ad["impressions"] + b0[i])


@kernel
def _publish(ads: Ads, rows: Ints, mean: Floats, spread: Floats) -> None:
    for i in range(len(rows)):
        ads[rows[i]]["rate"], ads[rows[i]]["variance"] = mean[i], min(spread[i], 1e6)


@kernel
def _published(ads: Ads, rows: Ints, a0: float, b0: Floats, shard: Ints) -> tuple[Floats, Floats]:
    mean, spread = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        ad = ads[rows[i]]
        mean[i], spread[i] = (ad["rate"], ad["variance"]) if ad["rate"] else (a0 / b0[shard[i]], 1 / a0)
    return mean, spread
