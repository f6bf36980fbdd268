"""How well one candidate forecasts.

A row with impressions is scored against the estimate made at the ad's previous row with impressions,
so an ad's first row is not scored. Events of a bucket with no impressions join the ad's next row, as
they do in the estimators. With mu = impressions x estimate and e events:

- Deviance is 2 (e log(e / mu) - e + mu). Much of it is Poisson noise that no estimator can remove.
- Calibration is sum mu / sum e.
- Coverage: the true rate is unknown, so the interval is judged by what it implies for e, which is a
  negative binomial. A count that straddles its 5% or 95% point is covered in part, which keeps an
  honest interval at 90% even where nearly every count is 0.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import betainc, gammaincinv

from streamproc.backtest.candidates import Candidate, event_share
from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate.estimator import Floats
from streamproc.offline.history import History

BANDS = ("under 100", "100 to 9,999", "10,000 or more")
BAND_EDGES = (100, 10_000)  # impressions in the bucket that is forecast
RATE_BINS = 37  # a quarter of a decade each, from 1 down
GROUPS = 256  # into which rows are dealt, the same for every candidate, to tell a lead from noise
EXACT_ROWS = 10_000  # of each band; past that its coverage comes from a sample

ROWS, DEVIANCE, FORECAST, EVENTS, IMPRESSIONS = range(5)
_RATE, _LOWER, _SEEN, _WAITING, _KNOWN = range(5)


class Score:
    """Sums over the scored rows. `by_band` and `by_rate` have the columns ROWS to IMPRESSIONS."""

    def __init__(
        self, history: History, candidate: Candidate, watched: Ints, done: Callable[[int], None]
    ) -> None:
        """Runs the candidate through the history, and tells `done` of each bucket number that it reaches."""
        self.candidate = candidate
        self.by_band, self.by_rate = np.zeros((len(BANDS), 5)), np.zeros((RATE_BINS, 5))
        self.by_group = np.zeros(GROUPS)
        self.covered, self.sampled = np.zeros((2, len(BANDS)))
        update, share, traces = candidate.start(history), event_share(history), []
        last, random = np.zeros((len(history.ads.ids), 5)), np.random.default_rng(0)
        expiry = history.settings.expire_after // history.bucket_seconds
        for counts in history.stretches():
            estimates = [update(bucket)[:3] for bucket in history.buckets_of(counts)]
            rate, lower, upper = map(np.concatenate, zip(*estimates, strict=True))
            sample = _score(
                counts.buckets, counts.ads, counts.impressions, counts.events, rate, lower, share,
                history.span.start, expiry, random.random(len(rate)), last,
                self.by_band, self.by_rate, self.by_group,
            )  # fmt: skip
            band, weight, *forecast = sample.T
            self.covered += np.bincount(band.astype(int), weight * coverage(*forecast), len(BANDS))
            self.sampled += np.bincount(band.astype(int), weight, len(BANDS))
            shown = np.isin(counts.ads, watched) & (counts.buckets >= history.span.start)
            traces.append(np.array([column[shown] for column in (*counts, rate, lower, upper)]))
            done(int(counts.buckets[-1]))
        self.trace = np.hstack(traces)
        """For the watched ads: bucket, ad, impressions, events, rate, lower and upper."""

    @property
    def deviance(self) -> float:
        return float(self.by_band[:, DEVIANCE].sum())

    def noise(self, other: "Score") -> float:
        """The standard error of the difference between the two deviances."""
        return float(np.std(self.by_group - other.by_group, ddof=1) * math.sqrt(GROUPS))


@cache
def _lower_ends() -> tuple[Floats, Floats]:
    """An interval's lower end over its mean, rising, and the Gamma's standard deviation over its mean."""
    deviation = np.geomspace(2, 1e-5, 2_000)
    return gammaincinv(deviation**-2, 0.05) * deviation**2, deviation


def coverage(events: Floats, expected: Floats, lower_share: Floats) -> Floats:
    """How much of each count's probability lies between the forecast's 5% and 95% points."""
    shape, count = np.interp(lower_share, *_lower_ends()) ** -2, np.round(events)
    p = shape / (shape + expected)
    through = betainc(shape, count + 1, p)
    below = np.where(count > 0, betainc(shape, np.maximum(count, 1), p), 0)
    inside = np.clip(through, 0.05, 0.95) - np.clip(below, 0.05, 0.95)
    covered: Floats = np.clip(inside / np.maximum(through - below, 1e-300), 0, 1)
    return covered


@kernel
def _score(
    buckets: Ints, ads: Ints, impressions: Floats, events: Floats, rate: Floats, lower: Floats, share: float,
    first: int, expiry: int, chance: Floats, last: Floats, by_band: Floats, by_rate: Floats, by_group: Floats,
) -> Floats:  # fmt: skip
    """Add to the sums. Returns a sample of rows: band, weight, and the arguments of `coverage`."""
    sample, size = np.empty((len(ads), 5)), 0
    for i in range(len(ads)):
        ad = last[ads[i]]
        if buckets[i] - ad[_SEEN] > expiry:
            ad[:] = 0
        ad[_SEEN] = buckets[i]
        ad[_WAITING] += share * events[i]
        if impressions[i] == 0:
            continue
        if ad[_KNOWN] and buckets[i] >= first:
            n, e = share * impressions[i], ad[_WAITING]
            mu = n * ad[_RATE]
            deviance = 2 * (mu - e + (e * math.log(e / mu) if e else 0.0))
            band = int(impressions[i] >= BAND_EDGES[0]) + int(impressions[i] >= BAND_EDGES[1])
            for sums in (by_band[band], by_rate[min(int(-4 * math.log10(ad[_RATE])), RATE_BINS - 1)]):
                for column, term in enumerate((1.0, deviance, mu, e, n)):
                    sums[column] += term
            by_group[int(chance[i] * 2**40) % GROUPS] += deviance
            weight = max(by_band[band, ROWS] / EXACT_ROWS, 1.0)
            if chance[i] * weight < 1:
                for column, term in enumerate((float(band), weight, e, mu, ad[_LOWER] / ad[_RATE])):
                    sample[size, column] = term
                size += 1
        # The paper's equations as printed can give 0, which one event would score as infinitely wrong.
        ad[_RATE], ad[_LOWER], ad[_WAITING], ad[_KNOWN] = max(rate[i], 1e-12), lower[i], 0, 1
    return sample[:size]
