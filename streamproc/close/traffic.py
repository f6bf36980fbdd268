"""Tells an input that is down from one that is quiet, by the other input's traffic.

An input is down when it has fallen behind the other by more than the grace, and the other's traffic
since then says that it should have delivered a few dozen records. All of this is in the records' own
time, over all ads, so every shard comes to the same view, live or in a backlog.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from streamproc.close.rule import Rule
from streamproc.settings.records import Side

ENOUGH = 30
MEMORY = 1_000
"""Records of the rarer input that the ratio of the two remembers."""


class Outage(NamedTuple):
    since: float
    until: float
    """How far the other input has come."""
    side: Side
    ratio: float
    """Its records for each of the other's, before."""


class Traffic(msgspec.Struct):
    """Records of each input: by bucket since the slower input's last one, and a fading sum before."""

    recent: dict[int, list[float]] = {}
    earlier: list[float] = msgspec.field(default_factory=lambda: [0.0, 0.0])

    def add(self, bucket: int, side: int, records: float) -> None:
        self.recent.setdefault(bucket, [0.0, 0.0])[side] += records

    def total(self, side: int) -> float:
        return self.earlier[side] + sum(records[side] for records in self.recent.values())

    def between(self, side: Side, first: float, last: float) -> list[tuple[float, float]]:
        """The records of this input and of the other, for each of these buckets that has any."""
        return [(both[side], both[1 - side]) for b, both in self.recent.items() if first <= b <= last]

    def outage(self, rule: Rule, newest: list[float | None]) -> Outage | None:
        impressions, events = newest
        if impressions is None or events is None or abs(impressions - events) <= rule.grace:
            return None
        side = Side.IMPRESSIONS if impressions < events else Side.EVENTS
        since, until = sorted((impressions, events))
        pivot = since // rule.bucket
        own_before, other_before = summed(
            [(self.earlier[side], self.earlier[1 - side]), *self.between(side, 0, pivot - 1)]
        )
        own_then, other_then = summed(self.between(side, pivot, pivot))
        own_later, other_later = summed(self.between(side, pivot + 1, until // rule.bucket))

        start = pivot * rule.bucket
        end = min(start + rule.bucket, until + 1)
        unmatched = other_then * max(end - since - 1, 0) / (end - start)
        ratio = (own_before + own_then) / max(other_before + other_then - unmatched, 1)
        missing = (unmatched + other_later) * ratio
        if min(own_before + own_then, unmatched + other_later, missing) < ENOUGH or own_later > missing / 2:
            return None
        # Times within a bucket need not be even: clicks trail their impressions when traffic stops. So
        # the other input must have gone on past the bucket, or the bucket's totals must show the loss.
        if own_before < ENOUGH:
            is_plain = other_later > 0
        else:
            expected = (other_then + other_later) * own_before / max(other_before, 1)
            is_plain = other_later >= ENOUGH or own_then + own_later < 0.75 * expected
        return Outage(since, until, side, ratio) if is_plain else None

    def gap(self, rule: Rule, newest: list[float | None], first: int, last: int) -> Outage | None:
        """An outage that is over: in one of these buckets an input has none of the records that it owes."""
        for side, reached in zip(Side, newest, strict=True):
            own, other = self.earlier[side], self.earlier[1 - side]
            for bucket in sorted(bucket for bucket in self.recent if bucket <= last):
                records = self.recent[bucket]
                ratio = own / max(other, 1)
                owes = min(own, records[1 - side], records[1 - side] * ratio) >= ENOUGH
                if bucket >= first and not records[side] and owes and (reached or 0) // rule.bucket > bucket:
                    back = min(
                        (b for b, both in self.recent.items() if b > bucket and both[side]), default=bucket
                    )
                    return Outage(bucket * rule.bucket - 1, back * rule.bucket, side, ratio)
                own, other = own + records[side], other + records[1 - side]
        return None

    def fold(self, closed: int, pivot: float, is_held: Callable[[int], bool]) -> None:
        """Keeps at most two entries for closed buckets, however long an outage since `pivot` lasts."""
        for bucket in sorted(bucket for bucket in self.recent if bucket < closed and bucket != pivot):
            records = self.recent.pop(bucket)
            if bucket > pivot:
                for side in Side:
                    self.add(closed, side, records[side])
            elif not is_held(bucket):
                kept = MEMORY / max(min(self.earlier), MEMORY)
                self.earlier = [kept * old + new for old, new in zip(self.earlier, records, strict=True)]


def summed(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    return sum(own for own, _ in pairs), sum(other for _, other in pairs)
