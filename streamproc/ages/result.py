"""What `standardize` returns: the table by band, each ad's own split, and what the data could tell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from streamproc.ages import remarks
from streamproc.ages.grid import UNKNOWN, Floats, Ints
from streamproc.ages.group import Estimate, Group, Plan
from streamproc.ages.ranges import AgeRange
from streamproc.errors import SettingsError

_PART_ADS = 200_000


@dataclass(frozen=True)
class Standardized:
    plan: Plan
    groups: list[Group]
    ads: pl.DataFrame
    codes: Ints
    by: list[str]
    ranges: list[AgeRange]

    @property
    def features(self) -> list[str]:
        return list(self.groups[0].features)

    @property
    def labels(self) -> list[str]:
        return [*self.plan.grid.labels, UNKNOWN]

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row for each group and band: each feature and rate, with `_lower` and `_upper` at 90%.

        The rows `outside` and `unknown` are there if some ad has such ages.
        """
        columns: defaultdict[str, list[Floats]] = defaultdict(list)
        rows = [self.rows(group) for group in self.groups]
        for group, shown in zip(self.groups, rows, strict=True):
            named: list[tuple[str, Floats]] = []
            for name, feature in group.features.items():
                named += _with_bounds(name, feature.by_band)
            for name, feature in group.features.items():
                named += _with_bounds(f"{name}_rate", feature.rate_by_band)
            _distinct([*self.by, "band", *(name for name, _ in named)])
            for name, column in named:
                columns[name].append(column[shown])
        groups = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return pl.DataFrame(
            [
                *(column.gather(groups) for column in self._keys),
                pl.Series("band", self.labels).gather(np.concatenate(rows)),
                *(
                    pl.Series(name, np.concatenate(parts), nan_to_null=True)
                    for name, parts in columns.items()
                ),
            ]
        )

    @property
    def notes(self) -> list[str]:
        """Sentences on what was assumed, and on how much the data can tell."""
        own = [
            f"{self.title(group)}: {note}" if self.by else note
            for group in self.groups
            for note in remarks.on_group(self.plan, group)
        ]
        return [*remarks.on_ages(self.plan, self.ranges), *own]

    def rows(self, group: Group) -> Ints:
        """Which of `labels` the group has a row for."""
        outside = (self.plan.covers[group.ranges] @ self.plan.grid.bands[-1]).any()
        return np.flatnonzero([True] * (len(self.labels) - 2) + [outside, group.unknown_ads > 0])

    def title(self, group: Group) -> str:
        keys = ("(blank)" if key is None else key for key in group.key)
        return ", ".join(f"{name} = {key}" for name, key in zip(self.by, keys, strict=True))

    def per_ad(self, keep: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """A row for each ad and band that its range touches, in parts, in the order of the ads.

        `keep` names the columns that identify an ad: by default, all that are not features.
        """
        if keep is None:
            keep = [name for name in self.ads.columns if name not in self.features]
        _distinct([*keep, "band", *self.features])
        shares = pl.concat(map(self._shares, range(len(self.groups)), self.groups))
        keys = pl.DataFrame(self._keys).with_row_index("<group>")
        amounts = [
            pl.col(name).cast(pl.Float64).fill_nan(0).fill_null(0) * pl.col(f"<share> {name}")
            for name in self.features
        ]
        for start in range(0, len(self.ads), _PART_ADS):
            part = self.ads.slice(start, _PART_ADS)
            part = part.with_columns(pl.Series("<code>", self.codes[start : start + _PART_ADS]))
            if self.by:
                part = part.join(keys, on=self.by, nulls_equal=True, maintain_order="left")
            on = ["<group>", "<code>"] if self.by else ["<code>"]
            yield (
                part.join(shares, on=on, maintain_order="left_right")
                .select(*keep, "<band>", *amounts)
                .rename({"<band>": "band"})
            )

    @cached_property
    def _keys(self) -> list[pl.Series]:
        return [
            pl.Series(name, [group.key[k] for group in self.groups], self.ads.schema[name])
            for k, name in enumerate(self.by)
        ]

    def _shares(self, number: int, group: Group) -> pl.DataFrame:
        row, band = np.nonzero(group.features[self.features[0]].shares)
        return pl.DataFrame(
            {
                "<group>": np.full(len(row) + 1, number, np.uint32),
                "<code>": np.r_[group.ranges[row], len(self.plan.covers)],
                "<band>": pl.Series(self.labels).gather(np.r_[band, -1]),
                **{f"<share> {name}": np.r_[f.shares[row, band], 1] for name, f in group.features.items()},
            }
        )


def _with_bounds(name: str, estimate: Estimate | None) -> Iterable[tuple[str, Floats]]:
    return zip((name, f"{name}_lower", f"{name}_upper"), estimate, strict=True) if estimate else ()


def _distinct(columns: list[str]) -> None:
    name, times = Counter(columns).most_common(1)[0]
    if times > 1:
        raise SettingsError(f"the output would have two columns called {name!r}; rename that of the input")
