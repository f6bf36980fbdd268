"""Runs a count task on Kafka."""

import asyncio
import logging
import time
from collections import Counter

from streamproc.count.clock import Report
from streamproc.decode.batches import Chunk
from streamproc.decode.decoder import TryLater
from streamproc.errors import InputError
from streamproc.kafka.private.reader import Partition
from streamproc.kafka.transactions import Transactor
from streamproc.tasks.count import CountTask, Letter
from streamproc.worker.control import send_position
from streamproc.worker.runner import FRESH_SECONDS, Context, Runner

log = logging.getLogger(__name__)


def where(partition: Partition, offset: int) -> str:
    return f"{partition[0]} partition {partition[1]}, offset {offset}"


def bad_run(partition: Partition, first: Letter) -> InputError:
    return InputError(
        f"too many records cannot be read, from {where(partition, first.offset)} on ({first.reason}). "
        "None of them is lost: mend the field options and start again, or pass --max-dead-share 1 to make "
        "them dead letters"
    )


def skip_lost(task: CountTask, partition: Partition, start: int, end: int, allowed: bool) -> int:
    """Moves a task on to what its partition still holds, if the user allows that. Returns how far."""
    wanted = task.read
    if wanted > end:
        raise InputError(
            f"{where(partition, wanted)} is next, but the partition ends at {end}: the topic was recreated "
            "or truncated; start a new --app-id, with --seed-counts"
        )
    task.skip_to(start)
    lost = task.read - wanted
    problem = f"{lost:,} offsets from {where(partition, wanted)} on were removed before they were read"
    if not allowed:
        raise InputError(
            f"{problem}: pass --skip-lost-input to go on without them, with wrong rates for that time"
        )
    log.warning("%s; going on without them", problem)
    return lost


class CountRunner(Runner):
    def __init__(
        self, context: Context, partition: Partition, transactor: Transactor, task: CountTask
    ) -> None:
        super().__init__(context, partition, transactor)
        self.task = task
        self._warm_by = time.monotonic() + FRESH_SECONDS

    @property
    def offset(self) -> int | None:
        return self.task.read if self.task.wants_input else None

    async def tick(self) -> Report | None:
        """Commits what has been counted. The report speaks for exactly that much."""
        async with self.working():
            if self.ended:
                return None
            now, end = time.time(), self.context.reader.ends.get(self.partition)
            self.task.settle(now)
            is_fresh = end and time.monotonic() - end.asked_at < FRESH_SECONDS
            report = self.task.report(now, end.high_watermark if end and is_fresh else None)
            await self._checkpoint()
            # Saying nothing also keeps buckets open. Saying "hold" before the first fetch would, besides,
            # void what the shards have heard from the task's last owner.
            if report.caught_up:
                self._warm_by = 0
            return report if time.monotonic() > self._warm_by else None

    async def _take(self, chunk: Chunk) -> None:
        status = self.context.status
        # A value's schema may have to be fetched.
        run = self.context.compute if self.context.job.settings.registry_urls else self.context.step
        async with self.working():
            if self.ended:
                return
            try:
                await run(self.task.add, chunk, time.time())
            except TryLater as error:
                status.trouble = str(error)
            else:
                status.trouble = None
                if self.task.read >= self.task.end:
                    self.task.settle(time.time())
                if self.task.is_full or self.task.read >= self.task.end:
                    await self._checkpoint()
                return
        log.warning("Waiting: %s", status.trouble)
        await asyncio.sleep(1)

    async def _out_of_range(self, wanted: int, start: int, end: int) -> None:
        lost = skip_lost(self.task, self.partition, start, end, self.context.job.settings.skip_lost_input)
        self._note(Counter(lost=lost))

    async def _checkpoint(self) -> None:
        if not self.task.has_news:
            return
        began, names, transactor = time.monotonic(), self.context.job.names, self.transactor
        limit = self.context.setup.destinations[names.counts].batch_bytes
        checkpoint = await self.context.step(self.task.checkpoint, limit)
        topic, number = self.partition
        async with transactor.transaction():
            for shard, message in checkpoint.messages:
                await transactor.send(names.counts, shard, None, message)
            for offset, key, value, reason in checkpoint.letters:
                facts = {"topic": topic, "partition": number, "offset": offset, "reason": reason}
                headers = [
                    (name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()
                ]
                await transactor.send(names.dead_letters, None, key, value, headers)
            await send_position(transactor, names, self.partition, checkpoint.position)
        self.context.status.note_checkpoint("count", began)
        self._note(checkpoint.outcomes)
        if letters := checkpoint.letters:
            first = f"{where(self.partition, letters[0].offset)}: {letters[0].reason}"
            log.warning("%d dead letter(s) went to %s, such as %s", len(letters), names.dead_letters, first)

    def _note(self, outcomes: Counter[str]) -> None:
        status, topic = self.context.status, self.partition[0]
        status.records = status.records + Counter({(topic, outcome): n for outcome, n in outcomes.items()})
