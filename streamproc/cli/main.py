"""The entry point. It imports only the command that was asked for, so that `--help` is quick."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from streamproc.errors import SettingsError, StreamprocError
from streamproc.local.tether import unwind_on_termination

COMMANDS = {
    "demo": "Run simulated traffic through a local Kafka and the real worker, and write a report",
    "run": "Run a production worker; start more with the same --app-id to scale out",
    "replay": "Process the topics' history, publish every bucket, and exit",
    "estimate": "Estimate rates from files, with no broker",
    "backtest": "Compare estimators and their settings on your own history",
    "standardize": "Turn overlapping age ranges into standard bands",
    "simulate": "Make traffic with known rates, in topics or files",
    "broker": "Run a local Kafka, for development",
    "doctor": "Check a set-up before it runs",
    "explain": "Show why one ad has its rate",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message} (see {self.prog} --help)")


def dispatch(arguments: Sequence[str]) -> None:
    parser = Parser(prog="streamproc", description="Hourly click and conversion rates for millions of ads.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    chosen = parser.parse_args(arguments[:1])
    if chosen.version:
        from importlib.metadata import version

        print(version("streamproc"))
    elif chosen.command is None:
        parser.print_help()
    else:
        from streamproc.cli.memory import reuse_freed_memory
        from streamproc.cli.options import parse

        command = importlib.import_module(f"streamproc.cli.{chosen.command}")
        own = Parser(
            prog=f"streamproc {chosen.command}", description=COMMANDS[chosen.command], allow_abbrev=False
        )
        options = parse(own, command.Options, arguments[1:])
        reuse_freed_memory()
        command.main(options)


def main(arguments: Sequence[str] | None = None) -> None:
    # No command has matrices large enough to gain from BLAS threads, which spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Collecting as often as usual doubles the start-up.
    gc.set_threshold(500_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Users' text may not fit the terminal's encoding.
    if arguments is None:
        unwind_on_termination()
    try:
        dispatch(sys.argv[1:] if arguments is None else arguments)
    except StreamprocError as error:
        print(f"streamproc: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        print(f"streamproc: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        if arguments is None:
            gc.freeze()  # The process is ending, so the collections at exit would be wasted.
