"""Text cells, and the guard that keeps a spreadsheet from running one as a formula.

The guard is a leading apostrophe. It also protects what the reader would otherwise tidy away, and
text that looks guarded already, so that `unguard(guard(text))` is `text`.
"""

import polars as pl

BLANKS = ["", "-", "--", "\N{EN DASH}", "\N{EM DASH}"]
_RISKY = r"(?:[=+\-@\s\uff1d\uff0b\uff0d\uff20\u2013\u2014]|(?s:.*)\s$)"
_MAY_CHANGE = r"^(?:['\s\-\u2013\u2014]|$)"


def guard(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(f"^'*{_RISKY}")
    return ("'" + cells).zip_with(risky, cells).alias(cells.name) if risky.any() else cells


def unguard(cells: pl.Series) -> pl.Series:
    """The text that was meant: with no padding or guard, and null where it is blank."""
    cell = pl.first()
    bare = cell.str.strip_chars()
    if not cells.to_frame().select((cell.str.contains(_MAY_CHANGE) | (bare != cell)).any()).item():
        return cells
    meant = (
        pl.when(cell.str.contains(f"^'+{_RISKY}"))
        .then(cell.str.slice(1))
        .when(~bare.is_in(BLANKS))
        .then(bare)
    )
    return cells.to_frame().select(meant).to_series().alias(cells.name)
