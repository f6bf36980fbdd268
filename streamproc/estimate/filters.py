"""Eight Gamma-Poisson filters for each ad, weighted by how well each has predicted its events.

A filter believes that the rate has mean m and variance v m^2. They differ in how they expect it to
move. For a bucket with n impressions and e events:

1. Hand over: each gives up the share `leave` of its weight. That is shared out by `enter`, and carries
   its first two moments along, so that a filter which lost can win again from a good start.
2. Age: v grows by `drift`, and by a multiple after a pause. Time is counted in the ad's own previous
   gap, so daily rows behave alike in daily and in hourly buckets.
3. Weigh: by the negative-binomial probability of e, with mean n m and relative variance v + `noise`.
4. Learn: the Gamma update, on the share of the counts that a filter with that `noise` trusts.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.columns.kernel import Ints, inlined, kernel
from streamproc.estimate.estimator import Ads, Floats


class Filter(NamedTuple):
    name: str
    drift: float
    """Relative variance that the rate gains in a bucket."""
    noise: float
    """Relative variance of one bucket's own rate, which says nothing about the next."""
    enter: float
    leave: float


FILTERS = (
    Filter("still", 0.0, 0.0, 1.0, 5e-4),
    Filter("slow", 2e-4, 0.0, 0.3, 2e-3),
    Filter("fast", 3e-2, 0.0, 0.25, 2e-2),
    Filter("rough", 2e-3, 0.02, 0.2, 3e-3),
    Filter("grainy", 0.0, 0.03, 0.015, 1e-4),
    Filter("bursty", 0.0, 0.2, 0.003, 1e-4),
    Filter("stormy", 1e-2, 0.15, 0.001, 1e-3),
    Filter("jump", 4.0, 0.0, 0.01, 1.0),
)
COUNT = len(FILTERS)
DRIFT, NOISE, _ENTER, LEAVE = np.array([own[1:] for own in FILTERS]).T.copy()
ENTER = _ENTER / _ENTER.sum()
JUMP = COUNT - 1
WIDEST = 4.0
USUAL_GAIN = 0.2  # of a running mean of the level, to which a jump may return

FIELDS = [
    ("updated", "i8"),
    ("gap", "f4"),
    ("usual", "f4"),
    *((name, "f4", COUNT) for name in ("weight", "mean", "spread")),
]

# What `step` tells of each row, as the columns of `facts`.
BEFORE, BEFORE_SPREAD, MEAN, SPREAD, SCATTER, GAIN, USUAL = range(7)
FACTS = 7


@inlined
def _evidence(e: float, mu: float, v: float) -> tuple[float, float]:
    """The negative-binomial probability, less a factor in e alone, is exp(first) / sqrt(second).

    That is Stirling's series, good to 2%, in the form that needs fewest logarithms.
    """
    k = 1 / v
    if e == 0:
        return -k * math.log1p(v * mu), 1.0
    grown = 1 + v * e
    remainder = 1 / (12 * (k + e) + 0.5) - 1 / (12 * k + 0.5)
    return (k + e) * math.log(grown / (1 + v * mu)) + e * math.log(mu) + remainder, grown


@kernel
def log_evidence(events: Floats, expected: Floats, spread: Floats) -> Floats:
    """How well each Gamma belief, given as expected events and relative variance, predicts `events`."""
    fit = np.empty(len(events))
    for i in range(len(events)):
        exponent, divisor = _evidence(events[i], expected[i], spread[i])
        fit[i] = exponent - 0.5 * math.log(divisor)
    return fit


@kernel
def step(
    ads: Ads, bucket: int, rows: Ints, impressions: Floats, events: Floats, a0: float, b0: float
) -> Floats:
    """Update ads that have impressions; a new one starts from the prior Gamma(a0, b0).

    Returns, for each row, the mixture's mean and relative variance before and after, the relative
    variance that it expected of this bucket's rate, the share of a surprise that it took in, and the
    usual level before, which is 0 for a new ad.
    """
    facts = np.empty((len(rows), FACTS))
    w, m, v, fit = np.empty(COUNT), np.empty(COUNT), np.empty(COUNT), np.empty(COUNT)
    widest = max(WIDEST, 1 / a0)
    for i in range(len(rows)):
        ad, n, e = ads[rows[i]], impressions[i], events[i]
        usual = ad["usual"]
        new = usual == 0
        gap = 0.0 if new else bucket - ad["updated"]
        age = max(gap / ad["gap"], 1.0) if ad["gap"] else min(gap, 1.0)
        ad["updated"], ad["gap"] = bucket, gap

        before = square = left = left_mean = left_square = 0.0
        for k in range(COUNT):
            if new:
                w[k], m[k], v[k] = ENTER[k], a0 / b0, 1 / a0
            else:
                w[k], m[k], v[k] = ad["weight"][k], ad["mean"][k], ad["spread"][k]
            v[k] = m[k] * m[k] * (1 + v[k])  # the second moment, until the hand-over is done
            before += w[k] * m[k]
            square += w[k] * v[k]
            left += LEAVE[k] * w[k]
            left_mean += LEAVE[k] * w[k] * m[k]
            left_square += LEAVE[k] * w[k] * v[k]

        best = -math.inf
        for k in range(COUNT):
            staying = w[k] * (1 - LEAVE[k])
            w[k] = staying + ENTER[k] * left
            m[k] = (staying * m[k] + ENTER[k] * left_mean) / w[k]
            mixed = (staying * v[k] + ENTER[k] * left_square) / (w[k] * m[k] * m[k]) - 1
            v[k] = min(max(mixed + DRIFT[k] * age, 1e-9), widest)
            if k == JUMP:
                m[k] = max(m[k], 0.5 * usual)
            fit[k], divisor = _evidence(e, n * m[k], v[k] + NOISE[k])
            w[k] /= math.sqrt(divisor)
            best = max(best, fit[k])

        total = 0.0
        for k in range(COUNT):
            w[k] *= math.exp(fit[k] - best)
            total += w[k]

        mean = ahead = scatter = gain = 0.0
        for k in range(COUNT):
            weight, mu, trust = w[k] / total, n * m[k], 1.0
            if NOISE[k] > 0:
                for _ in range(2):
                    known = 1 + v[k] * trust * mu
                    trust = known / (known + NOISE[k] * mu * (1 + v[k] * trust * e))
            grown, kept = 1 + v[k] * trust * e, 1 / (1 + v[k] * trust * mu)
            rate, spread = min(max(m[k] * grown * kept, 1e-30), 1e6), v[k] / grown
            ad["weight"][k], ad["mean"][k], ad["spread"][k] = weight, rate, spread
            mean += weight * rate
            ahead += weight * rate * rate * (1 + spread + DRIFT[k] * (1 - LEAVE[k]))
            scatter += weight * (v[k] + NOISE[k])
            gain += weight * (1 - kept)

        ad["usual"] = mean if new else usual + USUAL_GAIN * (mean - usual)
        facts[i, USUAL] = usual
        facts[i, BEFORE], facts[i, BEFORE_SPREAD] = before, max(square / before**2 - 1, 0.0)
        facts[i, MEAN], facts[i, SPREAD] = mean, max(ahead / mean**2 - 1, 1e-9)
        facts[i, SCATTER], facts[i, GAIN] = scatter, gain
    return facts
