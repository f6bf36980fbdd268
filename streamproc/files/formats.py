"""A file's format follows its extension. Each format is a `Source` of uninterpreted cells."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import polars as pl

from streamproc.errors import InputError

LINE = "<line>"
"""The column that says where each row is in its file. `Table.where` puts it into words."""

SAMPLE_ROWS = 200
BLOCK_BYTES = 8 << 20
PART_ROWS = 250_000

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
}
# Left free, the guess among single-byte code pages is often wrong on tables of numbers.
_USUAL_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class Source(Protocol):
    sample: Sequence[Sequence[str]]
    """The first rows, where they are text: they may show the decimal mark."""
    unit: str
    """What `LINE` counts: lines or rows."""
    by_hand: bool
    """Whether people and spreadsheets write this format, with totals and padding among the data."""
    notes: list[str]
    done: float
    """The share of the file that has been read."""

    @property
    def columns(self) -> list[str]:
        """Names in the file's order. One may be blank, or appear twice."""

    def parts(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        """The wanted columns, named by their position, and `LINE`. Numeric ones may still be text."""


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix not in _COMPRESSIONS:
        return FORMATS.get(suffix)
    inner = FORMATS.get(Path(path.stem).suffix.lower())
    return inner if inner in ("csv", "jsonl") else None


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The file's bytes, decompressed, and a function that tells the share read so far."""
    size = max(path.stat().st_size, 1)
    try:
        with path.open("rb") as stored:
            decompress = _COMPRESSIONS.get(path.suffix.lower())
            yield decompress(stored) if decompress else stored, lambda: stored.tell() / size
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"cannot read {path}: {error}; is it whole, and what its name says?") from None


def detect_encoding(path: Path) -> str:
    import chardet

    with open_bytes(path) as (stream, _):
        head = stream.read(1 << 16) + stream.readline(1 << 16)  # Half a character would rule out UTF-8.
    found = chardet.detect(head, include_encodings=_USUAL_ENCODINGS)["encoding"]
    return "utf-8" if found in (None, "ascii") else codecs.lookup(found).name


@contextmanager
def open_text(
    path: Path, encoding: str, errors: str = "strict"
) -> Iterator[tuple[IO[str], Callable[[], float]]]:
    with open_bytes(path) as (stream, done):
        try:
            yield io.TextIOWrapper(stream, encoding, errors, newline=""), done
        except UnicodeError:
            raise InputError(
                f"{path} is not {encoding} throughout: check its extension, or give its --encoding"
            ) from None
