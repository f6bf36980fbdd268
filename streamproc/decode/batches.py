"""Kafka's record batches (format 2), from a fetch response to columns.

aiokafka makes several Python objects for each record, which costs more than all the rest of our work.
Here a batch costs one step in Python, and its records are found by a compiled loop that checks every
bound, since the bytes come from the network.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from google_crc32c import value as crc32c

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.texts import Rows, Texts, as_bytes
from streamproc.decode.codecs import Unpacker

HEADER = struct.Struct(">qiibIhiqqqhii")
CHECKED_FROM = 21
CODEC_BITS, APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20
_PIECE_BYTES = 5 << 19
_SMALLEST_RECORD = 7

Batch = tuple[int, int, int, int, int, memoryview]
"""Base offset, next offset, record count, attributes, base timestamp, and the records as sent."""


class CorruptFetchError(Exception):
    """The bytes are not what the broker should send."""


class Chunk(NamedTuple):
    """The committed batches of a partition from offset `start` up to `next`. There may be none."""

    start: int
    next: int
    batches: list[Batch]


class Records(NamedTuple):
    offsets: Ints
    timestamps: Ints
    keys: Texts
    values: Texts
    batch_ends: Ints
    """The offset after each batch."""

    def take(self, rows: Rows) -> "Records":
        keys, values = self.keys.take(rows), self.values.take(rows)
        return Records(self.offsets[rows], self.timestamps[rows], keys, values, self.batch_ends)


class BadBatch(NamedTuple):
    """A batch whose records cannot be had."""

    offset: int
    next: int
    records: int
    body: bytes
    reason: str


def read_chunk(data: bytes, start: int, aborted: Iterable[tuple[int, int]] = ()) -> Chunk:
    """`aborted` has the producer id and first offset of each aborted transaction in `data`."""
    view, position, following, batches = memoryview(data), 0, start, []
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    while position + HEADER.size <= len(view):
        base, length, _, magic, crc, attributes, last, first_time, last_time, producer, _, _, count = (
            HEADER.unpack_from(view, position)
        )
        if magic != 2:
            raise CorruptFetchError(f"offset {base} is in message format {magic}; only format 2 is read")
        end = position + 12 + length
        if end > len(view):
            break  # A response may end in the middle of a batch.
        if end < position + HEADER.size or crc32c(view[position + CHECKED_FROM : end]) != crc:
            raise CorruptFetchError(f"the batch at offset {base} fails its checksum")
        body, position = view[position + HEADER.size : end], end
        following = max(following, base + last + 1)
        while upcoming and upcoming[-1][1] <= base:
            aborting.add(upcoming.pop()[0])
        if attributes & CONTROL:
            # A marker ends its producer's transaction, whichever kind it is.
            aborting.discard(producer)
        elif count and not (attributes & TRANSACTIONAL and producer in aborting):
            time = last_time if attributes & APPEND_TIME else first_time
            batches.append((base, base + last + 1, count, attributes, time, body))
    return Chunk(start, following, batches)


def read_records(chunk: Chunk, start: int = 0, stop: int = 2**63 - 1) -> Iterator[Records | BadBatch]:
    """The records with offsets from `start` up to `stop`, in pieces of a few megabytes."""
    start, unpacker = max(start, chunk.start), Unpacker()
    batches: list[Batch] = []
    bodies: list[bytes | memoryview] = []
    size = 0
    for batch in chunk.batches:
        base, following, count, attributes, _, body = batch
        if following <= start or base >= stop:
            continue
        try:
            plain = unpacker.unpack(attributes & CODEC_BITS, body)
            if not 0 < count <= len(plain) // _SMALLEST_RECORD:
                raise ValueError("it claims more records than it has room for")
        except ValueError as problem:
            yield from _piece(batches, bodies, start, stop)
            yield BadBatch(base, following, count, bytes(body), f"the whole batch is refused: {problem}")
            batches, bodies, size = [], [], 0
            continue
        batches.append(batch)
        bodies.append(plain)
        size += len(plain)
        if size >= _PIECE_BYTES:
            yield from _piece(batches, bodies, start, stop)
            batches, bodies, size = [], [], 0
    yield from _piece(batches, bodies, start, stop)


def _piece(
    batches: list[Batch], bodies: list[bytes | memoryview], start: int, stop: int
) -> Iterator[Records | BadBatch]:
    if not batches:
        return
    table = np.array([*list(zip(*batches, strict=True))[:5], list(map(len, bodies))], np.int64)
    data = as_bytes(b"".join(bodies))
    found = np.empty((6, table[2].sum()), np.int64)
    broken = _find_records(data, table, found)
    if broken >= 0:
        base, following, count, _, _, body = batches[broken]
        yield from _piece(batches[:broken], bodies[:broken], start, stop)
        yield BadBatch(base, following, count, bytes(body), "the whole batch is refused: it is malformed")
        for batch, plain in zip(batches[broken + 1 :], bodies[broken + 1 :], strict=True):
            yield from _piece([batch], [plain], start, stop)
        return
    records = Records(found[0], found[1], Texts(data, *found[2:4]), Texts(data, *found[4:6]), table[1])
    first, last = np.searchsorted(records.offsets, (start, stop))
    if first < last:
        yield records.take(slice(first, last))


@inlined
def varint(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """The number and the position after it, which lies past `end` if it is cut or too long."""
    number, shift = at(0), 0
    while position < end and shift < 64:
        byte = at(data[at(position)])
        number |= (byte & at(127)) << at(shift)
        position, shift = position + 1, shift + 7
        if byte < at(128):
            return np.int64(number >> at(1)) ^ -np.int64(number & at(1)), position  # type: ignore[return-value]
    return 0, end + 1


@bare_kernel
def _find_records(data: Bytes, table: Ints, found: Ints) -> int:
    """Returns the first malformed batch, or -1. The rows of `table` are `Batch`'s numbers and a size."""
    position = row = 0
    for batch in range(table.shape[1]):
        batch_end, base, previous = position + table[5, batch], table[0, batch], -1
        for _ in range(table[2, batch]):
            length, position = varint(data, position, batch_end)
            if not 0 < length <= batch_end - position:
                return batch
            end = position + length
            time_delta, position = varint(data, position + 1, end)
            offset_delta, position = varint(data, position, end)
            if not previous < offset_delta < table[1, batch] - base:
                return batch
            for column in (2, 4):
                length, position = varint(data, position, end)
                if position > end or not -1 <= length < end - position:
                    return batch
                found[column, at(row)], found[column + 1, at(row)] = position, position + length
                position += max(length, 0)
            found[0, at(row)] = base + offset_delta
            found[1, at(row)] = table[4, batch] + (0 if table[3, batch] & APPEND_TIME else time_delta)
            position, row, previous = end, row + 1, offset_delta
        if position != batch_end:
            return batch
    return -1
