"""Numbers texts in order of first appearance.

A dict would take eight times as long for millions of ads, and three times the memory. This is open
addressing over an append-only arena. A slot holds 31 bits of the hash above its row plus one, and
texts are compared in full, so a collision costs time and never a wrong answer.
"""

import secrets

import numpy as np

from streamproc.columns.arrays import grown
from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.machine import copy_bytes, prefetch, word_at
from streamproc.columns.texts import Texts, as_bytes

_BLOCK = 16_384
_CACHED = 8_192
_ROW_BITS = 0xFFFFFFFF
_NO_TAGS = np.zeros(0, np.int64)


def _slots_for(size: int) -> Ints:
    return np.zeros(1 << (size * 2 + 32).bit_length(), np.int64)


class Index:
    """With tags, the same text under another tag is another row. Pass them always or never."""

    def __init__(self, like: "Index | None" = None) -> None:
        """It starts empty, with room for as much as `like` holds, which saves growing step by step."""
        size, arena = (len(like), int(like._bounds[len(like)])) if like else (0, 0)
        self._size = 0
        self._slots = _slots_for(size)
        self._bounds: Ints = grown(np.zeros(0, np.int64), size + 1)
        self._tags = grown(_NO_TAGS, len(like.tags) if like else 0)
        self._arena = grown(np.zeros(0, np.uint8), arena)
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
        most, lengths = self._size + len(texts), texts.lengths
        if lengths.min() < 0:
            raise ValueError("a null cannot be numbered")
        if most * 10 > len(self._slots) * 7:
            slots = _slots_for(most)
            _spread(self._slots, slots)
            self._slots = slots
        self._bounds = grown(self._bounds, most + 1)
        self._arena = grown(self._arena, int(self._bounds[self._size] + lengths.sum()))
        if tagged:
            self._tags = grown(self._tags, most)


@inlined
def _word(data: Bytes, start: int, end: int) -> np.uint64:
    """Up to eight bytes from `start` on, and at least one."""
    if start + 8 <= len(data):
        return word_at(data, start) & (~at(0) >> at(64 - 8 * min(end - start, 8)))
    word = at(0)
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
            prefetch(slots, hashes[k] & mask)
        if size > _CACHED:
            # Ask for what the probes will need, a step at a time, so that the cache misses overlap.
            for k in range(count):
                place = hashes[k] & mask
                slot = slots[at(place)]
                for step in range(1, 3):
                    slot = slot if slot >> 32 == hashes[k] else slots[at((place + step) & mask)]
                row = min((slot & _ROW_BITS) - 1, size) if slot >> 32 == hashes[k] and slot else 0
                rows[at(first + k)] = row
                prefetch(bounds, row)
                prefetch(known_tags, row * tagged)
            for k in range(count):
                known = bounds[at(rows[at(first + k)])]
                prefetch(arena, known)
                prefetch(arena, known + ends[at(first + k)] - starts[at(first + k)])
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
                copy_bytes(arena, known, data, start, length)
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
