"""Reads the wanted fields of JSON values, with msgspec.

Values are decoded a block at a time, joined by newlines. That is exact, because only values of the form
`{...}` are joined: `}`, a newline and `{` is never valid inside a JSON document, so every value ends
one, and if a block has as many documents as values, each value is one document. A block that fails
in any way is decoded again value by value.
"""

import re
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamproc.columns.kernel import Bytes, Ints, Mask, at, kernel
from streamproc.columns.texts import Texts
from streamproc.decode.selector import Rejects

MAX_DEPTH = 128
_BLOCK = 128
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)

Tree = dict[str, "Tree"]


class JsonValues:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = {path: path.split(".") for path in paths}
        self._tree: Tree = {}
        for names in self._paths.values():
            node = self._tree
            for name in names:
                node = node.setdefault(name, {})
        document = _struct(self._tree)
        self._decoder, self._blank = msgspec.json.Decoder(document), document()

    def read(self, values: Texts) -> tuple[dict[str, list[Any]], Rejects]:
        """A column for each path, with None for missing fields and rejected values."""
        lines = values.packed(ord("\n"))
        plain = np.empty(len(lines), np.bool_)
        _look_plain(lines.data, lines.starts, lines.ends, plain)
        utf8, view = lines.buffer_is_utf8(), lines.data.data
        odd = np.flatnonzero(~plain)
        cuts = np.unique(np.concatenate([np.arange(0, len(lines), _BLOCK), odd, odd + 1, [len(lines)]]))
        edges = np.append(lines.starts, len(view))[cuts].tolist()
        documents: list[Any] = []
        rejects: Rejects = {}
        for first, stop, start, end in zip(cuts.tolist(), cuts[1:].tolist(), edges, edges[1:], strict=False):
            try:
                if not utf8:
                    str(view[start:end], "utf-8")
                block = self._decoder.decode_lines(view[start:end]) if plain[first] else []
            except ValueError:
                block = []
            if len(block) != stop - first:
                spans = zip(lines.starts[first:stop].tolist(), lines.ends[first:stop].tolist(), strict=True)
                block = [self._one(view[a:b], row, rejects) for row, (a, b) in enumerate(spans, first)]
            documents += block
        return {path: self._column(documents, names) for path, names in self._paths.items()}, rejects

    def _one(self, value: memoryview, row: int, rejects: Rejects) -> Any:
        try:
            text = str(value, "utf-8")
            if len(text) <= MAX_DEPTH or _depth(text) <= MAX_DEPTH:
                return self._decoder.decode(value)
            rejects[row] = f"the value is nested more than {MAX_DEPTH} deep"
        except UnicodeError:
            rejects[row] = "the value is not UTF-8"
        except ValueError as error:
            rejects[row] = f"the value is not one JSON object: {error}"
        if value[:1] == b"\0":
            rejects[row] = "the value seems to be framed for a Schema Registry: set --schema-registry"
        return self._blank

    def _column(self, documents: list[Any], names: list[str]) -> list[Any]:
        node = self._tree
        for name in names:
            attribute = _attribute(list(node).index(name))
            if node is self._tree:
                documents = list(map(attrgetter(attribute), documents))
            else:
                documents = [getattr(document, attribute, None) for document in documents]
            node = node[name]
        return documents


def _attribute(position: int) -> str:
    return f"field{position}"


def _struct(tree: Tree) -> type[msgspec.Struct]:
    """Any type is let through, since a record that a filter leaves out may have any shape."""
    scalar = str | int | float | bool | list[Any] | None
    fields: list[Any] = [
        (_attribute(position), _struct(below) | scalar if below else Any, None)
        for position, below in enumerate(tree.values())
    ]
    names = {_attribute(position): name for position, name in enumerate(tree)}
    return msgspec.defstruct("Document", fields, rename=names, gc=False)


def _depth(text: str) -> int:
    """Exact when it is above the limit."""
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return 0
    outside_strings = np.frombuffer(_STRING.sub(b"", text.encode()), np.uint8)
    return int(np.cumsum(_STEPS[outside_strings], dtype=np.int32).max(initial=0))


@kernel
def _look_plain(data: Bytes, starts: Ints, ends: Ints, plain: Mask) -> None:
    """Which values are `{...}` but for white space, with too few brackets to be nested too deep."""
    for row in range(len(starts)):
        start, end, opened = starts[row], ends[row], 0
        while start < end and data[at(start)] <= 32:
            start += 1
        while start < end and data[at(end - 1)] <= 32:
            end -= 1
        if end - start > 2 * MAX_DEPTH:
            for i in range(at(start), at(end)):
                opened += (data[i] | 32) == 123
        plain[row] = (
            start < end and data[at(start)] == 123 and data[at(end - 1)] == 125 and opened <= MAX_DEPTH
        )
