"""`streamproc run`: a production worker."""

import os
from typing import Self

from pydantic import model_validator

from streamproc.settings.web import WebSettings
from streamproc.settings.worker import WorkerSettings


class Options(WorkerSettings, WebSettings):
    @model_validator(mode="after")
    def _has_no_end(self) -> Self:
        if self.until:
            raise ValueError("--until is for replay: run has no end")
        return self


def main(options: Options) -> None:
    # Blocks of rows are too small to share among threads, which would only spin.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from streamproc.web.address import listen

    # Before the slow imports, so that a port in use is refused at once.
    listener = None if options.web_port is None else listen(options)
    from streamproc.worker.logs import start_logging
    from streamproc.worker.worker import Worker

    start_logging(options)
    worker = Worker(options, replay=False, url=listener.url if listener else None)
    if listener:
        from streamproc.web.server import serving

        with serving(listener, worker.status, options):
            worker.run()
    else:
        worker.run()
