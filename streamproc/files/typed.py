"""Formats that programs write: Parquet, JSON Lines, and a DataFrame in memory."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streamproc.errors import InputError
from streamproc.files import formats
from streamproc.files.formats import LINE, SAMPLE_ROWS, detect_encoding, open_text


class Columnar:
    unit = "row"
    by_hand = False
    sample: Sequence[Sequence[str]] = ()

    def __init__(self, data: Path | pl.DataFrame) -> None:
        self._name = data if isinstance(data, Path) else "the DataFrame"
        self.notes: list[str] = []
        self.done = 0.0
        with self._reading():
            self._table = (
                pl.scan_parquet(data.absolute(), glob=False) if isinstance(data, Path) else data.lazy()
            )
            self.columns = self._table.collect_schema().names()
            self._height = self._table.select(pl.len()).collect().item()

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        table = self._table.select(pl.nth(i).alias(str(i)) for i in wanted)
        step = 4 * formats.PART_ROWS
        for start in range(0, self._height, step):
            with self._reading():
                part = table.slice(start, step).collect()
            self.done = (start + len(part)) / self._height
            yield part.with_columns(pl.Series(LINE, np.arange(start + 1, start + 1 + len(part))))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"cannot read {self._name} as Parquet: {str(error).splitlines()[0]}") from None


class JsonLines:
    unit = "line"
    by_hand = False
    sample: Sequence[Sequence[str]] = ()

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding or detect_encoding(path)
        self.notes: list[str] = []
        self.done = 0.0
        values, lines = next(self.values(), ([], []))
        records = map(self._record, values[:SAMPLE_ROWS], lines)
        self.columns = list(dict.fromkeys(name for record in records for name in record))

    def values(self) -> Iterator[tuple[list[bytes], Sequence[int]]]:
        """Each record's JSON and its line, in parts. A file that is one JSON array is read whole."""
        with open_text(self.path, self.encoding) as (stream, done):
            line = 1
            while text := stream.read(formats.BLOCK_BYTES):
                text = (text + stream.readline()).removeprefix("\ufeff")
                if line == 1 and text.lstrip().startswith("["):
                    self.unit = "record"
                    values = self._array(text + stream.read())
                else:
                    values = text.encode().splitlines()
                lines: Sequence[int] = range(line, line + len(values))
                line += len(values)
                if not all(map(bytes.strip, values)):
                    lines = [number for number, value in zip(lines, values, strict=True) if value.strip()]
                    values = list(filter(bytes.strip, values))
                self.done = done()
                yield values, lines

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        fields = [(f"f{i}", Any, msgspec.field(default=None, name=self.columns[i])) for i in wanted]
        decode = msgspec.json.Decoder(msgspec.defstruct("Row", fields, gc=False)).decode
        for values, lines in self.values():
            try:
                rows = list(map(decode, values))
            except (ValueError, RecursionError):
                list(map(self._record, values, lines))
                raise
            columns = [_series(str(i), [getattr(row, f"f{i}") for row in rows]) for i in wanted]
            yield pl.DataFrame([*columns, pl.Series(LINE, lines, pl.Int64)])

    def _array(self, text: str) -> list[bytes]:
        try:
            return list(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path} is neither JSON Lines nor a JSON array: {error}") from None

    def _record(self, value: bytes, line: int) -> dict[str, Any]:
        try:
            return msgspec.json.decode(value, type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path}, {self.unit} {line}: expected one JSON object: {error}") from None


def _series(name: str, cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, cells, pl.String)
    if kinds == {float}:
        return pl.Series(name, cells, pl.Float64)
    if kinds == {int} and (
        whole := pl.Series(name, cells, pl.Int64, strict=False)
    ).null_count() == cells.count(None):
        return whole
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
