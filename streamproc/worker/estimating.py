"""Runs a shard's task on Kafka."""

import logging
import time
from collections import Counter

from streamproc.columns.texts import Texts
from streamproc.decode.batches import Chunk
from streamproc.errors import StateError
from streamproc.estimate.ads import Standing
from streamproc.kafka.private.reader import Partition
from streamproc.kafka.private.store import Partition as Table
from streamproc.kafka.transactions import Transactor
from streamproc.publish import routing
from streamproc.publish.rows import spell_time
from streamproc.state.pages import Changes
from streamproc.tasks.shard import ShardTask
from streamproc.worker.control import send_position
from streamproc.worker.runner import Context, Runner
from streamproc.worker.status import ShardStatus

log = logging.getLogger(__name__)
BLOCK_ROWS = 49_152
"""Each block has a fixed cost of 2,000 rows' worth, and holds up the loop while it is encoded."""
CLOSING_SECONDS = 3
"""No further bucket joins a transaction after this long."""
QUIET_SECONDS = 60
"""The counts topic keeps what a shard has read, so with no rows to publish it need not commit often."""


class ShardRunner(Runner):
    def __init__(
        self, context: Context, partition: Partition, transactor: Transactor, task: ShardTask, table: Table
    ) -> None:
        super().__init__(context, partition, transactor)
        self.task, self._table = task, table
        self._checkpointed = time.monotonic()
        self._publish_view()
        self._status = self._describe()

    @property
    def offset(self) -> int | None:
        return None if self.task.done else self.task.read

    @property
    def shard_status(self) -> ShardStatus:
        return self._status

    async def tick(self) -> None:
        """For work that no new counts will prompt: buckets left due at a restart, or a quiet checkpoint."""
        if not self.lock.locked():
            async with self.working():
                await self._catch_up()

    async def _take(self, chunk: Chunk) -> None:
        async with self.working():
            if not self.ended:
                await self.context.compute(self.task.add, chunk)
                await self._catch_up()

    async def _out_of_range(self, wanted: int, start: int, end: int) -> None:
        raise StateError(
            f"shard {self.partition[1]} needs offset {wanted} of {self.partition[0]}, "
            f"which holds {start} to {end}: counts are lost; start a new --app-id, with --seed-counts"
        )

    async def _catch_up(self) -> None:
        task = self.task
        is_old = time.monotonic() - self._checkpointed > QUIET_SECONDS and task.read > task.position.next
        while not self.ended and (task.is_due or task.is_full or is_old):
            await self._checkpoint()
            is_old = False
        before, self._status = self._status, self._describe()
        if (side := self._status.waiting_for) is not None and before.waiting_for is None:
            log.warning("Buckets are waiting for the %s, which seem to be down", side.name.lower())

    async def _checkpoint(self) -> None:
        context, task, transactor, shard = self.context, self.task, self.transactor, self.partition[1]
        names, began, closed_before = context.job.names, time.monotonic(), task.progress.closed
        async with transactor.transaction():
            await self._send_rows(began)
            changes = await context.compute(task.checkpoint)
            self._table.check_room(changes)
            for key, value in changes:
                last = await transactor.send(names.changelog, shard, key, value)
            await send_position(transactor, names, self.partition, task.position)
        await context.compute(self._write, changes, last.result().offset)
        self._checkpointed = time.monotonic()
        context.status.note_checkpoint("shard", began)
        outcomes, task.outcomes = task.outcomes, Counter()
        context.status.published = context.status.published + outcomes
        if outcomes["rows"] and not context.job.replay and task.progress.closed > closed_before:
            until = spell_time((task.progress.closed + 1) * context.job.settings.bucket)
            log.info("Shard %d published %d rows, up to %s", shard, outcomes["rows"], until)

    async def _send_rows(self, began: float) -> None:
        compute, task, settings = self.context.compute, self.task, self.context.job.settings
        destinations, send = self.context.setup.destinations, self.transactor.send_batches
        output, latest = destinations[settings.output_topic], destinations.get(settings.latest_topic or "")
        if not task.is_due:
            return
        while not self.ended and time.monotonic() - began < CLOSING_SECONDS:
            rows = await compute(task.close, BLOCK_ROWS)
            if rows is None:
                break
            for first in range(0, len(rows), BLOCK_ROWS):
                await send(
                    await self.context.step(
                        routing.row_batches, rows, slice(first, first + BLOCK_ROWS), output, latest
                    )
                )
        expired = await compute(task.expire)
        task.outcomes["expired"] += len(expired)
        if latest and (len(task.ads) or len(expired)):
            await send(await compute(routing.tombstones, expired, latest))
            await send(
                routing.fallback(task.ads.fleet.fallback(), task.progress.closed * settings.bucket, latest)
            )

    def _write(self, changes: Changes, offset: int) -> None:
        with self._table.lock:
            self._table.write(changes, offset)
            self._publish_view()

    def _publish_view(self) -> None:
        ads = self.task.ads
        self.committed, self.is_done = self.task.position.next, self.task.done
        self._view, self._pooled, self._fallback = (
            ads.view(self._table),
            ads.fleet.pooled.tolist(),
            ads.fleet.fallback(),
        )

    def _find(self, keys: Texts) -> list[Standing]:
        with self._table.lock:
            if self.ended:
                raise StateError(f"shard {self.partition[1]} has left this worker")
            return list(self._view.find(keys))

    def _describe(self) -> ShardStatus:
        progress, bucket = self.task.progress, self.context.job.settings.bucket
        watermark = progress.watermark
        return ShardStatus(
            ads=len(self._view.keys),
            open_buckets=self.task.open_buckets,
            closed_until=(progress.closed + 1) * bucket if progress.closed >= 0 else None,
            watermark=watermark.time if watermark.time > 0 else None,
            waiting_for=watermark.waiting.side if watermark.waiting else None,
            pooled=self._pooled,
            fallback=self._fallback,
            find=self._find,
        )
