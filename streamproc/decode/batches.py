"""Finds the committed record batches (Kafka's format 2) in a fetch response, and checks their checksums.

Live producers send a few records in each, so their headers too are read by a compiled loop. It checks
every bound, since the bytes come from the network.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from google_crc32c import value as crc32c

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.texts import as_bytes

HEADER = struct.Struct(">qiibIhiqqqhii")
_HEADER_BYTES = HEADER.size
# Where its fields start. The length counts from the field after it, and the checksum from the attributes.
_LENGTH_AT, _LENGTH_FROM, _MAGIC_AT, _CHECKSUM_AT, CHECKED_FROM = 8, 12, 16, 17, 21
_LAST_DELTA_AT, _FIRST_TIME_AT, _LAST_TIME_AT, _PRODUCER_AT, _COUNT_AT = 23, 27, 35, 43, 57
CODEC_BITS, APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20

BASE, NEXT, COUNT, ATTRIBUTES, TIME, BODY, END, _PRODUCER, _CHECKSUM, _MAGIC, _WIDTH = range(11)
"""A batch's row: its offsets, number of records, attributes and base timestamp, and its records' span."""


class CorruptFetchError(Exception):
    """The bytes are not what the broker should send."""


class Chunk(NamedTuple):
    """The committed batches of a partition from offset `start` up to `next`. There may be none."""

    start: int
    next: int
    data: bytes
    batches: Ints

    @property
    def size(self) -> int:
        return len(self.data)


def read_chunk(data: bytes, start: int, aborted: Iterable[tuple[int, int]] = ()) -> Chunk:
    """`aborted` has the producer id and first offset of each aborted transaction in `data`."""
    room = np.empty((len(data) // _HEADER_BYTES + 1, _WIDTH), np.int64)
    batches = room[: _find_batches(as_bytes(data), room)]
    _check(data, batches)
    wanted = (batches[:, ATTRIBUTES] & CONTROL == 0) & (batches[:, COUNT] != 0)
    wanted[_aborted_rows(batches, aborted)] = False
    return Chunk(start, int(batches[:, NEXT].max(initial=start)), data, batches[wanted])


def _check(data: bytes, batches: Ints) -> None:
    spans = map(slice, (batches[:, BODY] - _HEADER_BYTES + CHECKED_FROM).tolist(), batches[:, END].tolist())
    checksums = np.fromiter(map(crc32c, map(memoryview(data).__getitem__, spans)), np.int64, len(batches))
    bad = (checksums != batches[:, _CHECKSUM]) | (batches[:, END] < batches[:, BODY])
    for batch in batches[bad | (batches[:, _MAGIC] != 2)]:
        base, magic = batch[BASE], batch[_MAGIC]
        if magic != 2:
            raise CorruptFetchError(f"offset {base} is in message format {magic}; only format 2 is read")
        raise CorruptFetchError(f"the batch at offset {base} fails its checksum")


def _aborted_rows(batches: Ints, aborted: Iterable[tuple[int, int]]) -> list[int]:
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    if not upcoming:
        return []
    rows, aborting = [], set[int]()
    for row, (base, attributes, producer) in enumerate(batches[:, [BASE, ATTRIBUTES, _PRODUCER]].tolist()):
        while upcoming and upcoming[-1][1] <= base:
            aborting.add(upcoming.pop()[0])
        if attributes & CONTROL:
            # A marker ends its producer's transaction, whichever kind it is.
            aborting.discard(producer)
        elif attributes & TRANSACTIONAL and producer in aborting:
            rows.append(row)
    return rows


@inlined
def _number(data: Bytes, position: int, width: int) -> int:
    """Big-endian, with a sign."""
    number = np.int64(np.int8(data[at(position)]))
    for i in range(1, width):
        number = number << 8 | data[at(position + i)]
    return number  # type: ignore[return-value]


@bare_kernel
def _find_batches(data: Bytes, rows: Ints) -> int:
    """Returns how many. The last is the first that is too short or in another format, if there is one."""
    position = count = 0
    while position + _HEADER_BYTES <= len(data):
        base, attributes = _number(data, position, 8), _number(data, position + CHECKED_FROM, 2)
        end = position + _LENGTH_FROM + _number(data, position + _LENGTH_AT, 4)
        magic = _number(data, position + _MAGIC_AT, 1)
        if end > len(data) and magic == 2:
            break  # A response may end in the middle of a batch.
        rows[count, BASE], rows[count, NEXT] = base, base + _number(data, position + _LAST_DELTA_AT, 4) + 1
        rows[count, COUNT], rows[count, ATTRIBUTES] = _number(data, position + _COUNT_AT, 4), attributes
        rows[count, TIME] = _number(
            data, position + (_LAST_TIME_AT if attributes & APPEND_TIME else _FIRST_TIME_AT), 8
        )
        rows[count, BODY], rows[count, END] = position + _HEADER_BYTES, end
        rows[count, _PRODUCER], rows[count, _MAGIC] = _number(data, position + _PRODUCER_AT, 8), magic
        rows[count, _CHECKSUM] = _number(data, position + _CHECKSUM_AT, 4) & 0xFFFFFFFF
        count += 1
        if magic != 2 or end < position + _HEADER_BYTES:
            break
        position = end
    return count
