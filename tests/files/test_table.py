import csv
import gzip
import io
import tempfile
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from streamproc.errors import InputError, SettingsError
from streamproc.files import formats
from streamproc.files.formats import detect_encoding
from streamproc.files.table import LINE, Table
from streamproc.settings.files import FileSettings
from tests.files.whole import read_whole


@pytest.fixture
def saved(tmp_path):
    def save(content, name="ads.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(path, FileSettings(**options), expected=["ad", "n"])

    return save


def pairs(table, kind="counts"):
    return read_whole(table, texts=["ad"], **{kind: ["n"]}).drop(LINE).rows()


@given(
    rows=st.lists(st.tuples(st.text('a7é,;\t"\n ').map("x{}y".format), st.integers(0, 10**9)), max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([1, 30, 10_000]),
)
def test_what_the_csv_module_writes_is_read_with_its_line_numbers(
    rows, delimiter, ending, encoding, quoting, block
):
    text, lines = io.StringIO(newline=""), []
    writer = csv.writer(
        text, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL if ending == "\r" else quoting
    )
    writer.writerows([["A report"], ["ad", "n", "note"]])
    for row in rows:
        lines.append(len(text.getvalue().splitlines()) + 1)
        writer.writerow([*row, ""])
    with tempfile.TemporaryDirectory() as folder, patch.object(formats, "BLOCK_BYTES", block):
        path = Path(folder, "ads.csv")
        path.write_bytes(text.getvalue().encode(encoding))
        read = read_whole(Table(path, expected=["ad", "n"]), texts=["ad"], counts=["n"])
    assert read.rows() == [(*row, line) for row, line in zip(rows, lines, strict=True)]


def test_ids_stay_text(saved):
    ids = ["007", "7", "7.0", "1e3", "NA", "null", "120210000000000001", '12" pizza']
    assert [ad for ad, _ in pairs(saved("ad,n\n" + "".join(f"{ad},1\n" for ad in ids)))] == ids
    records = '{"ad":"007","n":1}\n\n{"ad":7,"n":2.5}\n{"ad":123456789012345678901,"n":"3"}\n'
    assert pairs(saved(records, "a.jsonl")) == [("007", 1), ("7", 2.5), ("123456789012345678901", 3)]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["2,339", "12"], "counts", [2339, 12]),
        (["1.503", "260"], "counts", [1503, 260]),
        (["1.503", "2.5"], "counts", [1.503, 2.5]),
        (["1.503", "1.200.000"], "numbers", [1503, 1_200_000]),
        (["1.234,5", "-0,25", "R$ 3,00"], "numbers", [1234.5, -0.25, 3]),
        (["1 234", "1\u202f234", "1'234", "12,34,567"], "counts", [1234, 1234, 1234, 1_234_567]),
        ([" --", "", "1.5e3", " 4 "], "counts", [0, 0, 1500, 4]),
    ],
)
def test_numbers_are_read_as_they_were_meant(saved, cells, kind, values):
    assert [n for _, n in pairs(saved("ad;n\n" + "".join(f"a;{cell}\n" for cell in cells)), kind)] == values


def test_another_column_or_the_option_settles_the_decimal_mark(saved):
    assert pairs(saved("ad;n;ctr\na;1.503;2,44%\n"), "numbers") == [("a", 1503)]
    assert pairs(saved("ad;n\na;1.503\n", decimal="."), "numbers") == [("a", 1.503)]
    assert pairs(saved("ad;n\na;1.503\n", decimal=","), "numbers") == [("a", 1503)]


