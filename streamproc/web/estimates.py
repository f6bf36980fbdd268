"""Ads' current estimates, from this worker's shards or from their owners.

An answer is whole or it is refused. A request is forwarded once at most, and only to a URL that the
consumer group names as a shard's owner.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from math import isnan
from typing import Annotated, NamedTuple

import aiohttp
import msgspec

from streamproc.columns.keys import CAMPAIGN_MARK, MAX_ID_BYTES
from streamproc.columns.texts import Texts
from streamproc.errors import StateError
from streamproc.estimate.ads import Standing
from streamproc.estimate.explanation import explain
from streamproc.publish.rows import spell_time
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.shards import shards_of
from streamproc.worker.status import ShardStatus, Status

MOST_ADS, LONGEST_ID = 1_000, 8 * MAX_ID_BYTES
MOST_WAITING, FORWARD_SECONDS = 256, 5
FORWARDED = "Streamproc-Forwarded-By"
"""Its value is the app id: a loopback URL may lead to a worker of another app."""


class RefusedError(Exception):
    """The request is wrong, and would be on any worker."""


class UnavailableError(Exception):
    """There is no true answer just now."""


class Ad(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    ad_id: str | int
    campaign_id: str | int | None = None


class Query(msgspec.Struct, forbid_unknown_fields=True):
    ads: list[Ad | str | int]
    explain: bool = False


class Reasons(msgspec.Struct):
    summary: str
    facts: dict[str, str]


class Estimate(msgspec.Struct, kw_only=True, omit_defaults=True):
    ad_id: str
    campaign_id: str | None = None
    known: bool
    """If not, the ad was never seen or has expired, and the numbers are its shard's fallback."""
    bucket_start: str | None
    rate: float
    lower: float
    upper: float
    forgetting: float | None
    shard: int
    closed_until: str | None
    explanation: Reasons | None = None


class Answer(msgspec.Struct):
    ads: Annotated[list[Estimate], msgspec.Meta(max_length=MOST_ADS)]


class _Name(NamedTuple):
    ad: str
    campaign: str | None

    @property
    def key(self) -> str:
        return self.ad if self.campaign is None else self.campaign + CAMPAIGN_MARK + self.ad


