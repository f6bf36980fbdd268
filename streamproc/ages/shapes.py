"""Chooses what gives each feature its shape over age, and fits it.

The exposure, or a feature that has none, is shaped by the ads' sizes if they can tell, else by a known
audience, and else is flat. Unless it is the known audience, the rates of a feature that follows it then
correct that shape. A feature that follows the exposure has its shape times a rate by age of its own.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from streamproc.ages import evidence
from streamproc.ages.audience import Audience
from streamproc.ages.grid import Floats, Ints
from streamproc.ages.models import AUDIENCE_SCALE, RATE_SCALE, Leeway, Rates, Scale, Sizes, basis
from streamproc.ages.plain import maximum_likelihood, plain_draws
from streamproc.ages.smooth import fit, normal_draws

Source = Literal["exact", "sizes", "neighbours", "audience", "rates", "flat", "exposure", "ml"]
SizeRule = Literal["auto", "reach", "budget"]

# Sizes are believed if their power is at least this, and this many standard errors above 0.
_LEAST_POWER, _LEAST_ERRORS = 1 / 3, 2.5
# Rates move the audience if they settle this many parameters' worth of it.
_BEATS_FLAT, _ADDS_TO_SIZES = 0.3, 2.0
_AS_FITTED = Scale(1.0, 0.01)


@dataclass(frozen=True)
class Shape:
    """A feature's log intensity by age, up to a constant."""

    theta: Floats
    draws: Floats
    source: Source
    leeway: Leeway | None = None
    power: tuple[float, float] | None = None
    """The power in `size = c * reach ** power` and its standard error, where it was fitted."""
    teacher: str | None = None
    """The feature whose rates gave or sharpened the shape."""


@dataclass(frozen=True)
class Shaper:
    """For ads whose ranges are the rows `codes` of `covers`. Values are never negative."""

    covers: Floats
    codes: Ints
    audience: Audience | None
    sizes: SizeRule

    def with_exposure(self, exposure: str, values: dict[str, Floats]) -> dict[str, Shape]:
        rates = {name: self._rates(values[name], values[exposure]) for name in values if name != exposure}
        leader = self.alone(values[exposure])
        if rates:
            # The commonest count says most. An amount such as spend is set by prices more than by people.
            name = max(rates, key=lambda n: (is_count(values[n]), np.count_nonzero(values[n]), n))
            leader = self._taught(leader, name, rates[name])
        return {exposure: leader} | {name: self._following(own, leader) for name, own in rates.items()}

    def alone(self, values: Floats) -> Shape:
        shape, power = self._from_sizes(values)
        if shape is None and self.audience is not None:
            bends = self._unknown(AUDIENCE_SCALE.typical, _rng(0))
            shape = Shape(self.audience.theta, self.audience.bent(bends), "audience")
        elif shape is None:
            leeway = Leeway(basis(self.covers.shape[1]), AUDIENCE_SCALE)
            shape = Shape(self._flat(), self._unknown(AUDIENCE_SCALE.typical, _rng(0)), "flat", leeway)
        return replace(shape, power=power)

    def _following(self, rates: evidence.Counts | None, leader: Shape) -> Shape:
        if rates is None:
            return Shape(leader.theta, leader.draws + self._unknown(RATE_SCALE.typical, _rng(1)), "exposure")
        model = Rates(self.covers[rates.ranges], leader.theta)
        posterior = fit(model, rates)
        draws = posterior.draws(replace(model, audience=leader.draws), _rng(1))
        return Shape(leader.theta + model.rho(posterior.beta), leader.draws + model.rho(draws), "exposure")

    def plain(self, values: Floats) -> Shape:
        totals = evidence.sums(self.codes, values)
        if not totals.any():
            return Shape(self._flat(), self._unknown(0, _rng(0)), "ml")
        found = maximum_likelihood(self.covers, np.bincount(self.codes).astype(np.float64), totals)
        theta = np.log(found / found.max() + 1e-20)
        return Shape(theta, plain_draws(self.covers, totals, theta, _rng(2)), "ml")

    def _from_sizes(self, values: Floats) -> tuple[Shape | None, tuple[float, float] | None]:
        if self.sizes == "budget" or len(self.covers) < 2 or not values.any():
            return None, None
        # Ranges that never overlap are most likely a breakdown by age, whose sizes are its distribution.
        breakdown = self.covers.sum(0).max() == 1
        if breakdown and self.sizes == "auto" and (self.audience is not None or len(self.covers) < 3):
            return None, None
        sizes, power = evidence.of_sizes(self.codes, values), None
        model = Sizes(self.covers, self._flat() if self.audience is None else self.audience.theta)
        if self.sizes == "auto" and not breakdown:
            free = replace(model, power=0.5, power_spread=1.0)
            posterior = fit(free, sizes)
            found, error = free.power + float(posterior.beta[1]), math.sqrt(posterior.covariance[1, 1])
            power = found, error
            if found < max(_LEAST_POWER, _LEAST_ERRORS * error):
                return None, power
            if abs(found - 1) > _LEAST_ERRORS * error:
                model = free
        if not model.power_spread:
            posterior = fit(model, sizes)
        draws = model.theta(posterior.draws(model, _rng(0)))
        if breakdown and self.sizes == "auto":
            # Nothing here can rule budgets out, so half of the draws allow for them.
            draws[::2] = self._unknown(AUDIENCE_SCALE.typical, _rng(0))[::2]
        root = basis(self.covers.shape[1]) @ np.transpose(np.linalg.qr(posterior.root[:, model.fixed :], "r"))
        source: Source = "neighbours" if breakdown else "sizes"
        return Shape(model.theta(posterior.beta), draws, source, Leeway(root, _AS_FITTED)), power

    def _taught(self, shape: Shape, name: str, rates: evidence.Counts | None) -> Shape:
        """A range's rate is a mean weighted by the audience, so nested ranges show the weights."""
        if rates is None or shape.leeway is None or self.covers[rates.ranges].sum(0).max() == 1:
            return shape
        model = Rates(self.covers[rates.ranges], shape.theta, shape.leeway)
        posterior = fit(model, rates)
        flat = shape.source == "flat"
        if posterior.learnt(slice(-len(shape.theta), None)) < (_BEATS_FLAT if flat else _ADDS_TO_SIZES):
            return shape
        draws = model.theta(posterior.draws(model, _rng(0)))
        source: Source = "rates" if flat else shape.source
        return Shape(model.theta(posterior.beta), draws, source, power=shape.power, teacher=name)

    def _rates(self, values: Floats, exposure: Floats) -> evidence.Counts | None:
        codes = self.codes
        if not (shown := exposure > 0).all():
            codes, values, exposure = codes[shown], values[shown], exposure[shown]
        if not values.any() or codes.min() == codes.max():
            return None
        return evidence.of_rates(codes, values, exposure)

    def _flat(self) -> Floats:
        return np.zeros(self.covers.shape[1])

    def _unknown(self, sigma: float, rng: np.random.Generator) -> Floats:
        return normal_draws(sigma * basis(self.covers.shape[1]), rng)


def is_count(values: Floats) -> bool:
    return bool(np.array_equal(values, np.rint(values)))


def _rng(stream: int) -> np.random.Generator:
    """Fixed, so that a result repeats, and does not depend on which other features or groups are fitted."""
    return np.random.default_rng(stream)
