"""Numbers as people write them.

`1.503` and `2,339` read two ways. The decimal mark comes from, in this order: `--decimal`; the
column's other cells; the file's other columns; and, in a column of counts, from their being whole.
"""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from streamproc.files.cells import read_once_each, refuse
from streamproc.files.text import BLANKS

# An outer join leaves NULL where there was nothing to count. NaN and N/A are unknown, which is not 0.
MISSING = [*BLANKS, "null", "none", "\\n"]
_OTHER = {".": ",", ",": "."}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|BRL)"
_EXPONENT = r"^[+-]?[0-9]+(?:[.,][0-9]+)?[eE][+-]?[0-9]+$"


def _grammar(decimal: str) -> str:
    group = rf"[{_OTHER[decimal]} '\u00a0\u202f\u2009\u2019]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    return rf"^[+-]?(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)$"


GRAMMARS = {mark: _grammar(mark) for mark in _OTHER}


def decimal_shown(rows: Iterable[Sequence[str]]) -> str | None:
    """The mark that cells such as `2,44%` show, if they all agree."""
    point, comma = (re.compile(grammar).match for grammar in GRAMMARS.values())
    cells = {cell.strip(" %$€£\u00a0") for row in rows for cell in row}
    shown = {"." if point(cell) else "," for cell in cells if bool(point(cell)) != bool(comma(cell))}
    return shown.pop() if len(shown) == 1 else None


class NumberReader:
    """Reads one column, part after part, and holds every part to the same decimal mark.

    `sample` is the file's first rows, and `numeric` the places in them of all columns of numbers.
    """

    def __init__(
        self, *, counts: bool, decimal: str | None, sample: Sequence[Sequence[str]], numeric: Sequence[int]
    ) -> None:
        self.counts = counts
        self.decimal = decimal
        self._sample, self._numeric = sample, numeric
        self.blanks = 0

    def read(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_integer() or cells.dtype in (pl.Boolean, pl.Null):
            values = cells.cast(pl.Float64)
        elif cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).fill_nan(None)
        elif cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            values = self._parse(cells.cast(pl.String))
        else:
            refuse(cells.is_not_null(), cells, "is not a number")
            values = pl.Series(cells.name, [None] * len(cells), pl.Float64)
        if not cells.dtype.is_integer():
            refuse(values.is_infinite(), cells, "is not a finite number")
        if self.counts:
            refuse(values < 0, cells, "is negative, which a count cannot be")
        self.blanks += values.null_count()
        return values

    def _parse(self, cells: pl.Series) -> pl.Series:
        whole = cells.cast(pl.Int64, strict=False)
        if whole.null_count() == cells.null_count():
            return whole.cast(pl.Float64)
        if self.decimal == ".":
            plain = cells.cast(pl.Float64, strict=False)
            if plain.null_count() == cells.null_count():
                refuse(plain.is_nan(), cells, "is not a number")
                return plain
        rows = (whole.is_null() & cells.is_not_null()).arg_true()
        # A column's first cells nearly always show its mark, which spares the rest the slow way.
        if self.decimal is None and len(rows) > 1_000:
            self.decimal = decimal_shown([cells.gather(rows[:1_000]).to_list()])
            if self.decimal == ".":
                return self._parse(cells)
        return read_once_each(cells, self._by_grammar)

    def _by_grammar(self, cells: pl.Series) -> pl.Series:
        text = cells.str.replace_all(rf"^\s*'?(?:{_CURRENCY})?\s*|\s*(?:{_CURRENCY})?\s*$", "")
        text = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
        text = text.set(text.str.to_lowercase().is_in(MISSING), None)
        exponent = text.str.contains(_EXPONENT)
        fits = {mark: text.str.contains(grammar) | exponent for mark, grammar in GRAMMARS.items()}
        refuse(~(fits["."] | fits[","]), cells, "is not a number")
        marked = text.str.contains("[.,]") & ~exponent
        if self.decimal is None and marked.any():
            self.decimal = self._choose(text, marked, fits)
        decimal = self.decimal or "."
        refuse(
            ~fits[decimal],
            cells,
            f"does not fit the decimal mark {decimal!r}: correct it, or give --decimal '{_OTHER[decimal]}'",
        )
        digits = text.zip_with(exponent.fill_null(False), text.str.replace_all(rf"[^0-9+\-{decimal}]", ""))
        return digits.str.replace(",", ".", literal=True).cast(pl.Float64)

    def _choose(self, text: pl.Series, marked: pl.Series, fits: dict[str, pl.Series]) -> str:
        if len(telling := (fits["."] != fits[","]).arg_true()):
            return "." if fits["."][telling[0]] else ","
        if elsewhere := decimal_shown(self._sample):
            return elsewhere
        others = (row[place].strip() for row in self._sample for place in self._numeric if place < len(row))
        ungrouped = any(len(cell) > 3 and cell.isdigit() for cell in others)
        doubtful = text.filter(marked)
        marks = doubtful.str.extract("([.,])").unique()
        # 12.000 may be a whole count with three decimals, unless others are written with none.
        padded = doubtful.str.ends_with("000").all() and marked.all()
        if not self.counts or padded or len(marks) > 1 or (ungrouped and marks[0] == "."):
            refuse(marked, text, "reads two ways: name the decimal mark with --decimal '.' or --decimal ','")
        return _OTHER[marks[0]]
