"""What a shard believes of each input partition: its last report, weighed against the ones before.

A count task forgets everything when it restarts or moves, so the longer memory is here.

- After a gap in a partition's reports its silence is doubted for as long as the gap was, up to two
  minutes or a bucket: after a broker outage, producers need time to flush. If the gap outlasted the
  grace and a minute, so is its clock, since they do not all flush at once.
- A silent partition stays silent when its task moves, so that a rebalance delays nothing.
- Records that step back into closed buckets are stragglers, not a backlog, and hold nothing open.
- Neither late records nor those that piled up during such a gap say that the partition lags.
- A partition's only record may be wild, so it moves time no further than the other records do.
"""

import msgspec

from streamproc.close.rule import Rule
from streamproc.count.clock import HOLD, Report
from streamproc.settings.records import Side

SHORTEST_GAP, LONG_GAP, LONGEST_DOUBT = 20, 60, 120


class Sources(msgspec.Struct):
    expected: int = 0
    reports: dict[int, Report] = {}
    doubts: dict[int, tuple[float, bool]] = {}
    """Until when, and whether of the clock too."""
    set_back: dict[int, float] = {}
    """The first of an unbroken run of reports that are dated before the last good one."""
    arrivals: tuple[float, float] | None = None
    """When records were first and last seen to arrive."""

    @property
    def now(self) -> float:
        return min(report.at for report in self.reports.values())

    @property
    def caught_up(self) -> bool:
        return all(report.caught_up for report in self.reports.values())

    def newest(self, side: Side) -> list[float]:
        """For each partition that has carried this input."""
        return [time for report in self.reports.values() if (time := report.newest[side])]

    def wake(self, source: int) -> None:
        """Counts have come. Their task may not live to report them."""
        if (report := self.reports.get(source)) and report.clock is None:
            report.clock = HOLD

    def hear(self, rule: Rule, report: Report, watermark: float, due: int) -> None:
        source, before = report.source, self.reports.get(report.source)
        if before:
            if report.at <= before.at:
                # One such report is from a worker that has lost the partition. Many mean another wall clock.
                first = self.set_back[source] = min(self.set_back.get(source, report.at), report.at)
                if report.at - first < SHORTEST_GAP:
                    return
                self.doubts.pop(source, None)
            self.set_back.pop(source, None)
            is_still_silent = before.clock is None and report.lag is None
            if report.caught_up and (
                is_still_silent or _has_only_stragglers(report, before, (due + 1) * rule.bucket)
            ):
                report.clock = None
            self._doubt(rule, report, report.at - before.at)
            self._remember(report, before, watermark)
        if report.watched and report.newest != (before.newest if before else (None, None)):
            self.arrivals = self.arrivals[0] if self.arrivals else report.at, report.at
        self.reports[source] = report

    def clocks(self) -> tuple[float, float]:
        """The lowest clock that is not silent, and the highest of all. A silent one runs on by itself."""
        reports = self.reports.values()
        lags = [report.lag for report in reports if report.lag is not None and report.latest]
        lone = sorted(report.lag for report in reports if report.lag is not None and not report.latest)
        lag = min(lags + lone[1:] or lone, default=None)
        if lag is None or len(reports) < self.expected:
            return HOLD, HOLD
        clocks = [
            report.clock if report.latest else min(report.clock, report.at - lag)
            for report in reports
            if report.clock is not None
        ]
        running = [r.at - max(r.lag, lag) for r in reports if r.clock is None and r.lag is not None]
        return min(clocks) if clocks else self.now - lag, max(clocks + running)

    def _doubt(self, rule: Rule, report: Report, gap: float) -> None:
        until, wholly = self.doubts.pop(report.source, (0, False))
        if gap > max(SHORTEST_GAP, 3 * rule.checkpoint_interval, rule.settle):
            wholly = (wholly and report.at < until) or gap > max(rule.grace, LONG_GAP)
            until = max(until, report.at + min(gap, rule.bucket, LONGEST_DOUBT))
        if report.at < until:
            self.doubts[report.source] = until, wholly
            if wholly or report.clock is None:
                report.clock = HOLD

    def _remember(self, report: Report, before: Report, watermark: float) -> None:
        latest = report.latest
        impressions, events = (
            old if new is None or (old and new < old and new <= watermark) else new
            for new, old in zip(report.newest, before.newest, strict=True)
        )
        report.newest = impressions, events
        if before.lag is None or not before.latest:
            report.lag = before.lag if report.lag is None else report.lag
        elif report.lag is None or latest is None:
            report.lag = before.lag
            report.clock = report.clock and min(report.clock, report.at - before.lag)
        elif report.newest == before.newest or (report.source in self.doubts and not report.watched):
            report.lag = min(report.lag, before.lag)


def _has_only_stragglers(report: Report, before: Report, open_from: float) -> bool:
    if report.clock is None or not HOLD < report.clock < open_from:
        return False
    latest, reached = report.latest or 0, before.latest or 0
    return latest < reached or latest == reached >= open_from
