"""Rows of a report that are not data: totals with or without a label, repeated headers and notes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from streamproc.files.header import fold
from streamproc.files.notes import LeftOut
from streamproc.files.text import has_blanks, unguard

_WORDS = (
    "(?:grand |overall |sub-?)?(?:totals?|totais|totale|totales|totaal|totalt|totaux)"
    "(?: geral| general| général)?"
    "|gesamt(?:summe|ergebnis)?|insgesamt|summe|итого|всего|合計|总计"
)
LABEL = rf"(?i)^(?:{_WORDS}|sum)(?: ?:.*| ?\(.*\)| [-\u2013\u2014] .*| (?:of|for) .*)?$"
_REPORT_LABEL = rf"(?i)^(?:{_WORDS}) ?: ."
_MAY_BE_LABEL = rf"(?i)^\s*(?:{_WORDS}|sum)"
_EDGE = 3


class Sieve:
    """Takes such rows out of a table's parts, and counts them.

    `keys` are the columns that say what a row is about, and `numbers` those that a total sums.
    `first` is the file's first column, where reports put their labels. `names` are their headers.
    """

    def __init__(
        self, first: str, keys: Sequence[str], numbers: Sequence[str], names: dict[str, str]
    ) -> None:
        self.first, self.keys, self.numbers, self.names = first, keys, numbers, names
        self.labels = list(dict.fromkeys([*keys, *([] if first in numbers else [first])]))
        self.left_out = LeftOut()
        self._sums = np.zeros(len(numbers))
        self._rows = 0
        self._unnamed = 0
        self._held: list[pl.DataFrame] = []

    def sift(self, part: pl.DataFrame) -> pl.DataFrame:
        """Drops what can be told from its text alone."""
        if self._is_plain(part):
            return part
        written, part = part, part.with_columns(unguard(part[name]) for name in self.labels)
        blank = {name: pl.col(name).is_null() for name in self.labels}
        blank |= {name: pl.col(name).str.strip_chars().fill_null("") == "" for name in self.numbers}
        label = {name: pl.col(name).str.contains(LABEL).fill_null(False) for name in self.labels}
        header = [
            pl.col(name).str.strip_chars("\ufeff ").eq_missing(self.names[name])
            for name in (*self.numbers, *self.keys)
        ]
        # An ad may be called Total. Its rows have every other key filled in, and a total's do not.
        total = pl.any_horizontal(False, *label.values()) & (
            pl.any_horizontal(False, *(blank[key] for key in self.keys))
            | pl.all_horizontal(True, *(label[key] for key in self.keys))
        )
        if self.first in label and not fold(self.names[self.first]).endswith("id"):
            total |= pl.col(self.first).str.contains(_REPORT_LABEL).fill_null(False)
        others = [is_blank for name, is_blank in blank.items() if name != self.first]
        tests = {"repeated header{s}": pl.all_horizontal(header), "total row{s}": total}
        if self.first in label and others:
            tests["row{s} with only a first cell"] = pl.all_horizontal(others)
        found = part.select(
            *(test.alias(kind) for kind, test in tests.items()), empty=pl.all_horizontal(blank.values())
        )
        part = written.with_columns(*found).filter(~pl.col("empty"))
        for kind in tests:
            part = self.left_out.drop(part, part[kind], kind)
        return part.select(written.columns)

    def _is_plain(self, part: pl.DataFrame) -> bool:
        """A cheap test that nearly every part of a large file passes, and none that `sift` would change."""
        if not self.keys or any(has_blanks(part[name]) for name in self.labels):
            return False
        last = self.keys[-1]
        tests = [pl.col(last).str.contains(self.names[last], literal=True).any()]
        for name in {self.first if self.first in self.keys else last, self.first} & set(self.labels):
            tests.append(pl.col(name).str.contains(_MAY_BE_LABEL).any())
        return not part.select(pl.any_horizontal(tests)).item()

    def hold(self, part: pl.DataFrame) -> pl.DataFrame:
        """Keeps back rows at either end that name nothing, until the sums show whether they are totals."""
        if self.labels and self.numbers and all(has_blanks(part[name]) for name in self.labels):
            unnamed = pl.all_horizontal(pl.lit(unguard(part[name]).is_null()) for name in self.labels)
            row = pl.int_range(pl.len())
            doubtful = unnamed & ((row + self._rows < _EDGE) | (row >= pl.len() - _EDGE))
            self._unnamed += part.select(unnamed.sum()).item()
            self._held.append(part.filter(doubtful))
            part = part.filter(~doubtful)
        self._rows += len(part)
        self._sums += np.array([part[name].sum() for name in self.numbers], float)
        return part

    def release(self) -> pl.DataFrame | None:
        """The rows kept back that are data after all."""
        if not self._held:
            return None
        held = pl.concat(self._held)
        values = held.select(self.numbers).fill_null(0).to_numpy()
        rest = self._sums + values.sum(axis=0) - values
        # Reach and averages do not add up, so one column that does is enough in a table of some size.
        adds_up = np.isclose(values, rest, rtol=1e-6, atol=0) | np.isclose(
            values, self._sums, rtol=1e-6, atol=0
        )
        total = (adds_up & (values != 0)).any(axis=1) if self._rows > 2 else adds_up.all(axis=1)
        total |= self._unnamed == 1 and len(self.labels) > 1 and (values * self._rows >= 2 * rest).all(axis=1)
        return self.left_out.drop(held, pl.Series(np.asarray(total)), "total row{s}")
