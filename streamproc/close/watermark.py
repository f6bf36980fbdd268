"""Which buckets are due, from the reports of all input partitions. It is part of a shard's stored state.

It reads no clock of its own, so the same reports always give the same answer.

1. The *candidate* is the lowest clock that is not silent. It is *hold* until every partition has
   reported and some record has been seen. When all are silent, it is the wall clock less the least lag.
2. A round ends when every partition has reported for `settle` more seconds, and agrees on its lowest
   candidate. So one partition that wakes before the others closes nothing. Rounds overlap, so that
   the watermark rises in small steps.
3. A slower round, of `patience`, does the same with the highest clock, bounded by the partitions that
   never caught up in its second half. So neither a producer that is stuck in the past nor constant
   rebalancing stops everything.
4. Buckets are due up to the agreed time, unless an input is down (see `Outages`).
"""

import msgspec

from streamproc.close.outage import Outages, Wait
from streamproc.close.rule import Rule
from streamproc.close.sources import Sources
from streamproc.count.clock import HOLD, Report

OVERLAP = 5


class Round(msgspec.Struct):
    lowest: float = HOLD
    began: dict[int, float] = {}
    caught_up: set[int] = set()

    @classmethod
    def of(cls, candidate: float, sources: Sources) -> "Round":
        return cls(candidate, {source: report.at for source, report in sources.reports.items()})

    def is_over(self, sources: Sources, length: float) -> bool:
        """Each partition is timed by its own worker's clock, so that they need not agree."""
        for source, report in sources.reports.items():
            self.began[source] = min(self.began.get(source, report.at), report.at)
        return all(report.at - self.began[source] >= length for source, report in sources.reports.items())


class Watermark(msgspec.Struct):
    due: int = -1
    """The last bucket that may close."""
    time: float = HOLD
    sources: Sources = msgspec.field(default_factory=Sources)
    outages: Outages = msgspec.field(default_factory=Outages)
    rounds: list[Round] = []
    slow: Round = msgspec.field(default_factory=Round)

    @property
    def waiting(self) -> Wait | None:
        return self.outages.wait

    def hear(self, rule: Rule, reports: list[Report], partitions: int) -> None:
        """`partitions` is how many the inputs have, as far as the reporting worker knows."""
        sources = self.sources
        sources.expected = max(sources.expected, partitions)
        for report in reports:
            sources.hear(rule, report, self.time, self.due)
        if not sources.reports:
            return
        lowest, highest = sources.clocks()
        for running in self.rounds:
            running.lowest = min(running.lowest, lowest)
        if self.slow.lowest == HOLD:
            self.slow = Round.of(highest, sources)
        elif highest != HOLD:
            self.slow.lowest = min(self.slow.lowest, highest)
            self.slow.caught_up.update(
                report.source
                for report in reports
                if report.caught_up
                and report.at - self.slow.began.get(report.source, report.at) > rule.patience / 2
            )
        while self.rounds and self.rounds[0].is_over(sources, rule.settle):
            agreed = max(self.rounds.pop(0).lowest, self._end_slow_round(rule, highest))
            self.time = max(self.time, agreed)
            self.due = self.outages.allow(rule, sources, agreed, self.due)
        if not self.rounds or self.rounds[-1].is_over(sources, 0.9 * rule.settle / OVERLAP):
            self.rounds.append(Round.of(lowest, sources))

    def _end_slow_round(self, rule: Rule, highest: float) -> float:
        ended, sources = self.slow, self.sources
        if highest == HOLD or not ended.is_over(sources, rule.patience):
            return HOLD
        self.slow = Round.of(highest, sources)
        behind = [r.clock or HOLD for source, r in sources.reports.items() if source not in ended.caught_up]
        return min([ended.lowest, *behind])
