"""How the readers of numbers and times say which cell they cannot read."""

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
