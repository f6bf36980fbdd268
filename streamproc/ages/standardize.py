"""Any feature of ads that target overlapping age ranges, by standard band."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
import polars as pl

from streamproc.ages import names
from streamproc.ages.audience import Audience, parse_audience
from streamproc.ages.grid import Floats, Grid, Ints, parse_bands
from streamproc.ages.group import Group, Method, Plan
from streamproc.ages.ranges import AgeRange, parse_range
from streamproc.ages.result import Standardized
from streamproc.ages.shapes import SizeRule
from streamproc.errors import InputError, SettingsError

STANDARD_BANDS = "13-17,18-24,25-34,35-44,45-54,55-64,65+"
_LARGEST = 1e18


def standardize(
    ads: pl.DataFrame | Mapping[str, Any],
    features: Sequence[str],
    *,
    range_column: str = "age",
    bands: str | Sequence[str] = STANDARD_BANDS,
    exposure: str | None = "auto",
    by: Sequence[str] = (),
    audience: Mapping[str, float] | Mapping[int, float] | None = None,
    max_age: int | None = None,
    method: Method = "smooth",
    sizes: SizeRule = "auto",
    curves: bool = False,
    progress: Callable[[int, int], object] = lambda done, groups: None,
) -> Standardized:
    """Splits each ad's `features` among the `bands` that its age range touches, and sums them.

    Args:
        ads: One row an ad, as a DataFrame or as columns by name. A missing number counts as 0.
        features: The numeric columns to split.
        range_column: The column of ranges, such as `22-26`, `18+` or None for an unknown age.
        bands: Ranges that do not overlap.
        exposure: The column that the other features are rates of, or None to fit each alone. `auto` is
            the impressions column, if there is one. It is split too.
        by: Columns whose groups are fitted apart.
        audience: The known size of each age or range, in any unit.
        max_age: Where an open range ends if the last band is open too.
        method: `smooth`, or `ml` for plain Poisson maximum likelihood.
        sizes: Whether ads' sizes follow their `reach` or their `budget`; `auto` asks the data.
        curves: Fit the curves over age even where every ad lies inside one band.
        progress: Told how many groups are done, and how many there are.

    Here the ads on 18-34 hold as much as one on 18-24 and one on 25-34 together, so sizes follow reach,
    and they are split about 3 to 1:

    >>> ads = {
    ...     "age": ["18-24", "25-34", "18-34"] * 50,
    ...     "impressions": [3000, 1000, 4000] * 50,
    ...     "clicks": [30, 40, 70] * 50,
    ... }
    >>> result = standardize(ads, ["impressions", "clicks"], bands="18-24,25-34")
    >>> for band, impressions, rate in result.table.select("band", "impressions", "clicks_rate").rows():
    ...     print(f"{band}: {impressions / 1000:.0f} thousand impressions, {rate:.1%} clicked")
    18-24: 300 thousand impressions, 1.0% clicked
    25-34: 100 thousand impressions, 4.0% clicked
    >>> result.table["clicks"].sum()
    7000.0
    """
    for name, choice, choices in (("method", method, Method), ("sizes", sizes, SizeRule)):
        if choice not in get_args(choices):
            raise SettingsError(f"{name} must be one of {', '.join(get_args(choices))}, not {choice!r}")
    table = ads if isinstance(ads, pl.DataFrame) else pl.DataFrame(ads, strict=False)
    if exposure == "auto":
        exposure = names.first_of(names.IMPRESSIONS, [*table.columns, *_listed(features)])
    features, by = _listed(features), _listed(by)
    if exposure is not None and exposure not in features:
        features.insert(0, exposure)
    if not features:
        raise SettingsError("there is nothing to split: name at least one feature")
    if missing := [name for name in (range_column, *features, *by) if name not in table.columns]:
        raise InputError(f"there is no column {missing[0]!r}; the columns are {', '.join(table.columns)}")
    if table.is_empty():
        raise InputError("there are no ads to split")

    spellings, ranges = _ranges(table[range_column])
    known = list(dict.fromkeys(filter(None, ranges)))
    people = {} if audience is None else parse_audience(audience)
    grid = Grid(parse_bands(bands), [*known, *people], max_age)
    covers, rows = np.unique(grid.covers(known), axis=0, return_inverse=True)
    row_of = dict(zip(known, rows, strict=True))
    codes = np.array([row_of[span] if span else len(covers) for span in ranges], np.intp)[spellings]
    del spellings
    values = {name: _numbers(table[name], signed=name != exposure) for name in features}
    plan = Plan(grid, covers, exposure, Audience(people, grid) if people else None, method, sizes, curves)
    groups = _fit_groups(plan, table.select(by), codes, values, progress)
    return Standardized(plan, groups, table, codes, by, known)


def _listed(columns: Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))


def _ranges(column: pl.Series) -> tuple[Ints, list[AgeRange | None]]:
    """Each row's spelling as a number, and what each spelling means."""
    if column.dtype != pl.Categorical:
        column = column.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    distinct = column.drop_nulls().unique(maintain_order=True)
    numbers = distinct.to_physical().to_numpy()
    ranges: list[AgeRange | None] = [None] * (int(numbers.max(initial=0)) + 2)
    for number, text in zip(numbers, distinct, strict=True):
        try:
            ranges[number] = parse_range(text)
        except ValueError as error:
            row = (column.to_physical() == number).arg_max()
            raise InputError(f"row {row}: cannot read the age range {text!r}: {error}") from None
    return column.to_physical().fill_null(len(ranges) - 1).to_numpy(), ranges


def _numbers(column: pl.Series, signed: bool) -> Floats:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"the feature {column.name!r} holds {column.dtype}, not numbers")
    values = column.cast(pl.Float64).fill_nan(None).fill_null(0).to_numpy()
    least = -_LARGEST if signed else 0
    if values.min() < least or values.max() > _LARGEST:
        row = np.argmax((values < least) | (values > _LARGEST))
        raise InputError(f"row {row}: {column.name!r} is {values[row]:g}, not from {least:g} to {_LARGEST:g}")
    return values


def _fit_groups(
    plan: Plan,
    keys: pl.DataFrame,
    codes: Ints,
    values: dict[str, Floats],
    progress: Callable[[int, int], object],
) -> list[Group]:
    if not keys.width:
        return [plan.fit((), codes, values)]
    members = keys.with_row_index("<row>").group_by(keys.columns).agg("<row>")
    members = members.sort(pl.col(keys.columns).cast(pl.String), nulls_last=True)
    groups = []
    for key, listed in zip(members.select(keys.columns).iter_rows(), members["<row>"], strict=True):
        rows = listed.to_numpy()
        groups.append(plan.fit(key, codes[rows], {name: column[rows] for name, column in values.items()}))
        progress(len(groups), len(members))
    return groups
