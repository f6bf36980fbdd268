"""What one stay in the group holds: its clients, its thread and its folder. None outlives it."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaProducer

from streamproc.kafka.admin import Admin
from streamproc.kafka.private.reader import Reader
from streamproc.kafka.transactions import stop_producer
from streamproc.offline.progress import Progress
from streamproc.state.pages import DamagedStateError
from streamproc.tasks.plan import Plan
from streamproc.worker import duties
from streamproc.worker.control import Control
from streamproc.worker.disk import Wipes, own_folder
from streamproc.worker.membership import Membership
from streamproc.worker.runner import Context
from streamproc.worker.setup import Job, set_up
from streamproc.worker.status import Status


class Stays:
    """From one to the next, only the plan and the record of wiped shards are kept."""

    def __init__(self, job: Job, status: Status, url: str | None, progress: Progress) -> None:
        self._job, self._status, self._url, self._progress = job, status, url, progress
        self.plan: Plan | None = None
        self._wipes = Wipes(job.names.changelog, job.settings.shards)

    async def next(self) -> None:
        """Returns only when a replay is whole."""
        job, options = self._job, self._job.client_options
        async with AsyncExitStack() as stack:
            admin = await stack.enter_async_context(Admin(options))
            reader = await stack.enter_async_context(Reader(options))
            control = Control(await stack.enter_async_context(Reader(options)), job.names)
            setup = await set_up(job, admin, reader, control, self.plan)
            self.plan = setup.plan
            if job.replay and await duties.is_finished(control, job.names.counts, job.settings.shards):
                return
            producer = AIOKafkaProducer(
                **options, acks="all", request_timeout_ms=15_000, compression_type="zstd"
            )
            stack.push_async_callback(stop_producer, producer)
            await producer.start()
            app_folder = job.settings.data_dir / job.names.group / setup.plan.instance
            folder = stack.enter_context(own_folder(app_folder))
            context = Context(job, setup, reader, self._status, ThreadPoolExecutor(1, "compute"), self._wipes)
            membership = Membership(context, control, folder, self._url)
            damaged: set[int] = set()
            try:
                await self._serve(membership, control, admin, producer)
            except DamagedStateError as error:
                damaged = self._wipes.shards_to_wipe(error)
                raise
            finally:
                try:
                    await membership.leave()
                finally:
                    context.thread.shutdown(cancel_futures=True)
                    membership.store.close(destroy=damaged)
            shutil.rmtree(folder / "tables", ignore_errors=True)

    async def _serve(
        self, membership: Membership, control: Control, admin: Admin, producer: AIOKafkaProducer
    ) -> None:
        membership.join()
        membership.keep(duties.checkpoint_counts(membership, producer))
        membership.keep(duties.checkpoint_shards(membership))
        membership.keep(duties.keep_status(membership))
        membership.keep(duties.trim_counts(membership, control, admin))
        endings: list[asyncio.Future[None]] = [membership.failure]
        if self._job.replay:
            endings.append(membership.spawn(duties.finish_replay(membership, control, admin, self._progress)))
        done, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
