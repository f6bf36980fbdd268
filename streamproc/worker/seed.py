"""--seed-counts, as messages for the counts topic. They are committed with the plan, so once only."""

from collections.abc import Iterator

import numpy as np

from streamproc.count.tally import Cells
from streamproc.errors import InputError
from streamproc.offline.counts import CountsFile
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.messages import SEED, Counts, Part, chained, encode, parts_by_shard


def seed_messages(settings: WorkerSettings, first_bucket: int, limit: int) -> Iterator[tuple[int, bytes]]:
    """Each with its shard."""
    if not settings.seed_counts:
        return
    empty = True
    for rows in CountsFile(settings.seed_counts, settings, range(first_bucket), seed=True):
        if (rows.events != np.floor(rows.events)).any():
            raise InputError(f"{settings.seed_counts} has fractional events, and a worker counts whole ones")
        parts: list[list[Part]] = [[] for _ in range(settings.shards)]
        for side, counts in zip(Side, (rows.impressions, rows.events), strict=True):
            cells = Cells(rows.keys, rows.buckets, counts.astype(np.int64)).take(counts > 0)
            for shard, part in parts_by_shard(cells, side, settings.shards, limit):
                parts[shard].append(part)
                empty = False
        for shard, own in enumerate(parts):
            yield from (
                (shard, message) for message in chained(Counts(SEED, None, None, False, [], []), own, limit)
            )
    if empty:
        raise InputError(f"{settings.seed_counts} has no counts before --from, so it would seed nothing")
    for shard in range(settings.shards):
        yield shard, encode(Counts(SEED, None, 0, True, [], []))
