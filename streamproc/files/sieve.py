"""Rows of a report that are not data: totals with or without a label, repeated headers and notes.

An ad may be called Total, and may have no name. So a row is judged in two steps. `sift` goes by its
text, and drops a labelled row only if no ad could be meant. `hold` keeps back the other rows that look
like totals, and `release` judges them by their numbers once the whole table is summed.
"""

from collections.abc import Collection, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from streamproc.files.formats import LINE
from streamproc.files.header import fold
from streamproc.files.notes import LeftOut
from streamproc.files.text import has_blanks, unguard

Floats = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]

_WORDS = (
    "(?:grand |overall |sub-?)?(?:totals?|totais|totale|totales|totaal|totalt|totaux)"
    "(?: geral| general| général)?"
    "|gesamt(?:summe|ergebnis)?|insgesamt|summe|итого|всего|合計|总计"
)
LABEL = rf"(?i)^(?:{_WORDS}|sum)(?: ?:.*| ?\(.*\)| [-\u2013\u2014] .*| (?:of|for) .*)?$"
_REPORT_LABEL = rf"(?i)^(?:{_WORDS}) ?: ."
_MAY_BE_LABEL = rf"(?i)^\s*(?:{_WORDS}|sum)"
_TOTALS, _DOUBTFUL = "total row{s}", "<label>"
_EDGE = 3
_BEYOND_CHANCE = 20


class AmbiguousTotalError(Exception):
    def __init__(self, line: int, label: str) -> None:
        super().__init__(
            f"{label[:60]!r} may be a name, or a total that the other rows do not add up to: "
            "rename it, or delete the row"
        )
        self.line = line


