"""Which buckets are due, from the reports of all input partitions. It is part of a shard's stored state.

It reads no clock of its own, so the same reports always give the same answer.

1. The *candidate* is the lowest clock that is not silent. It is *hold* until every partition has
   reported and some record has been seen. When all are silent, it is the wall clock less the least lag.
2. A round ends when every partition has reported for `settle` more seconds, and agrees on its lowest
   candidate. So one partition that wakes before the others closes nothing.
3. A slower round, of `patience`, does the same with the highest clock, bounded by the partitions that
   have a backlog. So one producer that is stuck in the past does not stop everything.
4. After a gap in a partition's reports its silence is doubted for as long as the gap was, up to two
   minutes or a bucket: after a broker outage, producers need time to flush.
5. While an input is down, buckets wait for it. One that has waited `max_wait` is due, and *held*.
"""

from typing import NamedTuple

import msgspec

from streamproc.close.clock import HOLD, Report
from streamproc.close.outage import Outage, Traffic
from streamproc.settings.records import Side

LONGEST_DOUBT = 120
SHORTEST_GAP = 15
_HELD_SPANS = 1_000


class Rule(NamedTuple):
    bucket: int
    grace: float
    max_wait: float
    settle: float
    patience: float
    checkpoint_interval: float


class Round(msgspec.Struct):
    began: dict[int, float] = {}
    lowest: float = HOLD
    outage: Outage | None = None
    """As it stood at the start. An input that wakes in mid-round has not delivered its backlog yet."""

    def is_over(self, reports: dict[int, Report], length: float) -> bool:
        """Each partition is timed by its own worker's clock, so that they need not agree."""
        return min(r.at - self.began.setdefault(source, r.at) for source, r in reports.items()) >= length


class Watermark(msgspec.Struct):
    due: int = -1
    """The last bucket that may close."""
    time: float = HOLD
    waiting: Outage | None = None
    waiting_since: float = 0
    held: list[tuple[int, int]] = []
    """First and last bucket of each recent span that closed without an input."""
    partitions: int = 0
    reports: dict[int, Report] = {}
    doubted_until: dict[int, float] = {}
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    rounds: list[Round] = msgspec.field(default_factory=lambda: [Round(), Round()])

    def is_held(self, bucket: int) -> bool:
        return any(first <= bucket <= last for first, last in self.held)

    def hear(self, rule: Rule, reports: list[Report], partitions: int) -> None:
        """`partitions` is how many the inputs have, as far as the reporting worker knows."""
        self.partitions = max(self.partitions, partitions)
        for report in reports:
            self._note(rule, report)
        if not self.reports:
            return
        for number, (candidate, length) in enumerate(
            zip(self._candidates(), (rule.settle, rule.patience), strict=True)
        ):
            current = self.rounds[number]
            current.lowest = min(current.lowest, candidate)
            if current.is_over(self.reports, length):
                outage = self.traffic.outage(self._newest(), rule.bucket, rule.grace)
                self._agree(rule, current.lowest, min(filter(None, (current.outage, outage)), default=None))
                began = {source: report.at for source, report in self.reports.items()}
                self.rounds[number] = Round(began, candidate, outage)
                if outage is None or self.waiting is None:
                    self.waiting_since = min(began.values())
                self.waiting = outage

    def _note(self, rule: Rule, report: Report) -> None:
        if before := self.reports.get(report.source):
            gap = report.at - before.at
            if gap <= 0:
                return  # From a worker that has lost the partition.
            if gap > max(SHORTEST_GAP, 3 * rule.checkpoint_interval, rule.settle):
                self.doubted_until[report.source] = report.at + min(gap, rule.bucket, LONGEST_DOUBT)
            # A task that has just started knows nothing of the records before it.
            impressions, events = (new or old for new, old in zip(report.newest, before.newest, strict=True))
            report.newest = impressions, events
            report.lag = before.lag if report.lag is None else report.lag
        if report.at >= self.doubted_until.get(report.source, 0):
            self.doubted_until.pop(report.source, None)
        elif report.clock is None:
            report.clock = HOLD
        self.reports[report.source] = report

    def _candidates(self) -> tuple[float, float]:
        reports = self.reports.values()
        lags = [report.lag for report in reports if report.lag is not None]
        if len(reports) < self.partitions or not lags:
            return HOLD, HOLD
        clocks = [report.clock for report in reports if report.clock is not None]
        clocks = clocks or [min(report.at for report in reports) - min(lags)]
        behind = [report.clock or HOLD for report in reports if not report.caught_up]
        return min(clocks), min([max(clocks), *behind])

    def _newest(self) -> list[float | None]:
        times = ([report.newest[side] for report in self.reports.values()] for side in Side)
        return [max(filter(None, side), default=None) for side in times]

    def _agree(self, rule: Rule, time: float, outage: Outage | None) -> None:
        def due_at(moment: float) -> int:
            return int((moment - rule.grace) // rule.bucket) - 1

        self.time = max(self.time, time)
        due = due_at(min(time, outage.since) if outage else time)
        # History that is piped in runs through `max_wait` in seconds, so the wall clock must agree.
        waited = min(report.at for report in self.reports.values()) - self.waiting_since
        if outage and self.waiting and waited >= rule.max_wait:
            due = max(due, due_at(time - rule.max_wait))
            first = max(self.due + 1, int(outage.since // rule.bucket))
            if first <= due:
                if self.held and self.held[-1][1] == first - 1:
                    first = self.held.pop()[0]
                self.held = [*self.held[-_HELD_SPANS:], (first, due)]
        if due > self.due:
            self.due = due
            self.traffic.fold(due, self._newest(), rule.bucket)
