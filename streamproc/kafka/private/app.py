"""Faust's app, cut down to its agents, its table, recovery and the assignor."""

import asyncio
from typing import Any

import faust
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from streamproc.kafka.private.assignor import EvenAssignor
from streamproc.kafka.private.driver import ChunkTransport, Host, Supervised


class Verbatim(faust.Schema):  # type: ignore[type-arg]
    """Hands the driver's chunks to the agents as they are."""

    def loads_value(self, app: Any, message: Any, **kwargs: Any) -> Any:
        return message.value


class _Flow(FlowControlEvent):
    def resume(self) -> None:
        """Recovery resumes several times, and each would empty queues that hold records by then."""
        if not self.is_active():
            super().resume()


class _Recovery(Supervised, Recovery):
    pass


class _ChangelogQueue(ThrowableQueue):  # type: ignore[type-arg]
    """A rebalance empties the queue, but a record that was on its way into it gets in afterwards.

    Recovery would then skip the records before that one.
    """

    app: faust.App

    async def get(self) -> Any:
        while (event := await super().get()).message.generation_id != self.app.consumer_generation_id:
            pass
        return event


class _Tables(TableManager):
    @property
    def recovery(self) -> Recovery:
        self._recovery = self._recovery or _Recovery(self.app, self, beacon=self.beacon, loop=self.loop)
        return self._recovery

    @property
    def changelog_queue(self) -> "ThrowableQueue[Any]":
        if self._changelog_queue is None:
            queue = self._changelog_queue = _ChangelogQueue(
                self.app.conf.stream_buffer_maxsize, flow_control=self.app.flow_control, clear_on_resume=True
            )
            queue.app = self.app  # type: ignore[assignment]
        return self._changelog_queue

    async def on_start(self) -> None:
        """Faust sleeps for a second here, in which agents add their topics."""
        while len(self.app.topics) < len(self.app.agents):
            await asyncio.sleep(0.005)
        await self._update_channels()
        await self.recovery.start()


class _Boot(faust.App.BootStrategy):  # type: ignore[valid-type,misc]
    # Faust's producer would write outside the tasks' transactions.
    enable_kafka_producer = False


class ChunkApp(faust.App):
    BootStrategy = _Boot

    def __init__(self, name: str, host: Host, **options: Any) -> None:
        super().__init__(
            name,
            loop=asyncio.get_running_loop(),
            TableManager=_Tables,
            PartitionAssignor=EvenAssignor,
            **options,
        )
        transport = ChunkTransport(self.conf.broker_consumer, self)
        transport.host = host
        self.transport = transport
        self.flow_control = _Flow(initially_suspended=True)

    @property
    def failure(self) -> BaseException | None:
        """Why one of Faust's services has crashed."""
        return self.crash_reason

    @property
    def has_restored_latest(self) -> bool:
        """A table's callbacks also run when the recovery that has ended was for an earlier assignment."""
        recovery = self.tables.recovery  # type: ignore[attr-defined]
        return (
            recovery._generation_id == self.consumer_generation_id
            and not recovery.signal_recovery_start.is_set()
        )
