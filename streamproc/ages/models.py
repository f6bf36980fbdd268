"""How curves over age give each range its log mean `eta`, and what is assumed of those curves.

With a = exp(theta) the audience and r = exp(rho) a rate, both by age, and sums over a range's ages:

    Sizes   eta = level + power * log sum(a)
    Rates   eta = level + log sum(a r) - log sum(a)

A curve is `basis @ u` with u ~ N(0, sigma^2). That makes it a Matern 3/2 process: a second-difference
penalty over a few years, which levels off over decades instead of running on in a straight line.
Every `beta` starts with the level, and may be one vector or a row for each draw.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from streamproc.ages.grid import Floats

_DECADES = 30.0
_LOG_LIMIT = 60.0


class Scale(NamedTuple):
    """A lognormal prior on a standard deviation."""

    typical: float
    log_spread: float


AUDIENCE_SCALE = Scale(1.25, 0.5)
RATE_SCALE = Scale(0.6, 0.7)


@cache
def basis(ages: int) -> Floats:
    years = np.arange(ages)
    distance = np.sqrt(3) * np.abs(years[:, None] - years) / _DECADES
    return np.linalg.cholesky((1 + distance) * np.exp(-distance)).astype(np.float64)


def intensity(curve: Floats) -> Floats:
    """exp(curve), kept away from 0 and infinity so that every range has something to be split by."""
    return np.exp(np.clip(curve, -_LOG_LIMIT, _LOG_LIMIT))


def _log_reach(covers: Floats, curve: Floats) -> Floats:
    return np.log(intensity(curve) @ covers.T)


def _shares(covers: Floats, curve: Floats) -> Floats:
    """The derivative of `_log_reach` by the curve."""
    weights = covers * intensity(curve)
    shares: Floats = weights / weights.sum(1, keepdims=True)
    return shares


@dataclass(frozen=True)
class Sizes:
    """beta = level, power less `power`, u. With no `power_spread` the power is fixed."""

    covers: Floats
    expected: Floats
    """The log audience that theta departs from."""
    power: float = 1.0
    power_spread: float = 0.0

    fixed = 2
    scales = (AUDIENCE_SCALE,)

    def theta(self, beta: Floats) -> Floats:
        return self.expected + beta[..., 2:] @ basis(len(self.expected)).T

    def predict(self, beta: Floats) -> Floats:
        return beta[..., :1] + (self.power + self.power_spread * beta[..., 1:2]) * self._reach(beta)

    def jacobian(self, beta: Floats) -> Floats:
        by_curve = _shares(self.covers, self.theta(beta)) @ basis(len(self.expected))
        by_curve -= by_curve.mean(0)
        power = self.power + self.power_spread * beta[1]
        return np.column_stack(
            [np.ones(len(by_curve)), self.power_spread * self._reach(beta), power * by_curve]
        )

    def _reach(self, beta: Floats) -> Floats:
        """Centred, so that the level does not have to move with the power."""
        reach = _log_reach(self.covers, self.theta(beta))
        centred: Floats = reach - reach.mean(-1, keepdims=True)
        return centred


class Leeway(NamedTuple):
    """How an audience may differ from what is known of it: by `root @ u`, with u ~ N(0, sigma^2)."""

    root: Floats
    scale: Scale


@dataclass(frozen=True)
class Rates:
    """beta = level, u of rho, and with some `leeway` u of theta: the rates then teach the audience too."""

    covers: Floats
    audience: Floats
    leeway: Leeway | None = None

    fixed = 1

    @property
    def scales(self) -> tuple[Scale, ...]:
        return (RATE_SCALE, self.leeway.scale) if self.leeway else (RATE_SCALE,)

    def rho(self, beta: Floats) -> Floats:
        ages = self.covers.shape[1]
        return beta[..., 1 : 1 + ages] @ basis(ages).T

    def theta(self, beta: Floats) -> Floats:
        ages = self.covers.shape[1]
        return self.audience + beta[..., 1 + ages :] @ self.leeway.root.T if self.leeway else self.audience

    def predict(self, beta: Floats) -> Floats:
        theta = self.theta(beta)
        return (
            beta[..., :1] + _log_reach(self.covers, theta + self.rho(beta)) - _log_reach(self.covers, theta)
        )

    def jacobian(self, beta: Floats) -> Floats:
        theta = self.theta(beta)
        shares = _shares(self.covers, theta + self.rho(beta))
        columns = [np.ones((len(shares), 1)), shares @ basis(len(theta))]
        if self.leeway:
            columns.append((shares - _shares(self.covers, theta)) @ self.leeway.root)
        return np.hstack(columns)


Model = Sizes | Rates
