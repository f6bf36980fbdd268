"""Tells an input that is down from one that is quiet.

An input is down when it has fallen behind the other by more than the grace, and the other's traffic
since then says that it should have delivered a few dozen records. All of this is in the records' own
time, over all ads, so every shard comes to the same view, live or in a backlog.
"""

from typing import NamedTuple

import msgspec

from streamproc.settings.records import Side

ENOUGH = 30
MEMORY = 0.99


class Outage(NamedTuple):
    since: float
    side: Side


class Traffic(msgspec.Struct):
    """Records of each input: by bucket since the slower input's last one, and a fading sum before."""

    recent: dict[int, list[float]] = {}
    earlier: list[float] = msgspec.field(default_factory=lambda: [0.0, 0.0])

    def add(self, bucket: int, side: int, records: int) -> None:
        self.recent.setdefault(bucket, [0.0, 0.0])[side] += records

    def outage(self, newest: list[float | None], bucket_seconds: int, grace: float) -> Outage | None:
        impressions, events = newest
        if impressions is None or events is None or abs(impressions - events) <= grace:
            return None
        behind, ahead = sorted(Side, key=(impressions, events).__getitem__)
        since, until = sorted((impressions, events))
        own, other_before, other_after = self.earlier[behind], self.earlier[ahead], 0.0
        for bucket, records in self.recent.items():
            start = bucket * bucket_seconds
            if start <= until:
                end = min(start + bucket_seconds, until + 1)
                after = min(max((end - since - 1) / (end - start), 0), 1)
                own += records[behind]
                other_before += records[ahead] * (1 - after)
                other_after += records[ahead] * after
        missing = other_after * own / max(other_before, 1)
        return Outage(since, behind) if min(own, other_after, missing) >= ENOUGH else None

    def fold(self, closed: int, newest: list[float | None], bucket_seconds: int) -> None:
        """Keep at most two entries for closed buckets, however long an outage lasts."""
        impressions, events = newest
        pivot = (
            closed + 1
            if impressions is None or events is None
            else min(impressions, events) // bucket_seconds
        )
        for bucket in sorted(bucket for bucket in self.recent if bucket < closed and bucket != pivot):
            records = self.recent.pop(bucket)
            if bucket < pivot:
                self.earlier = [MEMORY * old + new for old, new in zip(self.earlier, records, strict=True)]
            else:
                for side in Side:
                    self.add(closed, side, int(records[side]))
