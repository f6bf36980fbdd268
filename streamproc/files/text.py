"""Text cells, and the guard that keeps a spreadsheet from running one as a formula.

The guard is a leading apostrophe. It also protects what the reader would otherwise tidy away, and
text that looks guarded already, so that `unguard(guard(text))` is `text`.
"""

import re

import polars as pl

BLANKS = ["", "-", "--", "\N{EN DASH}", "\N{EM DASH}"]
_RISKY = r"(?:[=+\-@\s\uff1d\uff0b\uff0d\uff20\u2013\u2014]|(?s:.*)\s$)"


def guard(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(f"^'*{_RISKY}")
    return ("'" + cells).zip_with(risky, cells).alias(cells.name) if risky.any() else cells


def has_blanks(cells: pl.Series) -> bool:
    """Quick, since it looks only at short cells: it overlooks a dash with much padding."""
    short = cells.filter(cells.str.len_bytes() <= 4)
    return cells.has_nulls() or bool(short.str.strip_chars().is_in(BLANKS).any())


def unguard(cells: pl.Series) -> pl.Series:
    """The text that was meant: with no padding or guard, and null where it is blank."""
    cell = pl.first()
    bare = cell.str.strip_chars()
    touched = cell.str.starts_with("'").any() | (bare.str.len_bytes() != cell.str.len_bytes()).any()
    if not has_blanks(cells) and not cells.to_frame().select(touched).item():
        return cells
    guarded = cell.str.contains(f"^'+{_RISKY}")
    meant = pl.when(guarded).then(cell.str.slice(1)).when(~bare.is_in(BLANKS)).then(bare)
    return cells.to_frame().select(meant).to_series().alias(cells.name)


def plain_value(text: str | None) -> str | int | None:
    """A truth value or whole number as such, so that a filter for 1 finds pandas' 1.0. 007 stays text."""
    if text and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text and re.fullmatch(r"-?(0|[1-9][0-9]{0,14})([.,]0{1,2})?|-?[0-9](\.[0-9]+)?[eE]\+0?[0-9]", text):
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else text
    return text


def is_true(cells: pl.Series) -> pl.Series:
    """For a column of truth values, such as `held`, however the format keeps them. Blank is false."""
    truths = cells if cells.dtype == pl.Boolean else cells.cast(pl.String).str.contains("(?i)true|1")
    return truths.fill_null(False)
