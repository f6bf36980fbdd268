"""The rule to beat: an ad's events over its impressions in a trailing window of time."""

from collections.abc import Iterator

import numpy as np

from streamproc.estimate import prior
from streamproc.estimate.fleet import Estimates
from streamproc.estimate.interval import bound
from streamproc.offline.history import Bucket, History


class Window:
    """It gets the same prior as the estimators. Without one, a window with no events would forecast 0,
    and a single event would make its deviance infinite.

    `length` is in buckets, and None for all the past. Counts leave the window through a second reading
    of the history, so memory does not grow with the length.
    """

    def __init__(self, history: History, length: int | None, event_share: float) -> None:
        self._length, self._share = length or 0, event_share
        self._sums = np.zeros((2, len(history.ads.ids)))
        self._pooled = np.zeros(history.settings.shards * prior.WIDTH)
        self._past: Iterator[Bucket] = history.buckets() if length else iter(())
        self._oldest = next(self._past, None)

    def update(self, bucket: Bucket) -> Estimates:
        while self._oldest and self._oldest.number <= bucket.number - self._length:
            self._add(self._oldest, -1)
            self._oldest = next(self._past, None)
        self._add(bucket, 1)
        n, e = bucket.impressions * self._share, bucket.events * self._share
        prior.learn(self._pooled, bucket.number, bucket.shards, n, e * (n > 0))
        impressions, events = np.maximum(self._sums[:, bucket.ads], 0) * self._share
        shape = events + prior.VAGUE_EVENTS
        rate = shape / (impressions + prior.VAGUE_EVENTS / prior.centres(self._pooled)[bucket.shards])
        lower, upper = np.empty_like(rate), 1 / shape
        bound(rate, lower, upper)
        return Estimates(rate, lower, upper, None)

    def _add(self, bucket: Bucket, sign: int) -> None:
        self._sums[0, bucket.ads] += sign * bucket.impressions
        self._sums[1, bucket.ads] += sign * bucket.events
