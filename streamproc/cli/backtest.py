"""`streamproc backtest`: which estimator and settings forecast the user's own history best."""

import sys
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import NoDecode

from streamproc.settings.base import WholeDuration
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.history import HistorySettings


def _split(value: Any) -> list[str]:
    return ",".join(map(str, value if isinstance(value, list | tuple) else [value])).replace(",", " ").split()


Listed = BeforeValidator(_split)


class Options(HistorySettings, EstimatorSettings):
    report: Path = Path("streamproc-backtest.html")
    """Where the report is written."""
    scores: Path | None = None
    """File for the scores as a table: .csv, .jsonl or .parquet."""
    sigma_refs: Annotated[tuple[Annotated[float, Field(gt=0, le=10)], ...], NoDecode, Listed] = ()
    """Values of --sigma-ref to try, with commas between them. Default: 0.05,0.08,0.14,0.2,0.3."""
    windows: Annotated[tuple[Annotated[WholeDuration, Field(ge=1)], ...], NoDecode, Listed] = ()
    """Trailing windows to try. Default: 1d,7d for hourly buckets, and 7d,28d for daily ones."""

    @model_validator(mode="after")
    def _report_can_be_written(self) -> Self:
        if self.report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"--report {self.report} must end in .html; --scores writes a table")
        if not self.report.parent.is_dir():
            raise ValueError(f"--report {self.report}: there is no folder {self.report.parent}")
        return self


def main(options: Options) -> None:
    from streamproc.backtest.comparison import Comparison
    from streamproc.backtest.tables import KEY, tables
    from streamproc.files.writer import Writer
    from streamproc.offline.progress import shown
    from streamproc.offline.sources import files_named, read_history

    with ExitStack() as stack:
        inputs = chain(*files_named(options).values())
        writer = options.scores and stack.enter_context(
            Writer(options.scores, inputs=inputs, option="--scores")
        )
        with shown() as progress:
            history = stack.enter_context(read_history(options, progress))
            comparison = Comparison(
                history, options, sigma_refs=options.sigma_refs, windows=options.windows, progress=progress
            )
        for note in history.notes:
            print(note, file=sys.stderr)
        print(comparison.scope(), *(table.text() for table in tables(comparison)), KEY, sep="\n\n")
        print(f"\nSettings to use: {comparison.options()}", *comparison.advice(), sep="\n", flush=True)
        if writer:
            writer.write(comparison.table())

        from streamproc.backtest.report import report  # Last, since matplotlib is slow to load.

        report(comparison).write(options.report)
    print(f"Wrote the report to {options.report}", file=sys.stderr)
