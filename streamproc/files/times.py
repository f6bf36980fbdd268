"""Times as people write them, read into milliseconds since the Unix epoch.

01/02/2026 reads two ways. The order comes from `--date-order`, or else it is the only one under
which every date in the column exists. If several remain, the user is asked.
"""

import re
from collections.abc import Callable, Iterable

import polars as pl

from streamproc.files.cells import CellError, read_once_each, refuse
from streamproc.settings.files import DatedFileSettings

DAY_MS = 86_400_000
# English, Portuguese, Spanish, German, French and Italian, by as many letters as tell them apart.
_MONTHS = (
    "jan ene gen", "feb fev fév", "mar mär mrz", "apr abr avr", "may mai mag", "jun juin giu",
    "jul juil lug", "aug ago aoû", "sep set", "oct out okt ott", "nov", "dec dez dic déc",
)  # fmt: skip
_MONTH_NUMBERS = {name: month for month, names in enumerate(_MONTHS, 1) for name in names.split()}
_MONTH = rf"((?:{'|'.join(_MONTH_NUMBERS)})\p{{L}}*)\.?"
_DAY = r"([0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"([0-9]{4}|[0-9]{2})"
_GAP = r"(?:,? |-|/| de )?"
_CLOCK = (
    r"(?<hour>[0-9]{1,2})(?:[:h.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?)?"
    r"(?: ?(?<half>[ap])\.?m\.?)?(?: - [0-9:]+)?"
)
_ZONE = r"(?<zone>(?: ?(?:z|utc|gmt))?(?: ?(?<sign>[+-])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?)"
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?<date>[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}"
    rf"|{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}|{_MONTH}{_GAP}{_DAY}(?:,? |-|/){_YEAR})"
    rf"(?:(?:t|,? |,? at |[-_]){_CLOCK}{_ZONE}|z)?$"
)
_COMPACT = r"^((?:19|2[01])[0-9]{2})([01][0-9])([0-3][0-9])"
CLOCK_ALONE = rf"(?i)^{_CLOCK}$"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z| UTC|[+-][\d:]+|))?")
_RARE_CLOCK = r":60|:.*[+-](?:1[5-9]|[2-9])"
"""A leap second, or an offset that no place has. polars and the grammar differ on these."""
_ISO_ZONES = {zone: zone for zone in ("", "Z", " UTC")}
_ORDERS = {"dmy": (3, 2, 1), "mdy": (3, 1, 2), "ymd": (1, 2, 3)}


def _normal(cells: pl.Series) -> pl.Series:
    """In lower case, with single spaces, and 2026013110 as 2026-01-31 10."""
    text = (
        cells.str.to_lowercase()
        .str.replace_all(r"\s+", " ")
        .str.strip_chars(" '")
        .str.replace(r"^([0-9]+)\.0+$", "$1")
    )
    text = text.str.replace(_COMPACT + "$", "$1-$2-$3").str.replace(
        _COMPACT + "[t ]?([0-2][0-9])$", "$1-$2-$3 $4"
    )
    return text.str.replace(_COMPACT + r"[t ]?([0-2][0-9])([0-5][0-9])([0-5][0-9])?(z?)$", "$1-$2-$3 $4:$5$7")


def _days(dates: pl.Series, order: str, *, forced: bool = False) -> pl.Series:
    """Days since the epoch, or null. `order` applies only to dates that do not show their own."""
    date = pl.first()
    numbers = date.str.extract_all("[0-9]+")
    first, second, third = (numbers.list.get(i, null_on_oob=True) for i in range(3))
    named = date.str.extract(f"({'|'.join(_MONTH_NUMBERS)})").replace_strict(_MONTH_NUMBERS, default=None)
    year, month, day = (
        pl.when(named.is_not_null())
        .then(by_name)
        .when(first.str.len_bytes() == 4)
        .then((first, second, third)[place])
        .otherwise((first, second, third)[_ORDERS[order][place] - 1])
        for place, by_name in enumerate((second, named.cast(pl.String), first))
    )
    if not forced:
        # Nobody writes month.day.year, or puts a short year first without dashes.
        unusual = {
            "dmy": "^$",
            "mdy": r"^[0-9]{1,2}\.[ 0-9]+\.",
            "ymd": "^[0-9]{1,2}[/.][ 0-9]+[/.]|^[0-9]-[0-9]",
        }
        year = pl.when(~date.str.contains(unusual[order])).then(year)
    year = pl.when(year.str.len_bytes() == 2).then("20" + year).when(year.str.len_bytes() == 4).then(year)
    days = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return dates.to_frame().select(days.cast(pl.Int64)).to_series()


