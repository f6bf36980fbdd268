import re
from pathlib import Path

import pytest

from docs.generate import pages
from streamproc.cli.main import COMMANDS, Parser, main
from streamproc.cli.options import parse
from streamproc.cli.run import Options

DOCS = Path(__file__).parents[2] / "docs"


def test_the_generated_pages_are_fresh():
    for name, text in pages().items():
        assert (DOCS / name).read_text("utf-8") == text, "run: uv run python docs/generate.py"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_in_a_commands_help_is_listed_once_for_that_command(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    in_help = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE)) - {"--config"}
    own = re.compile(rf"\AOptions of {command}\n|^For .*`{command}`", re.MULTILINE)
    sections = filter(own.search, pages()["configuration.md"].split("\n## "))
    assert sorted(re.findall(r"^\| `(--[a-z-]+)", "".join(sections), re.MULTILINE)) == sorted(in_help)


def test_the_pages_toml_is_read_and_yields_to_variables_and_options(tmp_path, monkeypatch):
    config = tmp_path / "streamproc.toml"
    config.write_text(re.search(r"```toml\n(.*?)```", pages()["configuration.md"], re.DOTALL)[1])
    variables = {"STREAMPROC_CONFIG": str(config), "STREAMPROC_APP_ID": "variable", "STREAMPROC_GRACE": "1s"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    options = parse(Parser(), Options, ["--grace", "1h30m"])
    assert (options.ad_field, options.app_id, options.grace) == (("ad.id", "placement"), "variable", 5_400)
