"""`streamproc replay`: the topics' history, to a topic or a file."""

import logging
import os
from collections import Counter
from pathlib import Path
from typing import Self

from pydantic import model_validator

from streamproc.errors import StreamprocError
from streamproc.settings.worker import WorkerSettings

log = logging.getLogger(__name__)


class Options(WorkerSettings):
    out: Path | None = None
    """File for the estimates, in place of --output-topic. Nothing is then written to the cluster."""

    @model_validator(mode="after")
    def _has_a_destination(self) -> Self:
        if not self.out and "output_topic" not in self.model_fields_set:
            raise ValueError("give --output-topic TOPIC or --out FILE")
        return self


def main(options: Options) -> None:
    # Blocks of rows are too small to share among threads, which would only spin.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from streamproc.offline.progress import shown
    from streamproc.worker.logs import start_logging

    start_logging(options)
    with shown() as progress:
        if options.out:
            from streamproc.worker.to_file import dead_letter_path, replay_to_file

            totals = replay_to_file(options, options.out, progress)
            letters = str(dead_letter_path(options.out))
        else:
            from streamproc.worker.worker import Worker

            worker = Worker(options, replay=True, progress=progress)
            if not worker.run():
                raise StreamprocError("the replay was stopped before its end: run it again to resume")
            totals, letters = Counter(worker.status.published), worker.names.dead_letters
            for (_, outcome), records in worker.status.records.items():
                totals[outcome] += records
    others = "".join(
        f", {totals[k]:,} {k}" for k in ("filtered", "outside", "tombstone", "lost") if totals[k]
    )
    dead = f", {totals['dead']:,} dead (see {letters})" if totals["dead"] else ""
    summary = (
        f"{totals['rows']:,} rows from this process; records: {totals['counted']:,} counted{others}{dead}"
    )
    log.info("The replay to %s is complete. %s", options.out or options.output_topic, summary)
