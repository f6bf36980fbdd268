"""The hour-of-day term: log rate = level + three harmonics of the day.

The filters follow the level, and this regresses their errors on the harmonics. Since a quick filter
follows part of any cycle by itself, each harmonic is first reduced by what the level has `absorbed` of
it, as in a Kalman filter with regression effects. So an ad that is seen at one hour alone learns
nothing. The term is scaled by the probability that the ad has a cycle at all, and stays near zero for
one that has none. With campaigns, an ad also borrows a bounded amount of its siblings' evidence.
"""

import cmath
import math

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Ints, inlined, kernel
from streamproc.estimate.estimator import Ads, Floats

Waves = npt.NDArray[np.complex128]

DAY, LONGEST_BUCKET = 86_400, 3 * 3_600
HARMONICS = 3
FIELDS = [("wave", "c8", HARMONICS), ("absorbed", "c8", HARMONICS), ("information", "f4", HARMONICS)]

PRECISION = np.array([40.0, 160.0, 640.0])  # of each harmonic's coefficients, in an ad that has a cycle
LOG_ODDS = -2.0  # of having one
KEPT_HOURLY = 0.999
MISFIT = 0.002  # relative variance of a bucket's rate that no cycle explains
LARGEST_ERROR = 3.0  # in standard deviations; more is a step, not the time of day
KNOWN_LEVEL = 0.3  # relative variance, as after three events
SIBLING_VARIANCE = 0.001  # of a coefficient, between ads of one campaign
UNIT = 2.0**-20  # campaigns are summed in integers, so that the order of rows cannot matter


def phases(seconds: int) -> Waves:
    turn = cmath.exp(2j * math.pi * (seconds % DAY) / DAY)
    return np.array([turn ** (h + 1) for h in range(HARMONICS)])


@inlined
def _vote(ad: np.void, h: int) -> tuple[int, int, int]:
    share = 1 / (UNIT * (1 + SIBLING_VARIANCE * ad["information"][h]))
    wave = ad["wave"][h]
    return int(share * wave.real), int(share * wave.imag), int(share * ad["information"][h])


@kernel
def campaign_votes(ads: Ads, rows: Ints, campaign: Ints, campaigns: int) -> Ints:
    votes = np.zeros((campaigns, HARMONICS, 3), np.int64)
    for i in range(len(rows)):
        for h in range(HARMONICS):
            real, imaginary, information = _vote(ads[rows[i]], h)
            votes[campaign[i], h, 0] += real
            votes[campaign[i], h, 1] += imaginary
            votes[campaign[i], h, 2] += information
    return votes


@kernel
def cycles(ads: Ads, rows: Ints, campaign: Ints, votes: Ints, phase: Waves) -> tuple[Waves, Floats]:
    """Each row's coefficients, and their doubt as a relative variance. With no campaigns `votes` is empty."""
    cycle, doubt = np.empty((len(rows), HARMONICS), np.complex128), np.zeros(len(rows))
    for i in range(len(rows)):
        ad, evidence, complexity, size = ads[rows[i]], LOG_ODDS, 1.0, 0.0
        for h in range(HARMONICS):
            wave, information = complex(ad["wave"][h]), float(ad["information"][h])
            if len(votes):
                own, summed = _vote(ad, h), votes[campaign[i], h]
                others = UNIT * (summed[2] - own[2])
                share = 1 / (1 + SIBLING_VARIANCE * others)
                wave += share * UNIT * complex(summed[0] - own[0], summed[1] - own[1])
                information += share * others
            variance = 1 / (information + PRECISION[h])
            cycle[i, h] = wave * variance
            evidence += (wave.real**2 + wave.imag**2) * variance / 2
            # Only what the level has not absorbed of a harmonic can make the forecast wrong.
            fresh = phase[h] - ad["absorbed"][h]
            reach = (fresh.real**2 + fresh.imag**2) * variance
            doubt[i] += reach
            size += reach * (wave.real**2 + wave.imag**2) * variance / 2
            complexity *= 1 + information / PRECISION[h]
        likely = 1 / (1 + complexity * math.exp(-evidence))
        for h in range(HARMONICS):
            cycle[i, h] *= likely
        doubt[i] = likely * (doubt[i] + (1 - likely) * size)
    return cycle, doubt


@kernel
def factors(cycle: Waves, phase: Waves) -> Floats:
    """By how much each row's rate is above its level at that time of day."""
    factor = np.empty(len(cycle))
    for i in range(len(cycle)):
        term = 0.0
        for h in range(HARMONICS):
            term += (cycle[i, h] * phase[h].conjugate()).real
        factor[i] = math.exp(min(max(term, -3.0), 3.0))
    return factor


@kernel
def learn(
    ads: Ads, rows: Ints, cycle: Waves, phase: Waves, kept: float,
    events: Floats, expected: Floats, spread: Floats, scatter: Floats, gain: Floats,
) -> None:  # fmt: skip
    """Take in the errors of a bucket whose `expected` events were forecast with `cycle`."""
    for i in range(len(rows)):
        ad, mu = ads[rows[i]], expected[i]
        variance = scatter[i] + MISFIT + 1 / mu
        limit = LARGEST_ERROR * math.sqrt(variance)
        error = min(max(events[i] / mu - 1, -limit), limit)
        # While levels are near their prior, siblings all err alike, which would pass for a cycle.
        precision = 1 / variance if spread[i] < KNOWN_LEVEL else 0.0
        for h in range(HARMONICS):
            fresh = phase[h] - ad["absorbed"][h]
            ad["absorbed"][h] += gain[i] * fresh
            information = precision * (fresh.real**2 + fresh.imag**2) / 2
            ad["information"][h] = kept * ad["information"][h] + information
            ad["wave"][h] = kept * ad["wave"][h] + precision * error * fresh + information * cycle[i, h]
