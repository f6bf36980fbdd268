"""A column of byte strings, held as spans of one buffer so that no Python object is made for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import polars as pl

from streamproc.columns.kernel import Bytes, Ints, Mask, at, bare_kernel
from streamproc.columns.machine import copy_bytes, word_at

Selection = npt.NDArray[np.integer[Any]] | Mask | slice


def as_bytes(data: bytes | bytearray | memoryview | Bytes) -> Bytes:
    """A read-only view. numba compiles a kernel again for each kind of array, so all get this kind."""
    view = np.frombuffer(data, np.uint8)
    view.flags.writeable = False
    return view


@dataclass(frozen=True, slots=True)
class Texts:
    """Text `i` is `data[starts[i]:ends[i]]`. One that ends before it starts is null."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def split(cls, data: bytes | memoryview | Bytes, terminator: int = 0) -> Self:
        """The texts in `data`, each of which is followed by `terminator`."""
        array = as_bytes(data)
        ends = np.flatnonzero(array == terminator)
        starts = np.zeros_like(ends)
        starts[1:] = ends[:-1] + 1
        return cls(array, starts, ends)

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        """Raises TypeError unless all are strings, and ValueError if one holds a NUL."""
        return cls._split_exactly("\0".join(strings), len(strings))

    @classmethod
    def from_series(cls, strings: pl.Series) -> Self:
        return cls._split_exactly(strings.str.join("\0").item(), len(strings))

    @classmethod
    def _split_exactly(cls, joined: str, count: int) -> Self:
        texts = cls.split(joined.encode() + b"\0" if count else b"")
        if len(texts) != count:
            raise ValueError("a text is null, or holds a NUL character")
        return texts

    @classmethod
    def of_bytes(cls, values: Sequence[bytes | None]) -> Self:
        lengths = np.array([-1 if value is None else len(value) for value in values], np.int64)
        starts = np.cumsum(lengths.clip(0)) - lengths.clip(0)
        return cls(as_bytes(b"".join(filter(None, values))), starts, starts + lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes | None:
        start, end = self.starts[row], self.ends[row]
        return None if end < start else self.data[start:end].tobytes()

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def take(self, rows: Selection) -> "Texts":
        """Some of the texts, in the same buffer."""
        return Texts(self.data, self.starts[rows], self.ends[rows])

    def packed(self, terminator: int = 0) -> "Texts":
        """A copy whose buffer is what `split` takes. A null becomes empty."""
        lengths = np.maximum(self.lengths, 0)
        ends = np.cumsum(lengths + 1) - 1
        data = np.empty(ends[-1] + 1 if len(ends) else 0, np.uint8)
        _pack(self.data, self.starts, lengths, terminator, data)
        return Texts(as_bytes(data), ends - lengths, ends)

    def to_list(self) -> list[str]:
        return str(self.packed().data.data, "utf-8").split("\0")[:-1]

    def to_series(self) -> pl.Series:
        if not len(self):
            return pl.Series(dtype=pl.String)
        joined = pl.Series([self.packed().data[:-1].tobytes()]).cast(pl.String)
        return joined.str.split("\0").explode()

    def buffer_is_utf8(self) -> bool:
        """Stretches of ASCII are skipped. polars checks the rest, ten times as fast as `bytes.decode`."""
        rest = np.empty(len(self.data), np.uint8)
        size = _skip_ascii(self.data, rest)
        try:
            if rest[:size].max(initial=0) >= 128:
                pl.Series([rest[:size].tobytes()]).cast(pl.String)
        except pl.exceptions.PolarsError:
            return False
        return True


@bare_kernel
def _pack(data: Bytes, starts: Ints, lengths: Ints, terminator: int, out: Bytes) -> None:
    to = 0
    for row in range(len(starts)):
        copy_bytes(out, to, data, starts[row], lengths[row])
        to += lengths[row] + 1
        out[at(to - 1)] = terminator


@bare_kernel
def _skip_ascii(data: Bytes, rest: Bytes) -> int:
    """Drops eight bytes of ASCII that follow eight more, which can neither mend nor break a character."""
    size, before, whole = 0, at(0), len(data) - len(data) % 8
    for start in range(0, whole, 8):
        word = word_at(data, start)
        copy_bytes(rest, size, data, start, 8)
        size += 8 * ((word | before) & at(0x8080808080808080) != 0)
        before = word
    copy_bytes(rest, size, data, whole, len(data) - whole)
    return size + len(data) - whole
