import csv
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.errors import SettingsError
from streamproc.files.table import LINE, Table
from streamproc.files.writer import Writer
from tests.files.whole import read_whole


@given(
    ids=st.lists(st.text("=+-@'\t\r\n\", a7\N{EN DASH}", min_size=1), max_size=6),
    name=st.sampled_from(["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.jsonl.gz", "a.parquet"]),
)
def test_any_id_survives_a_round_trip(ids, name):
    table = pl.DataFrame({"ad": ["first", *ids]}).with_columns(n=pl.int_range(pl.len()) + 0.125)
    with tempfile.TemporaryDirectory() as folder:
        with Writer(Path(folder, name)) as writer:
            for part in (table[:0], table[:2], table[2:]):
                writer.write(part)
        assert (
            read_whole(Table(Path(folder, name)), texts=["ad"], numbers=["n"]).drop(LINE).rows()
            == table.rows()
        )


def test_no_text_in_a_csv_file_starts_a_formula(tmp_path):
    with Writer(tmp_path / "a.csv") as writer:
        writer.write(pl.DataFrame({"=ad": ["=1+1", "+1", "-1", "@A1", "\t=1", "a=b"], "n": -1}))
    with (tmp_path / "a.csv").open(newline="") as stream:
        texts, numbers = zip(*csv.reader(stream), strict=True)
    assert texts == ("'=ad", "'=1+1", "'+1", "'-1", "'@A1", "'\t=1", "a=b")
    assert numbers[1] == "-1"


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_midway():
        with Writer(path) as writer:
            writer.write(pl.DataFrame({"n": [1]}))
            raise KeyboardInterrupt

    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "old")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "must end in"), ("no/a.csv", "cannot write in"), ("in.csv", "also an input")],
)
def test_a_bad_destination_is_refused_before_any_work(tmp_path, name, message):
    (tmp_path / "in.csv").touch()
    with pytest.raises(SettingsError, match=message), Writer(tmp_path / name, inputs=[tmp_path / "in.csv"]):
        pytest.fail("the work began")
