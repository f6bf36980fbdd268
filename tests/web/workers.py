"""Real servers on real shard state, with the worker's loop left out."""

import http.client
import json
from collections import namedtuple
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np

from streamproc.cli.run import Options
from streamproc.columns.texts import Texts
from streamproc.estimate.ads import Ads
from streamproc.estimate.fleet import Fleet
from streamproc.state.pages import Pages
from streamproc.web.address import listen
from streamproc.web.server import serving
from streamproc.worker.status import ShardStatus, Status
from tests.oracle_rows import HOUR, java_partition


class Reply(namedtuple("Reply", "status headers text")):
    @property
    def json(self):
        return json.loads(self.text)


def ask(url, path, body=None, method=None, headers=None):
    """The path is sent as it is given. A dict is sent as JSON."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    try:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


def shard_status(settings, number, counts):
    """`counts` is {(key, bucket): (impressions, events)}, for all shards."""
    fleet = Fleet(settings, bucket_seconds=HOUR, expiry_buckets=settings.expiry_buckets)
    pages = Pages({}, "instance", 0, 1 << 20)
    ads = Ads(pages, fleet, keep_latest=True)
    buckets = sorted({bucket for _, bucket in counts})
    for bucket in buckets:
        own = {
            key: pair
            for (key, at), pair in counts.items()
            if at == bucket and java_partition(key.partition("\x01")[0], settings.shards) == number
        }
        if own:
            ads.update(bucket, ads.index.rows(Texts.of(list(own))), *np.array(list(own.values())).T)
    ads.save()
    view = ads.view(dict(pages.changes()))
    until = (buckets[-1] + 1) * HOUR
    return ShardStatus(
        ads=len(ads),
        open_buckets=1,
        closed_until=until,
        watermark=until + 600,
        waiting_for=None,
        pooled=fleet.pooled.tolist(),
        fallback=fleet.fallback(),
        find=lambda keys: list(view.find(keys)),
    )


class Worker:
    def __init__(self, stack, **options):
        self.settings, self.status = Options(web_port=0, **options), Status()
        listener = listen(self.settings)
        self.url, self._running = listener.url, stack.enter_context(ExitStack())
        self._running.enter_context(serving(listener, self.status, self.settings))

    def ask(self, *arguments, **more):
        return ask(self.url, *arguments, **more)

    def stop(self):
        self._running.close()


def start_workers(stack, count, counts, **options):
    """Running workers, which have the shards in turn."""
    workers = [Worker(stack, **options) for _ in range(count)]
    shards = range(workers[0].settings.shards)
    for place, worker in enumerate(workers):
        worker.status.phase = "running"
        worker.status.owners = {number: workers[number % count].url for number in shards}
        worker.status.shards = {n: shard_status(worker.settings, n, counts) for n in shards[place::count]}
    return workers
