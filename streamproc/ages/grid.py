"""The single years of age that a fit works on, and where the bands and the ranges lie among them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamproc.ages.ranges import OLDEST, AgeRange, parse_range
from streamproc.errors import SettingsError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

OUTSIDE, UNKNOWN = "outside", "unknown"
USUAL_YOUNGEST, USUAL_OLDEST = 13, 75


def parse_bands(bands: str | Sequence[str]) -> dict[str, AgeRange]:
    """Each band under the label that it was given, youngest first."""
    parsed = []
    for label in map(str.strip, bands.split(",") if isinstance(bands, str) else bands):
        try:
            band = parse_range(label)
        except ValueError as error:
            raise SettingsError(f"--bands: cannot read {label!r}: {error}") from None
        if band is None:
            raise SettingsError(f"--bands: {label!r} names no ages; list bands as 13-17,18-24,25+")
        parsed.append((label, band))
    if not parsed:
        raise SettingsError("--bands is empty; list bands as 13-17,18-24,25+")
    parsed.sort(key=lambda item: item[1].low or 0)
    for (first, younger), (second, older) in pairwise(parsed):
        if younger.high is None or younger.high >= (older.low or 0):
            raise SettingsError(f"--bands: {first} and {second} overlap; both ends belong to a band")
    return dict(parsed)


class Grid:
    """`ages` holds every year that a band or a range reaches. An open range runs from `first` to `last`."""

    def __init__(self, bands: dict[str, AgeRange], ranges: Sequence[AgeRange], max_age: int | None) -> None:
        spans = list(bands.values())
        every = [*spans, *ranges]
        named = [age for span in every for age in span if age is not None]
        last = spans[-1].high
        if last is None:
            start = spans[-1].low or 0
            if max_age is not None and not start <= max_age <= OLDEST:
                raise SettingsError(f"--max-age {max_age} must be from {start}, the last band, to {OLDEST}")
            last = max(USUAL_OLDEST, start + 10, *named) if max_age is None else max_age
        first = spans[0].low
        if first is None:
            first = USUAL_YOUNGEST if min(named, default=USUAL_YOUNGEST) >= USUAL_YOUNGEST else 0
        self.first, self.last = first, last
        self.ages = np.arange(min([first, *named]), max([last, *named]) + 1)
        self.labels = [*bands, OUTSIDE]
        inside = np.array([self._years(band.low or 0, band.high) for band in spans])
        self.bands: Floats = np.vstack([inside, 1 - inside.sum(0)])
        """One row a label, one column an age: 1 where the age belongs there."""

    def covers(self, ranges: Sequence[AgeRange]) -> Floats:
        """One row a range, one column an age. A range that lies past its own open end is one year long."""
        rows = np.zeros((len(ranges), len(self.ages)))
        for row, (low, high) in zip(rows, ranges, strict=True):
            start = min(self.first, self.last if high is None else high) if low is None else low
            row[:] = self._years(start, max(self.last, start) if high is None else high)
        return rows

    def _years(self, low: int, high: int | None) -> Floats:
        return ((self.ages >= low) & (self.ages <= (np.inf if high is None else high))).astype(np.float64)
