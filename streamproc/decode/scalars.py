"""One field of many records, as arrays, whatever types the records gave it.

Python objects cost more to keep and to visit than to parse. So decoded values are at once packed as
MessagePack, which msgspec does quickly, and one compiled loop finds them there. It reads only bytes
that msgspec has just written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel, inlined
from streamproc.columns.texts import Selection, Texts, as_bytes

NULL, TEXT, INTEGER, FLOAT, BOOLEAN, OTHER, _ARRAY, _MAP = range(8)
LEAF = -1
pack = msgspec.msgpack.Encoder(decimal_format="number").encode


@dataclass(frozen=True, slots=True)
class Scalars:
    kinds: Ints
    numbers: Ints
    """An integer or a boolean, the bits of a float, or an `OTHER`'s place in `originals`."""
    spans: Texts
    """A text, or an `OTHER` as MessagePack."""
    originals: Sequence[Any] | None = None

    @classmethod
    def of(cls, column: "Scalars | Sequence[Any] | Texts | Ints") -> "Scalars":
        if isinstance(column, Scalars):
            return column
        none = np.zeros(len(column), np.int64)
        if isinstance(column, Texts):
            return cls(np.where(column.lengths < 0, NULL, TEXT), none, column)
        if isinstance(column, np.ndarray):
            return cls(none + INTEGER, column, Texts(as_bytes(b""), none, none))
        try:
            packed = pack_each(column)
        except (TypeError, ValueError, OverflowError):
            packed = memoryview(b"".join(map(_packed_or_other, column)))
        [found] = unpack_columns(packed, len(column), [LEAF])
        return replace(found, originals=column)

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, row: int) -> Any:
        kind, number = self.kinds[row], self.numbers[row]
        if kind == TEXT:
            return (self.spans[row] or b"").decode(errors="surrogateescape")
        if kind == OTHER:
            return (
                self.originals[number] if self.originals else msgspec.msgpack.decode(self.spans[row] or b"")
            )
        return {INTEGER: int(number), FLOAT: float(self.floats[row]), BOOLEAN: bool(number)}.get(kind)

    @property
    def floats(self) -> npt.NDArray[np.float64]:
        return self.numbers.view(np.float64)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values(np.arange(len(self))))

    def take(self, rows: Selection) -> Self:
        return replace(self, kinds=self.kinds[rows], numbers=self.numbers[rows], spans=self.spans.take(rows))

    def values(self, rows: Ints) -> list[Any]:
        """Quick where all are texts."""
        some = self.take(rows)
        if (some.kinds == TEXT).all():
            texts = str(some.spans.packed().data.data, "utf-8", "surrogateescape").split("\0")[:-1]
            if len(texts) == len(rows):
                return texts
        return list(map(some.__getitem__, range(len(rows))))


def pack_each(values: Sequence[Any]) -> memoryview:
    """One after the other, with no array around them."""
    header = 1 if len(values) < 16 else 3 if len(values) < 65_536 else 5
    return memoryview(pack(values))[header:]


def _packed_or_other(value: Any) -> bytes:
    try:
        return pack(value)
    except (TypeError, ValueError, OverflowError):
        return pack(b"")


def unpack_columns(packed: bytes | memoryview, rows: int, shape: Sequence[int]) -> list[Scalars]:
    """A column for each leaf of `rows` values, each of which is a leaf or a map with all its keys.

    `shape` lists the nodes depth first: `LEAF`, or for a map the number of nodes below it. Where a
    value has something else in place of a map, that map's leaves are null.
    """
    data, found = as_bytes(packed), np.zeros((shape.count(LEAF), 4, rows), np.int64)
    _find_leaves(data, np.array(shape), found)
    return [Scalars(kinds, numbers, Texts(data, starts, ends)) for kinds, numbers, starts, ends in found]


def _first_bytes() -> Ints:
    """For each first byte: the kind, the width of the number after it or else the number, and extra bytes."""
    table = np.zeros((256, 4), np.int64)
    for first, last, kind in (
        (0, 0x7F, INTEGER),
        (0x80, 0x8F, _MAP),
        (0x90, 0x9F, _ARRAY),
        (0xA0, 0xBF, TEXT),
    ):
        table[first : last + 1] = [(kind, 0, number, 0) for number in range(last + 1 - first)]
    table[0xE0:] = [(INTEGER, 0, number, 0) for number in range(-32, 0)]
    table[0xC2:0xC4] = (BOOLEAN, 0, 0, 0), (BOOLEAN, 0, 1, 0)
    table[0xC4:0xCA] = [(OTHER, width, 0, extra) for extra in (0, 1) for width in (1, 2, 4)]
    table[0xCB] = FLOAT, 8, 0, 0
    table[0xCC:0xD4] = [(INTEGER, width, 0, 0) for _ in range(2) for width in (1, 2, 4, 8)]
    table[0xD4:0xD9] = [(OTHER, 0, size, 1) for size in (1, 2, 4, 8, 16)]
    table[0xD9:0xDC] = [(TEXT, width, 0, 0) for width in (1, 2, 4)]
    table[0xDC:0xE0] = [(kind, width, 0, 0) for kind in (_ARRAY, _MAP) for width in (2, 4)]
    return table


_FIRST_BYTES = _first_bytes()


@inlined
def _token(data: Bytes, position: int) -> tuple[int, int, int]:
    """Its kind, its value or size, and the position after it, or after a container's header."""
    first = data[at(position)]
    if 0xA0 <= first < 0xC0:  # Most tokens are short texts, which need not wait for the table.
        return TEXT, first & 31, position + 1 + (first & 31)
    kind, width, number = _FIRST_BYTES[first, 0], _FIRST_BYTES[first, 1], _FIRST_BYTES[first, 2]
    for i in range(width):
        number = number << 8 | data[at(position + 1 + i)]
    position += 1 + width
    if kind in (TEXT, OTHER):
        position += number + _FIRST_BYTES[first, 3]
    elif 0xD0 <= first <= 0xD2:
        number -= (number >> 8 * width - 1) << 8 * width
    elif first == 0xCF and number < 0:
        kind = OTHER
    return kind, number, position


@bare_kernel
def _find_leaves(data: Bytes, shape: Ints, found: Ints) -> None:
    position = 0
    for row in range(found.shape[2]):
        node = leaf = 0
        while node < len(shape):
            if node:
                position = _token(data, position)[2]  # The key.
            start = position
            kind, number, position = _token(data, position)
            below, node = shape[node], node + 1
            if below != LEAF and kind == _MAP:
                continue
            if kind >= OTHER:
                left = number * (kind - OTHER)
                while left:
                    kind, number, position = _token(data, position)
                    left += number * max(kind - OTHER, 0) - 1
                kind, number = OTHER, row
            if below == LEAF:
                found[leaf, 0, at(row)], found[leaf, 1, at(row)] = kind, number
                found[leaf, 2, at(row)] = position - number if kind == TEXT else start
                found[leaf, 3, at(row)] = position
                leaf += 1
            else:
                for _ in range(below):
                    leaf, node = leaf + (shape[node] == LEAF), node + 1