class TimeReader:
    """Reads a column in parts. `whole_column` reads it afresh, should a part leave the order open."""

    def __init__(self, settings: DatedFileSettings, whole_column: Callable[[], Iterable[pl.Series]]) -> None:
        self._zone = settings.time_zone
        self._forced = settings.date_order is not None
        self._orders: list[str] = [settings.date_order] if settings.date_order else list(_ORDERS)
        self._whole_column = whole_column

    def read(self, cells: pl.Series) -> pl.Series:
        """Int64, and null where a cell is not a time."""
        if cells.dtype == pl.Date:
            return cells.cast(pl.Int64) * DAY_MS
        if isinstance(cells.dtype, pl.Datetime):
            return cells.dt.epoch("ms") if cells.dtype.time_zone else self._local(cells)
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration, pl.Null):
            return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
        if cells.dtype not in (pl.String, pl.Int64, pl.Float64):
            cells = cells.cast(pl.String)
        # A table has few distinct times, and usually holds each in one stretch of rows.
        stretches = cells.rle_id()
        heads = cells.filter(stretches != stretches.shift(fill_value=1))
        try:
            return read_once_each(heads, self._quickly).gather(stretches)
        except CellError as error:
            raise CellError(stretches.index_of(error.row) or 0, str(error)) from None

    def _quickly(self, cells: pl.Series) -> pl.Series:
        """Nearly every column is in one of a few forms that need no grammar."""
        if len(cells) and cells.dtype in (pl.String, pl.Int64):
            whole = cells.cast(pl.Int64, strict=False)
            # Outside these ranges a number may be a date without its dashes.
            plain = (
                whole.is_between(10**9, 19 * 10**8) | whole.is_between(10**12, 4 * 10**12) | (whole > 10**15)
            )
            if plain.fill_null(False).all():
                return _from_number(whole.cast(pl.Float64), whole)
            if cells.dtype == pl.String and (iso := _ISO.fullmatch(cells[0] or "")):
                gap, fraction, zone = iso.groups()
                clock = (
                    f"{gap}%H:%M:%S{'%.f' if fraction else ''}{_ISO_ZONES.get(zone, '%#z')}" if gap else ""
                )
                times = cells.str.to_datetime("%Y-%m-%d" + clock, time_unit="ms", strict=False, cache=False)
                is_usual = (cells.str.slice(4, 1) == "-") & ~cells.str.contains(_RARE_CLOCK)
                if not times.has_nulls() and is_usual.all():
                    return self._local(times) if gap and not zone else times.dt.epoch("ms")
        return self._parse(cells.cast(pl.String))

    def _local(self, times: pl.Series) -> pl.Series:
        zoned = times.dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.epoch("ms")

    def _parse(self, cells: pl.Series) -> pl.Series:
        text = _normal(cells)
        parts = text.str.extract_groups(_PARTS).struct.unnest()
        hour, minute, second, hours, minutes = (
            pl.col(name).cast(pl.Int64).fill_null(0)
            for name in ("hour", "minute", "second", "hours", "minutes")
        )
        half = pl.col("half")
        valid = (
            (hour <= pl.when(half.is_null()).then(23).otherwise(12))
            & (minute < 60)
            & (second <= 60)
            & (hours < 15)
        )
        hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
        fraction = pl.col("fraction").fill_null("").str.pad_end(3, "0").str.head(3).cast(pl.Int64)
        offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        clock = pl.when(valid).then(
            ((hour * 60 + minute - offset) * 60 + second.clip(0, 59)) * 1000 + fraction
        )
        times = self._dates(parts["date"]) * DAY_MS + parts.select(clock).to_series()
        if self._zone != "UTC":
            times = self._local(times.cast(pl.Datetime("ms"))).zip_with(parts["zone"].eq_missing(""), times)
        # A spreadsheet shows 1767225600000 as 1.76723E+12, which is hours off.
        rounded = text.str.contains(r"^[0-9][.,][0-9]{1,5}e\+(09|12)")
        refuse(rounded, cells, "was rounded by a spreadsheet: export the times in full")
        numbers = text.cast(pl.Float64, strict=False)
        return times.fill_null(_from_number(numbers, text.cast(pl.Int64, strict=False)))

    def _dates(self, dates: pl.Series) -> pl.Series:
        distinct = dates.drop_nulls().unique().sort()
        if not len(distinct):
            return pl.repeat(None, len(dates), dtype=pl.Int64, eager=True)
        if (doubtful := self._narrow(distinct)) is not None:
            for cells in self._whole_column():
                found = _normal(cells.cast(pl.String).unique()).str.extract_groups(_PARTS).struct["date"]
                self._narrow(found.drop_nulls().unique())
                if len(self._orders) == 1:
                    break
            else:
                choices = " or ".join(f"--date-order {order}" for order in self._orders)
                raise CellError(dates.index_of(doubtful) or 0, f"{doubtful!r} reads two ways: give {choices}")
        days = _days(distinct, self._orders[0], forced=self._forced)
        return dates.replace_strict(distinct, days, default=None, return_dtype=pl.Int64)

    def _narrow(self, dates: pl.Series) -> str | None:
        """Keeps the orders that read the most dates. Returns a date on which those disagree."""
        if len(self._orders) == 1 or not dates.str.contains(r"^[0-9]{1,2}[-/.] ?[0-9]+[-/.]").any():
            return None
        readings = {order: _days(dates, order) for order in self._orders}
        fewest = min(days.null_count() for days in readings.values())
        self._orders = [order for order, days in readings.items() if days.null_count() == fewest]
        for order in self._orders[1:]:
            if len(differing := dates.filter(readings[order].ne_missing(readings[self._orders[0]]))):
                return str(differing[0])
        return None


def _from_number(numbers: pl.Series, exactly: pl.Series) -> pl.Series:
    """Epoch seconds to nanoseconds, or a spreadsheet's days. From 2000 to 2100 their ranges do not meet."""
    number, whole = pl.col("number"), pl.col("whole")
    start, end = 946_684_800, 4_102_444_800
    # 10:00 written with four decimals of a day is a few seconds early.
    step = pl.when(number.round(5) == number).then(60_000).otherwise(1_000)
    serial = pl.when(number.is_between(36_526, 73_050)).then(
        ((number - 25_569) * DAY_MS / step).round() * step
    )
    readings = [serial.cast(pl.Int64, strict=False)]
    for unit in (1, 10**3, 10**6, 10**9):
        exact = whole * 1000 if unit == 1 else whole // (unit // 1000)
        time = exact.fill_null((number * (1000 / unit)).floor().cast(pl.Int64, strict=False))
        readings.append(pl.when(number.is_between(start * unit, end * unit)).then(time))
    return pl.DataFrame({"number": numbers, "whole": exactly}).select(pl.coalesce(readings)).to_series()