def test_a_later_part_cannot_change_the_decimal_mark_unnoticed(saved):
    with (
        patch.object(formats, "BLOCK_BYTES", 50),
        pytest.raises(InputError, match=r"line 303.*--decimal '\.'"),
    ):
        pairs(saved("ad;n\na;1.503\n" + "a;1\n" * 300 + "a;2.5\n"))


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("ad;n\na;1\nb;1.503\n", "numbers", "line 3, column 'n': '1.503' reads two ways.*--decimal"),
        ("ad;n\na;12.000\nb;3.000\n", "counts", "--decimal"),
        ('ad,n\n"a\nb",1\nc,many\n', "counts", "line 4, column 'n': 'many' is not a number"),
        ("ad;n\na;12500\nb;1.503\n", "counts", "--decimal"),
        ("ad,n\na,NaN\n", "counts", "'NaN' is not a number"),
        ("ad,n\na,-1\n", "counts", "negative"),
        ("ad,n\na,1e999\n", "numbers", "finite"),
        ("ad,n,x\na,2,339,1\nb,1\n", "counts", "line 2: 4 cells under 3"),
        ('ad,n\na,1\n"b,2\nc,3\n', "counts", "line 3: a quote is never closed"),
        ("ad,x,n\na,y,1\nb,y", "counts", "line 3: the last row stops short"),
        ("ad,n,n\na,1,1\nb,1,2\n", "counts", "line 3: two columns called 'n' differ"),
        ("\n\n", "counts", "is empty"),
        (b"ad,n\n" + b"a,1\n" * 30_000 + b"\xe9,1\n", "counts", "--encoding"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_refused_with_its_place(saved, content, kind, message):
    with pytest.raises(InputError, match=message):
        pairs(saved(content), kind)


def test_rows_that_are_not_data_are_left_out_and_reported(saved):
    table = saved("Report\n\nad,n\n,7\na,1\nb,2\nad,n\n,\nc,4\nTotal,7\n")
    assert pairs(table) == [("a", 1), ("b", 2), ("c", 4)]
    assert [note.partition(": ")[2] for note in table.notes] == [
        "left out 1 title row above the header",
        "left out 1 repeated header (line 7)",
        "left out 2 total rows (first at line 4)",
    ]


def test_data_that_looks_like_a_total_is_kept(saved):
    assert pairs(saved("ad,n\n,5\nTotal Gym,1\nb,2\nc,4\n")) == [
        (None, 5),
        ("Total Gym", 1),
        ("b", 2),
        ("c", 4),
    ]
    table = saved("ad,day,n\nTotal,Monday,1\nTotal,,1\n")
    assert read_whole(table, texts=["ad", "day"], counts=["n"])[LINE].to_list() == [2]


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("a,10\nTotal,35\nb,20\nc,40", {"a": 10, "Total": 35, "b": 20, "c": 40}),
        ("a,10\nb,20\nc,40\nSum (new),15", {"a": 10, "b": 20, "c": 40, "Sum (new)": 15}),
        ("a,10\nTotal,5\nb,20\nTotal,35", {"a": 10, "Total": 5, "b": 20}),
        ("Total,5", {"Total": 5}),
        ("Total,30\na,10\nb,20", {"a": 10, "b": 20}),
        ("a,1\nb,2\nSubtotal,3\nc,4\nSubtotal,4\nTotal,7", {"a": 1, "b": 2, "c": 4}),
        ("Subtotal,3\na,1\nb,2\nSubtotal,9\nc,4\nd,5", {"a": 1, "b": 2, "c": 4, "d": 5}),
        ("a,10\nb,20\nc,40\nTotal,900", {"a": 10, "b": 20, "c": 40}),
    ],
)
@pytest.mark.parametrize("block", [1, 10_000])
def test_the_numbers_tell_an_ad_called_total_from_a_total(saved, rows, kept, block):
    with patch.object(formats, "BLOCK_BYTES", block):
        assert pairs(saved(f"ad,n\n{rows}\n")) == list(kept.items())


@pytest.mark.parametrize(
    "rows",
    [
        "a,10\nb,20\nTotal,25",
        "a,10\nb,20\nTotal,48\nAverage,15",
        "a,10\nb,20\nTotal,25\nc,30\nd,5\nTotal,31\ne,1",
    ],
)
def test_a_row_that_may_be_an_ad_or_a_total_is_refused(saved, rows):
    with pytest.raises(InputError, match="line 4: 'Total' may be a name"):
        pairs(saved(f"ad,n\n{rows}\n"))


