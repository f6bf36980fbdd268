"""Spreadsheets. A sheet has at most a million rows, so it is read whole."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from streamproc.errors import InputError
from streamproc.files.formats import LINE, SAMPLE_ROWS
from streamproc.files.header import find_header, tidy
from streamproc.files.notes import on_titles


def _text(cell: object) -> str:
    """A workbook keeps every number as a float, so the id 7 arrives as 7.0."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell)


class Workbook:
    unit = "row"
    by_hand = True

    def __init__(self, path: Path, sheet: str | None, expected: Collection[str]) -> None:
        try:
            with CalamineWorkbook.from_path(path) as book:
                if sheet is not None and sheet not in book.sheet_names:
                    raise InputError(f"{path} has no sheet {sheet!r}; it has {', '.join(book.sheet_names)}")
                sheets = {
                    name: book.get_sheet_by_name(name, load_merged_cells=False)
                    for name in ([sheet] if sheet else book.sheet_names)
                }
        except (CalamineError, OSError) as error:
            raise InputError(f"cannot read {path} as a workbook: {error}") from None
        headers = {}
        for name, cells in sheets.items():
            head = cells.to_python(skip_empty_area=False, nrows=SAMPLE_ROWS)
            if header := find_header([list(map(_text, row)) for row in head], expected):
                headers[name] = header
        if not headers:
            raise InputError(f"{path} is empty: expected a row of column names")
        most = max(header.expected_names for header in headers.values())
        fitting = [name for name, header in headers.items() if header.expected_names == most]
        if len(fitting) > 1:
            raise InputError(f"{path} has the sheets {', '.join(fitting)}: choose one with --sheet")
        rows = sheets[fitting[0]].to_python(skip_empty_area=False)
        self._skip = headers[fitting[0]].row + 1
        self._rows = rows[self._skip :]
        self.columns = [tidy(_text(cell)) for cell in rows[self._skip - 1]]
        self.sample: Sequence[Sequence[str]] = [
            [cell for cell in row if isinstance(cell, str)] for row in self._rows[:SAMPLE_ROWS]
        ]
        self.notes = [f"read only the sheet {fitting[0]!r}"] if len(headers) > 1 else []
        self.notes += on_titles(rows[: self._skip - 1])
        self.done = 0.0

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        columns = [pl.Series(LINE, range(self._skip + 1, self._skip + 1 + len(self._rows)), pl.Int64)]
        for i in wanted:
            cells = [row[i] for row in self._rows]
            # With an exponent, a true 1.503 cannot be taken for text with a thousands mark.
            texts = [
                f"{cell:.17e}" if i in numeric and isinstance(cell, float) and cell % 1 else _text(cell)
                for cell in cells
            ]
            columns.append(pl.Series(str(i), texts, pl.String))
        self.done = 1.0
        yield pl.DataFrame(columns)
