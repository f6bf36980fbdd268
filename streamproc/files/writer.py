"""Writes a table in parts, as CSV, JSON Lines or Parquet. It appears under its name only when whole.

with Writer(path) as writer:    # refuses a bad name or folder now, before any long work
    writer.write(part)          # at least once: a part with no rows still gives the header
"""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Self, cast

import polars as pl

from streamproc.errors import SettingsError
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
        self._parts = 0
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        try:
            # Beside the output, because only a rename within one file system is atomic.
            self._folder = Path(tempfile.mkdtemp(prefix=".streamproc-", dir=self.path.parent))
        except OSError as error:
            raise SettingsError(
                f"{self._option}: cannot write in {self.path.parent}: {error.strerror}"
            ) from None
        self._draft = self._folder / "draft"
        zipped = self._suffixes[-1] == ".gz"
        self._stream = cast(IO[bytes], gzip.open(self._draft, "wb", 3) if zipped else self._draft.open("wb"))
        return self

    def write(self, part: pl.DataFrame) -> None:
        """Returns at once, so that the next part is made while this one is written."""
        self._wait()
        self._pending = self._thread.submit(self._write, part)
        self.rows += len(part)

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _write(self, part: pl.DataFrame) -> None:
        if self.format == "parquet":
            part.write_ipc(self._folder / f"{self._parts}.arrow")
        elif self.format == "jsonl":
            pl.DataFrame(list(map(_spelled, part))).write_ndjson(self._stream)
        else:
            names = guard(pl.Series(part.columns, dtype=pl.String))
            columns = [_spelled(_guarded(cells)).alias(name) for name, cells in zip(names, part, strict=True)]
            separator = "\t" if {".tsv", ".tab"} & set(self._suffixes) else ","
            pl.DataFrame(columns).write_csv(self._stream, include_header=not self._parts, separator=separator)
        self._parts += 1

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            self._thread.shutdown()
            self._stream.close()
            if failure is None:
                self._wait()
                if self.format == "parquet":
                    parts = [self._folder / f"{i}.arrow" for i in range(self._parts)]
                    (pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(self._draft)
                if self.path.exists():
                    shutil.copymode(self.path, self._draft)
                with self._draft.open("rb") as draft:
                    os.fsync(draft.fileno())
                self._draft.replace(self.path)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)


def _guarded(cells: pl.Series) -> pl.Series:
    return guard(cells.cast(pl.String)) if cells.dtype in (pl.String, pl.Categorical, pl.Enum) else cells


def _spelled(cells: pl.Series) -> pl.Series:
    """Times in UTC as ISO 8601. Each is spelled once for all the rows in which it stands."""
    if not isinstance(cells.dtype, pl.Datetime) or cells.dtype.time_zone != "UTC":
        return cells
    return (
        cells.rle()
        .struct["value"]
        .dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")
        .gather(cells.rle_id())
        .alias(cells.name)
    )


def write_table(table: pl.DataFrame, path: Path) -> None:
    with Writer(path) as writer:
        writer.write(table)
