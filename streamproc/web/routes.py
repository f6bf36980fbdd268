"""What each URL answers. docs/http.md describes them."""

import asyncio
from collections.abc import AsyncIterator
from ipaddress import ip_address
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamproc.errors import StreamprocError
from streamproc.settings.worker import WorkerSettings
from streamproc.web import metrics, page
from streamproc.web.address import Listener
from streamproc.web.estimates import FORWARDED, Ad, Lookup, Query, RefusedError, UnavailableError
from streamproc.web.histories import Histories
from streamproc.worker.status import Status

LARGEST_BODY, BODY_SECONDS = 1 << 20, 10
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": page.POLICY,
    "Referrer-Policy": "no-referrer",
    "Server": "streamproc",
    "X-Content-Type-Options": "nosniff",
}


def _json(content: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(content) + b"\n", status=status, content_type="application/json"
    )


def _probe(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)


class Routes:
    """Make it on the loop that will serve it."""

    def __init__(self, listener: Listener, status: Status, settings: WorkerSettings) -> None:
        self._status, self._settings = status, settings
        self._names = {"localhost", urlsplit(listener.url).hostname} if listener.is_loopback else None
        self._metrics = metrics.registry(status, settings)
        self._lookup, self._histories = Lookup(status, settings), Histories(settings)
        self.app = web.Application(middlewares=[self._guard], client_max_size=LARGEST_BODY)
        self.app.cleanup_ctx.append(self._lifetime)
        self.app.add_routes(
            [
                web.get("/", self._page),
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._scrape),
                web.get("/ads", self._many),
                web.get(r"/ads/{id:[\s\S]+}", self._one),
                web.post("/lookup", self._posted),
            ]
        )

    async def _lifetime(self, _: web.Application) -> AsyncIterator[None]:
        yield
        await self._lookup.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        response: web.StreamResponse
        try:
            self._check_host(request)
            response = await handler(request)
        except RefusedError as error:
            response = _json({"error": str(error)}, 400)
        except UnavailableError as error:
            response = _json({"error": str(error)}, 503)
            response.headers["Retry-After"] = "1"
        except web.HTTPException as error:
            response = _json({"error": error.text}, error.status)
            if "Allow" in error.headers:
                response.headers["Allow"] = error.headers["Allow"]
        response.headers.update(HEADERS)
        return response

    def _check_host(self, request: web.Request) -> None:
        """A web page can point its own name at 127.0.0.1, and then read what is meant for this machine."""
        try:
            if self._names and (host := urlsplit(f"//{request.host}").hostname or "") not in self._names:
                ip_address(host)
        except ValueError:
            raise web.HTTPMisdirectedRequest(
                text="on loopback this server answers to localhost, an IP address or the host of --web-url"
            ) from None

    async def _healthz(self, _: web.Request) -> web.Response:
        return _probe(self._status.why_not_alive())

    async def _readyz(self, _: web.Request) -> web.Response:
        return _probe(self._status.why_not_ready())

    async def _scrape(self, _: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self._metrics), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def _one(self, request: web.Request) -> web.Response:
        [estimate] = (await self._lookup.answer(_query(request, [request.match_info["id"]]))).ads
        return _json(estimate, 200 if estimate.known else 404)

    async def _many(self, request: web.Request) -> web.Response:
        if "id" not in request.query:
            raise RefusedError("name the ads, as in /ads?id=ad-7&id=ad-8")
        return _json(await self._lookup.answer(_query(request, request.query.getall("id"))))

    async def _posted(self, request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                query = msgspec.json.decode(await request.read(), type=Query)
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        except (msgspec.MsgspecError, UnicodeError, web.RequestPayloadError, ConnectionError) as error:
            raise RefusedError(f'expected JSON such as {{"ads": ["ad-7"]}}: {error}') from None
        return _json(await self._lookup.answer(query, request.headers.get(FORWARDED)))

    async def _page(self, request: web.Request) -> web.Response:
        ad, campaign = request.query.get("ad"), request.query.get("campaign") or None
        view = await self._view(ad, campaign) if ad else None
        text = await asyncio.to_thread(page.render, self._status, self._settings, view)
        return web.Response(body=text.encode(errors="replace"), content_type="text/html", charset="utf-8")

    async def _view(self, ad: str, campaign: str | None) -> page.AdView:
        view = page.AdView(ad, campaign)
        try:
            [view.estimate] = (await self._lookup.answer(Query([Ad(ad, campaign)], explain=True))).ads
        except RefusedError as error:
            return page.AdView(ad, campaign, problem=str(error))
        except UnavailableError as error:
            view.problem = str(error)
        try:
            view.history = await self._histories.of(ad, campaign)
        except StreamprocError as error:
            view.history_problem = str(error)
        return view


def _query(request: web.Request, ids: list[str]) -> Query:
    campaigns: list[str | None] = [*request.query.getall("campaign", [])] or [None]
    if len(campaigns) not in (1, len(ids)):
        raise RefusedError("give one campaign for all the ads, or one for each")
    explain = request.query.get("explain", "false")
    if explain not in ("true", "false"):
        raise RefusedError("explain is true or false")
    return Query(list(map(Ad, ids, campaigns * len(ids))), explain == "true")
