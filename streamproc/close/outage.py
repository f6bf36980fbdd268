"""Keeps buckets open while one input is down, so that an outage is not taken for a change of rate.

1. Buckets wait while an input is down (see `Traffic`). One that has waited `max_wait` is due, and *held*.
2. An input that is back may not be whole yet. Buckets go on waiting while records for the gap still come,
   one of its partitions is still out, or the gap is mostly empty: for as long again, up to `patience`.
3. If the gap is still mostly empty then, its records are lost or far behind, and its buckets are held.
4. An input that has never delivered gives nothing to judge by. While the other's history is being piped
   in, and for 45 seconds after, buckets wait for it, though never for longer than the grace.
5. An outage that came and went while no worker ran is known by a bucket that is wholly empty, and is
   treated as one that has just ended. History from before the app's start is taken as it is.
"""

import msgspec

from streamproc.close.rule import Rule
from streamproc.close.sources import Sources
from streamproc.close.traffic import ENOUGH, Outage, Traffic, summed
from streamproc.settings.records import Side

MOSTLY_EMPTY = 0.25
SHORTEST_LOSS = 30
"""Seconds. A shorter silence is a pause in piped history, whose gaps a replay would not hold either."""
HEAD_START = 45
_HELD_SPANS = 1_000


class Wait(msgspec.Struct):
    """For an input that was seen to be silent, and not merely behind."""

    outage: Outage
    began: float
    last_down: float
    delivered: float = 0
    last_delivery: float = 0

    @property
    def side(self) -> Side:
        return self.outage.side


class Outages(msgspec.Struct):
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    found: Outage | None = None
    """At the last look. An input that has woken since has not delivered its backlog yet."""
    found_at: float = 0
    """When that input last moved."""
    wait: Wait | None = None
    behind_since: float | None = None
    examined: int | None = None
    """Buckets up to this one are history, or have had their wait."""
    held: list[tuple[int, int]] = []
    """First and last bucket of each recent span that closes without an input."""

    def is_held(self, bucket: int) -> bool:
        return any(first <= bucket <= last for first, last in self.held)

    def allow(self, rule: Rule, sources: Sources, time: float, due: int) -> int:
        """The last bucket that may close, now that the partitions agree on `time`. So far it was `due`."""
        newest = [max(sources.newest(side), default=None) for side in Side]
        before, found = self.found, self.traffic.outage(rule, newest)
        self.found = found
        if not (found and before and found.since == before.since):
            self.found_at = sources.now
        is_silent = sources.now - self.found_at >= rule.settle and sources.caught_up
        if self.wait:
            self._go_on_waiting(rule, sources, self.wait, is_silent, due)
        elif found and is_silent:
            self.wait = Wait(found, sources.now, sources.now)
        self._look_for_gap(rule, sources.now, newest, due, rule.due_at(time))

        outages = [outage for outage in (before, found, self.wait and self.wait.outage) if outage]
        if outages:
            allowed = self._despite(rule, min(outages).since, sources.now, time, due)
        else:
            self.behind_since = None
            allowed = due if self._one_has_a_head_start(rule, sources) else rule.due_at(time)
        if allowed > due:
            slower = min(
                (outage.since for outage in outages), default=min(filter(None, newest), default=time)
            )
            self.traffic.fold(allowed, slower // rule.bucket, self.is_held)
        return max(allowed, due)

    def _look_for_gap(self, rule: Rule, now: float, newest: list[float | None], due: int, last: int) -> None:
        self.examined = self.examined or int(now // rule.bucket)
        if not (self.wait or self.found) and last > due:
            # One bucket further, since the outage began in the one before the first that is empty.
            gap = self.traffic.gap(rule, newest, max(due, self.examined) + 1, last + 1)
            if gap and gap.until - gap.since >= max(rule.grace, SHORTEST_LOSS):
                self.wait = Wait(gap, began=now - (gap.until - gap.since), last_down=now)
        if self.wait:
            self.examined = max(self.examined, int(self.wait.outage.until // rule.bucket))

    def _despite(self, rule: Rule, since: float, now: float, time: float, due: int) -> int:
        allowed = rule.due_at(min(time, since))
        self.behind_since = min(self.behind_since or now, now)
        # History that is piped in runs through `max_wait` in seconds, so the wall clock must agree.
        if now - self.behind_since >= rule.max_wait:
            allowed = max(allowed, rule.due_at(time - rule.max_wait))
            self._hold(max(due + 1, int(since // rule.bucket)), allowed)
        return allowed

    def _go_on_waiting(self, rule: Rule, sources: Sources, wait: Wait, is_silent: bool, due: int) -> None:
        since, until, side, ratio = wait.outage
        found = self.found if self.found and self.found.side == side else None
        first, last = max(int(since // rule.bucket), due + 1), int(until // rule.bucket)
        # A backlog that comes in order has not reached the rest yet.
        reached = min(last, int(found.since // rule.bucket) - 1) if found else last
        gap = self.traffic.between(side, first, reached)
        is_short = any(
            other * ratio >= ENOUGH and own < MOSTLY_EMPTY * other * ratio
            for own, other in (*gap, summed(gap))
        )
        delivered, _ = summed(self.traffic.between(side, first, last - 1))
        if delivered > wait.delivered:
            wait.last_delivery = sources.now
        is_growing, wait.delivered = sources.now - wait.last_delivery < rule.settle, delivered
        if found and (found.since <= since or (is_short and is_silent)):
            wait.outage, wait.last_down = wait.outage._replace(until=found.until), sources.now
            return

        reach = max(rule.grace, rule.bucket)
        is_partial = any(since - reach <= time <= max(since, until - reach) for time in sources.newest(side))
        lasted = wait.last_down - wait.began
        if (is_short or is_growing or is_partial) and 0 <= sources.now - wait.last_down < min(
            lasted, rule.patience
        ):
            return
        if is_short and lasted >= max(rule.grace, SHORTEST_LOSS):
            self._hold(first, reached)
        self.wait = None

    def _one_has_a_head_start(self, rule: Rule, sources: Sources) -> bool:
        if not sources.arrivals:
            return False
        first, last = sources.arrivals
        if not first <= sources.now < min(first + rule.grace, last + HEAD_START):
            return False
        fewer, more = sorted(map(self.traffic.total, Side))
        return fewer == 0 and more >= ENOUGH

    def _hold(self, first: int, last: int) -> None:
        if first <= last:
            if self.held and self.held[-1][1] >= first - 1:
                earlier = self.held.pop()
                first, last = min(earlier[0], first), max(earlier[1], last)
            self.held = [*self.held[-_HELD_SPANS:], (first, last)]
