"""The HTTP server. It has its own thread and loop, to answer whatever holds up the worker's."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamproc.settings.worker import WorkerSettings
from streamproc.web import metrics
from streamproc.web.address import Listener
from streamproc.worker.status import Status

log = logging.getLogger(__name__)


@contextmanager
def serving(listener: Listener, status: Status, settings: WorkerSettings) -> Iterator[None]:
    registry = metrics.registry(status, settings)

    def probe(problem: str | None) -> web.Response:
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    async def healthz(_: web.Request) -> web.Response:
        return probe(status.why_not_alive())

    async def readyz(_: web.Request) -> web.Response:
        return probe(status.why_not_ready())

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def serve() -> None:
        app = web.Application()
        app.add_routes(
            [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)]
        )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, listener.socket).start()
        await asyncio.wrap_future(stop)
        await runner.cleanup()

    stop = Future[None]()
    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="web", daemon=True)
    thread.start()
    log.info("Serving HTTP at %s", listener.url)
    try:
        yield
    finally:
        stop.set_result(None)
        thread.join(1)
