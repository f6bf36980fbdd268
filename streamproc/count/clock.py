"""What one input partition says about time. It lives in a count task's memory.

- Each Kafka batch casts one vote: the time of its last record, and never later than the wall clock.
  A batch comes from one producer, so a producer with a wrong clock wins only its share of the votes.
- The clock is the median of the last 31 votes. A partition with a backlog needs all 31. One that is
  caught up forgets votes after `idle_after`, and one vote is enough, though then the lag bounds it.
- Without enough votes it says *hold*, or *silent* once it has been caught up for `idle_after` on end.
- The lag is how old records are when they are read: the median for the last three records, which no
  single wild one can move. If votes come out of order, it is the median for the last nine votes.
"""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from statistics import median_high, median_low

import msgspec

from streamproc.settings.records import Side

HOLD = -1.0
VOTES, LAG_VOTES, RECENT = 31, 9, 3


class Report(msgspec.Struct, array_like=True):
    source: int
    at: float
    """The wall clock of the task's worker."""
    caught_up: bool
    clock: float | None
    """None if the partition is silent."""
    lag: float | None = None
    newest: tuple[float | None, float | None] = None, None
    """The time of the latest impressions, and of the latest events, once there are two."""
    watched: bool = False
    """Whether the latest records came while the task was caught up. If not, their lag may be our own."""

    @property
    def latest(self) -> float | None:
        """None while the lag rests on a single record, which may be wild."""
        return max(filter(None, self.newest), default=None)


class Clock:
    def __init__(
        self, source: int, now: float, *, idle_after: float, grace: float, longest_gap: float
    ) -> None:
        self._source, self._idle_after = source, idle_after
        self._grace, self._longest_gap = grace, longest_gap
        # Each entry is when a record was read, and its time.
        self._votes: deque[tuple[float, float]] = deque(maxlen=VOTES)
        self._recent: list[deque[tuple[float, float]]] = [deque(maxlen=RECENT) for _ in Side]
        self._reported = self._caught_up_since = now
        self._watching = False
        self._heard = Report(source, now, False, HOLD)

    def hear(self, now: float, side: Side, votes: Iterable[float], last_times: Iterable[float]) -> None:
        self._votes.extend((now, min(time, now)) for time in votes)
        self._recent[side].extend((now, min(time, now)) for time in last_times)
        impressions, events = (
            median_low(time for _, time in own) if len(own) > 1 else None for own in self._recent
        )
        watched = self._watching and now - self._reported <= self._longest_gap
        self._heard = Report(self._source, now, False, HOLD, self._lag(), (impressions, events), watched)

    def report(self, now: float, caught_up: bool) -> Report:
        is_steady = 0 <= now - self._reported <= self._longest_gap
        if not (caught_up and is_steady):
            self._caught_up_since = now
        self._reported, self._watching = now, caught_up or (self._watching and is_steady)
        heard = self._heard
        votes = [time for read, time in self._votes if not caught_up or 0 <= now - read <= self._idle_after]
        clock: float | None = HOLD
        if heard.lag is not None and len(votes) >= (1 if caught_up else VOTES):
            clock = median_low(votes) if len(votes) >= RECENT else min(*votes, now - heard.lag)
        elif now - self._caught_up_since >= self._idle_after:
            clock = None
        return Report(self._source, now, caught_up, clock, heard.lag, heard.newest, heard.watched)

    def _lag(self) -> float:
        sides = [own for own in self._recent if len(own) > 1] or [own for own in self._recent if own]
        lag = min(median_high(read - time for read, time in own) for own in sides)
        if any(earlier[1] - later[1] > self._grace for earlier, later in pairwise(self._votes)):
            return max(lag, median_high(read - time for read, time in list(self._votes)[-LAG_VOTES:]))
        return lag
