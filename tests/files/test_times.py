from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.files.cells import CellError
from streamproc.files.times import TimeReader
from streamproc.settings.files import DatedFileSettings


def read(cells, later=(), **options):
    column = lambda: [pl.Series(cells), pl.Series(later, dtype=pl.String)]  # noqa: E731
    times = TimeReader(DatedFileSettings(**options), column).read(pl.Series(cells))
    return [time and f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M}" for time in times]


SPELLINGS = [
    "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S.%f+00:00",
    "%d.%m.%Y %H:%M", "%b %d, %Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%A, %B %d, %Y at %H:%M",
    "%d-%b-%y %H:%M", "%Y%m%d%H%M", "%Y%m%dT%H%M%SZ",
]  # fmt: skip


@settings(max_examples=20)
@given(st.lists(st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)), min_size=1))  # noqa: DTZ001
def test_whatever_strftime_spells_is_read_back(moments):
    cells = [moment.strftime(spelling) for moment in moments for spelling in SPELLINGS]
    assert read(cells) == [f"{moment:%Y-%m-%d %H:%M}" for moment in moments for _ in SPELLINGS]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31T12:00:00+02:00", "2026-01-31 04:30-0530", "2026-01-31 10", "2026013110",
        "1/31/26 10:00 AM",
        "31/1/2026 10:00", "31 de jan. de 2026 10:00", "2026-01-31 10:00:00 - 10:59:59", "46053.41666667",
        1769853600, 1769853600000, "1769853600000000", 1769853600000000000, 1769853600.5, 2026013110,
        datetime(2026, 1, 31, 10, tzinfo=UTC), datetime(2026, 1, 31, 10),  # noqa: DTZ001
    ],
)  # fmt: skip
def test_spellings_of_one_hour_agree(cell):
    assert read([cell]) == ["2026-01-31 10:00"]


def test_what_is_no_time_is_null():
    cells = [
        "2026-02-30",
        "2026-01-31 25:00",
        "2026-01-31 10:00 EST",
        "7",
        "2026",
        "soon",
        None,
    ]
    assert read(cells) == [None] * len(cells)
    with pytest.raises(CellError, match="rounded by a spreadsheet"):
        read(["1.76985E+12"])


@pytest.mark.parametrize("cell", ["01/02/2026", "26-01-02"])
def test_a_date_that_reads_two_ways_names_the_option(cell):
    with pytest.raises(CellError, match="--date-order") as caught:
        read(["2026-01-01", "2026-01-01", cell])
    assert caught.value.row == 2


def test_the_order_comes_from_the_option_or_from_any_date_in_the_column():
    assert read(["01/02/2026"], date_order="dmy") == ["2026-02-01 00:00"]
    assert read(["01/02/2026"], later=["01/13/2026"]) == ["2026-01-02 00:00"]
    assert read(["01/02/2026", "13/02/2026"])[0] == "2026-02-01 00:00"


def test_the_zone_moves_only_times_of_day_that_have_no_offset():
    cells = ["2026-07-01 12:00", "2026-07-01T12:00Z", "2026-07-01"]
    assert read(cells, time_zone="Europe/Berlin") == [
        "2026-07-01 10:00",
        "2026-07-01 12:00",
        "2026-07-01 00:00",
    ]
    assert read([date(2026, 7, 1)], time_zone="Europe/Berlin") == ["2026-07-01 00:00"]


@pytest.mark.parametrize(
    "spelling", [*SPELLINGS[:5], "%Y-%m-%dT%H:%M:%S", "%Y%m%d%H", "%Y-%m-%dT%H:%M:%S-0100", "%Y-%m-%d"]
)
def test_a_long_column_reads_as_its_cells_do_alone(spelling):
    cells = [f"{datetime.fromtimestamp(1_769_853_600 + 3_601 * i, UTC):{spelling}}" for i in range(150)]
    assert read(cells, time_zone="Asia/Tokyo")[:50] == read(cells[:50], time_zone="Asia/Tokyo")
    # One odd cell sends the whole column through the grammar.
    assert read(cells, time_zone="Asia/Tokyo") == read(["soon", *cells], time_zone="Asia/Tokyo")[1:]


def test_a_first_cell_with_no_time_of_day_takes_none_from_the_others():
    assert read(["2026-01-31", "2026-01-31 10:00:00"]) == ["2026-01-31 00:00", "2026-01-31 10:00"]


def test_a_refused_time_is_placed_among_repeats():
    with pytest.raises(CellError, match="rounded") as caught:
        read(["2026-01-01", "2026-01-01", "2026-01-02"] * 100 + ["1.76985E+12"] * 2)
    assert caught.value.row == 300


def test_a_spreadsheets_days_are_rounded_as_finely_as_they_were_written():
    assert read(["46053.4166", "46053.99998843"]) == ["2026-01-31 10:00", "2026-01-31 23:59"]


def test_a_leap_second_stays_in_its_hour_and_an_impossible_offset_is_no_time():
    assert read(["2026-01-01T10:59:60Z"]) == ["2026-01-01 10:59"]
    assert read(["2026-01-01T10:00:00+19:00"]) == [None]
