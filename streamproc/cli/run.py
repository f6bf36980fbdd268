"""`streamproc run`: a production worker."""

import os
from typing import Self

from pydantic import model_validator

from streamproc.settings.worker import WorkerSettings


class Options(WorkerSettings):
    @model_validator(mode="after")
    def _has_no_end(self) -> Self:
        if self.until:
            raise ValueError("--until is for replay: run has no end")
        return self


def main(options: Options) -> None:
    # Blocks of rows are too small to share among threads, which would only spin.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from streamproc.worker.logs import start_logging
    from streamproc.worker.worker import Worker

    start_logging(options)
    Worker(options, replay=False).run()
