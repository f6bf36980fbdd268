"""Drops events that repeat an id.

It runs as a bucket closes, when all of the bucket's events are at hand, so the result does not depend
on the order of arrival: of an id's copies, one in the earliest bucket counts.
"""

import numpy as np

from streamproc.columns.kernel import Ints, Mask


class Dedupe:
    def __init__(self, window_seconds: int, bucket_seconds: int) -> None:
        self._reach = -(-window_seconds // bucket_seconds)
        self.seen: dict[int, Ints] = {}
        """The sorted ids that each recent bucket counted."""

    def firsts(self, bucket: int, event_ids: Ints, counts: Ints) -> Mask:
        """Which of a bucket's events count. Call it once for each bucket, in rising order.

        Among copies in one bucket the largest count wins, and then the first.
        """
        self.seen = {past: ids for past, ids in self.seen.items() if past >= bucket - self._reach}
        order = np.argsort(-counts, kind="stable")
        ids, places = np.unique(event_ids[order], return_index=True)
        for past in self.seen.values():
            new = past[np.searchsorted(past, ids).clip(max=len(past) - 1)] != ids
            ids, places = ids[new], places[new]
        if len(ids):
            self.seen[bucket] = ids
        firsts = np.zeros(len(event_ids), np.bool_)
        firsts[order[places]] = True
        return firsts