def test_one_small_count_that_adds_up_by_chance_makes_no_total(saved):
    table = saved("ad,n,sales\na,500,1\nb,700,0\nc,900,0\n,40,1\n")
    assert read_whole(table, texts=["ad"], counts=["n", "sales"])["n"].sum() == 2_140


def test_a_file_that_was_cut_off_or_misnamed_is_refused(saved):
    whole = gzip.compress(b"ad,n\n" + b"a,1\n" * 100)
    assert len(pairs(saved(whole, "a.csv.gz"))) == 100
    for content, name in [
        (whole[:-9], "a.csv.gz"),
        (whole, "a.parquet"),
        (whole, "a.xlsx"),
        ("{", "a.jsonl"),
    ]:
        with pytest.raises(InputError, match=name):
            pairs(saved(content, name))
    with pytest.raises(SettingsError, match="format"):
        saved("ad,n\n", "a.dat")


def test_a_workbook_is_read_from_the_one_sheet_with_the_columns(tmp_path):
    def book(*sheets):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
            for rows in sheets:
                sheet = workbook.add_worksheet()
                for number, row in enumerate(rows, 2):
                    sheet.write_row(number, 1, row)
        return Table(tmp_path / "a.xlsx", expected=["ad", "n"])

    rows = [["ad", "n"], [7, 1.503], ["007", "2,339"]]
    read = read_whole(book([["About", "this report"]], rows), texts=["ad"], counts=["n"])
    assert read.rows() == [("7", 1.503, 4), ("007", 2339, 5)]
    with pytest.raises(InputError, match="--sheet"):
        book(rows, rows)


def test_a_column_is_found_however_it_is_spelled(saved):
    table = saved("Ad ID,Impr.\na,1\n")
    assert table.column("ad_id", "--ad-field") == "Ad ID"
    with pytest.raises(InputError, match="use --feature to name one of 'Ad ID', 'Impr"):
        table.column("clicks", "--feature")


def test_ids_that_a_float_has_rounded_are_refused():
    assert pairs(Table(pl.DataFrame({"ad": [7.0], "n": [1]}))) == [("7", 1)]
    with pytest.raises(InputError, match="lost digits"):
        pairs(Table(pl.DataFrame({"ad": [1.2e17], "n": [1]})))


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("ad_id,impressions\n" + "a\x9b2J\u202e,1\n" * 50, "utf-8")
    assert detect_encoding(path) == "utf-8"


@pytest.mark.parametrize("name", ["Summer Sale %d", "ad-%d", "Brand_Video_%d", "The quick offer %d"])
def test_a_file_that_starts_in_ascii_is_utf8(saved, name):
    table = saved("ad,n\n" + "".join(f"{name % n},1\n" for n in range(10_000)) + "Café,2\n")
    assert pairs(table)[-1] == ("Café", 2)
    assert not table.notes


@pytest.mark.parametrize("total", ["Total,", ",Total"])
def test_dated_totals_that_lack_a_name_are_left_out(saved, total):
    day = "c,a,{0},100\nc,b,{0},200\n" + total + ",{0},300\n"
    table = saved("campaign,ad,day,n\n" + day.format("2026-01-01") + day.format("2026-01-02"))
    texts = ["ad"] if total == "Total," else ["campaign", "ad"]
    assert pl.concat(table.parts(texts=texts, raw=["day"], counts=["n"]))["n"].to_list() == [100, 200] * 2


def test_an_ad_called_total_may_equal_the_row_above_it_in_one_column(saved):
    table = saved("ad,n,clicks\na,1000,5\nTotal,1000,4\nb,300,3\nc,70,1\n")
    assert read_whole(table, texts=["ad"], counts=["n", "clicks"])["n"].sum() == 2_370
