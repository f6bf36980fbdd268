"""Reads the wanted fields of JSON values, with msgspec.

Values are decoded a block at a time, joined by newlines. That is exact, because only values of the form
`{...}` are joined: `}`, a newline and `{` is never valid inside a JSON document, so every value ends
one, and if a block has as many documents as values, each value is one document. A block that fails
in any way is decoded again value by value.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from streamproc.columns.kernel import Bytes, Ints, Mask, at, bare_kernel
from streamproc.columns.machine import word_at
from streamproc.columns.texts import Texts
from streamproc.decode.scalars import LEAF, pack, pack_each, unpack_columns
from streamproc.decode.selector import Column, Rejects

MAX_DEPTH = 128
_BLOCK, _WARY_BLOCK = 512, 64
_ONES = at(0x0101010101010101)
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)

Tree = dict[str, "Tree"]


class JsonValues:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(paths)
        tree: Tree = {}
        for path in self._paths:
            node = tree
            for name in path.split("."):
                node = node.setdefault(name, {})
        document = _struct(tree)
        self._decoder, self._blank = msgspec.json.Decoder(document), pack(document())
        self._block = _BLOCK
        nodes = list(_nodes(tree, ""))
        self._shape = [len(nodes), *(below for _, below in nodes)]
        self._leaves = [path for path, below in nodes if below == LEAF]

    def read(self, values: Texts) -> tuple[dict[str, Column], Rejects]:
        """A column for each path, with None for missing fields and rejected values."""
        lines = values.packed(ord("\n"))
        plain = np.empty(len(lines), np.bool_)
        _look_plain(lines.data, lines.starts, lines.ends, plain)
        utf8, view = lines.buffer_is_utf8(), lines.data.data
        odd = np.flatnonzero(~plain).tolist()
        cuts = sorted({*range(0, len(lines), self._block), *odd, *(row + 1 for row in odd), len(lines)})
        edges = [*lines.starts[cuts[:-1]].tolist(), len(view)]
        packed: list[bytes | memoryview] = []
        rejects: Rejects = {}
        for (first, stop), (start, end) in zip(pairwise(cuts), pairwise(edges), strict=True):
            try:
                if not utf8:
                    str(view[start:end], "utf-8")
                if plain[first] and len(block := self._decoder.decode_lines(view[start:end])) == stop - first:
                    packed.append(pack_each(block))
                    continue
            except (ValueError, OverflowError):
                pass
            spans = zip(lines.starts[first:stop].tolist(), lines.ends[first:stop].tolist(), strict=True)
            packed += [self._one(view[a:b], row, rejects) for row, (a, b) in enumerate(spans, first)]
        # Large blocks are cheaper until one fails.
        self._block = _WARY_BLOCK if any(plain[row] for row in rejects) else _BLOCK
        found = dict(
            zip(self._leaves, unpack_columns(b"".join(packed), len(lines), self._shape), strict=True)
        )
        # A path that another one leads through names an object, which is no use to anyone.
        return {path: found[path] if path in found else [None] * len(lines) for path in self._paths}, rejects

    def _one(self, value: memoryview, row: int, rejects: Rejects) -> bytes:
        try:
            text = str(value, "utf-8")
            if len(text) <= MAX_DEPTH or _depth(text) <= MAX_DEPTH:
                document = self._decoder.decode(value)
                try:
                    return pack(document)
                except OverflowError:
                    return pack(_narrowed(msgspec.to_builtins(document)))
            rejects[row] = f"the value is nested more than {MAX_DEPTH} deep"
        except UnicodeError:
            rejects[row] = "the value is not UTF-8"
        except ValueError as error:
            rejects[row] = f"the value is not one JSON object: {error}"
        if bytes(value[:1]) == b"\0":
            rejects[row] = "the value seems to be framed for a Schema Registry: set --schema-registry"
        return self._blank


def _struct(tree: Tree) -> type[msgspec.Struct]:
    """Any type is let through, since a record that a filter leaves out may have any shape."""
    no_object = str | int | float | bool | list[Any] | None
    names = {f"field{position}": name for position, name in enumerate(tree)}
    fields: list[Any] = [
        (attribute, _struct(tree[name]) | no_object if tree[name] else Any, None)
        for attribute, name in names.items()
    ]
    return msgspec.defstruct("Document", fields, rename=names, gc=False)


def _nodes(tree: Tree, prefix: str) -> Iterator[tuple[str, int]]:
    """Depth first, each with its path and its part of `unpack_columns`' shape."""
    for name, subtree in tree.items():
        below = list(_nodes(subtree, f"{prefix}{name}."))
        yield prefix + name, len(below) or LEAF
        yield from below


def _narrowed(value: Any) -> Any:
    """With integers of more than 64 bits as text, which is all that they can be used as."""
    if isinstance(value, dict):
        return {key: _narrowed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_narrowed, value))
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _depth(text: str) -> int:
    """Exact when it is above the limit."""
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return 0
    # With escaped backslashes and quotes gone, an odd number of quotes so far means "inside a string".
    data = np.frombuffer(text.encode().replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    in_string = np.logical_xor.accumulate(data == ord('"'))
    return int(np.cumsum(_STEPS[data[~in_string]], dtype=np.int32).max(initial=0))


@bare_kernel
def _look_plain(data: Bytes, starts: Ints, ends: Ints, plain: Mask) -> None:
    """Which values are `{...}` but for white space, with too few brackets to be nested too deep."""
    for row in range(len(starts)):
        start, end, opened = starts[row], ends[row], at(0)
        while start < end and data[at(start)] <= 32:
            start += 1
        while start < end and data[at(end - 1)] <= 32:
            end -= 1
        if end - start > 2 * MAX_DEPTH:
            # Eight bytes at a time. This may count too many, which only sends the value the slow way.
            whole = (end - start) // 8
            for i in range(whole):
                word = (word_at(data, start + 8 * i) | _ONES * at(32)) ^ _ONES * at(123)
                opened += ((word - _ONES & ~word) >> at(7) & _ONES) * _ONES >> at(56)
            opened += at((end - start) % 8)
        plain[row] = (
            start < end and data[at(start)] == 123 and data[at(end - 1)] == 125 and opened <= MAX_DEPTH
        )
