"""The HTTP server. It has its own thread and loop, to answer whatever holds up the worker's."""

import asyncio
import logging
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamproc.settings.worker import WorkerSettings
from streamproc.web.address import Listener
from streamproc.web.routes import Routes
from streamproc.worker.status import Status

log = logging.getLogger(__name__)
_MALFORMED = HttpProcessingError, web.RequestPayloadError
# A client's malformed request is no fault of ours, and must not fill the log with tracebacks.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _MALFORMED)))
LONGEST_URL, IDLE_SECONDS = 64 << 10, 75
SWITCH_SECONDS = 0.0005
"""A request takes the GIL a dozen times, and by default may wait 5 ms for a busy worker at each."""


@contextmanager
def serving(listener: Listener, status: Status, settings: WorkerSettings) -> Iterator[None]:
    async def serve() -> None:
        runner = web.AppRunner(
            Routes(listener, status, settings).app,
            logger=log,
            access_log=None,
            max_line_size=LONGEST_URL,
            keepalive_timeout=IDLE_SECONDS,
            shutdown_timeout=0.25,
        )
        await runner.setup()
        await web.SockSite(runner, listener.socket).start()
        await asyncio.wrap_future(stop)
        await runner.cleanup()

    stop, usual = Future[None](), sys.getswitchinterval()
    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="web", daemon=True)
    sys.setswitchinterval(SWITCH_SECONDS)
    thread.start()
    log.info("Serving HTTP at %s", listener.url)
    try:
        yield
    finally:
        stop.set_result(None)
        thread.join(1)
        sys.setswitchinterval(usual)
