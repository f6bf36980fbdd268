"""CSV and its kin, in blocks. A regular block goes to polars, and any other to the `csv` module.

polars pads a short row, overlooks a long one when it reads only some columns, and loses its way at
a stray quote. So it gets only blocks in which every record is known to have the header's width.
"""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamproc.errors import InputError
from streamproc.files import formats
from streamproc.files.formats import LINE, SAMPLE_ROWS, detect_encoding, open_text
from streamproc.files.header import find_header, tidy
from streamproc.files.notes import on_titles

DELIMITERS = ",;\t|"
QUOTE, NEWLINE, RETURN = b'"\n\r'
csv.field_size_limit(max(csv.field_size_limit(), 16 << 20))


class Delimited:
    unit = "line"
    by_hand = True

    def __init__(self, path: Path, encoding: str | None, expected: Collection[str]) -> None:
        self.path = path
        self.encoding = encoding or detect_encoding(path)
        self.done = 0.0
        with open_text(path, self.encoding) as (stream, _):
            head = [line.removeprefix("\ufeff") for line in islice(stream, SAMPLE_ROWS)]
        # Title rows mislead a sniffer, so the delimiter is the one under which a header appears.
        trials, text = [], "".join(head)
        for delimiter in [mark for mark in DELIMITERS if mark in text] or DELIMITERS[:1]:
            reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
            rows, ends = [], [0]
            with suppress(csv.Error):
                for row in reader:
                    rows.append(row)
                    ends.append(reader.line_num)
            if header := find_header(rows, expected):
                trials.append((header, delimiter, rows, ends))
        if not trials:
            raise InputError(f"{path} is empty: expected a row of column names")
        header, self.delimiter, rows, ends = max(trials, key=lambda trial: trial[0][:3])
        self.columns = list(map(tidy, rows[header.row]))
        self.sample: Sequence[Sequence[str]] = rows[header.row + 1 :]
        self._skip = ends[header.row + 1]
        self.notes = on_titles(rows[: header.row])
        if encoding is None and self.encoding == "cp1252":
            self.notes.append("read as Windows-1252; give --encoding if names look wrong")

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        with open_text(self.path, self.encoding) as (stream, done):
            line = sum(1 for _ in islice(stream, self._skip))
            while text := stream.read(formats.BLOCK_BYTES):
                text += stream.readline()
                if '"' in text and text.count('"') % 2:
                    text += _rest_of_quoted_cell(stream)
                block = text.encode() if text.endswith("\n") else text.encode() + b"\n"
                if (ends := _record_ends(block, ord(self.delimiter), len(self.columns))) is None:
                    part, lines = self._irregular(text, stream, wanted, line)
                else:
                    starts = np.concatenate(([0], ends[:-1])) + (line + 1)
                    part, lines = self._regular(block, wanted).with_columns(pl.Series(LINE, starts)), ends[-1]
                line += int(lines)
                self.done = done()
                yield part

    def _regular(self, block: bytes, wanted: Sequence[int]) -> pl.DataFrame:
        schema = {str(i): pl.String for i in range(len(self.columns))}
        # The blank line keeps polars from taking the block's first bytes for a sign of compression.
        table = pl.scan_csv(
            b"\n" + block, has_header=False, separator=self.delimiter, schema=schema, skip_lines=1
        )
        return table.select(map(str, wanted)).collect()

    def _irregular(
        self, text: str, more: Iterable[str], wanted: Sequence[int], before: int
    ) -> tuple[pl.DataFrame, int]:
        lines = io.StringIO(text, newline="").readlines()
        reader = csv.reader(chain(lines, more, ["\0"]), delimiter=self.delimiter, skipinitialspace=True)
        width = len(self.columns)
        rows, starts = [], []
        while (start := reader.line_num) < len(lines):
            start += before + 1
            try:
                row = next(reader)
            except csv.Error:
                row = ["\0"]
            if row and row[-1].endswith("\0"):
                raise InputError(f"{self.path}, line {start}: a quote is never closed; is the file whole?")
            if len(row) > width and any(map(str.strip, row[width:])):
                raise InputError(
                    f"{self.path}, line {start}: {len(row)} cells under {width} column names; "
                    f"a cell that holds {self.delimiter!r} needs quotes"
                )
            if 1 < len(row) < width and reader.line_num == len(lines) and not text.endswith(("\n", "\r")):
                raise InputError(f"{self.path}, line {start}: the last row stops short; is the file whole?")
            if row:
                rows.append(row + [""] * (width - len(row)))
                starts.append(start)
        cells = [pl.Series(str(i), [row[i] for row in rows], pl.String) for i in wanted]
        return pl.DataFrame([*cells, pl.Series(LINE, starts, pl.Int64)]), reader.line_num


def _rest_of_quoted_cell(stream: Iterable[str]) -> str:
    lines = []
    for line in islice(stream, 1_000):
        lines.append(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def _record_ends(block: bytes, delimiter: int, width: int) -> NDArray[np.int64] | None:
    """The number of lines up to the end of each record, or None if the block is not regular."""
    data = np.frombuffer(block, np.uint8)
    if b"\r" in block and (data[np.flatnonzero(data == RETURN) + 1] != NEWLINE).any():
        return None
    marked = (data == delimiter) | (data == NEWLINE)
    if b'"' in block:
        places = np.flatnonzero(marked | (data == QUOTE))
        marks = data[places]
        is_quote = marks == QUOTE
        quotes = places[is_quote]
        borders = np.zeros(256, bool)
        borders[[delimiter, QUOTE, NEWLINE, RETURN]] = True
        if len(quotes) % 2 or not (borders[data[quotes[::2] - 1]] & borders[data[quotes[1::2] + 1]]).all():
            return None
        outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
        lines = np.flatnonzero(outside[marks == NEWLINE]) + 1
        marks = marks[outside]
    else:
        marks = data[np.flatnonzero(marked)]
        lines = np.arange(1, np.count_nonzero(marks == NEWLINE) + 1)
    regular = width > 1 and len(marks) == len(lines) * width and (marks[width - 1 :: width] == NEWLINE).all()
    return lines if regular else None
