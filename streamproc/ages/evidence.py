"""What the ads of each range say about its mean, reduced to a few numbers a range.

These are the only passes over single ads that a fit makes. In both kinds of evidence `eta` is the
fitted log mean of each range, and `tau2` the variance of whatever else the ads of a range share.
"""

from dataclasses import dataclass

import numpy as np

from streamproc.ages.grid import Floats, Ints

# log(y + 1/2) is all but unbiased for the log of a Poisson mean from about this count upward.
_LARGE_COUNT = 5
_SMALL_SHARE = 0.05
_BLOCK = 1 << 15  # ads whose temporary arrays stay in the processor's cache


@dataclass(frozen=True)
class Counts:
    """Negative binomial: a range's mean m is observed with the relative variance alpha / m + gamma."""

    ranges: Ints
    """The ranges that have any evidence; the other arrays lie beside this one."""
    observed: Floats
    alpha: Floats
    gamma: Floats
    repeats: int
    """How many ads share their range with an earlier one, and so show how much ads differ."""

    def level(self) -> float:
        return float(np.log(self.observed.mean()))

    def residuals(self, eta: Floats, tau2: float) -> tuple[Floats, Floats]:
        """The working residuals of `eta`, and their variances."""
        mean = np.exp(eta)
        return self.observed / mean - 1, self.alpha / mean + self.gamma + tau2

    def loss(self, eta: Floats, tau2: float) -> float:
        """Minus the log likelihood, up to a constant."""
        gamma = self.gamma + tau2
        odds = gamma * np.exp(eta) / self.alpha
        return float(np.sum(self.observed / self.alpha * np.log1p(1 / odds) + np.log1p(odds) / gamma))


@dataclass(frozen=True)
class LogSizes:
    """Poisson-lognormal: the mean log size of each range, which one huge ad cannot drag."""

    ranges: Ints
    observed: Floats
    variance: Floats
    repeats: int

    def level(self) -> float:
        return float(self.observed.mean())

    def residuals(self, eta: Floats, tau2: float) -> tuple[Floats, Floats]:
        return self.observed - eta, self.variance + tau2

    def loss(self, eta: Floats, tau2: float) -> float:
        return float(np.sum((self.observed - eta) ** 2 / (self.variance + tau2)) / 2)


Evidence = Counts | LogSizes


def sums(codes: Ints, values: Floats, length: int = 0) -> Floats:
    return np.bincount(codes, values, length).astype(np.float64, copy=False)


def of_sizes(codes: Ints, values: Floats) -> Evidence:
    """Evidence on the typical size of an ad in each range. Some value must be positive."""
    unit = _unit(values)
    if np.mean(values < _LARGE_COUNT * unit) > _SMALL_SHARE:
        return of_rates(codes, values, np.ones(len(values)))
    logs = np.log(values + unit / 2)
    ads = np.bincount(codes)
    ranges = np.flatnonzero(ads)
    ads = ads[ranges]
    mean = sums(codes, logs)[ranges] / ads
    scatter = sums(codes, logs * logs)[ranges] - ads * mean**2
    poisson = unit / np.exp(mean)
    repeats = len(codes) - len(ranges)
    sigma2 = max(np.sum(scatter - (ads - 1) * poisson) / max(repeats, 1), 0)
    return LogSizes(ranges, mean, (sigma2 + poisson) / ads, repeats)


def of_rates(codes: Ints, values: Floats, exposure: Floats) -> Counts:
    """Evidence on each range's rate, where Var y = unit * mean + phi * mean^2.

    Every exposure must be positive, and some value. An ad has the weight w = 1 / (1 + phi * its
    expected count), as its own appeal limits what even a huge one can say about its ages.
    """
    unit = _unit(values)
    rate = values.sum() / exposure.sum() / unit
    ads = np.bincount(codes)
    ranges = np.flatnonzero(ads)
    phi = 0.25
    for _ in range(2):
        totals = np.zeros((6, len(ads)))
        for start in range(0, len(codes), _BLOCK):
            block = slice(start, start + _BLOCK)
            w = 1 / (1 + max(phi, 1e-4) * rate * exposure[block])
            x, y = w * exposure[block], w * values[block]
            totals += [sums(codes[block], column, len(ads)) for column in (x, y, x * x, y * y, w * x, w * y)]
        sum_x, sum_y, sum_xx, sum_yy, sum_wx, sum_wy = totals[:, ranges]
        # Products of different ads estimate rate^2; squares, less their Poisson part, rate^2 (1 + phi).
        shared = sum_xx < 0.9 * sum_x**2
        products = np.sum((sum_y**2 - sum_yy)[shared] * sum_xx[shared] / (sum_x**2 - sum_xx)[shared])
        squares = np.sum((sum_yy - unit * sum_wy)[shared])
        phi = max(squares / products - 1, 0) if products > 1e-9 * sum_yy.sum() else 0
    alpha = unit * sum_wx / sum_x**2
    return Counts(ranges, sum_y / sum_x, alpha, phi * sum_xx / sum_x**2, len(codes) - len(ranges))


def _unit(values: Floats) -> float:
    """What one Poisson event adds: 1 for counts, and for amounts the smallest seen, short of dust."""
    return min(max(float(values.min(where=values > 0, initial=1.0)), 1e-4 * float(values.mean())), 1.0)
