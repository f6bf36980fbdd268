"""Pooling by campaign: swap the shard's vague prior behind an estimate for one made from the ad's siblings.

The siblings are the campaign's other ads with impressions in this bucket. An ad that does not fit them
keeps the vague prior. Nothing feeds back into the filters, so a wrong campaign does no lasting harm.
"""

import math

import numpy as np

from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate.estimator import Ads, Floats
from streamproc.estimate.filters import log_evidence
from streamproc.estimate.sums import group_sums

# An ad's counts so far, slowly forgotten.
FIELDS = [("events", "f4"), ("impressions", "f4")]
KEPT = 0.9995

SIBLING_VARIANCE = 0.3  # of the rate between a campaign's ads, relative to its level
FITTING_ODDS = 12.0  # that an ad is like its siblings,
HALF_ODDS_EVENTS = 4.0  # halved where they have only this many events to show


def numbered(campaign: Ints) -> tuple[Ints, int]:
    """Campaign numbers that can index an array not much longer than the rows, and that array's length."""
    if campaign.min() >= 0 and (count := int(campaign.max()) + 1) <= len(campaign) + 256:
        return campaign, count
    present, numbers = np.unique(campaign, return_inverse=True)
    return numbers, len(present)


def totals(ads: Ads, rows: Ints, campaign: Ints, campaigns: int) -> tuple[Floats, Floats]:
    """Each campaign's events and impressions, with no ad counting for more than a few events."""
    events, impressions = _votes(ads, rows)
    return group_sums(campaign, events, campaigns), group_sums(campaign, impressions, campaigns)


def pull(
    ads: Ads, rows: Ints, events: Floats, impressions: Floats, a0: float, b0: Floats,
    mean: Floats, spread: Floats,
) -> None:  # fmt: skip
    """Move `mean` and `spread` in place, given the `totals` of each row's campaign."""
    e, n, level, shape = _priors(ads, rows, events, impressions, a0, b0)
    doubt = log_evidence(e, n * a0 / b0, np.full_like(e, 1 / a0)) - log_evidence(e, n * level, 1 / shape)
    _swap(e, n, a0, b0, level, shape, doubt, events, mean, spread)


@kernel
def _votes(ads: Ads, rows: Ints) -> tuple[Floats, Floats]:
    events, impressions = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        ad = ads[rows[i]]
        # An event is weighed by the count without it. Else lucky ads would count less, and the level be low.
        events[i] = ad["events"] / (1 + SIBLING_VARIANCE * max(ad["events"] - 1, 0.0))
        impressions[i] = ad["impressions"] / (1 + SIBLING_VARIANCE * ad["events"])
    return events, impressions


@kernel
def _priors(
    ads: Ads, rows: Ints, events: Floats, impressions: Floats, a0: float, b0: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each ad's own counts, and its siblings' level and shape. `events` becomes theirs alone."""
    own_events, own_impressions = _votes(ads, rows)
    e, n, level, shape = np.empty((4, len(rows)))
    for i in range(len(rows)):
        ad = ads[rows[i]]
        e[i], n[i] = ad["events"], ad["impressions"]
        events[i] = max(events[i] - own_events[i], 0.0) + a0
        level[i] = events[i] / (max(impressions[i] - own_impressions[i], 0.0) + b0[i])
        shape[i] = max(1 / (SIBLING_VARIANCE + 1 / events[i]), a0)
    return e, n, level, shape


@kernel
def _swap(
    e: Floats, n: Floats, a0: float, b0: Floats, level: Floats, shape: Floats, doubt: Floats,
    siblings_events: Floats, mean: Floats, spread: Floats,
) -> None:  # fmt: skip
    for i in range(len(e)):
        odds = FITTING_ODDS / (1 + HALF_ODDS_EVENTS / siblings_events[i])
        fits = odds / (odds + math.exp(min(doubt[i], 200.0)))
        ratio = (e[i] + shape[i]) / (n[i] + shape[i] / level[i]) * (n[i] + b0[i]) / (e[i] + a0)
        factor = 1 - fits + fits * ratio
        within = spread[i] * (1 - fits + fits * ratio**2 * (e[i] + a0) / (e[i] + shape[i]))
        mean[i] *= factor
        spread[i] = (within + fits * (1 - fits) * (ratio - 1) ** 2) / factor**2
