"""Writes the pages that come from the code: `uv run python docs/generate.py`.

Run it after changing an option or a metric. A test fails while a page is stale.
"""

import importlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from streamproc import errors
from streamproc.cli.main import COMMANDS
from streamproc.cli.options import default_text, flag, groups, is_secret, variable
from streamproc.settings.base import DURATION, Positional
from streamproc.web.metrics import METRICS

NOTICE = "<!-- Written by docs/generate.py. Change that script or the code, and run it again. -->"

SOURCES = """\
## Where settings come from

An option has three spellings. The first that is given wins, and otherwise its default holds.

| Source | Example | A repeatable option | A switch |
|---|---|---|---|
| Command line | `--app-id clicks` | Given again | `--create-topics`, `--no-create-topics` |
| Environment | `STREAMPROC_APP_ID=clicks` | One value a line | `true`, `false` |
| TOML file | `app-id = "clicks"` or `app_id = "clicks"` | An array | `true`, `false` |

`--config FILE` or `STREAMPROC_CONFIG` names the TOML file. It has no tables. One file can serve every
command: each takes the keys that it knows, and a key that none knows is refused. An empty variable
counts as unset.

```toml
broker = "kafka-1:9092,kafka-2:9092"
app-id = "clicks"
ad-field = ["ad.id", "placement"]
grace = "10m"
```

A secret has no command-line option, since other users of a machine can read that. The tables name its
variable.

A duration has a unit, out of `ms`, `s`, `m`, `h`, `d` and `w`, as in `90s` or `1h30m`. A time is in ISO
8601, and in UTC unless it has an offset."""

METRICS_INTRODUCTION = """\
A worker with `--web-port` serves these at `/metrics`, in Prometheus's text format; see [HTTP](http.md).

- Each worker reports its own partitions and shards, so aggregate over workers. Series by `shard` or
  `partition` move with their task, and are absent during a rebalance.
- Counters exist at 0 from the start, and return to 0 when the process restarts. Those of records and
  rows count only what was committed.
- On Linux, the usual `process_*` metrics give memory, CPU time and open files."""


def table(header: tuple[str, ...], rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words if word)


def prose(text: str) -> str:
    """Help is plain text, in which Markdown would take some characters for its own."""
    pieces = text.split("`")
    pieces[::2] = [piece.replace("<", "&lt;").replace("*", "\\*") for piece in pieces[::2]]
    return "`".join(pieces)


def option_row(name: str, field: FieldInfo) -> tuple[str, str, str]:
    spelling, kind = flag(name), field.annotation
    if is_secret(field):
        spelling = variable(name)
    elif Positional in field.metadata:
        spelling = name.upper()
    elif DURATION in field.metadata:
        spelling += " DURATION"
    choices = next((get_args(one) for one in (kind, *get_args(kind)) if get_origin(one) is Literal), ())
    meaning = prose(field.description or "")
    if not all(len(choice) > 1 and choice in meaning for choice in choices):
        meaning += f" One of {code(choices)}."
    default = ("on" if field.default else "off") if kind is bool else code([default_text(field)])
    return code([spelling]), "required" if field.is_required() else default, meaning


def option_sections() -> Iterator[str]:
    """Each group once, with the commands that take it: first those of `run`, then the others'."""
    takers: dict[tuple[str, str], list[str]] = {}
    for command in sorted(COMMANDS, key=lambda command: command != "run"):
        for title, fields in groups(importlib.import_module(f"streamproc.cli.{command}").Options):
            rows = table(("Option", "Default", "Meaning"), (option_row(*item) for item in fields.items()))
            takers.setdefault((f"Options of {command}" if title == "Options" else title, rows), []).append(
                command
            )
    for (title, rows), commands in takers.items():
        users = "" if title.startswith("Options of") else f"For {code(commands)}.\n\n"
        yield f"## {title}\n\n{users}{rows}"


def exit_codes() -> str:
    kinds = sorted(
        (kind.exit_code, kind.__doc__)
        for kind in vars(errors).values()
        if isinstance(kind, type) and errors.StreamprocError in kind.__bases__
    )
    rows = [
        (0, "Success, or `run` was stopped by SIGTERM or SIGINT."),
        (1, "Any other failure."),
        *kinds,
        (130, "Interrupted by Ctrl-C."),
        (141, "Standard output was closed, as by `head`."),
    ]
    return "## Exit codes\n\nA failure is one line on standard error.\n\n" + table(("Code", "Meaning"), rows)


def pages() -> dict[str, str]:
    commands = table(("Command", "Job"), ((code([name]), job) for name, job in COMMANDS.items()))
    metrics = table(
        ("Metric", "Type", "Labels", "Meaning"),
        ((code([one.name]), one.kind, code(one.labels), prose(one.meaning)) for one in METRICS),
    )
    parts = {
        "configuration.md": ["# Configuration", NOTICE, commands, SOURCES, exit_codes(), *option_sections()],
        "metrics.md": ["# Metrics", NOTICE, METRICS_INTRODUCTION, metrics],
    }
    return {name: "\n\n".join(blocks) + "\n" for name, blocks in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
