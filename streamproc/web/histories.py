"""Ads' histories for the status page, at a cost that visitors cannot raise."""

import asyncio
import time

from streamproc.errors import StreamprocError
from streamproc.inspect.history import Budget, History, read_history
from streamproc.settings.worker import WorkerSettings

BUDGET = Budget(rows=168, seconds=4, bytes=256 << 20)
MOST_WAITING = 3


class Histories:
    """One search at a time, in another thread, and after each a rest as long as it took."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings, self._turn = settings, asyncio.Lock()
        self._waiting, self._rested_at = 0, 0.0

    async def of(self, ad: str, campaign: str | None) -> History:
        if self._waiting >= MOST_WAITING:
            raise StreamprocError("other histories are being read; try again in a few seconds")
        self._waiting += 1
        try:
            async with self._turn:
                await asyncio.sleep(self._rested_at - time.monotonic())
                began = time.monotonic()
                try:
                    rows, is_cut = await asyncio.to_thread(
                        lambda: asyncio.run(read_history(self._settings, ad, campaign, BUDGET))
                    )
                finally:
                    self._rested_at = 2 * time.monotonic() - began
        finally:
            self._waiting -= 1
        return History(rows[-BUDGET.rows :], is_cut or len(rows) > BUDGET.rows)
