"""Fits and splits every feature of one group of ads."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from streamproc.ages.audience import Audience
from streamproc.ages.evidence import sums
from streamproc.ages.grid import Floats, Grid, Ints
from streamproc.ages.shapes import Shape, Shaper, SizeRule, Source, is_count
from streamproc.ages.smooth import DRAWS
from streamproc.ages.split import interval, ratio, split

Method = Literal["smooth", "ml"]

_DUST = 1e-15  # What is left of a sum that should be 0 says nothing about ages, and its square underflows.


class Estimate(NamedTuple):
    """Values with their 90% intervals."""

    value: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Feature:
    by_band: Estimate
    """For each of the grid's labels, and last for the unknown age."""
    by_age: Estimate
    rate_by_band: Estimate | None
    rate_by_age: Estimate | None
    shares: Floats
    """One row for each of the group's ranges, one column for each of the grid's labels."""
    source: Source
    power: tuple[float, float] | None
    teacher: str | None
    exact: float
    doubt: float


@dataclass(frozen=True)
class Group:
    key: tuple[object, ...]
    ads: int
    unknown_ads: int
    ranges: Ints
    """The rows of `Plan.covers` that its ads have."""
    features: dict[str, Feature]


@dataclass(frozen=True)
class Plan:
    """What all groups share. An ad's code is its row of `covers`, or one past the last if it is unknown."""

    grid: Grid
    covers: Floats
    exposure: str | None
    audience: Audience | None
    method: Method
    sizes: SizeRule
    curves: bool

    def fit(self, key: tuple[object, ...], codes: Ints, values: dict[str, Floats]) -> Group:
        counts = np.bincount(codes, minlength=len(self.covers) + 1)
        totals = {name: sums(codes, column, len(counts)) for name, column in values.items()}
        counted = {name: is_count(column) for name, column in values.items()}
        ranges, ads = np.flatnonzero(counts[:-1]), len(codes)
        if counts[-1]:
            known = codes < len(self.covers)
            codes, values = codes[known], {name: column[known] for name, column in values.items()}
        if len(ranges) < len(self.covers):
            codes = np.searchsorted(ranges, codes)
        covers = self.covers[ranges]
        shapes = self._shapes(Shaper(covers, codes, self.audience, self.sizes), values)
        splits = {
            name: split(shapes[name], covers, self.grid.bands, total[ranges], total[-1], counted[name], name)
            for name, total in totals.items()
        }
        bands = {name: (s.by_band, s.band_draws) for name, s in splits.items()}
        years = {name: (s.by_age, s.age_draws) for name, s in splits.items()}
        features = {}
        for name, own in splits.items():
            by_band, by_age = (Estimate(of[name][0], *interval(*of[name])) for of in (bands, years))
            band_rates, age_rates = (
                None if self.exposure in (None, name) else _rates(*of[name], *of[self.exposure])
                for of in (bands, years)
            )
            shape = shapes[name]
            facts = shape.source, shape.power, shape.teacher, own.exact, own.doubt
            features[name] = Feature(by_band, by_age, band_rates, age_rates, own.shares, *facts)
        return Group(key, ads, int(counts[-1]), ranges, features)

    def _shapes(self, shaper: Shaper, signed: dict[str, Floats]) -> dict[str, Shape]:
        crossing = np.count_nonzero(shaper.covers @ self.grid.bands.T, axis=1) > 1
        if not crossing.any() and not (self.curves and len(shaper.covers)):
            ages = len(self.grid.ages)
            return dict.fromkeys(signed, Shape(np.zeros(ages), np.zeros((DRAWS, ages)), "exact"))
        # A refund falls on the ages that the payment did, so an amount's size counts and not its sign.
        values = {name: np.abs(column) for name, column in signed.items()}
        for column in values.values():
            column[column < _DUST] = 0
        if self.method == "ml":
            return {name: shaper.plain(column) for name, column in values.items()}
        if self.exposure is None:
            return {name: shaper.alone(column) for name, column in values.items()}
        return shaper.with_exposure(self.exposure, values)


def _rates(top: Floats, top_draws: Floats, bottom: Floats, bottom_draws: Floats) -> Estimate:
    rate = ratio(top, bottom)
    return Estimate(rate, *interval(rate, ratio(top_draws, bottom_draws, rate)))
