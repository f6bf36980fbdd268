"""What the runners of both stages share. A runner drives one task on Kafka, for one assignment.

The invariants of a checkpoint:

1. A task's position is read only after its transactional id has fenced the previous owner.
2. Its output, its state and its position are one transaction, committed only if every record was taken.
3. RocksDB is written after the commit, and checked against the position whenever a shard is opened.
4. Memory never outlives a failure or a rebalance. What was not committed is done again.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

from streamproc.decode.batches import Chunk
from streamproc.kafka.private.reader import OutOfRange, Partition, Reader
from streamproc.kafka.transactions import Transactor
from streamproc.worker.disk import Wipes
from streamproc.worker.setup import Job, Setup
from streamproc.worker.status import PartitionStatus, Status

T = TypeVar("T")
FRESH_SECONDS = 5


class Context(NamedTuple):
    job: Job
    setup: Setup
    reader: Reader
    status: Status
    thread: Executor
    """The one thread for long work, for which heartbeats and fetches must not wait."""
    wipes: Wipes

    async def step(self, function: Callable[..., T], *arguments: object) -> T:
        """For work of some milliseconds. In the thread, beside a busy loop, it would cost a sixth more."""
        await asyncio.sleep(0)
        return function(*arguments)

    async def compute(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.thread, function, *arguments)


class Runner(ABC):
    def __init__(self, context: Context, partition: Partition, transactor: Transactor) -> None:
        self.context, self.partition, self.transactor = context, partition, transactor
        self.lock = asyncio.Lock()
        """Held while the task is used, from the first change to the end of its commit."""
        self.ended = False
        self._moved = (-1, time.monotonic())

    @property
    @abstractmethod
    def offset(self) -> int | None:
        """The next one to read, or None if the task wants no more."""

    @abstractmethod
    async def _take(self, chunk: Chunk) -> None: ...

    @abstractmethod
    async def _out_of_range(self, wanted: int, start: int, end: int) -> None: ...

    def seek(self) -> None:
        if self.ended:
            return
        if self.offset is None:
            self.context.reader.forget([self.partition])
        else:
            self.context.reader.seek(self.partition, self.offset)

    async def feed(self, chunk: Chunk | OutOfRange) -> None:
        if isinstance(chunk, OutOfRange):
            [start] = (await self.context.reader.offsets([self.partition], "start")).values()
            [end] = (await self.context.reader.offsets([self.partition], "end")).values()
            async with self.working():
                if not self.ended and self.offset == chunk.start and not start <= chunk.start <= end:
                    await self._out_of_range(chunk.start, start, end)
            return self.seek()
        while not self.ended and self.offset is not None and self.offset < chunk.next:
            if self.offset < chunk.start:
                return self.seek()
            await self._take(chunk)
        if self.offset is None:
            self.seek()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Whatever fails under the lock leaves memory ahead of Kafka, so it ends the runner at once."""
        async with self.lock:
            try:
                yield
            except BaseException:
                self.ended = True
                raise

    def status(self) -> PartitionStatus:
        now, offset, end = time.monotonic(), self.offset, self.context.reader.ends.get(self.partition)
        idle = offset is None or (end and now - end.asked_at < FRESH_SECONDS and offset >= end.stable)
        if idle or offset != self._moved[0]:
            self._moved = offset or 0, now
        lag = 0 if offset is None else max(end.high_watermark - offset, 0) if end else None
        return PartitionStatus(lag, now - self._moved[1])
