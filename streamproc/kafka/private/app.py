"""Faust's app, cut down to its agents, its table, recovery and the assignor."""

import asyncio
from typing import Any

import faust
from faust.tables.manager import TableManager
from mode.utils.queues import FlowControlEvent

from streamproc.kafka.private.driver import ChunkTransport, Host


class Verbatim(faust.Schema):
    """Hands the driver's chunks to the agents as they are."""

    def loads_value(self, app: Any, message: Any, **kwargs: Any) -> Any:
        return message.value


class _Flow(FlowControlEvent):
    def resume(self) -> None:
        """Recovery resumes several times, and each would empty queues that hold records by then."""
        if not self.is_active():
            super().resume()


class _Tables(TableManager):
    async def on_start(self) -> None:
        """Faust sleeps for a second here, in which agents add their topics."""
        while len(self.app.topics) < len(self.app.agents):
            await asyncio.sleep(0.005)
        await self._update_channels()
        await self.recovery.start()


class _Boot(faust.App.BootStrategy):  # type: ignore[name-defined,misc]
    # Faust's producer would write outside the tasks' transactions.
    enable_kafka_producer = False


class ChunkApp(faust.App):
    BootStrategy = _Boot

    def __init__(self, name: str, host: Host, **options: Any) -> None:
        super().__init__(name, loop=asyncio.get_running_loop(), TableManager=_Tables, **options)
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
