"""What the readers of numbers and times share: they work on columns, and name the cell that they refuse."""

from collections.abc import Callable

import polars as pl


class CellError(Exception):
    """`Table` turns this into an error with the file, line and column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def refuse(bad: pl.Series, cells: pl.Series, problem: str) -> None:
    if bad.any():
        row = bad.arg_true()[0]
        raise CellError(row, f"{str(cells[row])[:60]!r} {problem}")


def read_once_each(cells: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`read(cells)`, for a slow `read` and cells that repeat."""
    if len(cells) < 100 or 2 * cells.approx_n_unique() > len(cells):  # type: ignore[operator]
        return read(cells)
    distinct = cells.unique(maintain_order=True)
    try:
        values = read(distinct)
    except CellError as error:
        raise CellError(cells.index_of(distinct[error.row]) or 0, str(error)) from None
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)