class Lookup:
    def __init__(self, status: Status, settings: WorkerSettings) -> None:
        self._status, self._settings, self._has_campaigns = status, settings, settings.has_campaigns
        # Reading a shard waits while its checkpoint is written, which must not hold up the probes.
        self._threads = ThreadPoolExecutor(4, "lookup")
        self._waiting = 0
        self._client = aiohttp.ClientSession(
            headers={FORWARDED: settings.app_id, "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(FORWARD_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        await self._client.close()

    async def answer(self, query: Query, forwarded_by: str | None = None) -> Answer:
        """In the order asked."""
        if forwarded_by not in (None, self._settings.app_id):
            raise UnavailableError("this worker belongs to another app")
        if not 0 < len(query.ads) <= MOST_ADS:
            raise RefusedError(f"ask for 1 to {MOST_ADS:,} ads at a time, not {len(query.ads):,}")
        names = list(map(self._name, query.ads))
        if self._waiting >= MOST_WAITING:
            raise UnavailableError("too many lookups are waiting")
        self._waiting += 1
        try:
            found, elsewhere = await asyncio.get_running_loop().run_in_executor(
                self._threads, self._look_here, list(dict.fromkeys(names)), query.explain
            )
            by_owner: dict[str, list[_Name]] = {}
            for shard, theirs in elsewhere.items():
                by_owner.setdefault(self._owner(shard, forwarded_by), []).extend(theirs)
            for some in await asyncio.gather(*(self._ask(*one, query.explain) for one in by_owner.items())):
                found |= some
        finally:
            self._waiting -= 1
        return Answer([found[name] for name in names])

    def _name(self, asked: Ad | str | int) -> _Name:
        ad = asked if isinstance(asked, Ad) else Ad(asked)
        if self._has_campaigns and ad.campaign_id is None:
            raise RefusedError("this app has --campaign-field, so give each ad's campaign too")
        if not self._has_campaigns and ad.campaign_id is not None:
            raise RefusedError("this app has no --campaign-field, so give the ad's id alone")
        return _Name(_checked(ad.ad_id), None if ad.campaign_id is None else _checked(ad.campaign_id))

    def _look_here(
        self, names: list[_Name], explained: bool
    ) -> tuple[dict[_Name, Estimate], dict[int, list[_Name]]]:
        """What our shards know, and the other ads by shard."""
        by_shard: dict[int, list[_Name]] = {}
        numbers = shards_of(Texts.of([name.key for name in names]), self._settings.shards).tolist()
        for name, number in zip(names, numbers, strict=True):
            by_shard.setdefault(number, []).append(name)
        found, ours = {}, self._status.shards
        for number in by_shard.keys() & ours.keys():
            here, shard = by_shard.pop(number), ours[number]
            try:
                standings = {one.key: one for one in shard.find(Texts.of([name.key for name in here]))}
            except StateError as error:
                raise UnavailableError(str(error)) from None
            for name in here:
                found[name] = self._estimate(name, standings.get(name.key), number, shard, explained)
        return found, by_shard

    def _estimate(
        self, name: _Name, standing: Standing | None, number: int, shard: ShardStatus, explained: bool
    ) -> Estimate:
        settings, until = self._settings, shard.closed_until
        # Idle ads are swept only now and then, but start afresh as soon as they are past the expiry.
        if standing and (until or 0) // settings.bucket - standing.state["seen"] > settings.expiry_buckets:
            standing = None
        fallback = (*(column.item() for column in shard.fallback[:3] if column is not None), float("nan"))
        rate, lower, upper, forgetting = standing.latest.item() if standing else fallback
        return Estimate(
            ad_id=name.ad,
            campaign_id=name.campaign,
            known=standing is not None,
            bucket_start=spell_time(int(standing.state["seen"]) * settings.bucket) if standing else None,
            rate=rate,
            lower=lower,
            upper=upper,
            forgetting=None if isnan(forgetting) else forgetting,
            shard=number,
            closed_until=spell_time(until) if until else None,
            explanation=(
                Reasons(*explain(settings, standing.state, bucket_seconds=settings.bucket))
                if standing and explained
                else None
            ),
        )

    def _owner(self, shard: int, forwarded_by: str | None) -> str:
        status = self._status
        if forwarded_by or status.phase != "running":
            raise UnavailableError(f"shard {shard} is not on this worker, which is {status.phase}")
        if not (url := status.owners.get(shard)):
            raise UnavailableError(
                f"shard {shard} has no owner with a URL; each worker needs --web-port, and its own --web-url"
            )
        return url

    async def _ask(self, url: str, names: list[_Name], explained: bool) -> dict[_Name, Estimate]:
        body = msgspec.json.encode(
            Query([Ad(*name) if name.campaign else name.ad for name in names], explained)
        )
        try:
            async with self._client.post(f"{url}/lookup", data=body, allow_redirects=False) as response:
                reply = await response.read()
            if response.status != 200:
                said = msgspec.json.decode(reply, type=dict[str, str]).get("error")
                raise UnavailableError(f"the worker at {url} says: {said}")
            found = {
                _Name(one.ad_id, one.campaign_id): one for one in msgspec.json.decode(reply, type=Answer).ads
            }
        except (aiohttp.ClientError, TimeoutError):
            raise UnavailableError(
                f"the worker at {url} does not answer; if this lasts, see --web-url"
            ) from None
        except (msgspec.MsgspecError, UnicodeError):
            found = {}
        if found.keys() != set(names):
            raise UnavailableError(f"what answers at {url} is no worker of this app; see --web-url")
        return found


def _checked(given: str | int) -> str:
    text = str(given)
    try:
        size = len(text.encode())
    except UnicodeError:
        raise RefusedError("an id is not UTF-8") from None
    if not 0 < size <= LONGEST_ID or "\0" in text or CAMPAIGN_MARK in text:
        raise RefusedError(f"an id has 1 to {LONGEST_ID:,} bytes, and neither U+0000 nor U+0001")
    return text
