"""What count tasks send to shards through the counts topic. It is stored, and so part of `state.format`."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from streamproc.columns.arrays import grouped
from streamproc.columns.texts import Texts
from streamproc.count.clock import Report
from streamproc.count.tally import Cells
from streamproc.shuffle.shards import shards_of

SEED = -1
"""The source of the counts from --seed-counts."""

ON_TIME, LATE, LATE_AND_HELD = range(3)
_ENVELOPE_BYTES = 64


def source_of(input_number: int, partition: int) -> int:
    """An input partition, as one number."""
    return partition * 2 + input_number


class Part(msgspec.Struct, array_like=True):
    """Partial counts of one input in one bucket."""

    bucket: int
    side: int
    keys: bytes
    """Each is followed by a NUL."""
    width: int
    counts: bytes
    """Little-endian, `width` bytes each."""
    event_ids: bytes | None
    lateness: int = ON_TIME

    @property
    def size(self) -> int:
        return len(self.keys) + len(self.counts) + len(self.event_ids or b"") + _ENVELOPE_BYTES

    def cells(self) -> Cells:
        counts = np.frombuffer(self.counts, f"<u{self.width}").astype(np.int64)
        event_ids = None if self.event_ids is None else np.frombuffer(self.event_ids, "<i8")
        return Cells(Texts.split(self.keys), np.full(len(counts), self.bucket), counts, event_ids)

    @classmethod
    def of(cls, cells: Cells, side: int, lateness: int = ON_TIME) -> "Part":
        width = np.min_scalar_type(cells.counts.max()).itemsize
        event_ids = None if cells.event_ids is None else cells.event_ids.astype("<i8").tobytes()
        keys, counts = cells.keys.packed().data.tobytes(), cells.counts.astype(f"<u{width}").tobytes()
        return cls(int(cells.buckets[0]), int(side), keys, width, counts, event_ids, lateness)


class Total(msgspec.Struct, array_like=True):
    """Records of all ads, by which every shard can tell that an input is down."""

    bucket: int
    side: int
    records: int


class Counts(msgspec.Struct, array_like=True, tag=0):
    """A source's messages to a shard form a chain: each starts where the one before it ended."""

    source: int
    start: int | None
    """None until the source's first checkpoint."""
    next: int | None
    done: bool
    parts: list[Part]
    totals: list[Total]


class Beat(msgspec.Struct, array_like=True, tag=1):
    """One worker's reports. It follows the counts that they speak for, and needs no transaction."""

    partitions: int
    reports: list[Report]


encode = msgspec.msgpack.encode
decode_message = msgspec.msgpack.Decoder(Counts | Beat).decode


def parts_by_shard(cells: Cells, side: int, shards: int, limit: int) -> Iterator[tuple[int, Part]]:
    """Parts of at most `limit` bytes, each with its shard."""
    for group, rows in grouped(cells.buckets * shards + shards_of(cells.keys, shards)):
        some = cells.take(rows)
        longest = int(some.keys.lengths.max()) + 17
        step = max((limit - 2 * _ENVELOPE_BYTES) // longest, 1)
        for first in range(0, len(rows), step):
            yield group % shards, Part.of(some.take(slice(first, first + step)), side)


def chained(last: Counts, items: Iterable[Part | Total], limit: int) -> Iterator[bytes]:
    """Messages of at most `limit` bytes. Only the last of them moves the chain on."""
    parts: list[Part] = []
    totals: list[Total] = []
    room = limit - _ENVELOPE_BYTES
    for item in items:
        size = item.size if isinstance(item, Part) else 20
        if size > room and (parts or totals):
            yield encode(Counts(last.source, last.start, last.start, False, parts, totals))
            parts, totals, room = [], [], limit - _ENVELOPE_BYTES
        room -= size
        if isinstance(item, Part):
            parts.append(item)
        else:
            totals.append(item)
    yield encode(msgspec.structs.replace(last, parts=parts, totals=totals))
