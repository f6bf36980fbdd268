"""Running a fleet over arrays of buckets x ads."""

import numpy as np

from streamproc.estimate.fleet import Estimates, Fleet
from streamproc.settings.estimator import EstimatorSettings

FIRST = 490_896  # a midnight, in hours since the epoch


def make(*, shards=1, expiry_buckets=2160, event_share=1.0, bucket_seconds=3600, **settings):
    return Fleet(
        EstimatorSettings(**settings),
        bucket_seconds=bucket_seconds,
        expiry_buckets=expiry_buckets,
        shards=shards,
        event_share=event_share,
    )


def run(impressions, events, *, campaign=None, fleet=None, first=FIRST, **settings):
    """Estimates shaped like `events`."""
    fleet = fleet or make(**settings)
    rows = np.arange(events.shape[1])
    impressions = np.broadcast_to(impressions, events.shape)
    buckets = [
        fleet.update(first + hour, rows, n, e, campaign=campaign)
        for hour, (n, e) in enumerate(zip(impressions, events, strict=True))
    ]
    return Estimates(*(np.array(column) for column in zip(*buckets, strict=True)))


def draw(impressions, rate, seed=0):
    return np.random.default_rng(seed).poisson(impressions * rate)


def loss(truth, estimate):
    """Poisson divergence of each bucket's estimate from the next bucket's true rate."""
    truth, estimate = truth[1:], estimate[:-1]
    return float(np.sum(truth * np.log(truth / estimate) - truth + estimate))
