"""The prior that a shard's ads give each other.

A fixed prior names a rate, and is far too high in a fleet of rare events. So its mean is

    centre = max((sum e + 0.25) / (sum n + 10), mean of min(e / n, 1) weighted by min(n, 100))

over the shard's rows with impressions, this bucket's included, discounted by 0.99 for each bucket of
age. The first term alone would let a few huge ads with tiny rates decide for all.
"""

import numpy as np

from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate.estimator import Floats
from streamproc.estimate.sums import group_sums
from streamproc.settings.estimator import EstimatorSettings

VAGUE_EVENTS, VAGUE_IMPRESSIONS = 0.25, 10.0
FULL_VOTE, DISCOUNT = 100.0, 0.99

# A shard's stored numbers. They age only when it has impressions, so silence moves no estimate.
EVENTS, IMPRESSIONS, VOTED_RATES, VOTES, BUCKET = range(5)
WIDTH = 5


def fixed_impressions(settings: EstimatorSettings) -> float:
    """The user's own prior, or else one that says as little as it can."""
    vague = settings.prior_events * VAGUE_IMPRESSIONS / VAGUE_EVENTS
    return float(vague if settings.prior_impressions is None else settings.prior_impressions)


def learn(pooled: Floats, bucket: int, shard: Ints, impressions: Floats, events: Floats) -> None:
    """Add a bucket's rows to `pooled`, which has `WIDTH` numbers for each shard."""
    shards, terms = len(pooled) // WIDTH, np.minimum(impressions, FULL_VOTE)
    votes = group_sums(shard, terms, shards)
    _weigh_rates(terms, impressions, events)
    sums = group_sums(shard, events, shards), group_sums(shard, impressions, shards)
    _add(pooled, bucket, (*sums, group_sums(shard, terms, shards), votes))


@kernel
def centres(pooled: Floats) -> Floats:
    """The prior's mean for each shard."""
    centre = np.empty(len(pooled) // WIDTH)
    for shard in range(len(centre)):
        own = pooled[shard * WIDTH :]
        overall = (own[EVENTS] + VAGUE_EVENTS) / (own[IMPRESSIONS] + VAGUE_IMPRESSIONS)
        centre[shard] = max(overall, own[VOTED_RATES] / own[VOTES] if own[VOTES] else 0.0)
    return centre


@kernel
def _weigh_rates(votes: Floats, impressions: Floats, events: Floats) -> None:
    for i in range(len(votes)):
        if events[i] < impressions[i]:
            votes[i] *= events[i] / impressions[i]


@kernel
def _add(pooled: Floats, bucket: int, sums: tuple[Floats, Floats, Floats, Floats]) -> None:
    for shard in range(len(sums[0])):
        if sums[IMPRESSIONS][shard] > 0:
            own = pooled[shard * WIDTH :]
            kept = DISCOUNT ** max(bucket - own[BUCKET], 0.0)
            for column in range(BUCKET):
                own[column] = kept * own[column] + sums[column][shard]
            own[BUCKET] = bucket
