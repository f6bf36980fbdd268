"""Reads the wanted fields of Avro values that share a schema.

fastavro parses the schema. Fields are then taken a column at a time from where the walk found them. Only
for a date, a decimal, or a field that is no single value does fastavro decode the whole.
"""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import fastavro
import numpy as np

from streamproc.columns.arrays import grouped
from streamproc.columns.kernel import Bytes, Ints
from streamproc.columns.texts import Texts, as_bytes
from streamproc.decode.selector import Rejects
from streamproc.registry.avro_walk import MISSING, Leaf, Walk
from streamproc.registry.client import Schema
from streamproc.registry.groups import Read, in_order

_DECODED = [("date", "int"), ("decimal", "bytes"), ("decimal", "fixed")]
"""The logical types that change a value. On any other type, Avro has them ignored."""


class AvroValues:
    def __init__(self, number: int, schema: Schema, paths: Sequence[str]) -> None:
        """Raises ValueError if the schema cannot be used."""
        self._paths = paths
        self._malformed = f"the value is not Avro of its schema, number {number}"
        named: dict[str, Any] = {}
        try:
            for text in (*schema.imports.values(), schema.text):
                self._schema = fastavro.parse_schema(json.loads(text, object_hook=_bare), named)
            self._walk = Walk(self._schema, named, dict(enumerate(path.split(".") for path in paths)))
        except Exception as error:  # fastavro's errors for a bad schema have no common base.
            raise ValueError(f"it is not valid Avro ({type(error).__name__}: {error})") from None
        # fastavro finds the names in a record's own schema, and a union at the top has none.
        whole = {
            "type": "record",
            "name": "streamproc.Value",
            "fields": [{"name": "value", "type": self._schema}],
        }
        self._whole = whole | {"__fastavro_parsed": True, "__named_schemas": named}

    def read(self, values: Texts) -> Read:
        bad, found = self._walk.find(values)
        rejects = dict.fromkeys(bad.tolist(), self._malformed)
        columns = {}
        for path, places in zip(self._paths, found, strict=True):
            parts = []
            for leaf, rows in grouped(places[0]):
                if leaf == MISSING:
                    part: list[Any] | None = [None] * len(rows)
                else:
                    part = _simple(self._walk.leaves[leaf].schema, values.data, *places[1:].take(rows, 1))
                if part is None:
                    part = [
                        self._decoded(self._walk.leaves[leaf], values, row, rejects) for row in rows.tolist()
                    ]
                parts.append((rows, part))
            columns[path] = in_order(parts)
        for row in rejects:
            for column in columns.values():
                column[row] = None
        return columns, rejects

    def _decoded(self, leaf: Leaf, values: Texts, row: int, rejects: Rejects) -> Any:
        try:
            value: Any = fastavro.schemaless_reader(
                io.BytesIO(values[row] or b""), self._whole, None, handle_unicode_errors="surrogateescape"
            )
        except (ValueError, ArithmeticError):  # A date or decimal out of range.
            rejects[row] = self._malformed
            return None
        for key in ("value", *leaf.keys):
            value = value.get(key) if isinstance(value, dict) else None
        return value


def _bare(node: dict[str, Any]) -> dict[str, Any]:
    """Drops what we have no use for and fastavro could trip over.

    A value holds every field, so it needs no default; and Java takes defaults that fastavro refuses.
    A timestamp is best left a number, whose size tells its unit.
    """
    node.pop("default", None)
    if (node.get("logicalType"), node.get("type")) not in _DECODED:
        node["uuid"] = node.pop("logicalType", None) == "uuid"
    return node


def _simple(schema: dict[str, Any], data: Bytes, starts: Ints, numbers: Ints, ends: Ints) -> list[Any] | None:
    """The fields at `starts`, if their type is simple. Read as varints they are `numbers`, up to `ends`."""
    match schema["type"], schema.get("logicalType"):
        case "string" | "bytes", None:
            return _strings(Texts(data, ends, ends + numbers))
        case "fixed", None:
            if schema["uuid"] and schema["size"] == 16:
                return _uuids(_gathered(data, starts, 16))
            return _strings(Texts(data, starts, starts + schema["size"]))
        case "float" | "double", _:
            size = 4 if schema["type"] == "float" else 8
            reals: list[float] = _gathered(data, starts, size).view(f"<f{size}")[:, 0].tolist()
            return reals
        case "int" | "long", None:
            whole: list[int] = numbers.tolist()
            return whole
        case "enum", _:
            return list(map(schema["symbols"].__getitem__, numbers.tolist()))
        case "boolean", _:
            flags: list[bool] = np.not_equal(numbers, 0).tolist()
            return flags
    return None


def _strings(texts: Texts) -> list[str]:
    with suppress(UnicodeError):
        if len(strings := texts.to_list()) == len(texts):
            return strings
    return [(texts[row] or b"").decode(errors="surrogateescape") for row in range(len(texts))]


def _gathered(data: Bytes, starts: Ints, size: int) -> Bytes:
    """A row of `size` bytes from each start."""
    return data.take(starts[:, None] + np.arange(size))


def _uuids(raw: Bytes) -> list[str]:
    digits = as_bytes(raw.tobytes().hex().encode()).reshape(-1, 32)
    return np.insert(digits, [8, 12, 16, 20, 32], list(b"---- "), axis=1).tobytes().decode().split()
