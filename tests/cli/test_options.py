"""Options, variables and the TOML file."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.cli import replay
from streamproc.cli.main import COMMANDS, Parser, main
from streamproc.cli.options import parse
from streamproc.settings.base import spell_duration
from streamproc.settings.buckets import BucketSettings
from streamproc.settings.records import Side


def options(*arguments):
    return parse(Parser(), replay.Options, ["--out", "rates.csv", *map(str, arguments)])


def test_an_option_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "app.toml"
    config.write_text(
        'bucket = "90m"\ngrace = "1m"\napp-id = "file"\nfrom = 2026-01-01T05:30:00+05:30\nweb_port = 1'
    )
    monkeypatch.setenv("STREAMPROC_GRACE", "2m")
    monkeypatch.setenv("STREAMPROC_APP_ID", "variable")
    found = options("--config", config, "--app-id", "option")
    assert (found.bucket, found.grace, found.app_id) == (5_400, 120, "option")
    assert found.from_ == datetime(2026, 1, 1, tzinfo=UTC)


def test_a_repeated_option_is_a_list_in_the_file_and_lines_in_a_variable(tmp_path, monkeypatch):
    (config := tmp_path / "app.toml").write_text('ad_field = ["ad.id", "slot"]')
    monkeypatch.setenv("STREAMPROC_FILTER", "type=a,b\nlive=true")
    monkeypatch.setenv("STREAMPROC_FROM", "2026-01-01")
    found = options("--config", config, "--events-filter", "type=click")
    assert found.fields(Side.IMPRESSIONS).ad == ("ad.id", "slot")
    assert found.fields(Side.IMPRESSIONS).filters == (("type", "a,b"), ("live", "true"))
    assert found.fields(Side.EVENTS).filters == (("type", "click"), ("live", "true"))
    assert found.from_ == datetime(2026, 1, 1, tzinfo=UTC)


@given(st.integers(1, 90 * 86_400))
def test_a_duration_reads_back_as_it_is_spelt(seconds):
    assert BucketSettings(bucket=spell_duration(seconds)).bucket == seconds


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("nonsense", "invalid choice"),
        ("run --buckit 1h", "--buckit"),
        ("run --bucket 60", "--bucket '60': expected a duration with a unit"),
        ("run --bucket 1500ms", "--bucket"),
        ("run --shards 0", "--shards '0'"),
        ("run --sigma-ref nan", "--sigma-ref"),
        ("run --app-id a/b", "--app-id"),
        ("run --filter type!=click", "FIELD=VALUE"),
        ("run --events-topic impressions", "--events-filter"),
        ("run --output-topic events", "not be inputs"),
        ("run --seed-counts old.csv", "--from"),
        ("run --until 2026-01-01", "--until is for replay"),
        ("run --config missing.toml", "missing.toml"),
        ("replay", "--output-topic TOPIC or --out FILE"),
        ("replay --out x.csv --from 2026-01-02 --until 2026-01-01", "before --until"),
        ("replay --out x.csv --from 01/02/2026", "ISO 8601"),
    ],
)
def test_a_bad_setting_gives_one_line_and_exit_code_2(arguments, said, capsys):
    with pytest.raises(SystemExit) as ending:
        main(arguments.split())
    [line] = capsys.readouterr().err.splitlines()
    assert said in line
    assert ending.value.code == 2


def test_a_key_that_no_command_knows_is_refused(tmp_path, capsys):
    (config := tmp_path / "app.toml").write_text('buckit = "1h"')
    with pytest.raises(SystemExit):
        main(["run", "--config", str(config)])
    assert "'buckit'" in capsys.readouterr().err


def test_help_loads_no_heavy_library():
    script = f"""
import contextlib, sys
from streamproc.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
print("loaded:", *{{"numpy", "polars", "numba", "scipy", "aiokafka", "faust", "rich"}} & sys.modules.keys())
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.count("usage: streamproc") == len(COMMANDS)
    assert output.splitlines()[-1] == "loaded:"
