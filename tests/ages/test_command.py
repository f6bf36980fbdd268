import json
import subprocess
import sys

import polars as pl
import pytest
from matplotlib.image import imread

from benchmarks.ages import FEATURES, world
from streamproc.ages.standardize import STANDARD_BANDS, standardize
from streamproc.cli.main import main
from streamproc.cli.standardize import Options

ADS = "ad_id,age,impressions,clicks\na,18-24,700,7\nb,25-34,1000,20\nc,,50,1\n"
RATES = (
    "ad_id,bucket_start,impressions,events,rate\n"
    "007,2026-01-01T00:00:00Z,100,1,0.01\n007,2026-01-01T01:00:00Z,200,2,0.01\n"
    "7,2026-01-01T00:00:00Z,40,4,0.1\nlost,2026-01-01T00:00:00Z,5,0,0.1\n"
)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    """Runs the command on `source`, a path or a file's text, beside other CSV `files`."""

    def run(source, *options, **files):
        if isinstance(source, str):
            files["ads"], source = source, "ads.csv"
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text, "utf-8")
        main(["standardize", str(source), "--out", "out.csv", *options])
        return pl.read_csv("out.csv", schema_overrides={"band": pl.String, "ad_id": pl.String})

    return run


def filled(table, name):
    return {band: value for band, value in table.select("band", name).rows() if value}


def test_defaults_find_the_columns_and_show_a_table(run, capsys):
    table = run(ADS.replace("age", "Age Range"))
    assert filled(table, "clicks") == {"18-24": 7, "25-34": 20, "unknown": 1}
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["25-34", "1,000", "20", "2.00%"] in lines
    assert ["total", "1,750", "28", "1.60%"] in lines
    assert Options.model_fields["bands"].default == STANDARD_BANDS


def test_the_command_gives_what_the_library_does(run):
    ads = world(0, 1_000).ads
    assert run(ads.write_csv()).equals(standardize(ads, FEATURES).table)


def test_a_feature_is_named_as_asked_and_follows_the_impressions_unless_told_otherwise(run):
    assert "Clicks_rate" in run(ADS, "--feature", "Clicks")
    assert run(ADS, "--feature", "clicks", "--exposure", "none").columns[1:] == [
        *("clicks", "clicks_lower", "clicks_upper")
    ]
    table = run("age,people,deaths\n18-24,1000,2\n", "--feature", "deaths", "--exposure", "people")
    assert filled(table, "deaths_rate") == {"18-24": 0.002}


def test_each_ad_gets_its_own_split_under_its_id_or_its_line(run):
    options = "--per-ad", "--bands", "18-19,20-21"
    assert run("ad_id,age,impressions\nx,18-21,10\n", *options).rows() == [
        ("x", "18-21", "18-19", 5),
        ("x", "18-21", "20-21", 5),
    ]
    assert run("age,impressions\n\n18-19,10\n", *options).rows() == [(3, "18-19", "18-19", 10)]


def test_published_rates_are_summed_by_ad_and_joined_to_their_targeting(run, capsys):
    targets = "Ad ID,age,country\n007,18-24,de\n7,25-34,fr\n7,25 to 34,fr\nidle,65+,fr\n"
    table = run(RATES, "--targeting", "targets.csv", "--by", "country", "--per-ad", targets=targets)
    assert table.select("ad_id", "country", "band", "impressions", "events").rows() == [
        ("007", "de", "18-24", 300, 3),
        ("7", "fr", "25-34", 40, 4),
        ("lost", None, "unknown", 5, 0),
    ]
    assert "lacks 1 of the ads, such as 'lost'" in capsys.readouterr().err


def test_ads_of_two_campaigns_may_share_an_id(run):
    rates = "campaign_id,ad_id,day,impressions\nx,1,2026-01-01,10\ny,1,2026-01-01,20\n"
    targets = "campaign_id,ad_id,age\nx,1,18-24\ny,1,65+\n"
    table = run(rates, "--targeting", "targets.csv", "--by", "campaign_id", targets=targets)
    assert filled(table, "impressions") == {"18-24": 10, "65+": 20}


def test_an_audience_file_may_have_several_rows_for_an_age(run):
    people = "gender,age,population\nf,18-24,2\nm,18-24,1\nf,25-34,1\nf,Unknown,9\n"
    table = run("age,impressions\n18-34,400\n", "--audience", "people.csv", people=people)
    assert filled(table, "impressions") == pytest.approx({"18-24": 300, "25-34": 100})


