"""Numbers texts in order of first appearance.

A dict would take eight times as long for millions of ads, and three times the memory. This is open
addressing over an append-only arena. A slot holds 31 bits of the hash above its row plus one, and
texts are compared in full, so a collision costs time and never a wrong answer.
"""

import secrets
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.texts import Texts, as_bytes

A = TypeVar("A", bound=npt.NDArray[Any])
_BLOCK = 16_384
_ROW_BITS = 0xFFFFFFFF
_NO_TAGS = np.zeros(0, np.int64)


def grown(array: A, size: int) -> A:
    """`array`, or a longer copy padded with zeros, with room for `size` elements."""
    if len(array) >= size:
        return array
    longer = np.zeros_like(array, shape=size + size // 4)
    longer[: len(array)] = array
    return cast(A, longer)


class Index:
    """With tags, the same text under another tag is another row. Pass them always or never."""

    def __init__(self) -> None:
        self._size = 0
        self._slots = np.zeros(64, np.int64)
        self._bounds = np.zeros(1, np.int64)
        self._tags = _NO_TAGS
        self._arena = np.zeros(0, np.uint8)
        # Nobody can prepare ids that all collide.
        self._seed = secrets.randbits(62)

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> Texts:
        return Texts(as_bytes(self._arena), self._bounds[: self._size], self._bounds[1 : self._size + 1])

    @property
    def tags(self) -> Ints:
        return self._tags[: self._size]

    def rows(self, texts: Texts, tags: Ints | None = None) -> Ints:
        """Each text's row; texts not seen before get the next ones."""
        rows = np.empty(len(texts), np.int64)
        for first in range(0, len(texts), _BLOCK):
            block = slice(first, first + _BLOCK)
            part = texts.take(block)
            self._make_room(part, tags is not None)
            self._size = self._look_up(part, _NO_TAGS if tags is None else tags[block], True, rows[block])
        return rows

    def find(self, texts: Texts) -> Ints:
        """Each text's row, or -1. On a `copy.copy` it is safe while another thread adds to the original."""
        rows = np.empty(len(texts), np.int64)
        self._look_up(texts, _NO_TAGS, False, rows)
        return rows

    def _look_up(self, texts: Texts, tags: Ints, add: bool, rows: Ints) -> int:
        table = self._slots, self._bounds, self._tags, self._arena, self._size, self._seed
        return _look_up(
            texts.data, texts.starts, texts.ends, tags, *table, add, rows, np.empty(128, np.int64)
        )

    def _make_room(self, texts: Texts, tagged: bool) -> None:
        most = self._size + len(texts)
        if most * 10 > len(self._slots) * 7:
            slots = np.zeros(1 << (most * 2).bit_length(), np.int64)
            _spread(self._slots, slots)
            self._slots = slots
        self._bounds = grown(self._bounds, most + 1)
        self._arena = grown(self._arena, int(self._bounds[self._size] + texts.lengths.sum()))
        if tagged:
            self._tags = grown(self._tags, most)


@inlined
def _word(data: Bytes, start: int, end: int) -> np.uint64:
    """Up to eight bytes from `start` on. Where eight are at hand, the compiler makes one load of it."""
    word = at(0)
    if start + 8 <= len(data):
        for i in range(8):
            word |= at(data[at(start) + at(i)]) << at(8 * i)
        return word & (~at(0) >> at(64 - 8 * min(end - start, 8)))
    for i in range(end - start):
        word |= at(data[at(start + i)]) << at(8 * i)
    return word


@inlined
def _hash(data: Bytes, start: int, end: int, seed: int) -> int:
    odd = at(0x9E3779B97F4A7C15)
    mixed = (at(seed) + at(end - start)) * odd
    for first in range(start, end, 8):
        mixed = (mixed ^ _word(data, first, end)) * odd
        mixed ^= mixed >> at(32)
    return np.int64(mixed * odd >> at(33))  # type: ignore[return-value]


@inlined
def _same(one: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    differing = at(0)
    for i in range(0, length, 8):
        word = _word(one, start + i, start + length)
        differing |= word ^ _word(other, other_start + i, other_start + length)
    return bool(differing == at(0))


@bare_kernel
def _look_up(
    data: Bytes, starts: Ints, ends: Ints, tags: Ints,
    slots: Ints, bounds: Ints, known_tags: Ints, arena: Bytes, size: int, seed: int,
    add: bool, rows: Ints, hashes: Ints,
) -> int:  # fmt: skip
    mask, tagged = len(slots) - 1, len(tags) > 0
    for first in range(0, len(starts), len(hashes)):
        count = min(len(hashes), len(starts) - first)
        for k in range(count):
            r = at(first + k)
            hashes[k] = _hash(data, starts[r], ends[r], seed + (tags[r] << 16 if tagged else 0))
        if size > 50_000:
            # Touch what the probes will need. These loads are independent, so their cache misses overlap.
            for k in range(count):
                rows[at(first + k)] = min(max((slots[at(hashes[k] & mask)] & _ROW_BITS) - 1, 0), size - 1)
            for k in range(count):
                r = at(first + k)
                rows[r] = arena[at(bounds[at(rows[r])])] + (known_tags[at(rows[r])] if tagged else 0)
        for k in range(count):
            r = at(first + k)
            start, length, place = starts[r], ends[r] - starts[r], hashes[k] & mask
            while True:
                slot = slots[at(place)]
                row = (slot & _ROW_BITS) - 1
                if slot == 0:
                    break
                if slot >> 32 == hashes[k] and row < size and (not tagged or known_tags[at(row)] == tags[r]):
                    known = bounds[at(row)]
                    if bounds[at(row + 1)] - known == length and _same(arena, known, data, start, length):
                        break
                place = (place + 1) & mask
            if row < 0 and add:
                row, size, known = size, size + 1, bounds[at(size)]
                for i in range(length):
                    arena[at(known + i)] = data[at(start + i)]
                bounds[at(size)], slots[at(place)] = known + length, hashes[k] << 32 | size
                if tagged:
                    known_tags[at(row)] = tags[r]
            rows[r] = row
    return size


@bare_kernel
def _spread(old: Ints, new: Ints) -> None:
    mask = len(new) - 1
    for slot in old:
        if slot:
            place = (slot >> 32) & mask
            while new[at(place)]:
                place = (place + 1) & mask
            new[at(place)] = slot
