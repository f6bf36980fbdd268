"""Shares each range's total among the bands, in proportion to a shape."""

from dataclasses import dataclass

import numpy as np

from streamproc.ages.grid import Floats
from streamproc.ages.models import intensity
from streamproc.ages.shapes import Shape
from streamproc.ages.smooth import DRAWS, normal_draws

INTERVAL = (0.05, 0.95)


@dataclass(frozen=True)
class Split:
    """One feature of one group of ads. Draws have a row each."""

    shares: Floats
    """One row a range, one column a band."""
    by_band: Floats
    """For each band, and last for the unknown age."""
    band_draws: Floats
    by_age: Floats
    age_draws: Floats
    exact: float
    """The share of the feature that is in ads inside one band."""
    doubt: float
    """The share of the feature that is expected to be in the wrong band."""


def split(
    shape: Shape, covers: Floats, bands: Floats, totals: Floats, unknown: float, counted: bool, name: str
) -> Split:
    """A feature that is `counted` falls on its ages one by one, by chance, which widens its intervals."""
    weights, drawn = intensity(shape.theta), intensity(shape.draws)
    masses = (covers * weights) @ bands.T
    shares = masses / masses.sum(1, keepdims=True)
    by_band = totals @ shares
    age_draws = totals / (drawn @ covers.T) @ covers * drawn
    band_draws = age_draws @ bands.T

    sizes = np.abs(totals)
    if counted:
        variances, axes = np.linalg.eigh(np.diag(sizes @ shares) - (shares.T * sizes) @ shares)
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        band_draws += normal_draws(root, np.random.default_rng([1, *name.encode()]))
    touches = masses > 0
    inside = touches.sum(1) == 1
    certain, open_to = totals[inside] @ touches[inside], totals[~inside, None] * touches[~inside]
    least, most = certain + np.minimum(open_to, 0).sum(0), certain + np.maximum(open_to, 0).sum(0)
    by_band, band_draws = np.clip(by_band, least, most), np.clip(band_draws, least, most)
    slack = np.r_[np.minimum(by_band - least, most - by_band), 0]
    by_band, band_draws = np.r_[by_band, unknown], np.c_[band_draws, np.full(DRAWS, unknown)]
    if counted:
        by_band = _adding_up(by_band, totals.sum() + unknown, slack)

    whole = sizes.sum()
    exact = sizes[inside].sum() / whole if whole else 1.0
    doubt = np.abs(band_draws - by_band).sum() / (2 * DRAWS * whole) if whole else 0.0
    by_age = totals / (covers @ weights) @ covers * weights
    return Split(shares, by_band, band_draws, by_age, age_draws, float(exact), float(doubt))


def _adding_up(parts: Floats, total: float, slack: Floats) -> Floats:
    """Drops the last bits of each part, so that they add up to a whole `total` exactly, in any order."""
    step = min(4 * np.spacing(np.abs(parts).sum() + 1), 1)
    parts = np.rint(parts / step) * step
    parts[slack.argmax()] += total - parts.sum()
    return parts


def interval(estimate: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """The 90% interval of each column, stretched where need be to hold the estimate."""
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    return np.minimum(lower, estimate), np.maximum(upper, estimate)


def ratio(top: Floats, bottom: Floats, otherwise: Floats | float = np.nan) -> Floats:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