@pytest.mark.parametrize(
    ("ads", "options", "words"),
    [
        (ADS + "d,40-25,1,0\n", [], "ads.csv, line 5: cannot read the age range '40-25'"),
        (ADS + '"d\ne",18+,1,0\n\nf,abc,1,0\n', [], "ads.csv, line 8: cannot read the age range 'abc'"),
        (ADS + "d,18+,many,0\n", [], "line 5, column 'impressions': 'many'"),
        ("age,impressions\n", [], "no rows"),
        ("age,age_group,impressions\n1,2,3\n", [], "choose with --range-column"),
        ("age,deaths\n1,2\n", [], "--feature"),
        (ADS, ["--bands", "18-25,25-34"], "overlap"),
        (ADS, ["--plot", "plot.pdf"], "must end in .png"),
        (ADS, ["--out", "ads.csv"], "also an input"),
        (RATES, [], "--targeting"),
        (RATES, ["--targeting", "twice.csv"], "twice.csv, line 3: the ad '7' is listed again"),
        (RATES, ["--targeting", "others.csv"], "lists none of the ads"),
    ],
)
def test_bad_input_stops_with_one_line_and_writes_nothing(run, capsys, tmp_path, ads, options, words):
    with pytest.raises(SystemExit):
        run(ads, *options, twice="ad_id,age\n7,18+\n7,21+\n", others="ad_id,age\n8,18+\n")
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (tmp_path / "out.csv").exists()


def test_names_from_a_file_stay_text_on_the_terminal_and_in_the_plot(run, capsys):
    run(
        "age,impressions,clicks,who\n18+,50,1,[/b]$\\x{$\x1b[2J\n,1,0,nobody\n",
        "--by",
        "who",
        "--plot",
        "p.png",
    )
    assert "who = [/b]$\\x{$ [2J" in capsys.readouterr().out
    assert imread("p.png")[..., :3].std() > 0.05


def test_it_loads_nothing_of_kafka_nor_a_compiler_nor_plots(tmp_path):
    (tmp_path / "ads.csv").write_text(ADS)
    script = "import sys, streamproc.cli.main as m; m.main(['standardize', 'ads.csv']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "streamproc.ages.smooth" in loaded.split()
    assert not {"faust", "aiokafka", "numba", "matplotlib", "streamproc.kafka"} & set(loaded.split())


def test_an_ad_called_total_is_kept_and_a_total_is_not(run):
    targeting = "ad_id,age\n007,18-24\nTotal,25-34\n"
    hourly = RATES.replace("\n7,", "\nTotal,").replace("lost,", "Total,") + "Total,,345,7,\n"
    table = run(hourly, "--targeting", "targeting.csv", targeting=targeting)
    assert filled(table, "impressions") == {"18-24": 300, "25-34": 45}
    table = run("ad_id,impressions\nTotal,40\n007,300\n", "--targeting", "targeting.csv")
    assert filled(table, "impressions") == {"18-24": 300, "25-34": 40}
    table = run(ADS.replace("c,,", "Total,,") + "Total,,1750,28\n")
    assert filled(table, "impressions") == {"18-24": 700, "25-34": 1000, "unknown": 50}


def test_rows_left_out_of_an_audience_are_reported(run, capsys):
    run(ADS, "--audience", "people.csv", people="age,audience\n18-24,60\n,15\n25-34,40\nTotal,115\n")
    said = capsys.readouterr().err
    assert "people.csv: left out 1 total row (line 5)" in said
    assert "people.csv: left out an audience of 15 with no age" in said


def test_dated_totals_are_not_an_ad_of_unknown_age(run):
    day = "a,{0},100\nb,{0},200\nTotal,{0},300\n"
    daily = "ad_id,day,impressions\n" + day.format("2026-01-01") + day.format("2026-01-02")
    table = run(daily, "--targeting", "targeting.csv", targeting="ad_id,age\na,18-24\nb,25-34\n")
    assert filled(table, "impressions") == {"18-24": 200, "25-34": 400}
    table = run("ad_id,age,day,impressions\na,18-24,2026-01-01,100\nTotal,,,90\nb,25-34,2026-01-01,200\n")
    assert filled(table, "impressions") == {"18-24": 100, "25-34": 200}


def test_each_real_export_gives_its_known_totals_with_no_options(run, shared_data):
    exports = json.loads((shared_data / "exports" / "expected.json").read_text("utf-8"))
    by_age = {name: facts for name, facts in exports.items() if facts.get("age_column")}
    assert len(by_age) == 4
    for name, facts in by_age.items():
        table = run(shared_data / "exports" / name)
        for feature in FEATURES:
            if column := facts[f"{feature}_column"]:
                expected = {
                    age.replace("\N{EN DASH}", "-").replace(" a ", "-").replace("+65", "65+"): counts[feature]
                    for age, counts in facts["by_age"].items()
                    if counts[feature]
                }
                assert filled(table, column) == expected
                assert table[column].sum() == facts[feature]


def test_real_political_ads_are_all_read_and_their_currencies_noticed(run, shared_data, capsys):
    path = shared_data / "ages" / "snap_political_ads.csv.gz"
    table, raw = run(path, "--feature", "Spend"), pl.read_csv(path)
    assert table["Impressions"].sum() == 6_556_531_759
    blank = raw.filter(pl.col("AgeBracket").is_null())
    assert filled(table, "Impressions")["unknown"] == blank["Impressions"].sum()
    assert "8 currencies" in capsys.readouterr().err
