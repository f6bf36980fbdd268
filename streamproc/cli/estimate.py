"""`streamproc estimate`: the rows that `replay` would publish, from files and to a file."""

import sys
from itertools import chain
from pathlib import Path

from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.history import HistorySettings


class Options(HistorySettings, EstimatorSettings):
    out: Path
    """File for the estimates: .csv, .jsonl (.gz may follow either) or .parquet."""


def main(options: Options) -> None:
    from streamproc.files.notes import counted
    from streamproc.files.writer import Writer
    from streamproc.offline.progress import shown
    from streamproc.offline.rates import rate_rows
    from streamproc.offline.sources import files_named, read_history

    with (
        Writer(options.out, inputs=chain(*files_named(options).values())) as writer,
        shown() as progress,
        read_history(options, progress) as history,
    ):
        for part in rate_rows(history, options, progress):
            writer.write(part)
    print(
        *history.notes, f"Wrote {counted(writer.rows, 'row{s}')} to {options.out}", sep="\n", file=sys.stderr
    )
