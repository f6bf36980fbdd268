"""Fetches committed batches as they lie on the broker.

aiokafka's consumer can only hand out single records, and hides how fresh its view of a partition's end
is. So this sends the two requests that reading takes through aiokafka's connections and protocol.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from aiokafka import AIOKafkaClient, TopicPartition, client, errors
from aiokafka.client import ConnectionGroup
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from streamproc.decode.batches import Chunk, read_chunk
from streamproc.kafka.private import responses

responses.install()
# aiokafka's clients let a broker create any topic that they ask about, such as an input that was deleted.
client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

Partition = tuple[str, int]
PATIENCE = 30
_PARTITION_BYTES, _RESPONSE_BYTES = 2 << 20, 6 << 20
_LONGEST_POLL_MS, _WORTHWHILE_BYTES = 500, 256 << 10
_BACKOFF = 0.1
_EDGES = {"start": (-2, 0), "stable": (-1, 1), "end": (-1, 0)}


class OutOfRange(NamedTuple):
    """The partition does not hold this offset. It is not fetched again until a `seek`."""

    start: int


class End(NamedTuple):
    high_watermark: int
    stable: int
    """Where the first open transaction begins."""
    asked_at: float


class Reader:
    def __init__(self, client_options: dict[str, Any]) -> None:
        self._client = AIOKafkaClient(**client_options, request_timeout_ms=10_000)
        self._positions: dict[Partition, int] = {}
        self._flights: dict[int, asyncio.Task[list[tuple[Partition, int, Any]]]] = {}
        self._next_search = 0.0
        self._failing_since: dict[Partition, float] = {}
        self.ends: dict[Partition, End] = {}

    async def __aenter__(self) -> Self:
        await self._client.bootstrap()
        await self._client.force_metadata_update()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.forget(list(self._positions))
        for flight in self._flights.values():
            flight.cancel()
        await self._client.close()

    async def offsets(
        self, partitions: Iterable[Partition], edge: Literal["start", "stable", "end"]
    ) -> dict[Partition, int]:
        """`stable` is as far as committed records can be read, and `end` includes open transactions."""
        which, isolation = _EDGES[edge]
        missing, found = set(partitions), dict[Partition, int]()
        deadline = time.monotonic() + PATIENCE
        while True:
            problem: Exception = errors.LeaderNotAvailableError()
            for leader, led in self._by_leader(missing).items():
                request = OffsetRequest(-1, isolation, _by_topic((p, (which,)) for p in led))
                try:
                    # On the other connection, so as not to queue behind a fetch.
                    response = await self._client.send(leader, request, group=ConnectionGroup.COORDINATION)
                except errors.KafkaError as error:
                    problem = error
                    continue
                for topic, answers in response.topics:
                    for number, code, _, offset in answers:
                        if code:
                            problem = _retriable(code, topic)
                        else:
                            found[topic, number] = offset
            missing -= found.keys()
            if not missing:
                return found
            if time.monotonic() > deadline:
                raise problem
            await self._find_leaders()

    def seek(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = offset

    def forget(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            self._positions.pop(partition, None)
            self.ends.pop(partition, None)

    async def fetch(
        self, wanted: Collection[Partition], timeout: float
    ) -> dict[Partition, Chunk | OutOfRange]:
        """What the first broker to answer has for the partitions that are wanted and have been sought."""
        self._take_off(wanted)
        if not self._flights:
            await asyncio.sleep(min(timeout, _BACKOFF))
            return {}
        await asyncio.wait(self._flights.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        found: dict[Partition, Chunk | OutOfRange] = {}
        for leader in [leader for leader, flight in self._flights.items() if flight.done()]:
            for partition, start, answer in self._flights.pop(leader).result():
                if partition not in wanted or self._positions.get(partition) != start:
                    continue
                if answer is None:
                    found[partition] = OutOfRange(self._positions.pop(partition))
                    continue
                self.ends[partition], data, aborted = answer
                if data and (chunk := read_chunk(data, start, aborted or ())).next > start:
                    found[partition], self._positions[partition] = chunk, chunk.next
        # The broker works on the next stretch while we work on this one.
        self._take_off(wanted, only_behind=True)
        return found

    async def read(self, partition: Partition, start: int, stop: int) -> AsyncIterator[Chunk]:
        """Chunks that cover the offsets from `start` up to `stop`. The last may go beyond."""
        self.seek(partition, start)
        began = time.monotonic()
        try:
            while start < stop:
                chunk = (await self.fetch([partition], 1)).get(partition)
                if isinstance(chunk, OutOfRange):
                    raise errors.OffsetOutOfRangeError({partition: start})
                if chunk:
                    start = chunk.next
                    yield chunk
                    began = time.monotonic()
                elif time.monotonic() - began > PATIENCE:
                    raise errors.KafkaTimeoutError(f"no records from {partition[0]} at offset {start}")
        finally:
            self.forget([partition])

    def _by_leader(self, partitions: Iterable[Partition]) -> dict[int, list[Partition]]:
        led = defaultdict(list)
        for partition in partitions:
            leader = self._client.cluster.leader_for_partition(TopicPartition(*partition))
            if leader is not None and leader >= 0:
                led[leader].append(partition)
            elif time.monotonic() > self._next_search:
                self._next_search = time.monotonic() + 2 * _BACKOFF
                self._client.force_metadata_update()
        return led

    def _note_failure(self, partition: Partition, error: Exception) -> None:
        """A partition may lack a leader for long, while the others go on. Other errors must get named."""
        since = self._failing_since.setdefault(partition, time.monotonic())
        if time.monotonic() - since > PATIENCE and not getattr(error, "invalid_metadata", False):
            error.add_note(f"reading partition {partition[1]}")
            raise error

    async def _find_leaders(self) -> None:
        await asyncio.sleep(_BACKOFF)
        await self._client.force_metadata_update()

    def _take_off(self, wanted: Collection[Partition], only_behind: bool = False) -> None:
        for leader, led in self._by_leader(p for p in self._positions if p in wanted).items():
            behind = any(p not in self.ends or self._positions[p] < self.ends[p].stable for p in led)
            if leader not in self._flights and (behind or not only_behind):
                # A full response serves the first partitions only, so their order changes.
                random.shuffle(led)
                starts = {partition: self._positions[partition] for partition in led}
                self._flights[leader] = asyncio.create_task(self._fly(leader, starts, behind))

    async def _fly(
        self, leader: int, starts: dict[Partition, int], behind: bool
    ) -> list[tuple[Partition, int, Any]]:
        # When caught up, let records gather: a chunk has a fixed cost, however few it holds.
        wait, least = (50, 1) if behind else (_LONGEST_POLL_MS, _WORTHWHILE_BYTES)
        topics = _by_topic((partition, (start, _PARTITION_BYTES)) for partition, start in starts.items())
        asked_at = time.monotonic()
        try:
            response = await self._client.send(leader, FetchRequest(wait, least, _RESPONSE_BYTES, 1, topics))
        except errors.KafkaError:
            await self._find_leaders()
            return []
        answers: list[tuple[Partition, int, Any]] = []
        for topic, partitions in response.topics:
            for number, code, high_watermark, stable, *rest in partitions:
                partition = topic, number
                if code == errors.OffsetOutOfRangeError.errno:
                    answers.append((partition, starts[partition], None))
                elif code:
                    self._note_failure(partition, _retriable(code, topic))
                else:
                    self._failing_since.pop(partition, None)
                    aborted = rest[1 if response.API_VERSION >= 5 else 0]
                    answer = End(high_watermark, stable, asked_at), rest[-1], aborted
                    answers.append((partition, starts[partition], answer))
        if len(answers) < len(starts):
            await self._find_leaders()
        return answers


def _retriable(code: int, topic: str) -> Exception:
    error: Exception = errors.for_code(code)(topic)
    if isinstance(error, errors.TopicAuthorizationFailedError):
        raise error
    return error


def _by_topic(items: Iterable[tuple[Partition, tuple[int, ...]]]) -> list[tuple[str, list[tuple[int, ...]]]]:
    topics = defaultdict(list)
    for (topic, number), fields in items:
        topics[topic].append((number, *fields))
    return list(topics.items())
