"""Tells stray bad records from a partition that has gone bad, as after a change of schema.

Each dead letter adds one to an excess, and good records wear it down at the rate that the allowed
share earns. While there is an excess, the records since it began are *in doubt* and are not committed.
So when it passes the limit, the task stands exactly at the start of the bad run, and all of the run
is read again once the settings are mended.
"""

from collections.abc import Iterable

LIMIT = 100
PATIENCE = 10


class DeadShare:
    def __init__(self, allowed: float) -> None:
        self._allowed = allowed
        self._excess = self._last_dead_at = 0.0
        self.doubt_from: int | None = None
        """The offset of the first record in doubt."""

    @property
    def exceeded(self) -> bool:
        return self._excess > LIMIT

    def note(self, now: float, records: int, dead: Iterable[tuple[int, int, int]]) -> None:
        """`dead` has the place among the `records`, the offset and the size in records of each letter."""
        if self._allowed == 1:
            return
        after_last = 0
        for place, offset, size in dead:
            self._earn(place - after_last)
            self._excess, self._last_dead_at, after_last = self._excess + size, now, place + size
            if self.doubt_from is None:
                self.doubt_from = offset
            if self.exceeded:
                return
        self._earn(records - after_last)

    def settle(self, now: float, at_end: bool) -> None:
        """A run that has stopped growing was only strays."""
        if not self.exceeded and (at_end or now - self._last_dead_at >= PATIENCE):
            self.doubt_from = None

    def _earn(self, good: int) -> None:
        # Even a share of 0 must forget strays in the end, or a worker's life would have a quota.
        self._excess -= good * max(self._allowed / (1 - self._allowed), 1e-6)
        if self._excess <= 0:
            self._excess, self.doubt_from = 0.0, None
