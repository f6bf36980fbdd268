"""A known age distribution, by single years or by ranges."""

from collections.abc import Mapping

import numpy as np

from streamproc.ages.grid import Floats, Grid
from streamproc.ages.models import intensity
from streamproc.ages.ranges import AgeRange, parse_range
from streamproc.errors import InputError

_NOBODY = 1e-12


def parse_audience(sizes: Mapping[str, float] | Mapping[int, float]) -> dict[AgeRange, float]:
    parsed: dict[AgeRange, float] = {}
    for label, size in sizes.items():
        try:
            span = parse_range(str(label))
        except ValueError as error:
            raise InputError(f"the audience has the age range {label!r}: {error}") from None
        if not 0 <= size < np.inf:
            raise InputError(f"the audience of {label!r} is {size}; it must be 0 or more")
        if span is not None:
            parsed[span] = parsed.get(span, 0) + size
    if not any(parsed.values()):
        raise InputError("the audience has nobody of a known age; give it a size for each age or range")
    return parsed


class Audience:
    """`theta` is the log audience of each age of the grid. An age that it leaves out has nobody."""

    def __init__(self, sizes: dict[AgeRange, float], grid: Grid) -> None:
        self._covers = grid.covers(list(sizes))
        rows = self._covers.sum(0)
        if rows.max() > 1:
            age = grid.ages[rows.argmax()]
            raise InputError(f"the audience has overlapping ranges at age {age}; give each age once")
        self.missing = rows == 0
        self._shares: Floats = np.array(list(sizes.values())) / sum(sizes.values())
        self.theta = self.bent(np.zeros(len(grid.ages)))

    def bent(self, curves: Floats) -> Floats:
        """The audience with the shape of `curves` inside each of its ranges, of which it says nothing."""
        weights = intensity(curves)
        return np.log(self._shares / (weights @ self._covers.T) @ self._covers * weights + _NOBODY)
