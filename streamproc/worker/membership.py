"""One stay of a worker in its group: a Faust app, its agents and its table, from joining to leaving.

Any failure ends the stay. The worker then joins afresh, which is the only way of recovering that there is.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import faust
from faust.types import TP

from streamproc.kafka.failures import TaskEndedError
from streamproc.kafka.private.app import ChunkApp, Verbatim
from streamproc.kafka.private.driver import ChunkConsumer, leave
from streamproc.kafka.private.store import PageStore, PageTable
from streamproc.tasks.plan import inputs
from streamproc.worker.assignment import Assignment
from streamproc.worker.control import Control
from streamproc.worker.runner import Context

log = logging.getLogger(__name__)
NO_URL = "http://none"
STANDSTILL_SECONDS = 60
"""How long a rebalance or a restore may make no progress. Faust's own would wait for ever."""


class Membership:
    def __init__(self, context: Context, control: Control, folder: Path, url: str | None) -> None:
        self.context, self.reader, self._control = context, context.reader, control
        settings, names = context.job.settings, context.job.names
        self.group_options = context.job.client_options | {
            "session_timeout_ms": int(settings.session_timeout * 1_000),
            "heartbeat_interval_ms": int(min(settings.session_timeout / 3, 1) * 1_000),
            "rebalance_timeout_ms": 15_000,
            "request_timeout_ms": 20_000,
            # New input partitions must be noticed before a bucket can close without them.
            "metadata_max_age_ms": int(min(settings.settle / 3, 3) * 1_000),
        }
        self.assignment: Assignment | None = None
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._background: set[asyncio.Task[Any]] = set()
        self._opening: asyncio.Task[None] | None = None
        self._reassigned_at = time.monotonic()
        self.app = app = ChunkApp(
            names.group,
            self,
            store="rocksdb://",
            datadir=str(folder),
            tabledir=str(folder / "tables"),
            Table=PageTable,
            canonical_url=url or NO_URL,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0 if context.job.replay else settings.standby_replicas,
            stream_buffer_maxsize=2,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            recovery_consistency_check=False,
            # After this long, recovery would go on as if a step had succeeded. Ours time out by themselves.
            broker_request_timeout=3_600,
        )
        table = app.Table(
            "state", key_type=bytes, value_type=bytes, recovery_buffer_size=8, standby_buffer_size=1
        )
        table.on_recover(self._restored)
        self.store = cast(PageStore, cast(PageTable, table).data)
        self.store.on_error = self.fail
        for topic in inputs(settings):
            app.agent(app.topic(topic, schema=Verbatim(), acks=False), name=f"count-{topic}")(self._agent)
        app.agent(app.topic(names.counts, schema=Verbatim(), acks=False), name="estimate")(self._agent)
        self.consumer = cast(ChunkConsumer, app.consumer)

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Runs beside the app. If it fails, so does the stay."""

        def ended(task: asyncio.Task[Any]) -> None:
            self._background.discard(task)
            if not task.cancelled():
                if error := task.exception():
                    self.fail(error)
            elif not task.cancelling():
                # Nobody cancelled it: it awaited a future that was cancelled.
                self.fail(TaskEndedError(work))

        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(ended)
        return task

    def keep(self, work: Coroutine[Any, Any, Any]) -> None:
        """As `spawn`, for work that has no end. However it ends, so does the stay."""
        self.spawn(work).add_done_callback(lambda _: self.fail(TaskEndedError(work)))

    def join(self) -> None:
        self.spawn(self.app.start())
        self.keep(self._watch())

    async def leave(self) -> None:
        self.failure.cancel()
        with suppress(TimeoutError):
            await self._close_assignment()
        for task in self._background:
            task.cancel()
        await leave(self.consumer.group, 2)
        await asyncio.wait([asyncio.create_task(self.app.stop())], timeout=1)

    async def revoked(self) -> None:
        await self._close_assignment()

    def assigned(self, partitions: set[TP]) -> None:
        # A worker that is leaving must not fence those who stay.
        if not self.failure.done():
            self.context.status.rebalances += 1
            self.assignment, self._reassigned_at = Assignment(self.context, partitions), time.monotonic()

    async def fenced(self) -> None:
        if self.assignment:
            # Unlike awaiting it, this does not cancel the waiter when a rebalance cancels the fencing.
            await asyncio.wait([self.assignment.fencing])

    async def _agent(self, stream: faust.StreamT[Any]) -> None:
        events: AsyncIterator[faust.EventT[Any]] = stream.events()
        # However it ends, Faust would restart the agent and go on without the chunk.
        try:
            async for event in events:
                await self._feed(event.message.tp, event.value)
        except Exception as error:
            self.fail(error)
        finally:
            self.fail(TaskEndedError("an agent"))

    async def _feed(self, partition: TP, chunk: Any) -> None:
        if self.assignment and self.assignment.is_open and (runner := self.assignment.runners.get(partition)):
            await runner.feed(chunk)

    async def _restored(self) -> None:
        if self.assignment and not self._opening and self.app.has_restored_latest:
            self._opening = self.spawn(self._open(self.assignment))
            await asyncio.wait([self._opening])

    async def _open(self, assignment: Assignment) -> None:
        await assignment.open(self._control, self.store)
        status = self.context.status
        status.owners = {
            shard: "" if url.startswith(NO_URL) else url
            for url, topics in self.app.assignor.tables_metadata().items()
            for shard in topics.get(self.context.job.names.changelog, ())
        }
        status.shards = {shard: runner.shard_status for (_, shard), runner in assignment.shards.items()}
        if status.phase != "stopping":
            status.phase, status.trouble = "running", None
        shards = ", ".join(map(str, status.shards)) or "none"
        log.info("Running with %d input partition(s) and shard(s) %s", len(assignment.counting), shards)

    async def _close_assignment(self) -> None:
        status, assignment, self.assignment = self.context.status, self.assignment, None
        status.shards, status.partitions, self._reassigned_at = {}, {}, time.monotonic()
        if status.phase == "running":
            status.phase = "rebalancing"
        if self._opening:
            self._opening.cancel()
            self._opening = None
        if assignment:
            await assignment.close()
            # A step that was cancelled still runs in the thread, and may be reading RocksDB.
            await self.context.compute(int)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(1)
            if self.app.failure:
                raise self.app.failure
            still = time.monotonic() - max(self._reassigned_at, self.store.restored_at)
            if not self._opening and still > STANDSTILL_SECONDS:
                step = "restoring state" if self.assignment else "joining the group"
                raise TimeoutError(f"no progress in {step} for {STANDSTILL_SECONDS} seconds")
            if self.assignment:
                # Raises for an input that has gone, even if that leaves this worker nothing to report.
                for topic in inputs(self.context.job.settings):
                    self.consumer.topic_partitions(topic)
            if self.consumer.group.subscription():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.consumer.poll_group(), 5)
