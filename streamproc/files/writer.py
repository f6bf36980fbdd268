"""Writes a table in parts, as CSV, JSON Lines or Parquet. It appears under its name only when whole.

`with Writer(path) as writer` refuses a bad name or folder, before any long work. Then call
`writer.write(part)` at least once: a part with no rows still gives the header.
"""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import IO, Self, cast

import polars as pl
from polars.io.plugins import register_io_source

from streamproc.errors import SettingsError, StreamprocError
from streamproc.files.formats import format_of
from streamproc.files.text import guard


class Writer:
    """`inputs` are files that the output must not replace, and `option` is how the user named it."""

    def __init__(self, path: Path, *, inputs: Iterable[Path] = (), option: str = "--out") -> None:
        self.format = format_of(path)
        if self.format in (None, "xlsx") or path.suffix.lower() in (".bz2", ".xz"):
            raise SettingsError(
                f"{option} {path} must end in .csv, .tsv or .jsonl (.gz may follow), or .parquet"
            )
        if path.exists() and not path.is_file():
            raise SettingsError(f"{option} {path} is not a regular file")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise SettingsError(f"{option} {path} is also an input: choose another name")
        self.path = path.resolve()
        self.rows = 0
        self._suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
        self._option = option
        self._queue: Queue[pl.DataFrame | None] = Queue(1)
        self._thread = Thread(target=self._drain, daemon=True)
        self._failure: BaseException | None = None
        self._ended = False

    def __enter__(self) -> Self:
        try:
            # Beside the output, because only a rename within one file system is atomic.
            self._draft = Path(tempfile.mkdtemp(prefix=".streamproc-", dir=self.path.parent), "draft")
        except OSError as error:
            raise SettingsError(
                f"{self._option}: cannot write in {self.path.parent}: {error.strerror}"
            ) from None
        self._thread.start()
        return self

    def write(self, part: pl.DataFrame) -> None:
        """Hands the part to a thread, so that the next is made while this one is written."""
        self._raise_failure()
        self._queue.put(part)
        self.rows += len(part)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            self._queue.put(None)
            self._thread.join()
            if failure is None:
                self._raise_failure()
                if self.path.exists():
                    shutil.copymode(self.path, self._draft)
                with self._draft.open("rb") as draft:
                    os.fsync(draft.fileno())
                self._draft.replace(self.path)
        finally:
            shutil.rmtree(self._draft.parent, ignore_errors=True)

    def _raise_failure(self) -> None:
        if self._failure:
            raise StreamprocError(f"cannot write {self.path}: {self._failure}") from self._failure

    def _parts(self) -> Iterator[pl.DataFrame]:
        while not self._ended and (part := self._queue.get()) is not None:
            yield part
        self._ended = True

    def _drain(self) -> None:
        try:
            (self._parquet if self.format == "parquet" else self._text)(self._parts())
        except BaseException as failure:
            self._failure = failure
            for _ in self._parts():  # Or `write` would wait for room for ever.
                pass

    def _parquet(self, parts: Iterator[pl.DataFrame]) -> None:
        first = next(parts, pl.DataFrame())
        table = register_io_source(lambda *_: chain([first], parts), schema=first.schema)
        # Rates hardly compress: zstd takes three times as long to save a tenth.
        table.sink_parquet(self._draft, compression="snappy")

    def _text(self, parts: Iterator[pl.DataFrame]) -> None:
        separator = "\t" if {".tsv", ".tab"} & set(self._suffixes) else ","
        with (
            gzip.open(self._draft, "wb", 3) if self._suffixes[-1] == ".gz" else self._draft.open("wb") as file
        ):
            stream = cast(IO[bytes], file)
            for number, part in enumerate(parts):
                if self.format == "jsonl":
                    pl.DataFrame(list(map(spelled, part))).write_ndjson(stream)
                    continue
                names = guard(pl.Series(part.columns, dtype=pl.String))
                columns = [
                    spelled(_guarded(cells)).alias(name) for name, cells in zip(names, part, strict=True)
                ]
                pl.DataFrame(columns).write_csv(stream, include_header=not number, separator=separator)


def _guarded(cells: pl.Series) -> pl.Series:
    return guard(cells.cast(pl.String)) if cells.dtype in (pl.String, pl.Categorical, pl.Enum) else cells


def spelled(cells: pl.Series) -> pl.Series:
    """Times in UTC as ISO 8601. Each is spelled once for all the rows in which it stands."""
    if not isinstance(cells.dtype, pl.Datetime) or cells.dtype.time_zone != "UTC":
        return cells
    spellings = cells.rle().struct["value"].dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")
    return spellings.gather(cells.rle_id()).alias(cells.name)
