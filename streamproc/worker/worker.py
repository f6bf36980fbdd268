"""A worker's life: one stay in its group after another, until a signal or a fault that will not pass."""

import asyncio
import gc
import logging
import random
import resource
import signal
import time
from collections import deque
from contextlib import suppress

from streamproc.errors import BrokerError, StreamprocError
from streamproc.kafka.connection import check_connection, client_options
from streamproc.kafka.failures import KAFKA_TROUBLE, TaskEndedError, describe, lasting
from streamproc.kafka.topics import Names
from streamproc.offline.progress import Progress, silent
from streamproc.registry.formats import formats
from streamproc.settings.worker import WorkerSettings
from streamproc.state.pages import DamagedStateError
from streamproc.worker.duties import report_interval
from streamproc.worker.setup import Job
from streamproc.worker.status import Status
from streamproc.worker.stay import Stays

log = logging.getLogger(__name__)
REPLAY_PATIENCE = 600
LONGEST_BACKOFF = 3
ENDINGS, ENDINGS_SECONDS = 3, 600
"""Tasks that end for no known reason this often stop the worker."""


class Worker:
    """`url` is where other workers reach this one's HTTP server, if it has one."""

    def __init__(
        self, settings: WorkerSettings, *, replay: bool, url: str | None = None, progress: Progress = silent
    ) -> None:
        self.names, self.status = Names.of(settings, replay), Status(report_interval(settings))
        self._job = Job(settings, replay, self.names, client_options(settings), formats(settings))
        self._stays = Stays(self._job, self.status, url, progress)
        self._failures, self._last_progress = 0, time.monotonic()
        self._endings: deque[float] = deque(maxlen=ENDINGS)

    def run(self) -> bool:
        """Works until SIGTERM or SIGINT, and returns False, or until a replay is whole, and returns True."""
        # The libraries' own objects live for ever, and each full collection would go through them all.
        gc.freeze()
        gc.set_threshold(100_000)
        _allow_more_sockets()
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
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})
        if not work.cancelled():
            work.result()
        return not work.cancelled()

    async def _work(self) -> None:
        status = self.status
        await check_connection(self._job.settings)
        while not await self._stay():
            if status.phase == "stopping":
                raise asyncio.CancelledError
            self._failures += 1
            status.phase, status.restarts = "reconnecting", status.restarts + 1
            # A Faust app is full of cycles, and the collector seldom runs by itself.
            gc.collect()
            backoff = min(0.1 * 2 ** min(self._failures, 8), LONGEST_BACKOFF)
            await asyncio.sleep(backoff * random.uniform(0.5, 1))

    async def _stay(self) -> bool:
        """False after trouble that joining afresh may mend."""
        ours, checkpoints = asyncio.all_tasks(), self.status.checkpoints.total()
        try:
            await self._stays.next()
            return True
        except DamagedStateError as error:
            log.warning("Restoring from the changelog, since the local state is not whole: %s", error)
        except (*KAFKA_TROUBLE, TaskEndedError) as error:
            self._note_trouble(error, self.status.checkpoints.total() > checkpoints)
        except asyncio.CancelledError:
            if self.status.phase == "stopping":
                raise
            # aiokafka cancels the futures of a closed connection, which whoever awaits one takes as its own.
            self._note_trouble(TaskEndedError("a request"), False)
        finally:
            await _cancel(asyncio.all_tasks() - ours)
        return False

    def _note_trouble(self, error: Exception, made_progress: bool) -> None:
        """Raises if there is no use in going on."""
        if fatal := lasting(error):
            raise fatal from None
        now, trouble = time.monotonic(), describe(error)
        if made_progress:
            self._failures, self._last_progress = 0, now
        if isinstance(error, TaskEndedError):
            self._endings.append(now)
            if len(self._endings) == ENDINGS and now - self._endings[0] < ENDINGS_SECONDS:
                raise StreamprocError(f"{trouble}, again and again: start the worker anew, and report this")
        if self._job.replay and now - self._last_progress > REPLAY_PATIENCE:
            raise BrokerError(f"gave up after {trouble}: run the same replay to resume it")
        self.status.trouble = trouble
        # Workers that create an app together fence each other once, which is no news.
        level = logging.WARNING if self._stays.plan or self._failures else logging.DEBUG
        log.log(level, "Joining afresh after: %s", trouble)


def _allow_more_sockets() -> None:
    """Each task has a connection to each broker, and the usual limit is 1,024."""
    with suppress(ValueError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def _cancel(tasks: set[asyncio.Task[object]]) -> None:
    """What Faust and aiokafka leave running. Some of their tasks take a first cancellation as a hint."""
    spared = asyncio.all_tasks() - tasks
    for _ in range(40):
        # A task that is cancelled may start another as it ends.
        if not (tasks := {task for task in asyncio.all_tasks() - spared if task.cancel()}):
            return
        await asyncio.wait(tasks, timeout=0.05)
