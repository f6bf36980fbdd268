"""A counts file: which of its columns is which, and its rows as keys, buckets and numbers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from streamproc.columns.keys import CAMPAIGN_MARK, FALLBACK_ID, MAX_ID_BYTES, join_ids
from streamproc.columns.texts import Texts
from streamproc.errors import InputError, SettingsError
from streamproc.files.cells import refuse
from streamproc.files.notes import LeftOut
from streamproc.files.table import LINE, Table
from streamproc.files.text import is_true, plain_value, unguard
from streamproc.files.times import CLOCK_ALONE, TimeReader
from streamproc.offline.history import CountRows
from streamproc.settings.history import CountsSettings
from streamproc.settings.records import Side

TIMES = ("bucket_start", "hour", "timestamp", "datetime", "time", "date", "day")
DAYS, HOURS = ("date", "day"), ("hour", "hour of day", "hour of the day", "time")
IMPRESSIONS = ("impressions", "impr")
EVENTS = ("clicks", "conversions", "link clicks")
LARGEST_COUNT = 2**53
_YEARS = (0, 7_258_118_400_000)  # 1970 to 2200
_TIME = "<time>"


class CountsFile:
    """Iterate it for its rows within `span`, in parts, and then show `notes`.

    A seed, or our own output, goes with the options of the records that it was counted from. So
    where it lacks the fields that they name, it is read by the usual names, and it is not filtered.
    """

    def __init__(
        self,
        data: Path | pl.DataFrame,
        settings: CountsSettings,
        span: range = range(2**62),
        *,
        seed: bool = False,
    ) -> None:
        self.settings, self.span = settings, span
        self._fields = fields = settings.fields(Side.IMPRESSIONS)
        named = (*fields.paths, settings.impressions_column, settings.events_column, settings.hour_column)
        expected = [*filter(None, named), "ad_id", *TIMES, *IMPRESSIONS, "events", *EVENTS]
        self.table = table = Table(data, settings, expected)
        self.is_output = all(name in table.columns for name in ("bucket_start", "rate", "held"))
        self._lenient = seed or self.is_output
        self.notes: list[str] = []
        self._left_out = LeftOut()
        if not table.columns:
            raise InputError(f"{table.name} is empty")
        self._ad = self._columns(fields.ad, "--ad-field", "ad_id")
        self._campaign = (
            self._columns([fields.campaign], "--campaign-field", "campaign_id") if fields.campaign else []
        )
        usual = () if settings.impressions_column else IMPRESSIONS
        self._impressions = table.column(
            settings.impressions_column or "impressions", "--impressions-column", usual
        )
        self._events = self._events_column()
        self._time = self._time_columns()
        self._held = [name for name in table.columns if name == "held"]
        self._filters = {} if self._lenient else self._row_filters()

    def __iter__(self) -> Iterator[CountRows]:
        table, left_out, rows = self.table, self._left_out, 0
        reader = TimeReader(
            self.settings, lambda: (self._written(part) for part in table.parts(raw=self._time))
        )
        texts = [*self._ad, *self._campaign, *self._filters]
        for part in table.parts(
            texts=texts,
            raw=[*self._time, *self._held],
            counts=[self._impressions, self._events],
            nullable=[self._impressions],
        ):
            rows += len(part)
            if len(part := self._usable(part, reader)):
                impressions, events = (
                    table.convert(part, name, read).to_numpy()
                    for name, read in ((self._impressions, _whole), (self._events, _bounded))
                )
                yield CountRows(self._keys(part), part[_TIME].to_numpy(), impressions, events)
        for lacking in ("ad", "time"):
            if 2 * left_out.counts[kind := f"row{{s}} with no {lacking}"] > rows:
                raise InputError(
                    f"{table.where(left_out.first_line[kind])}: this row has no {lacking}, like most"
                )
        self.notes += [*table.notes, *(f"{table.name}: {note}" for note in left_out.notes(table.source.unit))]

    def _columns(self, names: Sequence[str], option: str, usual: str) -> list[str]:
        if self._lenient and not all(map(self.table.find, names)):
            names = [usual]
        return [self.table.column(name, option) for name in names]

    def _events_column(self) -> str:
        table, named = self.table, self.settings.events_column
        if (
            not named
            and not table.find("events")
            and len(found := list(filter(None, map(table.find, EVENTS)))) == 1
        ):
            self.notes.append(f"{table.name}: the events are its column {found[0]!r}")
            return found[0]
        return table.column(named or "events", "--events-column")

    def _time_columns(self) -> list[str]:
        """None with --as-of, one, or a date and an hour of the day."""
        table, settings = self.table, self.settings
        if settings.as_of:
            return []
        hour = settings.hour_column and table.column(settings.hour_column, "--hour-column")
        named = self._fields.time
        if "time_field" in settings.model_fields_set and (table.find(named) or not self._lenient):
            time = table.column(named, "--time-field")
            hour = hour or (table.find(*HOURS) if time == table.find(*DAYS) else None)
            return list(dict.fromkeys([time, hour] if hour else [time]))
        if (
            not table.find("bucket_start")
            and (day := table.find(*DAYS))
            and (hour := hour or table.find(*HOURS))
        ):
            return [day, hour]
        return [table.column(TIMES[0], "--as-of DATE if it covers one period, or --time-field", TIMES)]

    def _row_filters(self) -> dict[str, list[str]]:
        for name in sorted(self.settings.model_fields_set):
            alone = name.startswith(("impressions_", "events_")) and name.endswith(("_field", "_filter"))
            if (alone or name in ("count_field", "event_id_field")) and getattr(self.settings, name):
                raise SettingsError(
                    f"--{name.replace('_', '-')} is for logs; a counts file takes --ad-field, --time-field, "
                    "--campaign-field, --filter, --impressions-column and --events-column"
                )
        allowed: dict[str, list[str]] = {}
        for name, value in self._fields.filters:
            allowed.setdefault(self.table.column(name, "--filter"), []).append(value)
        return allowed

    def _written(self, part: pl.DataFrame) -> pl.Series:
        """Each row's time, with its hour of the day if that is in a column of its own."""
        if len(self._time) == 1 or part[self._time[1]].dtype == pl.Datetime:
            return part[self._time[-1]]
        day, hour = (part[name].cast(pl.String).str.strip_chars() for name in self._time)
        hour = hour.str.replace(r"\.0+$", "")
        joined = day.str.replace(r"[T ]00:00(:00[.0]*)?(Z|\+00:00)?$", "") + " " + hour
        return joined.zip_with(hour.str.contains(CLOCK_ALONE).fill_null(True), hour)

    def _usable(self, part: pl.DataFrame, reader: TimeReader) -> pl.DataFrame:
        """The rows that count, with their bucket."""
        for name, allowed in self._filters.items():
            passing = [cell for cell in part[name].unique() if plain_value(cell) in map(plain_value, allowed)]
            part = self._without(
                part, ~part[name].is_in(passing).fill_null(False), "a value outside --filter"
            )
        for name in self._held:
            part = self._without(part, is_true(part[name]), "held=true")
        for name in (*self._ad, *self._campaign):
            part = self._without(part, part[name].is_null(), "no ad")
        if self.settings.as_of:
            part = part.with_columns(
                pl.lit(int(self.settings.as_of.timestamp()) * 1000, pl.Int64).alias(_TIME)
            )
        else:
            part = part.with_columns(self._written(part).alias(_TIME))
            part = part.with_columns(
                self.table.convert(part, _TIME, lambda cells: _times(cells, reader), self._time[0])
            )
            part = self._without(part, part[_TIME].is_null(), "no time")
        if part[self._impressions].has_nulls():
            lost = part[self._impressions].is_null() & (part[self._events] > 0)
            if len(lines := part[LINE].filter(lost)):
                raise InputError(f"{self.table.where(lines[0])} has events, but its impressions are blank")
            part = part.with_columns(part[self._impressions].fill_null(0))
        part = part.with_columns(pl.Series(_TIME, part[_TIME].to_numpy() // (1000 * self.settings.bucket)))
        part = self._without(part, (part[self._impressions] == 0) & (part[self._events] == 0), "no count")
        outside = (part[_TIME] < self.span.start) | (part[_TIME] >= self.span.stop)
        return self._without(part, outside, "a time on the far side of --from or --until")

    def _without(self, part: pl.DataFrame, rows: pl.Series, what: str) -> pl.DataFrame:
        return self._left_out.drop(part, rows, "row{s} with " + what)

    def _keys(self, part: pl.DataFrame) -> Texts:
        names = [*self._campaign, *self._ad]
        ids = [self.table.convert(part, name, _id) for name in names]
        with suppress(ValueError):
            if len(self._ad) > 1:
                ids[-len(self._ad) :] = [
                    join_ids(list(map(Texts.from_series, ids[-len(self._ad) :]))).to_series()
                ]
            keys = Texts.from_series(ids[0] + CAMPAIGN_MARK + ids[1] if self._campaign else ids[0])
            if np.count_nonzero(keys.data == ord(CAMPAIGN_MARK)) == len(keys) * len(self._campaign):
                return keys
        line = part.filter(pl.any_horizontal(part[name].str.contains("[\0\1]") for name in names))[LINE][0]
        raise InputError(f"{self.table.where(line)}: an id holds the character U+0000 or U+0001")


def _times(cells: pl.Series, reader: TimeReader) -> pl.Series:
    times = reader.read(cells)
    if times.has_nulls():
        written = unguard(cells) if cells.dtype == pl.String else cells
        refuse(
            times.is_null() & written.is_not_null(),
            cells,
            "is not a time such as 2026-01-31 or 2026-01-31T10:00Z",
        )
    refuse(~times.is_between(*_YEARS), cells, "is not between 1970 and 2200")
    return times


def _id(cells: pl.Series) -> pl.Series:
    # Several joined fields may be longer than one.
    refuse(cells.str.len_bytes() > 8 * MAX_ID_BYTES, cells, "is too long for an id")
    refuse(cells == FALLBACK_ID, cells, "is reserved")
    return cells


def _bounded(counts: pl.Series) -> pl.Series:
    refuse(counts >= LARGEST_COUNT, counts, "is too large for a count")
    return counts


def _whole(counts: pl.Series) -> pl.Series:
    refuse(counts != counts.floor(), counts, "is not a whole number: is the column right, and --decimal?")
    return _bounded(counts)
