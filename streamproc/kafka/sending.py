"""Sends many records at once, outside any transaction."""

import asyncio

from aiokafka import AIOKafkaProducer

from streamproc.columns.texts import Texts
from streamproc.kafka.private.batch import FramedBatch
from streamproc.publish.framing import frame


async def send_columns(
    producer: AIOKafkaProducer,
    topic: str,
    partition: int,
    keys: Texts | None,
    values: Texts,
    batch_bytes: int = 128 << 10,
) -> None:
    """Returns once the broker has taken them all."""
    sent = [
        await producer.send_batch(FramedBatch(framed, transactional=False), topic, partition=partition)
        for framed in frame(keys, values, batch_bytes)
    ]
    await asyncio.gather(*sent)