class Sieve:
    """Takes such rows out of a table's parts, and counts them.

    `keys` are the columns that say what a row is about, and `numbers` those that a total sums.
    `first` is the file's first column, where reports put their labels. `names` are their headers.
    Of the keys, `coded` ones hold no names, such as ages and times. `needed` ones are never blank in data.
    """

    def __init__(
        self,
        first: str,
        keys: Sequence[str],
        numbers: Sequence[str],
        names: dict[str, str],
        *,
        coded: Collection[str],
        needed: Collection[str],
    ) -> None:
        self.first, self.keys, self.numbers, self.names = first, keys, numbers, names
        self.coded, self.needed = coded, needed
        self.labels = list(dict.fromkeys([*keys, *([] if first in numbers else [first])]))
        self.left_out = LeftOut()
        self._sums, self._largest = np.zeros((2, len(numbers)))
        self._rows = self._unnamed = self._last_line = 0
        self._first_line = 2**62
        self._held: list[pl.DataFrame] = []
        self._sums_above: list[Floats] = []
        """For each held row, with the number of rows last."""

    def sift(self, part: pl.DataFrame) -> pl.DataFrame:
        """Drops what can be told from its text alone, and marks the labels that cannot."""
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
        # A labelled row with every other key filled in is an ad's.
        suspect = pl.any_horizontal(False, *label.values()) & (
            pl.any_horizontal(False, *(blank[key] for key in self.keys))
            | pl.all_horizontal(True, *(label[key] for key in self.keys))
        )
        impossible = [*(label[key] for key in self.coded), *(blank[key] for key in self.needed)]
        in_key = pl.any_horizontal(False, *(label[key] for key in self.keys))
        if self.needed and not self.numbers:
            # In a log, so is one with a label for a key and a time of its own, whatever else is blank.
            suspect &= pl.any_horizontal(impossible) | ~in_key
        elif unnamed := [blank[key] for key in self.keys if key not in self.coded]:
            impossible.append(~in_key & pl.all_horizontal(unnamed))
        if not self.needed:
            impossible.append(pl.all_horizontal(True, *(blank[name] for name in self.numbers)))
        total = suspect & pl.any_horizontal(impossible)
        if self.first in label and not fold(self.names[self.first]).endswith("id"):
            total |= pl.col(self.first).str.contains(_REPORT_LABEL).fill_null(False)
        others = [is_blank for name, is_blank in blank.items() if name != self.first]
        tests = {"repeated header{s}": pl.all_horizontal(header), _TOTALS: total}
        if self.first in label and others:
            tests["row{s} with only a first cell"] = pl.all_horizontal(others)
        empty = pl.all_horizontal(blank.values())
        # Among counts an empty row is padding, but in a log each row counts for one.
        if self.needed and not self.numbers:
            tests, empty = {"blank row{s}": empty, **tests}, pl.lit(False)
        spellings = (pl.when(suspect & is_label).then(name) for name, is_label in label.items())
        found = part.select(
            *(test.alias(kind) for kind, test in tests.items()),
            pl.coalesce(*spellings, pl.lit(None, pl.String)).alias(_DOUBTFUL),
            empty=empty,
        )
        part = written.with_columns(*found).filter(~pl.col("empty"))
        for kind in tests:
            part = self.left_out.drop(part, part[kind], kind)
        return part.select(*written.columns, _DOUBTFUL)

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
        """Keeps back the marked rows, and those at either end that name nothing. Numbers have been read."""
        if not self.numbers:
            return part
        if self.labels and _DOUBTFUL in part.columns:
            unnamed = pl.all_horizontal(pl.lit(unguard(part[name]).is_null()) for name in self.labels)
            row = pl.int_range(pl.len())
            at_edge = (row + self._rows < _EDGE) | (row >= pl.len() - _EDGE)
            held = part.select((unnamed & at_edge) | pl.col(_DOUBTFUL).is_not_null()).to_series()
            self._unnamed += part.select(unnamed.sum()).item()
            if held.any():
                values = np.column_stack([self._values(part), np.ones(len(part))])
                above = np.cumsum(values * ~held.to_numpy()[:, None], axis=0)
                self._sums_above.append(np.append(self._sums, self._rows) + above[held.to_numpy()])
                self._held.append(part.filter(held))
                part = part.filter(~held)
        if len(part):
            self._rows += len(part)
            self._first_line, self._last_line = min(self._first_line, part[LINE][0]), part[LINE][-1]
            self._sums += np.array([part[name].sum() for name in self.numbers], float)
            largest = np.array([part[name].max() or 0 for name in self.numbers], float)
            self._largest = np.maximum(self._largest, largest)
        return part

    def release(self) -> pl.DataFrame | None:
        """The rows kept back that are data after all."""
        if not self._held:
            return None
        held = pl.concat(self._held)
        values, labelled = self._values(held), held[_DOUBTFUL].is_not_null().to_numpy()
        rest = self._sums + values.sum(axis=0) - values
        total = self._adds_up(values, rest, self._rows) | self._adds_up(values, self._sums, self._rows)
        if self._unnamed == 1 and len(self.labels) > 1:
            total |= ~labelled & (values * self._rows >= 2 * rest).all(axis=1)
        if labelled.any():
            total[labelled] = self._judge_labelled(held.filter(labelled), labelled, total[labelled])
        return self.left_out.drop(held, pl.Series(total), _TOTALS)

    def _judge_labelled(self, rows: pl.DataFrame, places: Mask, known: Mask) -> Mask:
        """Which are totals. A subtotal sums the rows between itself and the label before or after it."""
        values, above = self._values(rows), np.concatenate(self._sums_above)[places]
        groups = np.diff(above, axis=0, prepend=0, append=[[*self._sums, self._rows]])
        total = known
        for group in (groups[:-1], groups[1:]):
            total = total | self._adds_up(values, group[:, :-1], group[:, -1:])
        inside = rows[LINE].is_between(self._first_line, self._last_line).to_numpy()
        # A report may list only its top rows, or round them.
        total |= ~inside & (values >= 0.99 * self._sums).all(axis=1) & (self._rows > 2)
        # Reach does not add up, yet its total is no less than any row's, and subtotals do not come alone.
        is_small = (values <= self._largest).all(axis=1) | (self._rows == 0)
        is_name = is_small & (np.count_nonzero(~total) == 1)
        if len(unsettled := rows.filter(~total & ~is_name)):
            raise AmbiguousTotalError(unsettled[LINE][0], unsettled[_DOUBTFUL][0])
        return total

    def _adds_up(self, values: Floats, sums: Floats, rows: Floats | int) -> Mask:
        """Reach and averages do not add up, so one column that does is enough for several rows."""
        equal = np.isclose(values, sums, rtol=1e-6, atol=0)
        telling = equal & (np.abs(values) >= _BEYOND_CHANCE) & (rows > 2)
        return np.asarray(equal.all(axis=1) | telling.any(axis=1))

    def _values(self, part: pl.DataFrame) -> Floats:
        return part.select(self.numbers).fill_null(0).to_numpy()
