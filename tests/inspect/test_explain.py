import csv
import random
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.cli.explain import Options
from streamproc.cli.main import main
from streamproc.columns.texts import Texts
from streamproc.inspect.explain import find_history
from streamproc.inspect.history import History, equal_to
from streamproc.inspect.reasons import explain_rows
from streamproc.inspect.spelling import percent
from tests.oracle_rates import rates
from tests.oracle_rows import HOUR, NEW_YEAR, iso, java_partition

HOSTILE = "[bold red]x[/]\x1b]0;title\x07\x9b2J\u202e"
HOURS = 60
TRAFFIC = {"busy": (50_000, 500), "usual": (300, 2), "rare": (20, 0), HOSTILE: (100, 1), "=1+1": (100, 1)}
_rng = random.Random(3)
COUNTS = {
    (ad, NEW_YEAR // HOUR + hour): (impressions, _rng.randint(0, 2 * events))
    for ad, (impressions, events) in TRAFFIC.items()
    for hour in range(HOURS)
}


@pytest.fixture
def estimate(tmp_path, capsys):
    def run(*options, name="rates.parquet", counts=COUNTS):
        with (tmp_path / "counts.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [
                (ad.rpartition("\1")[2], ad.partition("\1")[0], iso(bucket * HOUR), *pair)
                for (ad, bucket), pair in counts.items()
            ]
            csv.writer(file).writerows([("ad_id", "campaign", "hour", "impressions", "events"), *rows])
        main(["estimate", "--counts", file.name, "--out", str(tmp_path / name), *options])
        capsys.readouterr()
        return str(tmp_path / name)

    return run


@pytest.fixture
def explain(capsys):
    def run(*arguments, code=0):
        if not code:
            main(["explain", *arguments])
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as ending:
            main(["explain", *arguments])
        assert ending.value.code == code
        [line] = capsys.readouterr().err.splitlines()
        return line

    return run


def prose(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", ["rates.csv", "rates.jsonl.gz", "rates.parquet"])
def test_the_rows_and_remembered_events_are_the_oracles_in_any_format(estimate, explain, name):
    shown = explain("usual", "--file", estimate(name=name), "--last", "5")
    right = rates(COUNTS, lambda ad: java_partition(ad, 4), expiry_buckets=2_160)
    own = {bucket: numbers for (ad, bucket), numbers in sorted(right.items()) if ad == "usual"}
    table = [line.split() for line in shown.splitlines() if line.startswith("2026")]
    for line, (bucket, numbers) in zip(table, list(own.items())[-5:], strict=True):
        time, impressions, events, rate, lower, _, upper, forgetting = line[:8]
        assert (time, int(impressions), int(events)) == (iso(bucket * HOUR), *COUNTS["usual", bucket])
        read = [float(cell.rstrip("%")) / 100 for cell in (rate, lower, upper)] + [float(forgetting)]
        assert read == pytest.approx(numbers, rel=0.006)
    remembered = 0
    for bucket, numbers in own.items():
        remembered = numbers[3] * remembered + COUNTS["usual", bucket][1]
    assert float(re.search(r"events remembered +(\S+)", shown)[1]) == pytest.approx(remembered, rel=0.01)


def test_each_cause_of_a_forgetting_factor_is_named(estimate, explain):
    path = estimate()
    assert "held at --forgetting-min" in prose(explain("busy", "--file", path))
    assert "held at --forgetting-max" in prose(explain("rare", "--file", path))
    assert "forgets at the pace that keeps" in prose(explain("usual", "--file", path))


@pytest.mark.parametrize(
    ("options", "says"),
    [(("--sigma-ref", "0.05"), "the 200 events"), (("--estimator", "static"), "fixed by --forgetting")],
)
def test_no_reason_is_given_from_options_that_did_not_make_the_rows(estimate, explain, options, says):
    path = estimate(*options)
    assert "give the estimator's options that made the rows" in prose(explain("usual", "--file", path))
    assert says in prose(explain("usual", "--file", path, *options))


@pytest.mark.parametrize("name", ["rates.csv", "rates.parquet"])
def test_the_bank_is_known_by_its_rows(estimate, explain, name):
    shown = explain("busy", "--file", estimate("--estimator", "bank", name=name))
    assert "no forgetting factor" in prose(shown)
    assert re.search(r"filter \w+ +weight", shown)


def test_a_cut_history_claims_nothing_that_needs_all_of_it(estimate):
    settings = Options(ad="usual", file=estimate())
    rows = find_history(settings).rows
    assert "events remembered" in explain_rows(History(rows, False), settings).facts
    facts = explain_rows(History(rows[-6:], True), settings).facts
    assert "events a bucket" in facts
    assert "events remembered" not in facts
    assert "--scan-time" in explain_rows(History(rows[-1:], True), settings).summary


@pytest.mark.parametrize("days", [2, 9])
def test_daily_rows_are_not_taken_for_hours(estimate, explain, days):
    daily = {("ad", NEW_YEAR // HOUR + 24 * day): (300, 2) for day in range(days)}
    assert "buckets of 1d" in explain("ad", "--file", estimate("--bucket", "1d", counts=daily))


def test_an_id_never_acts_on_the_terminal(estimate, explain):
    path = estimate(name="rates.csv")
    shown = explain(HOSTILE, "--file", path)
    assert shown.splitlines()[0] == r"[bold red]x[/]\x1b]0;title\x07\x9b2J\u202e"
    assert shown.replace("\n", "").isprintable()
    assert explain(HOSTILE + "?", "--file", path, code=3).isprintable()
    assert explain("=1+1", "--file", path).startswith("=1+1\nRate ")


def test_ads_of_two_campaigns_are_never_mixed(estimate, explain):
    counts = {("spring\1ad", NEW_YEAR // HOUR): (1_000, 10), ("autumn\1ad", NEW_YEAR // HOUR): (1_000, 500)}
    path = estimate("--campaign-field", "campaign", counts=counts)
    assert "--campaign, one of 'autumn', 'spring'" in explain("ad", "--file", path, code=2)
    shown = explain("ad", "--file", path, "--campaign", "spring")
    assert shown.startswith("ad in campaign spring\nRate 1.0")


def test_what_cannot_be_explained_is_refused_with_its_cause(estimate, explain, tmp_path):
    path = estimate()
    assert "has no row for nobody" in explain("nobody", "--file", path, code=3)
    assert "estimate or replay wrote" in explain("busy", "--file", str(tmp_path / "counts.csv"), code=3)
    assert "AD is required" in explain("--file", path, code=2)
    assert "AD" in explain("bad\udcff", "--file", path, code=2)


@pytest.mark.parametrize("column", ["rate", "lower", "upper"])
def test_a_blank_estimate_is_not_shown_as_zero(estimate, explain, column):
    path = estimate(name="rates.csv", counts={("ad", NEW_YEAR // HOUR): (1_000, 10)})
    pl.read_csv(path).with_columns(**{column: None}).write_csv(path)
    assert "line 2 is no row of estimates" in explain("ad", "--file", path, code=3)


def test_a_forgetting_factor_of_zero_is_not_taken_for_the_banks_blank(estimate):
    path = estimate("--forgetting-min", "0", name="rates.csv")
    pl.read_csv(path).with_columns(forgetting=0.0).write_csv(path)
    assert {row.forgetting for row in find_history(Options(ad="busy", file=path)).rows} == {0}


SHORT_KEYS = st.text("ab", max_size=3).map(str.encode)


@given(st.lists(st.none() | SHORT_KEYS), SHORT_KEYS)
def test_the_key_filter_finds_what_equality_finds(keys, wanted):
    found = equal_to(Texts.of_bytes(keys), wanted).tolist()
    assert found == [row for row, key in enumerate(keys) if key == wanted]


@given(st.floats(1e-11, 1))
def test_a_percentage_keeps_three_figures(rate):
    assert "e" not in percent(rate)
    assert float(percent(rate).rstrip("%")) == pytest.approx(100 * rate, rel=0.0051)
