"""Unpacks a chunk's batches, and finds their records as columns.

aiokafka makes several Python objects for each record, which costs more than all the rest of our work.
Here a compiled loop finds them. It checks every bound, since the bytes come from the network.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.texts import Selection, Texts, as_bytes
from streamproc.decode.batches import (
    APPEND_TIME,
    ATTRIBUTES,
    BASE,
    BODY,
    CODEC_BITS,
    COUNT,
    END,
    NEXT,
    TIME,
    Chunk,
)
from streamproc.decode.codecs import Unpacker

_PIECE_BYTES = 5 << 19
_SMALLEST_RECORD = 7


class Records(NamedTuple):
    offsets: Ints
    timestamps: Ints
    keys: Texts
    values: Texts
    batch_ends: Ints
    """The offset after each batch."""

    def take(self, rows: Selection) -> "Records":
        keys, values = self.keys.take(rows), self.values.take(rows)
        return Records(self.offsets[rows], self.timestamps[rows], keys, values, self.batch_ends)


class BadBatch(NamedTuple):
    """A batch whose records cannot be had."""

    offset: int
    next: int
    records: int
    body: bytes
    reason: str


def read_records(chunk: Chunk, start: int = 0, stop: int = 2**63 - 1) -> Iterator[Records | BadBatch]:
    """The records with offsets from `start` up to `stop`, in pieces of a few megabytes."""
    start, unpack, view = max(start, chunk.start), Unpacker().unpack, memoryview(chunk.data)
    batches = chunk.batches[(chunk.batches[:, NEXT] > start) & (chunk.batches[:, BASE] < stop)]
    codecs = (batches[:, ATTRIBUTES] & CODEC_BITS).tolist()
    packed = zip(codecs, batches[:, BODY].tolist(), batches[:, END].tolist(), strict=True)
    while len(batches):
        bodies, size, problem = [], 0, None
        try:
            for codec, first, last in packed:
                bodies.append(body := unpack(codec, view[first:last]))
                if (size := size + len(body)) >= _PIECE_BYTES:
                    break
        except ValueError as error:
            problem = str(error)
        yield from _piece(chunk, batches[: len(bodies)], bodies, start, stop)
        batches = batches[len(bodies) :]
        if problem:
            yield _refused(chunk, batches[0], problem)
            batches = batches[1:]


def _piece(
    chunk: Chunk, batches: Ints, bodies: list[bytes | memoryview], start: int, stop: int
) -> Iterator[Records | BadBatch]:
    sizes, counts = np.fromiter(map(len, bodies), np.int64, len(bodies)), batches[:, COUNT]
    credible = (counts > 0) & (counts <= sizes // _SMALLEST_RECORD)
    data, found = as_bytes(b"".join(bodies)), np.empty((6, counts.sum(where=credible)), np.int64)
    if credible.all() and _find_records(data, batches, sizes, found):
        keys, values = Texts(data, *found[2:4]), Texts(data, *found[4:6])
        first, last = np.searchsorted(found[0], (start, stop))
        if first < last:
            yield Records(found[0], found[1], keys, values, batches[:, NEXT].copy()).take(slice(first, last))
    elif half := len(bodies) // 2:
        del data, found
        yield from _piece(chunk, batches[:half], bodies[:half], start, stop)
        yield from _piece(chunk, batches[half:], bodies[half:], start, stop)
    else:
        problem = "it is malformed" if credible[0] else "it claims more records than it has room for"
        yield _refused(chunk, batches[0], problem)


def _refused(chunk: Chunk, batch: Ints, problem: str) -> BadBatch:
    base, following, count, first, last = batch[[BASE, NEXT, COUNT, BODY, END]].tolist()
    return BadBatch(base, following, count, chunk.data[first:last], f"the whole batch is refused: {problem}")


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
def _find_records(data: Bytes, batches: Ints, sizes: Ints, found: Ints) -> bool:
    """False if a batch is malformed."""
    position = row = 0
    for batch in range(len(batches)):
        batch_end, base, previous = position + sizes[batch], batches[batch, BASE], -1
        has_own_times = not batches[batch, ATTRIBUTES] & APPEND_TIME
        for _ in range(batches[batch, COUNT]):
            length, position = varint(data, position, batch_end)
            if not 0 < length <= batch_end - position:
                return False
            end = position + length
            time_delta, position = varint(data, position + 1, end)
            offset_delta, position = varint(data, position, end)
            if not previous < offset_delta < batches[batch, NEXT] - base:
                return False
            for column in (2, 4):
                length, position = varint(data, position, end)
                if position > end or not -1 <= length < end - position:
                    return False
                found[column, at(row)], found[column + 1, at(row)] = position, position + length
                position += max(length, 0)
            found[0, at(row)] = base + offset_delta
            found[1, at(row)] = batches[batch, TIME] + (time_delta if has_own_times else 0)
            position, row, previous = end, row + 1, offset_delta
        if position != batch_end:
            return False
    return True
