"""The tasks that a worker holds from one rebalance to the next."""

import asyncio
import gc
import time
from collections import ChainMap
from collections.abc import Iterable, Mapping

from streamproc.decode.decoder import Decoder
from streamproc.errors import StateError
from streamproc.kafka.private.reader import Partition
from streamproc.kafka.private.store import PageStore
from streamproc.kafka.transactions import Transactor
from streamproc.shuffle.messages import source_of
from streamproc.state.pages import DamagedStateError
from streamproc.tasks.count import CountTask
from streamproc.tasks.plan import Position, inputs
from streamproc.tasks.shard import ShardTask
from streamproc.worker.control import Control, task_name
from streamproc.worker.counting import CountRunner
from streamproc.worker.disk import DamagedShardsError
from streamproc.worker.estimating import ShardRunner
from streamproc.worker.runner import Context, Runner
from streamproc.worker.setup import require_same_app

HANDOVER_SECONDS = 5


class Assignment:
    def __init__(self, context: Context, partitions: Iterable[Partition]) -> None:
        self._context, job = context, context.job
        self._transactors = {
            partition: Transactor(job.client_options, job.names.transactional_id(task_name(partition)))
            for partition in partitions
            if partition[0] != job.names.changelog
        }
        self.fencing = asyncio.gather(*(transactor.fence() for transactor in self._transactors.values()))
        self.counting: dict[Partition, CountRunner] = {}
        self.shards: dict[Partition, ShardRunner] = {}
        self.runners: Mapping[Partition, Runner] = ChainMap(self.counting, self.shards)  # type: ignore[arg-type]
        self.is_open = False

    async def open(self, control: Control, store: PageStore) -> None:
        """Call it when the table has been restored."""
        await self.fencing
        context = self._context
        # A worker may sleep through anything, and wake to a rebalance with no error.
        require_same_app(await control.plan(), context.setup.plan)
        positions = await control.positions(wait=True)
        # The last assignment's shards lie in cycles, and would stay in memory beside their successors.
        gc.collect()
        settings, topics = context.job.settings, inputs(context.job.settings)
        decoders = {topic: Decoder(fields, context.job.formats) for topic, fields in topics.items()}
        damaged: dict[int, StateError] = {}
        for partition, transactor in sorted(self._transactors.items()):
            (topic, number), position = partition, positions.get(task_name(partition))
            if topic in topics:
                source = source_of(list(topics).index(topic), number)
                task = CountTask(settings, context.setup.plan, source, decoders[topic], position, time.time())
                self.counting[partition] = CountRunner(context, partition, transactor, task)
                continue
            try:
                self.shards[partition] = await context.compute(self._open_shard, partition, position, store)
            except DamagedStateError as error:
                damaged[number] = error
        context.wipes.note_opening(failed=set(damaged))
        if damaged:
            raise DamagedShardsError(damaged)
        for runner in self.runners.values():
            runner.seek()
        self.is_open = True

    def _open_shard(self, partition: Partition, position: Position | None, store: PageStore) -> ShardRunner:
        job, (plan, destinations) = self._context.job, self._context.setup
        table = store.partition(partition[1])
        task = ShardTask(job.settings, plan, table, position, destinations[job.names.changelog].batch_bytes)
        return ShardRunner(self._context, partition, self._transactors[partition], task, table)

    async def close(self) -> None:
        """Lets commits in progress finish, and drops the rest. Raises if one of them takes too long."""
        self.is_open = False
        self.fencing.cancel()
        runners = self.runners.values()
        for runner in runners:
            runner.ended = True
        try:
            async with asyncio.timeout(HANDOVER_SECONDS):
                for runner in runners:
                    async with runner.lock:
                        pass
        except TimeoutError:
            raise TimeoutError(f"a commit held up a rebalance for {HANDOVER_SECONDS} seconds") from None
        finally:
            await asyncio.gather(*(transactor.close() for transactor in self._transactors.values()))
