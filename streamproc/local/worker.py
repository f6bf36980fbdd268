"""The real worker as a child process, and what it published. The demo and the pytest plugin share them."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from streamproc.errors import StreamprocError
from streamproc.local.tether import Tethered

T = TypeVar("T")
PATIENCE_SECONDS = 120


class Worker(Tethered):
    """`run` or `replay`, with its state and log in `folder`.

    It gets no STREAMPROC_ variable, since those may point at a production cluster.
    """

    def __init__(self, command: str, broker: str, folder: Path, options: Sequence[str] = ()) -> None:
        self._log = folder / "worker.log"
        given = [command, "--broker", broker, "--data-dir", str(folder / "state"), *options]
        env = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("STREAMPROC_")
        }
        super().__init__([sys.executable, "-m", "streamproc", *given], self._log, env)

    def wait(self) -> None:
        """Returns if it ends well, and raises with its last words if not."""
        try:
            status = self.process.wait()
        finally:
            self.kill()
        if status:
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise StreamprocError(
                f"the worker ended with status {status}: {last.removeprefix('streamproc: ')}"
            )


async def committed(broker: str, topic: str, *, follow: bool = False) -> AsyncIterator[list[ConsumerRecord]]:
    """A topic's committed records, up to its end or, with `follow`, for ever. A list may be empty."""
    async with AIOKafkaConsumer(
        topic,
        bootstrap_servers=broker,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        fetch_max_wait_ms=100,
    ) as consumer:
        ends = await consumer.end_offsets(list(consumer.assignment()))
        while follow or any([await consumer.position(place) < end for place, end in ends.items()]):
            fetched = await consumer.getmany(timeout_ms=250)
            yield [record for records in fetched.values() for record in records]


def read_topic(broker: str, topic: str) -> list[ConsumerRecord]:
    async def read() -> list[ConsumerRecord]:
        return [record async for records in committed(broker, topic) for record in records]

    return run_apart(read())


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    """Runs on a loop of its own, so that async tests, which are inside one already, can call it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(work, PATIENCE_SECONDS)).result()
