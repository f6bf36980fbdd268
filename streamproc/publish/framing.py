"""Lays columns of keys and values out as the records of Kafka batches, without an object for each."""

from collections.abc import Iterator
from typing import NamedTuple

import lz4.frame
import numpy as np

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.machine import copy_bytes
from streamproc.columns.texts import Texts

_RECORD_OVERHEAD = 24
_FASTER = -2
"""This level of lz4 takes a sixth less time than the usual one, for rows 5% larger."""


class Framed(NamedTuple):
    """The lz4-compressed body of one batch."""

    records: int
    body: bytes


def frame(keys: Texts | None, values: Texts, limit: int, stretch: int = 1) -> Iterator[Framed]:
    """Batches of at most `limit` bytes, which unpack to at most `stretch` times that; or of one record."""
    if keys is None:
        keys = Texts(values.data, values.starts, values.starts - 1)
    sizes = np.cumsum(keys.lengths.clip(0) + values.lengths.clip(0) + _RECORD_OVERHEAD)
    first, used, room = 0, 0, min(stretch, 2) * limit
    while first < len(values):
        stop = max(int(np.searchsorted(sizes, used + room, "right")), first + 1)
        some_keys, some_values = keys.take(slice(first, stop)), values.take(slice(first, stop))
        out = np.empty(sizes[stop - 1] - used, np.uint8)
        size = _write_records(
            *(some_keys.data, some_keys.starts, some_keys.ends),
            *(some_values.data, some_values.starts, some_values.ends),
            out,
        )
        # The Java client reads only independent blocks, with no size in the header.
        body = lz4.frame.compress(out[:size], _FASTER, block_linked=False, store_size=False)
        fits = len(body) <= limit or room == limit or stop == first + 1
        # The next batch, or this one again, is sized by how well this one shrank.
        room = int(limit * min(max(0.9 * size / len(body), 1), stretch))
        if fits:
            yield Framed(stop - first, body)
            first, used = stop, int(sizes[stop - 1])


@inlined
def _zigzag(number: int) -> int:
    return number << 1 ^ number >> 63


@inlined
def _width(number: int) -> int:
    rest, width = _zigzag(number) >> 7, 1
    while rest:
        rest, width = rest >> 7, width + 1
    return width


@inlined
def _put_varint(out: Bytes, position: int, number: int) -> int:
    rest = _zigzag(number)
    while rest >= 128:
        out[at(position)] = rest & 127 | 128
        position, rest = position + 1, rest >> 7
    out[at(position)] = rest
    return position + 1


@inlined
def _put_text(out: Bytes, position: int, data: Bytes, start: int, length: int) -> int:
    position = _put_varint(out, position, length)
    copy_bytes(out, position, data, start, max(length, 0))
    return position + max(length, 0)


@bare_kernel
def _write_records(
    keys: Bytes, key_starts: Ints, key_ends: Ints, values: Bytes, starts: Ints, ends: Ints, out: Bytes
) -> int:
    position = 0
    for row in range(len(starts)):
        key, value = key_ends[row] - key_starts[row], ends[row] - starts[row]
        # The three single bytes are attributes, timestamp delta and header count: all zero.
        length = 3 + _width(row) + _width(key) + max(key, 0) + _width(value) + max(value, 0)
        position = _put_varint(out, position, length)
        out[at(position)] = out[at(position + 1)] = 0
        position = _put_varint(out, position + 2, row)
        position = _put_text(out, position, keys, key_starts[row], key)
        position = _put_text(out, position, values, starts[row], value)
        out[at(position)] = 0
        position += 1
    return position
