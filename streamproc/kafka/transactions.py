"""One task's transactions. Starting one under a task's id fences whoever had the task before."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, errors

from streamproc.decode.codecs import MAX_BATCH_BYTES
from streamproc.kafka.private.batch import FramedBatch
from streamproc.kafka.private.sender import fatal_error
from streamproc.kafka.topics import SMALLEST_MESSAGE_BYTES
from streamproc.publish.routing import Batches

STEP_SECONDS = 30
"""How long Kafka may take over any one step. It covers the election of a new leader."""


class Transactor:
    """After any error it must be closed: aiokafka's producer cannot be trusted to go on."""

    def __init__(self, client_options: dict[str, Any], transactional_id: str, longest: float = 120) -> None:
        self._producer = AIOKafkaProducer(
            **client_options,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(longest * 1_000),
            request_timeout_ms=STEP_SECONDS * 500,
            retry_backoff_ms=50,
            max_batch_size=SMALLEST_MESSAGE_BYTES,
            max_request_size=2 * MAX_BATCH_BYTES,
        )
        self._sent: list[tuple[str, asyncio.Future[Any]]] = []

    async def fence(self) -> None:
        """Once this returns, the last owner's transaction has been either committed or aborted."""
        async with self._step("taking over a task"):
            await self._producer.start()

    async def close(self) -> None:
        await stop_producer(self._producer)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Commits only if every record was taken. aiokafka alone would commit after a rejected one."""
        async with self._step("beginning a transaction"):
            await self._producer.begin_transaction()
        try:
            yield
            await self.flush()
        except BaseException:
            # Otherwise readers of these topics would wait for the next owner, or for the timeout.
            with suppress(Exception):
                await asyncio.wait_for(self._producer.abort_transaction(), 2)
            raise
        async with self._step("committing"):
            await self._producer.commit_transaction()

    async def send(
        self,
        topic: str,
        partition: int | None,
        key: bytes | None,
        value: bytes | None,
        headers: list[tuple[str, bytes]] | None = None,
    ) -> asyncio.Future[Any]:
        async with self._step(f"writing to {topic}"):
            sent = await self._producer.send(topic, value, key, partition, headers=headers)
        return self._track(topic, sent)

    async def send_batches(self, batches: Batches) -> None:
        for topic, partition, framed in batches:
            async with self._step(f"writing to {topic}"):
                sent = await self._producer.send_batch(FramedBatch(framed, True), topic, partition=partition)
            self._track(topic, sent)

    async def send_offset(self, group: str, topic: str, partition: int, offset: int) -> None:
        """For those who watch the group's lag. Tasks never read it back."""
        async with self._step("committing the group's offset"):
            await self._producer.send_offsets_to_transaction(
                {TopicPartition(topic, partition): offset}, group
            )

    async def flush(self) -> None:
        for topic, sent in self._sent:
            if not sent.done() or sent.exception():
                async with self._step(f"writing to {topic}"):
                    await sent
        self._sent = []

    @asynccontextmanager
    async def _step(self, doing: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(STEP_SECONDS):
                yield
        except Exception as error:
            cause = fatal_error(self._producer) or error
            if isinstance(cause, AssertionError | errors.IllegalOperation):
                # This is how a producer meets the next call after a refusal, which the records tell.
                await self.flush()
                cause = errors.KafkaError("the transaction has failed")
            cause.add_note(doing)
            raise cause from cause.__cause__

    def _track(self, topic: str, sent: asyncio.Future[Any]) -> asyncio.Future[Any]:
        self._sent.append((topic, sent))
        return sent


async def stop_producer(producer: AIOKafkaProducer) -> None:
    """With no broker, `stop` alone would retry its last batches for ever."""
    await asyncio.wait([asyncio.create_task(producer.stop())], timeout=1)
    await producer.client.close()
