"""The one reader of users' tables: CSV (also compressed), JSON Lines, Parquet and workbooks.

    table = Table(path, settings, expected=["Age", "Impr."])
    age = table.column("age", "--range-column")     # the file's own spelling, or an InputError
    for part in table.parts(texts=[age], counts=[table.column("Impr.", "--feature")]):
        ...                                         # table.where(part[LINE][i]) is "ads.csv, line 12"
    print(*table.notes, sep="\\n")                  # what was left out, once all is read

Nothing is guessed: a cell that cannot be read, or reads two ways, is an `InputError` with its line.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from streamproc.errors import InputError, SettingsError
from streamproc.files.cells import CellError, refuse
from streamproc.files.delimited import Delimited
from streamproc.files.formats import LINE, Source, format_of
from streamproc.files.header import fold
from streamproc.files.notes import counted
from streamproc.files.numbers import NumberReader
from streamproc.files.sieve import AmbiguousTotalError, Sieve
from streamproc.files.text import unguard
from streamproc.settings.files import FileSettings

__all__ = ["LINE", "Table"]


def open_source(data: Path | pl.DataFrame, settings: FileSettings, expected: Collection[str]) -> Source:
    if isinstance(data, Path):
        if not data.is_file():
            raise InputError(f"{data} {'is not a regular file' if data.exists() else 'does not exist'}")
        match format_of(data):
            case None:
                raise SettingsError(
                    f"cannot tell the format of {data}: its name must end in .csv, .tsv or .jsonl "
                    "(.gz may follow), .parquet or .xlsx"
                )
            case "csv":
                return Delimited(data, settings.encoding, expected)
            case "xlsx":
                from streamproc.files.workbook import Workbook

                return Workbook(data, settings.sheet, expected)
            case "jsonl":
                from streamproc.files.typed import JsonLines

                return JsonLines(data, settings.encoding)
    from streamproc.files.typed import Columnar

    return Columnar(data)


class Table:
    """A file, or a DataFrame. `expected` names help to find the header; the file need not have them all."""

    def __init__(
        self, data: Path | pl.DataFrame, settings: FileSettings | None = None, expected: Collection[str] = ()
    ) -> None:
        self.name = str(data) if isinstance(data, Path) else "the DataFrame"
        self.settings = settings or FileSettings()
        self.source = open_source(data, self.settings, expected)
        self.notes: list[str] = []
        """Lines for the user on what was left out or assumed, complete when the last part has been read."""

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has, whatever its case, spaces and punctuation."""
        for name in names:
            if name in self.columns:
                return name
            alike = list(
                dict.fromkeys(column for column in self.columns if column and fold(column) == fold(name))
            )
            if len(alike) > 1:
                raise InputError(f"{self.name} has both {alike[0]!r} and {alike[1]!r}: name one exactly")
            if alike:
                return alike[0]
        return None

    def column(self, name: str, option: str, otherwise: Sequence[str] = ()) -> str:
        """As `find`, with an error that lists the columns and names the option which chooses one."""
        if (found := self.find(name, *otherwise)) is None:
            listed = ", ".join(repr(column[:40]) for column in self.columns[:40] if column)
            raise InputError(f"{self.name} has no column {name!r}: use {option} to name one of {listed}")
        return found

    def where(self, line: int) -> str:
        return f"{self.name}, {self.source.unit} {line}"

    def parts(
        self,
        *,
        texts: Sequence[str] = (),
        counts: Sequence[str] = (),
        numbers: Sequence[str] = (),
        raw: Sequence[str] = (),
        nullable: Collection[str] = (),
        coded: Collection[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """The data rows in parts of bounded size: the named columns and `LINE`.

        `texts` come as String, null where blank. `numbers` come as Float64, 0 where blank. So do
        `counts`, which cannot be negative, and in which 1.503 is 1503 unless the file shows otherwise.
        Those that are `nullable` stay null where blank. `raw` columns keep the type that the file
        gives them. `coded` texts, such as ages, hold no names, so Total there always marks a total.
        A few rows that looked like totals may come last.
        """
        source = self.source
        names = list(dict.fromkeys((*texts, *raw, *counts, *numbers)))
        if both := {*texts, *raw} & {*counts, *numbers}:
            raise SettingsError(
                f"the column {both.pop()!r} of {self.name} cannot be both a label and a number"
            )
        places = {name: [i for i, column in enumerate(self.columns) if column == name] for name in names}
        key = {name: str(places[name][0]) for name in names}
        readers = self._number_readers({key[name]: name in counts for name in (*counts, *numbers)})
        first = next((i for i, column in enumerate(self.columns) if column), 0)
        wanted = sorted({i for name in names for i in places[name]} | ({first} if source.by_hand else set()))
        keys = list(dict.fromkeys(key[name] for name in (*texts, *raw)))
        sieve = Sieve(
            str(first),
            keys,
            list(readers),
            {str(i): self.columns[i] for i in wanted},
            coded=[key[name] for name in (*coded, *raw)],
            needed=[key[name] for name in raw],
        )
        zeroed = {*counts, *numbers} - set(nullable)
        columns = {name: pl.col(key[name]).alias(name) for name in names}
        shown = [
            *(cells.fill_null(0.0) if name in zeroed else cells for name, cells in columns.items()),
            LINE,
        ]
        for part in source.parts(wanted, set(map(int, readers))):
            self._check_twins(part, places)
            if source.by_hand:
                part = sieve.sift(part)
            part = part.with_columns(
                self.convert(part, name, reader.read, self.columns[int(name)])
                for name, reader in readers.items()
            )
            if len(part := sieve.hold(part) if source.by_hand else part):
                yield self._named(part.select(shown), texts)
        try:
            rest = sieve.release()
        except AmbiguousTotalError as error:
            raise InputError(f"{self.where(error.line)}: {error}") from None
        if rest is not None and len(rest):
            yield self._named(rest.select(shown), texts)
        notes = [*source.notes, *sieve.left_out.notes(source.unit)]
        for place, reader in readers.items():
            if reader.blanks:
                notes.append(
                    f"read {counted(reader.blanks, 'blank{s}')} in {self.columns[int(place)]!r} as 0"
                )
        self.notes = [f"{self.name}: {note}" for note in notes]

    def _number_readers(self, is_count: dict[str, bool]) -> dict[str, NumberReader]:
        sample, numeric = self.source.sample, list(map(int, is_count))
        decimal = self.settings.decimal or (None if self.source.by_hand else ".")
        return {
            place: NumberReader(counts=counts, decimal=decimal, sample=sample, numeric=numeric)
            for place, counts in is_count.items()
        }

    def convert(
        self, part: pl.DataFrame, name: str, read: Callable[[pl.Series], pl.Series], label: str | None = None
    ) -> pl.Series:
        """Applies `read` to a column, and gives a `CellError` its place in the file."""
        try:
            return read(part[name]).alias(name)
        except CellError as error:
            raise InputError(
                f"{self.where(part[LINE][error.row])}, column {label or name!r}: {error}"
            ) from None

    def _named(self, part: pl.DataFrame, texts: Sequence[str]) -> pl.DataFrame:
        read = unguard if self.source.by_hand else _as_text
        return part.with_columns(self.convert(part, name, read) for name in set(texts))

    def _check_twins(self, part: pl.DataFrame, places: dict[str, list[int]]) -> None:
        for name, (first, *others) in places.items():
            for other in others:
                if len(lines := part[LINE].filter(part[str(first)].ne_missing(part[str(other)]))):
                    raise InputError(
                        f"{self.where(lines[0])}: two columns called {name!r} differ; rename one"
                    )


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        # pandas turns a column of whole ids into floats as soon as one is missing.
        cells = cells.fill_nan(None)
        refuse(
            cells.abs() > 2 ** (24 if cells.dtype == pl.Float32 else 53),
            cells,
            "has lost digits: store it as text",
        )
        return cells.cast(pl.String).str.strip_suffix(".0")
    try:
        text = cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise CellError(0, f"holds {cells.dtype}, where text is expected") from None
    return text.replace("", None) if text.str.len_bytes().min() == 0 else text
