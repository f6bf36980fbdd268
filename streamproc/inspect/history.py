"""One ad's published rows, from the output topic. It only reads, and joins no group.

Kafka has no index by key. So the ad's partition is searched from its end backwards, a window of offsets
at a time, within a budget. A window counts only if it was read whole: the history has no gap.
"""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from aiokafka.errors import OffsetOutOfRangeError

from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Texts
from streamproc.decode.records import BadBatch, Records, read_records
from streamproc.errors import BrokerError, InputError, SettingsError
from streamproc.kafka.admin import Admin
from streamproc.kafka.connection import client_options
from streamproc.kafka.failures import KAFKA_TROUBLE, describe, lasting
from streamproc.kafka.private.reader import Partition, Reader
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.shards import partitions_of

FIRST_WINDOW, LARGEST_WINDOW = 25_000, 400_000
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[float, msgspec.Meta(ge=0, le=2**53)]


class Row(msgspec.Struct):
    bucket_start: Annotated[datetime, msgspec.Meta(tz=True)]
    impressions: Count
    events: Count
    rate: Share
    lower: Share
    upper: Share
    forgetting: Share | None
    held: bool
    late_impressions: Count = 0
    late_events: Count = 0
    campaign_id: str | None = None

    def __post_init__(self) -> None:
        if not self.lower <= self.rate <= self.upper:
            raise ValueError("the rate is not between lower and upper")


class History(NamedTuple):
    rows: list[Row]
    """Oldest first."""
    is_cut: bool
    """Whether there may have been earlier rows, which the search did not reach or retention took."""

    @classmethod
    def of(cls, rows: Iterable[Row], is_cut: bool) -> "History":
        """An app that takes a topic over may publish a bucket again, and then its row holds."""
        latest = {(row.bucket_start, row.campaign_id or ""): row for row in rows}
        return cls([latest[key] for key in sorted(latest)], is_cut)


class Budget(NamedTuple):
    rows: int
    """The search ends once it has this many of the ad's rows."""
    seconds: float
    bytes: int
    """Of batches as they lie on the broker."""


class _SpentError(Exception):
    """The budget of bytes is used up."""


async def read_history(settings: WorkerSettings, ad: str, campaign: str | None, budget: Budget) -> History:
    """With no `campaign`, the rows of every campaign that has an ad with this id."""
    topic, options, search = settings.output_topic, client_options(settings), _Search(ad, campaign, budget)
    try:
        async with asyncio.timeout(budget.seconds):
            async with Admin(options) as admin:
                width = (await admin.widths()).get(topic)
            if not width:
                raise SettingsError(
                    f"the topic {topic} does not exist, or we may not see it: check --output-topic"
                )
            async with Reader(options) as reader:
                await search.run(reader, (topic, int(partitions_of(Texts.of([ad]), width)[0])))
    except KAFKA_TROUBLE as error:
        if not (isinstance(error, TimeoutError) and search.windows):
            raise lasting(error) or BrokerError(f"cannot read {topic}: {describe(error)}") from None
    return History.of((row for window in reversed(search.windows) for row in window), search.is_cut)


class _Search:
    def __init__(self, ad: str, campaign: str | None, budget: Budget) -> None:
        self._key, self._campaign, self._budget = ad.encode(), campaign, budget
        self._bytes = 0
        self.windows: list[list[Row]] = []
        """Newest first."""
        self.is_cut = True

    async def run(self, reader: Reader, partition: Partition) -> None:
        first = (await reader.offsets([partition], "start"))[partition]
        stop = (await reader.offsets([partition], "stable"))[partition]
        size = FIRST_WINDOW
        # Retention may take the oldest records while we work towards them.
        with suppress(_SpentError, OffsetOutOfRangeError):
            while stop > first and sum(map(len, self.windows)) < self._budget.rows:
                start = max(stop - size, first)
                self.windows.append(await self._window(reader, partition, start, stop))
                stop, size = start, min(2 * size, LARGEST_WINDOW)
        self.is_cut = stop > 0

    async def _window(self, reader: Reader, partition: Partition, start: int, stop: int) -> list[Row]:
        rows: list[Row] = []
        async with aclosing(reader.read(partition, start, stop)) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                self._bytes += chunk.size
                if self._bytes > self._budget.bytes and self.windows:
                    raise _SpentError
                for records in read_records(chunk, start, stop):
                    rows += self._rows(records, partition)
        return [row for row in rows if self._campaign in (None, row.campaign_id)]

    def _rows(self, records: Records | BadBatch, partition: Partition) -> Iterable[Row]:
        where = f"{partition[0]} partition {partition[1]}, offset"
        if isinstance(records, BadBatch):
            raise InputError(f"{where} {records.offset}: {records.reason}")
        for number in equal_to(records.keys, self._key).tolist():
            try:
                yield msgspec.json.decode(records.values[number] or b"", type=Row)
            except (msgspec.MsgspecError, UnicodeError):
                raise InputError(
                    f"{where} {records.offsets[number]} holds no row of estimates: check --output-topic"
                ) from None


def equal_to(keys: Texts, wanted: bytes) -> Ints:
    """The rows with that key. Ids tend to share their start, so their ends are compared first."""
    rows = np.flatnonzero(keys.lengths == len(wanted))
    for place in reversed(range(len(wanted))):
        if not len(rows):
            break
        rows = rows[keys.data[keys.starts[rows] + place] == wanted[place]]
    return rows
