"""Formats that programs write: Parquet, JSON Lines, and a DataFrame in memory."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streamproc.errors import InputError
from streamproc.files import formats
from streamproc.files.formats import LINE, open_bytes, open_text


def _flattened(schema: Mapping[str, Any], parent: pl.Expr | None = None) -> Iterator[tuple[str, pl.Expr]]:
    """Each column, and each field of a nested one under its dotted path."""
    for position, (name, kind) in enumerate(schema.items()):
        field = pl.nth(position) if parent is None else parent.struct[position]
        if isinstance(kind, pl.Struct):
            yield from ((f"{name}.{path}", inner) for path, inner in _flattened(kind.to_schema(), field))
        else:
            yield name, field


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
            self._fields = dict(_flattened(self._table.collect_schema()))
            self.columns = list(self._fields)
            self._height = self._table.select(pl.len()).collect().item()

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        table = self._table.select(self._fields[self.columns[i]].alias(str(i)) for i in wanted)
        rows = 0
        with self._reading():
            for part in table.collect_batches(chunk_size=formats.PART_ROWS):
                first, rows = rows + 1, rows + len(part)
                self.done = rows / max(self._height, 1)
                yield part.rechunk().with_columns(pl.Series(LINE, np.arange(first, rows + 1)))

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
        with open_bytes(path) as (stream, _):
            self.encoding = encoding or json.detect_encoding(stream.read(4))
        self.notes: list[str] = []
        self.done = 0.0

    @cached_property
    def columns(self) -> list[str]:
        records = islice(self._records(next(self.blocks(), b""), 1), 5_000)
        return list(dict.fromkeys(name for _, record in records for name in record))

    def blocks(self) -> Iterator[bytes]:
        """Whole lines, each with its newline. A file that is one JSON array is read at once."""
        # Bytes that are not UTF-8 pass through, so that they spoil their own record and no other.
        with open_text(self.path, self.encoding, "surrogateescape") as (stream, done):
            first = True
            while text := stream.read(formats.BLOCK_BYTES):
                text += stream.readline()
                if first and re.match(r"\s*\[\s*[{\]]", text):
                    self.unit = "record"
                    text = self._array_as_lines(text + stream.read())
                first, self.done = False, done()
                block = text.encode(errors="surrogateescape")
                yield block if block.endswith(b"\n") else block + b"\n"

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        fields = [(f"f{i}", Any, msgspec.field(default=None, name=self.columns[i])) for i in wanted]
        decoder, line = msgspec.json.Decoder(msgspec.defstruct("Row", fields, gc=False)), 1
        for block in self.blocks():
            lines = np.arange(line, line + np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            try:
                rows = decoder.decode_lines(block)
            except (ValueError, RecursionError):
                rows = []
            if len(rows) != len(lines):
                numbered = list(self._records(block, line))
                rows = [msgspec.convert(record, decoder.type) for _, record in numbered]
                line, lines = line + len(lines), np.array([number for number, _ in numbered], np.int64)
            else:
                line += len(lines)
            columns = [_series(str(i), list(map(attrgetter(f"f{i}"), rows))) for i in wanted]
            yield pl.DataFrame([*columns, pl.Series(LINE, lines)])

    def _records(self, block: bytes, first_line: int) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, value in enumerate(block.splitlines(), first_line):
            if value.strip():
                yield line, self._record(value, line)

    def _array_as_lines(self, text: str) -> str:
        try:
            records = msgspec.json.decode(text, type=list[msgspec.Raw])
            return b"\n".join(bytes(record).translate(None, b"\r\n") for record in records).decode()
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
