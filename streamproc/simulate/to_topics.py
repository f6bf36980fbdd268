"""Sends simulated records to the two input topics: past ones at once, and others when their time comes."""

import asyncio
import io
import logging
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import numpy as np
import polars as pl
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from streamproc.columns.arrays import grouped
from streamproc.columns.texts import Texts
from streamproc.errors import BrokerError, SettingsError
from streamproc.kafka.admin import Admin
from streamproc.kafka.connection import check_connection, client_options
from streamproc.kafka.failures import KAFKA_TROUBLE, describe
from streamproc.kafka.sending import send_columns
from streamproc.kafka.topics import Topic
from streamproc.settings.connection import ConnectionSettings
from streamproc.shuffle.shards import partitions_of
from streamproc.simulate.records import PART_RECORDS, both_inputs, records

MARK = b'"simulated":true'
TICK_SECONDS = 0.25
PATIENCE_SECONDS = 60

# aiokafka warns of what it then retries, such as a new topic having no leader yet.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


async def fill(
    connection: ConnectionSettings,
    topics: tuple[str, str],
    partitions: int,
    buckets: Iterable[pl.DataFrame],
    bucket: timedelta,
    seed: int,
) -> int:
    """Creates the topics if need be, sends every bucket, and returns the number of records."""
    await check_connection(connection)
    try:
        await create_missing(connection, topics, partitions)
        await _refuse_real_traffic(connection, topics)
        sent = 0
        async with _producer(connection) as producer:
            async for part in _when_due(buckets, bucket, np.random.default_rng(seed)):
                for topic, rows in zip(topics, both_inputs(part), strict=True):
                    await asyncio.wait_for(_send(producer, topic, rows), PATIENCE_SECONDS)
                    sent += len(rows)
    except KAFKA_TROUBLE as error:
        cause = describe(error)
        raise BrokerError(f"cannot fill {' and '.join(topics)} at {connection.broker}: {cause}") from None
    return sent


@asynccontextmanager
async def _producer(connection: ConnectionSettings) -> AsyncIterator[AIOKafkaProducer]:
    producer = AIOKafkaProducer(**client_options(connection), enable_idempotence=True)
    try:
        await producer.start()
        yield producer
    finally:
        # Every send was awaited, so this waits only after a failure, for a broker that may never return.
        with suppress(TimeoutError):
            await asyncio.wait_for(producer.stop(), 2)


async def create_missing(connection: ConnectionSettings, topics: Sequence[str], partitions: int) -> None:
    async with Admin(client_options(connection)) as admin:
        if missing := set(topics) - (await admin.widths()).keys():
            await admin.create([Topic(name, partitions, False, {}, {}) for name in missing], replicas=None)


async def _refuse_real_traffic(connection: ConnectionSettings, topics: Sequence[str]) -> None:
    """A production broker may be set in the environment, and made-up records there would move real bids."""
    async with AIOKafkaConsumer(
        *topics, **client_options(connection), auto_offset_reset="earliest", max_partition_fetch_bytes=1
    ) as consumer:
        places: list[TopicPartition] = list(consumer.assignment())
        for place, end in (await consumer.end_offsets(places)).items():
            first = None
            while not first and await consumer.position(place) < end:
                first = (await consumer.getmany(place, timeout_ms=200, max_records=1)).get(place)
            if first and MARK not in (first[0].value or b""):
                raise SettingsError(
                    f"topic {place.topic} holds records that are not simulated, and we will not mix ours "
                    "in; name other topics with --impressions-topic and --events-topic"
                )


async def _when_due(
    buckets: Iterable[pl.DataFrame], bucket: timedelta, random: np.random.Generator
) -> AsyncIterator[pl.DataFrame]:
    """Records that are due, gathered until there are many or the next must wait."""
    due: list[pl.DataFrame] = []
    held = 0
    for counts in buckets:
        await asyncio.sleep(0)  # lets Ctrl-C in
        for part in records(counts, bucket, random):
            while len(part):
                cut = part["timestamp"].search_sorted(int(time.time() * 1_000), "right")
                due, held, part = [*due, part[:cut]], held + cut, part[cut:]
                if held >= PART_RECORDS or len(part):
                    yield pl.concat(due)
                    due, held = [], 0
                if len(part):
                    await asyncio.sleep(max(part["timestamp"][0] / 1_000 - time.time(), TICK_SECONDS))
    if due:
        yield pl.concat(due)


async def _send(producer: AIOKafkaProducer, topic: str, rows: pl.DataFrame) -> None:
    if rows.is_empty():
        return
    lines = io.BytesIO()
    rows.with_columns(simulated=True).write_ndjson(lines)
    keys, values = Texts.from_series(rows["ad_id"]), Texts.split(lines.getbuffer(), ord("\n"))
    places = grouped(partitions_of(keys, len(await producer.partitions_for(topic))))
    await asyncio.gather(
        *(send_columns(producer, topic, place, keys.take(own), values.take(own)) for place, own in places)
    )
