"""A Faust consumer whose events are whole fetched stretches of a partition.

Faust spends 80 microseconds or more on an event, so an event cannot be a record. This driver takes the
group's membership from aiokafka's consumer, which fetches nothing, and the data from `Reader`. It runs
on the app's own loop, which stays free because long work goes to another thread. It commits no
offsets: tasks do, in their transactions.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import aiokafka
from faust.transport import consumer
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage
from mode import Service

from streamproc.decode.batches import Chunk
from streamproc.decode.records import Records, read_records
from streamproc.kafka.failures import TaskEndedError
from streamproc.kafka.private.reader import OutOfRange, Reader

Entry = tuple[int, bytes | None, Any]
"""Offset, key and value."""


class Host(Protocol):
    """What the driver needs of the worker."""

    reader: Reader
    group_options: dict[str, Any]

    def fail(self, error: BaseException) -> None: ...

    async def revoked(self) -> None: ...

    def assigned(self, partitions: set[TP]) -> None: ...

    async def fenced(self) -> None: ...


class Supervised(Service):
    """For a service whose tasks should all run for ever. Faust lets one that is cancelled end in silence."""

    app: Any

    def add_future(self, coro: Awaitable[Any]) -> asyncio.Future[Any]:
        def ended(_: object) -> None:
            self.app.transport.host.fail(self.crash_reason or TaskEndedError(coro))

        task = super().add_future(coro)
        task.add_done_callback(ended)
        return task


class _Fetcher(Supervised, consumer.Fetcher):
    pass


class _Forgetful(dict[TP, int | None]):
    """Faust drops events below the last offset that it saw, even after a seek. Our tasks check their own."""

    def __missing__(self, partition: TP) -> None:
        return None

    def __setitem__(self, partition: TP, offset: int | None) -> None:
        pass


class _Listener(aiokafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, owner: "ChunkConsumer") -> None:
        self._owner = owner

    async def on_partitions_revoked(self, revoked: Iterable[TP]) -> None:
        owner = self._owner
        with self._reported():
            owner.app.on_rebalance_start()
            self._cut_off(revoked)
            await owner.on_partitions_revoked({TP(*partition) for partition in revoked})
            await owner.host.revoked()

    async def on_partitions_assigned(self, assigned: Iterable[TP]) -> None:
        owner = self._owner
        with self._reported():
            owner.group.pause(*assigned)
            self._cut_off(assigned)
            owner.host.assigned(owner.assignment())
            await owner.on_partitions_assigned(owner.assignment(), owner.app.consumer_generation_id)

    def _cut_off(self, partitions: Iterable[TP]) -> None:
        """What is on its way is dropped, so nothing more may be fetched until there has been a seek."""
        self._owner.app.consumer_generation_id += 1
        self._owner.host.reader.forget(partitions)

    @contextmanager
    def _reported(self) -> Iterator[None]:
        """aiokafka only logs what a listener raises."""
        try:
            yield
        except Exception as error:
            self._owner.host.fail(error)


class ChunkConsumer(consumer.Consumer):
    def __init__(self, transport: "ChunkTransport", *args: Any, **kwargs: Any) -> None:
        super().__init__(transport, *args, **kwargs)
        self.host = transport.host
        self._read_offset = _Forgetful()
        self.group = aiokafka.AIOKafkaConsumer(
            **self.host.group_options,
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            consumer_timeout_ms=60_000,
        )

    async def on_start(self) -> None:
        await self.group.start()

    def _get_tasks(self) -> Iterable[Any]:
        """Faust's timers for committing offsets, which would wake an idle worker for nothing."""
        return ()

    async def on_stop(self) -> None:
        await self.group.stop()

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.group.subscribe(list(topics), listener=_Listener(self))

    async def poll_group(self) -> None:
        """Raises what went wrong in the group, which aiokafka tells only to those who ask for records."""
        await self.group.getmany(timeout_ms=0)

    def assignment(self) -> set[TP]:
        return {TP(*partition) for partition in self.group.assignment()}

    def topic_partitions(self, topic: str) -> int:
        """Raises if the topic is gone or hidden. The group would go on without it, and say nothing."""
        if not (partitions := self.group.partitions_for_topic(topic)):
            raise aiokafka.errors.UnknownTopicOrPartitionError(topic)
        return len(partitions)

    async def earliest_offsets(self, *partitions: TP) -> dict[TP, int]:
        return {TP(*p): offset for p, offset in (await self.host.reader.offsets(partitions, "start")).items()}

    async def highwaters(self, *partitions: TP) -> dict[TP, int]:
        """Recovery reads up to these. A changelog's end is final only once its last writer is fenced."""
        await self.host.fenced()
        return {
            TP(*p): offset for p, offset in (await self.host.reader.offsets(partitions, "stable")).items()
        }

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        """Only recovery calls this, with the last offset that it has, which may have been trimmed."""
        for partition, start in (await self.earliest_offsets(*partitions)).items():
            self.host.reader.seek(partition, max(partitions[partition], start))

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> dict[TP, list[Entry]]:
        fetched = await self.host.reader.fetch(
            set() if active_partitions is None else active_partitions, timeout
        )
        return {
            TP(*partition): _entries(chunk)
            if self._is_changelog_tp(TP(*partition))
            else [(chunk.start, None, chunk)]
            for partition, chunk in fetched.items()
        }

    def _to_message(self, tp: TP, record: Entry) -> ConsumerMessage:
        offset, key, value = record
        return ConsumerMessage(
            *(tp.topic, tp.partition, offset, 0, 0, None, key, value, None, 0, 0),
            tp=tp,
            generation_id=self.app.consumer_generation_id,
        )

    def highwater(self, tp: TP) -> int:
        end = self.host.reader.ends.get(tp)
        return end.high_watermark if end else 0

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue already blocks the fetcher. Parking the partition too would drop its next chunk."""

    async def seek_to_committed(self) -> dict[TP, int]:
        """Tasks seek to their own positions."""
        return {}

    def _unused(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("tasks keep their own offsets, and topics are made before Faust starts")

    _commit = _seek = _new_topicpartition = position = create_topic = key_partition = _unused


def _entries(chunk: Chunk | OutOfRange) -> list[Entry]:
    """Whatever is left out here shows when the shard is opened, as pages that do not match the manifest."""
    if isinstance(chunk, OutOfRange):
        return []
    entries: list[Entry] = [
        (offset, records.keys[row] or b"", records.values[row])
        for records in read_records(chunk)
        if isinstance(records, Records)
        for row, offset in enumerate(records.offsets.tolist())
    ]
    if not entries or entries[-1][0] < chunk.next - 1:
        # Recovery waits for a record at the last offset, where a transaction's marker lies: delete nothing.
        entries.append((chunk.next - 1, b"", None))
    return entries


class ChunkTransport(stock.Transport):
    Consumer = ChunkConsumer
    Fetcher = _Fetcher
    host: Host


async def leave(group: aiokafka.AIOKafkaConsumer, seconds: float) -> None:
    """`stop` waits for a join in progress, and with no broker it would wait for ever."""
    await asyncio.wait([asyncio.create_task(group.stop())], timeout=seconds)
    await group._client.close()
