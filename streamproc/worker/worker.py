"""A worker's life: it sets the app up, joins the group, and joins afresh after any passing trouble."""

import asyncio
import fcntl
import gc
import logging
import random
import shutil
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from itertools import count
from pathlib import Path

from aiokafka import AIOKafkaProducer

from streamproc.errors import BrokerError, StateError
from streamproc.kafka.connection import check_connection, client_options
from streamproc.kafka.failures import KAFKA_TROUBLE, describe, lasting
from streamproc.kafka.private.reader import Reader
from streamproc.kafka.topics import Admin, Names
from streamproc.kafka.transactions import stop_producer
from streamproc.offline.progress import Progress, silent
from streamproc.registry.formats import formats
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.pages import DamagedStateError
from streamproc.tasks.plan import Plan
from streamproc.worker import duties
from streamproc.worker.assignment import DamagedShardsError
from streamproc.worker.control import Control
from streamproc.worker.membership import Membership
from streamproc.worker.runner import Context
from streamproc.worker.setup import Job, set_up
from streamproc.worker.status import Status

log = logging.getLogger(__name__)
REPLAY_PATIENCE = 600
LONGEST_BACKOFF = 3


class Worker:
    """`url` is where other workers reach this one's HTTP server, if it has one."""

    def __init__(
        self, settings: WorkerSettings, *, replay: bool, url: str | None = None, progress: Progress = silent
    ) -> None:
        self._job = Job(
            settings, replay, Names.of(settings, replay), client_options(settings), formats(settings)
        )
        self.names = self._job.names
        self._url, self._progress = url, progress
        self._plan: Plan | None = None
        self._wiped: set[int] = set()
        self._wiped_at = 0
        self.status = Status(duties.report_interval(settings))

    def run(self) -> bool:
        """Works until SIGTERM or SIGINT, and returns False, or until a replay is whole, and returns True."""
        # The libraries' own objects live for ever, and each full collection would go through them all.
        gc.freeze()
        return asyncio.run(self._until_signal())

    async def _until_signal(self) -> bool:
        loop, work = asyncio.get_running_loop(), asyncio.create_task(self._work())
        loop.set_exception_handler(
            lambda _, event: log.debug("%s: %r", event["message"], event.get("exception"))
        )

        def stop() -> None:
            if self.status.phase != "stopping":
                self.status.phase = "stopping"
                work.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        while not work.done():
            self.status.loop_seen = time.monotonic()
            await asyncio.wait([work], timeout=5)
        if not work.cancelled():
            work.result()
        return not work.cancelled()

    async def _work(self) -> None:
        status, failures, last_progress = self.status, 0, time.monotonic()
        await check_connection(self._job.settings)
        while True:
            ours, done_before = asyncio.all_tasks(), status.checkpoints.total()
            try:
                return await self._stay()
            except DamagedStateError as error:
                log.warning("Restoring from the changelog, since the local state is not whole: %s", error)
            except KAFKA_TROUBLE as error:
                if fatal := lasting(error):
                    raise fatal from None
                status.trouble = describe(error)
                if status.checkpoints.total() > done_before:
                    failures, last_progress = 0, time.monotonic()
                if self._job.replay and time.monotonic() - last_progress > REPLAY_PATIENCE:
                    raise BrokerError(
                        f"gave up after {status.trouble}: run the same replay to resume it"
                    ) from None
                log.log(
                    logging.WARNING if self._plan or failures else logging.DEBUG,
                    "Joining afresh after: %s",
                    status.trouble,
                )
            finally:
                await _cancel(asyncio.all_tasks() - ours)
            if status.phase == "stopping":
                raise asyncio.CancelledError
            failures += 1
            status.phase, status.restarts = "reconnecting", status.restarts + 1
            await asyncio.sleep(min(0.1 * 2 ** min(failures, 8), LONGEST_BACKOFF) * random.uniform(0.5, 1))

    async def _stay(self) -> None:
        job, options = self._job, self._job.client_options
        async with AsyncExitStack() as stack:
            admin = await stack.enter_async_context(Admin(options))
            reader = await stack.enter_async_context(Reader(options))
            control = Control(await stack.enter_async_context(Reader(options)), job.names)
            setup = await set_up(job, admin, reader, control, self._plan)
            self._plan = setup.plan
            if job.replay and await duties.is_finished(control, job.names.counts, job.settings.shards):
                return
            producer = AIOKafkaProducer(
                **options, acks="all", request_timeout_ms=15_000, compression_type="zstd"
            )
            stack.push_async_callback(stop_producer, producer)
            await producer.start()
            folder = stack.enter_context(
                _own_folder(job.settings.data_dir / job.names.group / setup.plan.instance)
            )
            thread = ThreadPoolExecutor(1, "compute")
            membership = Membership(
                Context(job, setup, reader, self.status, thread), control, folder, self._url
            )
            destroy: set[int] = set()
            try:
                await self._serve(membership, control, admin, producer)
            except DamagedStateError as error:
                destroy = (
                    error.shards if isinstance(error, DamagedShardsError) else set(range(job.settings.shards))
                )
                if destroy & self._wiped and not self.status.checkpoints["shard"] > self._wiped_at:
                    raise StateError(
                        f"the changelog {job.names.changelog} has lost state ({error}): "
                        "start a new --app-id, with --seed-counts"
                    ) from None
                self._wiped, self._wiped_at = destroy, self.status.checkpoints["shard"]
                raise
            finally:
                await membership.leave()
                thread.shutdown(cancel_futures=True)
                membership.store.close(destroy)
            shutil.rmtree(folder / "tables", ignore_errors=True)

    async def _serve(
        self, membership: Membership, control: Control, admin: Admin, producer: AIOKafkaProducer
    ) -> None:
        membership.join()
        membership.spawn(duties.checkpoint_counts(membership, producer))
        membership.spawn(duties.checkpoint_shards(membership))
        membership.spawn(duties.keep_status(membership))
        membership.spawn(duties.trim_counts(membership, admin))
        endings: list[asyncio.Future[None]] = [membership.failure]
        if self._job.replay:
            endings.append(membership.spawn(duties.finish_replay(membership, control, admin, self._progress)))
        done, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()


async def _cancel(tasks: set[asyncio.Task[object]]) -> None:
    """What Faust and aiokafka leave running. Some of their tasks take a first cancellation as a hint."""
    for _ in range(20):
        if not (tasks := {task for task in tasks if task.cancel()}):
            return
        await asyncio.wait(tasks, timeout=0.05)


@contextmanager
def _own_folder(parent: Path) -> Iterator[Path]:
    """The first that no other worker on this machine has locked."""
    for number in count():
        folder = (parent / str(number)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder
            return
